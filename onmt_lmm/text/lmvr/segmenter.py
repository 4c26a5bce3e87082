"""A learnt model, and its file."""

from __future__ import annotations

import json
from collections.abc import Sequence
from functools import lru_cache
from pathlib import Path

from onmt_lmm.errors import InputError
from onmt_lmm.text.files import PathLike, write_text
from onmt_lmm.text.lmvr import tokens
from onmt_lmm.text.lmvr.hmm import EDGE, LONGEST, Chain, Costs, Emissions
from onmt_lmm.text.words import Word, split_words

FORMAT = 1
_KIND = "onmt-lmm lmvr"
_CACHED_WORDS = 2**18
_DEAREST = 1e9


class Segmenter:
    def __init__(self, transitions: Sequence[Costs], units: Emissions) -> None:
        """`units` are written as tokens are: `ev` can start a word, and `+ler` can follow."""
        self._chain, self._units = Chain(transitions), units
        self._later = {unit[1:]: units[unit] for unit in units if tokens.continues_word(unit)}
        self._cached = lru_cache(_CACHED_WORDS)(self._tokens)

    def morphs(self, word: str) -> list[str]:
        return [morph for morph, _ in self._chain.segment(word, self._units, self._later)]

    def segment(self, text: str) -> list[str]:
        """The tokens of a line, from which `join` gives `clean(text)` back."""
        found: list[str] = []
        for word in split_words(text):
            found += self._cached(word) if len(word.text) <= LONGEST else self._tokens(word)
        return found

    def _tokens(self, word: Word) -> list[str]:
        return tokens.write(word, self.morphs(word.text))

    def save(self, path: PathLike) -> None:
        content = {
            "kind": _KIND,
            "format": FORMAT,
            "transitions": self._chain.costs,
            "units": dict(sorted(self._units.items())),
        }
        write_text(path, json.dumps(content, ensure_ascii=False).replace("], ", "],\n") + "\n")

    @classmethod
    def load(cls, path: PathLike) -> Segmenter:
        try:
            content = json.loads(Path(path).read_bytes())
        except OSError as error:
            raise InputError(f"{path}: {error.strerror}") from error
        except (ValueError, RecursionError):
            content = None
        if not isinstance(content, dict) or content.get("kind") != _KIND:
            raise InputError(f"{path}: not a whole LMVR model, as `onmt_lmm lmvr learn` writes.")
        version, transitions, units = map(content.get, ("format", "transitions", "units"))
        if isinstance(version, int) and version > FORMAT:
            raise InputError(
                f"{path}: this LMVR model has format {version}, and the installed onmt-lmm reads "
                f"formats up to {FORMAT}. Upgrade onmt-lmm."
            )
        if not (
            version == FORMAT
            and isinstance(transitions, list)
            and isinstance(units, dict)
            and len(transitions) == EDGE + 1
            and all(_are_costs(row, EDGE + 1) for row in transitions)
            and all(_are_costs(row, EDGE) for row in units.values())
        ):
            raise InputError(f"{path}: this LMVR model is damaged.")
        return cls(transitions, units)


def _are_costs(row: object, length: int) -> bool:
    return (
        isinstance(row, list)
        and len(row) == length
        and all(isinstance(cost, (int, float)) and abs(cost) < _DEAREST for cost in row)
    )
