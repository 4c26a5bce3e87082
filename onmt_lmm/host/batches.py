"""Grouping pairs into the host's batches. Every length here counts words, not characters."""

from __future__ import annotations

import math
import random
from argparse import Namespace
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from itertools import chain
from typing import Any, Callable

import torch
from onmt.constants import DefaultTokens
from torch import Tensor

from onmt_lmm.data.layout import Targets, WordList
from onmt_lmm.host.checkpoint import paradigms
from onmt_lmm.host.composition import carrying
from onmt_lmm.host.settings import Kind
from onmt_lmm.host.tokenisation import Pair
from onmt_lmm.text.inflector import Inflector
from onmt_lmm.text.inventory import Inventory, Spelling

# "src" (B, L, features), "srclen" (B,) and, with a target, "tgt" (B, T, 1) as the host has them;
# "words", their number; and for a decoder that works by word, "targets". A composed source has
# "src_words" until it is `moved`.
Batch = dict[str, Any]


def length(pair: Pair) -> tuple[int, int]:
    """The host's measure: it counts a target's start and end."""
    return len(pair.source[0]), 0 if pair.target is None else len(pair.target) + 2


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


def _padded(rows: Sequence[list[int]], pad: int) -> Tensor:
    width = max(map(len, rows))
    return torch.tensor([row + [pad] * (width - len(row)) for row in rows])


class Collator:
    """Makes batches for the model that `opt` describes.

    With `chance` they are for training, and hold its swaps and stemmed sentences.
    """

    def __init__(self, opt: Namespace, vocabs: dict, chance: random.Random | None = None) -> None:
        self._vocabs, self._kind = vocabs, Kind.of(opt)
        self._layout: Callable[[list[list[Spelling]]], Targets] = Targets.of
        if induced := paradigms(opt):
            inflector = Inflector(induced, Inventory(vocabs["tgt"].ids_to_tokens))

            def swap(word: Spelling) -> Spelling | None:
                if chance and chance.random() < opt.lmm_swap:
                    return inflector.other_form(word, chance)
                return None

            def stemmed(words: Sequence[Spelling]) -> list[Spelling] | None:
                if chance and chance.random() < opt.lmm_stems:
                    return [*map(inflector.stem, words)]
                return None

            self._layout = partial(
                Targets.of, pattern=inflector.pattern, swap=swap, stemmed=stemmed
            )

    def __call__(self, pairs: Sequence[Pair]) -> Batch:
        vocabs = self._vocabs
        batch = self._sources([pair.source for pair in pairs])
        if targets := [pair.target for pair in pairs if pair.target is not None]:
            start, end = vocabs["tgt"]([vocabs["decoder_start_token"], DefaultTokens.EOS])
            flat = [[start, *chain(*words), end] for words in targets]
            batch["tgt"] = _padded(flat, vocabs["tgt"][DefaultTokens.PAD]).unsqueeze(2)
            batch["words"] = sum(map(len, targets))
            if self._kind.by_word:
                batch["targets"] = self._layout(targets)
        return batch

    def _sources(self, sources: list[list[list]]) -> Batch:
        batch: Batch = {}
        pads = [
            v[DefaultTokens.PAD] for v in (self._vocabs["src"], *self._vocabs.get("src_feats", ()))
        ]
        if self._kind.source.composed:
            places: dict[Spelling, int] = {}
            sources = [[[places.setdefault(at, len(places) + 1) for at in s[0]]] for s in sources]
            batch["src_words"], pads = WordList.of([*places]), [0]
        elif self._kind.source.cut:
            sources = [[[*chain(*source[0])]] for source in sources]
        batch["src"] = torch.stack([*map(_padded, zip(*sources), pads)], 2)
        batch["srclen"] = torch.tensor([len(source[0]) for source in sources])
        return batch


def moved(batch: Batch, device: torch.device) -> Batch:
    batch = {key: value if key == "words" else value.to(device) for key, value in batch.items()}
    if "src_words" in batch:
        batch["src"] = carrying(batch["src"], batch.pop("src_words"))
    return batch
