"""The sentences of a run: pairs to train on, pairs held out, and text with no translation."""

from __future__ import annotations

import logging
import random
from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass, replace
from itertools import chain, islice
from pathlib import Path

from onmt_lmm.compare.experiment import Experiment
from onmt_lmm.compare.inputs import overlap
from onmt_lmm.corpora.bitext import Bitext, fault_of, read_bitext
from onmt_lmm.errors import InputError
from onmt_lmm.text.files import excess, read_lines

log = logging.getLogger(__name__)

MAX_WORDS = Experiment.max_words
# `prepare` holds out a twentieth, which of a few hundred pairs is too few to score on.
_ENOUGH_HELD_OUT, _MOST_HELD_OUT_SHARE = 100, 0.1


@dataclass(frozen=True)
class Splits:
    train: Bitext
    dev: Bitext
    test: Bitext

    @classmethod
    def read(cls, folder: Path, languages: Sequence[str]) -> Splits:
        """Train and test are shuffled, so that the first pairs of either are a fair sample."""
        train = read_bitext(folder / "train", languages, MAX_WORDS)
        dev, test = (read_bitext(folder / split, languages) for split in ("dev", "test"))
        if fault := next(filter(None, map(excess, chain(*test.pairs()))), None):
            raise InputError(f"the test set in {folder} has a line with {fault}")
        return cls(train.shuffled(), dev, test.shuffled())

    @property
    def digest(self) -> str:
        return " ".join(text.digest for text in (self.train, self.dev, self.test))

    def with_enough_held_out(self, drawn: Collection[str]) -> Splits:
        """Moves pairs from train to a dev or test set that was drawn very small."""
        total = len(self.train) + len(self.dev) + len(self.test)
        wanted = min(_ENOUGH_HELD_OUT, int(_MOST_HELD_OUT_SHARE * total))
        spare, sets = self.train.pairs(), {"dev": self.dev, "test": self.test}
        for name in drawn:
            more = islice(spare, max(0, wanted - len(sets[name])))
            sets[name] = Bitext.of([*sets[name].pairs(), *more])
        return Splits(Bitext.of(spare), **sets)

    def without_leaks(self, held_out: Sequence[Bitext]) -> Splits:
        if leaked := overlap(self.train, *held_out):
            log.info(f"Leaving out {len(leaked):,} pairs that share a sentence with dev or test")
        if not (kept := [row for row in range(len(self.train)) if row not in leaked]):
            raise InputError("every training pair has a sentence that is also in dev or test")
        return replace(self, train=self.train.select(kept))


@dataclass(frozen=True)
class Corpus:
    """Pairs to train on, and how many of them a round of all the corpora takes."""

    text: Bitext
    weight: int = 1


def joined(texts: Iterable[Bitext]) -> Bitext:
    return Bitext.of(chain.from_iterable(text.pairs() for text in texts))


def read_monolingual(paths: Sequence[Path], held_out: Sequence[Bitext]) -> list[str]:
    """Returns each usable line once, shuffled, but for those that dev or test has."""
    read = [line for path in paths for line in read_lines(path, cut=True) if line]
    lines = [s for s in dict.fromkeys(read) if not (fault_of([s], MAX_WORDS) or excess(s))]
    leaked = overlap(Bitext(lines, lines), *held_out)
    lines = [line for row, line in enumerate(lines) if row not in leaked]
    left_out = f"repeats, sentences of dev or test, and lines of over {MAX_WORDS} words"
    if not lines:
        but = f" but for {left_out}" * bool(read)
        raise InputError(f"-mono {' '.join(map(str, paths))} has no text{but}")
    log.info(f"-mono has {len(lines):,} lines, after {len(read) - len(lines):,} {left_out}")
    return random.Random(0).sample(lines, len(lines))
