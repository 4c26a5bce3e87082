"""Decides where each pair goes. It sees only hashes, so that millions of pairs fit in memory."""

from __future__ import annotations

from array import array
from collections.abc import Iterable, Mapping
from hashlib import blake2b

import numpy as np

from onmt_lmm.corpora.filters import REASONS
from onmt_lmm.errors import InputError

SPLITS = ("train", "dev", "test")
OUTCOMES = (*SPLITS, "over -size", *REASONS)
_CODES = {outcome: code for code, outcome in enumerate(OUTCOMES)}
HELD_OUT_PAIRS, HELD_OUT_SHARE = 2000, 20  # By default, 2,000 pairs or one in twenty.


def fingerprint(text: str) -> int:
    return int.from_bytes(blake2b(text.encode(), digest_size=8).digest(), "little")


class PairIndex:
    """Each pair's corpus, hashes and outcome. A pair is in train until a step moves it."""

    def __init__(self) -> None:
        self._corpora, self._outcomes = array("I"), array("B")
        self._pairs, self._sides = array("Q"), array("Q")

    def add(self, corpus: int, pair: str, folded_sides: Iterable[str], reason: str | None) -> None:
        self._corpora.append(corpus)
        self._outcomes.append(_CODES[reason or "train"])
        self._pairs.append(fingerprint(pair))
        self._sides.extend(map(fingerprint, folded_sides))

    @property
    def outcomes(self) -> np.ndarray:
        """Each pair's place in `OUTCOMES`."""
        return np.asarray(self._outcomes)

    @property
    def corpora(self) -> np.ndarray:
        return np.asarray(self._corpora)

    def _train(self) -> np.ndarray:
        return np.flatnonzero(self.outcomes == _CODES["train"])

    def drop_repeats(self, first_corpus: int) -> None:
        """Drops a pair that has come before, unless it is in a corpus before `first_corpus`."""
        rows = self._train()
        repeats = np.delete(rows, np.unique(np.asarray(self._pairs)[rows], return_index=True)[1])
        self.outcomes[repeats[self.corpora[repeats] >= first_corpus]] = _CODES["repeat"]

    def hold_out(
        self, sizes: Mapping[str, int | None], given: Iterable[str], random: np.random.Generator
    ) -> None:
        """Draws the sets, and drops each pair that shares a sentence with them or with `given`."""
        sides, held = np.asarray(self._sides).reshape(-1, 2), set(map(fingerprint, given))
        rows = self._train()
        usual = max(1, min(HELD_OUT_PAIRS, len(rows) // HELD_OUT_SHARE))
        fresh = (row for row in random.permutation(rows) if held.isdisjoint(sides[row].tolist()))
        for split, size in sizes.items():
            for _ in range(wanted := usual if size is None else size):
                if (row := next(fresh, None)) is None:
                    raise self._too_few(f"to draw {wanted:,} for {split}")
                self.outcomes[row] = _CODES[split]
                held.update(sides[row].tolist())
        rows, known = self._train(), np.array(list(held), np.uint64)
        for side in sides.T:
            self.outcomes[rows[np.isin(side[rows], known)]] = _CODES["held-out"]
        if not self._train().size:
            raise self._too_few("to leave any for train")

    def _too_few(self, purpose: str) -> InputError:
        counts = zip(OUTCOMES, np.bincount(self.outcomes))
        dropped = ", ".join(f"{name} {n:,}" for name, n in counts if n and name in REASONS)
        return InputError(
            f"{len(self.outcomes):,} pairs are too few {purpose} (dropped: {dropped or 'none'})"
        )

    def limit(self, size: int, first_corpus: int, random: np.random.Generator) -> None:
        """Takes a pair from each corpus in turn, so that a huge one does not crowd the others out.

        The corpora before `first_corpus` are taken whole.
        """
        rows = random.permutation(self._train())
        corpora, turns = self.corpora[rows], np.zeros(len(rows), np.int64)
        for corpus in np.unique(corpora[corpora >= first_corpus]):
            turns[corpora == corpus] = np.arange(1, (corpora == corpus).sum() + 1)
        if (whole := (turns == 0).sum()) > size:
            raise InputError(f"-size is {size}, but the talks alone have {whole} pairs")
        self.outcomes[rows[np.argsort(turns, kind="stable")[size:]]] = _CODES["over -size"]
