"""A learnt model, and its file."""

from __future__ import annotations

from collections.abc import Sequence
from functools import lru_cache
from typing import Annotated, Literal

from pydantic import BaseModel, Field, ValidationError

from onmt_lmm.errors import InputError, refuse_later_format
from onmt_lmm.text.files import PathLike, read_bytes, write_text
from onmt_lmm.text.lmvr import tokens
from onmt_lmm.text.lmvr.hmm import EDGE, LONGEST, Chain, Costs, Emissions
from onmt_lmm.text.words import Split, Word, is_protected, split_words, stored_split

FORMAT = 2
_CACHED_WORDS = 2**18
_Cost = Annotated[float, Field(strict=True, gt=-1e9, lt=1e9)]
_FOR_EACH_STATE = Field(min_length=EDGE + 1, max_length=EDGE + 1)


class _Header(BaseModel):
    kind: Literal["onmt-lmm lmvr"]
    format: int = Field(strict=True, ge=1)


class _ModelFile(_Header):
    protect_words: bool = False  # Format 1 has no such key, and was learnt without.
    transitions: Annotated[list[Annotated[list[_Cost], _FOR_EACH_STATE]], _FOR_EACH_STATE]
    units: dict[str, Annotated[list[_Cost], Field(min_length=EDGE, max_length=EDGE)]]


class Segmenter:
    def __init__(
        self, transitions: Sequence[Costs], units: Emissions, split: Split = split_words
    ) -> None:
        """`units` are written as tokens are: `ev` can start a word, and `+ler` can follow."""
        self._chain, self._units = Chain(transitions), units
        self._split = split
        self._later = {unit[1:]: units[unit] for unit in units if tokens.continues_word(unit)}
        self._cached = lru_cache(_CACHED_WORDS)(self._tokens)

    def morphs(self, word: str) -> list[str]:
        if is_protected(word):
            return [word]
        return [morph for morph, _ in self._chain.segment(word, self._units, self._later)]

    def segment(self, text: str) -> list[str]:
        """The tokens of a line, from which `join` gives `clean(text)` back."""
        found: list[str] = []
        for word in self._split(text):
            found += self._cached(word) if len(word.text) <= LONGEST else self._tokens(word)
        return found

    def _tokens(self, word: Word) -> list[str]:
        return tokens.write(word, self.morphs(word.text))

    def save(self, path: PathLike) -> None:
        content = _ModelFile(
            kind="onmt-lmm lmvr",
            format=FORMAT,
            protect_words=self._split is split_words,
            transitions=[*map(list, self._chain.costs)],
            units={unit: [*costs] for unit, costs in sorted(self._units.items())},
        )
        write_text(path, content.model_dump_json().replace('],"', '],\n"') + "\n")

    @classmethod
    def load(cls, path: PathLike) -> Segmenter:
        text = read_bytes(path).decode("utf-8-sig", "replace")
        fault = "not a whole LMVR model, as `onmt_lmm lmvr learn` writes"
        try:
            version = _Header.model_validate_json(text).format
            refuse_later_format(f"{path}: this LMVR model", version, FORMAT)
            fault = "this LMVR model is damaged"
            content = _ModelFile.model_validate_json(text)
        except ValidationError as error:
            raise InputError(f"{path}: {fault}.") from error
        return cls(content.transitions, content.units, stored_split(content.protect_words))
