"""Grouping encoded pairs into batches. No length here counts characters."""

from __future__ import annotations

import math
import random
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import reduce
from itertools import chain
from operator import iadd
from typing import Any, NamedTuple

import torch
from torch import Tensor

from onmt_lmm.config import ModelConfig
from onmt_lmm.data.layout import Layout, SourceText, Targets, WordList, padded_rows, to_device
from onmt_lmm.text.copyable import Copyable
from onmt_lmm.text.inflector import Inflector
from onmt_lmm.text.inventory import Spelling

# "src" (B, L, features) or a `ComposedSource`, and "srclen" (B,). With a target also "tgt"
# (B, T, 1), "words", which is their number, and for a word-level decoder "targets".
# A decoder that copies has the sources as "text", and each one's "extra" symbols.
Batch = dict[str, Any]


class Pair(NamedTuple):
    """A sentence pair as ids. A target of tokens has one id in each of its "words"."""

    line: int  # its place among the lines that were encoded together
    source: list[list]  # the tokens, then each source feature; or each position's units
    target: list[Spelling] | None
    characters: int  # in the source's text
    tokens: tuple[int, int] | None = None  # of each side in a subword model, if batches count those
    text: Copyable | None = None  # the source, for a decoder that copies

    @property
    def extra(self) -> tuple[str, ...]:
        return self.text.extra if self.text else ()


@dataclass(frozen=True)
class ComposedSource(Layout):
    words: WordList  # the batch's distinct positions
    places: Tensor  # (B, L, 1) in `words`, from 1, with 0 for padding


def length(pair: Pair) -> tuple[int, int]:
    """Of each side, with the target's start and end."""
    source, target = pair.tokens or (len(pair.source[0]), len(pair.target or ()))
    return source, 0 if pair.target is None else target + 2


@dataclass(frozen=True)
class BatchSize:
    size: int
    in_tokens: bool  # sentences times the longest side, as `-batch_type tokens`
    multiple: int = 1
    area: float = math.inf  # a limit on that product as well

    def split(self, pairs: Iterable[Pair]) -> Iterator[list[Pair]]:
        """Batches of pairs of like length."""
        batch: list[Pair] = []
        longest = 0
        for pair in sorted(pairs, key=length):
            longest = max(longest, *length(pair))
            area = (len(batch) + 1) * longest
            full = (area if self.in_tokens else len(batch) + 1) > self.size or area > self.area
            if full and len(batch) >= self.multiple:
                whole = len(batch) - len(batch) % self.multiple
                yield batch[:whole]
                batch = batch[whole:]
                longest = max(max(length(each)) for each in (*batch, pair))
            batch.append(pair)
        if batch:
            yield batch


@dataclass(frozen=True)
class Collator:
    config: ModelConfig
    source_pads: Sequence[int]  # for the tokens and for each source feature
    start: int
    end: int
    pad: int
    inflector: Inflector | None
    swap: float  # the share of words that training also spells in another form
    hide_swaps: bool = False

    def __call__(self, pairs: Sequence[Pair], chance: random.Random | None = None) -> Batch:
        """With `chance` the batch is for training, and holds swaps and stemmed sentences."""
        batch = self._sources([pair.source for pair in pairs])
        if texts := [pair.text for pair in pairs if pair.text]:
            pattern = self.inflector.pattern if self.inflector else None
            batch["text"] = SourceText.of(texts, pattern if self.config.lmm_dictionary else None)
            batch["extra"] = [text.extra for text in texts]
        if targets := [pair.target for pair in pairs if pair.target is not None]:
            flat = [reduce(iadd, (*words, [self.end]), [self.start]) for words in targets]
            batch["tgt"] = padded_rows(flat, self.pad).unsqueeze(2)
            batch["words"] = sum(map(len, targets))
            if self.config.by_word:
                batch["targets"] = self._layout(targets, chance)
        return batch

    def _layout(self, targets: list[list[Spelling]], chance: random.Random | None) -> Targets:
        if not (inflector := self.inflector):
            return Targets.of(targets)
        rival = inflector.rival if self.config.lmm_reanalyse else lambda word: None
        if not chance:
            return Targets.of(targets, inflector.pattern, rival=rival)

        def swap(word: Spelling) -> Spelling | None:
            return inflector.other_form(word, chance) if chance.random() < self.swap else None

        def stemmed(words: Sequence[Spelling]) -> list[Spelling] | None:
            drawn = chance.random() < self.config.lmm_stems
            return [*map(inflector.stem, words)] if drawn else None

        return Targets.of(targets, inflector.pattern, swap, stemmed, rival, self.hide_swaps)

    def _sources(self, sources: list[list[list]]) -> Batch:
        source: Tensor | ComposedSource
        if self.config.source.composed:
            places: dict[Spelling, int] = {}
            rows = [[places.setdefault(at, len(places) + 1) for at in s[0]] for s in sources]
            source = ComposedSource(WordList.of([*places]), padded_rows(rows, 0).unsqueeze(2))
        else:
            if self.config.source.cut:
                sources = [[[*chain(*each[0])]] for each in sources]
            source = torch.stack([*map(padded_rows, zip(*sources), self.source_pads)], 2)
        return {"src": source, "srclen": torch.tensor([len(each[0]) for each in sources])}


def moved(batch: Batch, device: torch.device) -> Batch:
    return dict(zip(batch, to_device(device, *batch.values())))
