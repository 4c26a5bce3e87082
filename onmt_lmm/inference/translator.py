"""Raw sentences in, raw sentences out, one for one and in order."""

from __future__ import annotations

import math
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import chain, islice, repeat, tee
from typing import Callable, NamedTuple, Protocol, TypeVar

import torch

from onmt_lmm.data.batches import Batch, BatchSize, Collator, Pair, moved
from onmt_lmm.data.tags import TaggedLine, Tagger, without_tag
from onmt_lmm.errors import InputError
from onmt_lmm.inference.searches import Limits, Search, Translation
from onmt_lmm.log import warn
from onmt_lmm.text.files import clean, excess
from onmt_lmm.text.inventory import UNKNOWN, Inventory
from onmt_lmm.text.words import LONGEST_SPELLING, Word

_BUCKET = 4096  # lines that are sorted by length together
_CUTS = {
    "sentence": "was cut at its length limit. -max_length_ratio and -max_length set that",
    "word": f"has a word that reached the limit of {LONGEST_SPELLING} symbols",
}
_Result = TypeVar("_Result")


class TextCodec(Protocol):
    """Turns lines into a model's ids and back."""

    inventory: Inventory | None  # of a target that is spelled
    unknown: int  # the target's id for <unk>

    def encode(self, lines: Sequence[TaggedLine]) -> list[Pair]: ...

    def decode(self, ids: Sequence[int], extra: Sequence[str] = ()) -> str: ...

    def target_words(self, line: TaggedLine) -> list[Word]: ...


class ForcedScore(NamedTuple):
    log_prob: float
    score: float  # as search would report it
    unknown: int  # units that the model knows only as <unk>


@dataclass
class TextTranslator:
    model: torch.nn.Module
    codec: TextCodec
    collate: Collator
    search: Search
    tagger: Tagger
    limits: Limits
    batch_size: BatchSize
    n_best: int

    def translate(
        self, sources: Iterable[str], starts: Iterable[str] | None = None, quiet: bool = False
    ) -> Iterator[list[Translation]]:
        """The `n_best` translations of each source. Those of a blank source are blank.

        `starts` are the words that each has to begin with. Unless `quiet`, a cut is logged.
        """
        lines, ahead = tee(self.tagged(zip(sources, repeat("") if starts is None else starts)))
        # The target's prefix is forced as its start is, and its suffix is left to the model.
        started = (line._replace(tags=line.tags._replace(tgt_suffix="")) for line in ahead)
        found = self.each(started, self._continued, as_starts=True)
        for number, (line, result) in enumerate(zip(lines, found), 1):
            if result is None:
                yield [Translation("", 0.0)] * self.n_best
                continue
            start, best = result[0], result[1][: self.n_best]
            if (cut := next((each.cut for each in best if each.cut), None)) and not quiet:
                warn(f"line {number}: the translation {_CUTS[cut]}.")
            best = [each._replace(text=_untagged(each.text, start, line)) for each in best]
            yield best + [Translation("", -math.inf)] * (self.n_best - len(best))

    def _continued(self, batch: Batch, pairs: list[Pair]) -> list[tuple[str, list[Translation]]]:
        """Each pair's start as the model writes it, and its translations."""
        starts = (
            self.codec.decode([*chain(*p.target)], p.extra) if p.target else "" for p in pairs
        )
        goals = [*map(self.limits.goal, pairs, batch["srclen"].tolist())]
        return [*zip(starts, self.search.translate(batch, goals))]

    def score(self, pairs: Iterable[tuple[str, str]]) -> Iterator[ForcedScore | None]:
        """The score of each (source, target) pair. A blank source has none."""

        def score_batch(batch: Batch, batched: list[Pair]) -> list[ForcedScore]:
            targets, unknown = [pair.target or [] for pair in batched], self.codec.unknown
            return [
                ForcedScore(found, self.search.score(found, words), [*chain(*words)].count(unknown))
                for found, words in zip(self.search.log_probs(batch).tolist(), targets)
            ]

        return self.each(self.tagged(pairs), score_batch)

    def tagged(self, pairs: Iterable[tuple[str, str]]) -> Iterator[TaggedLine]:
        """Raw pairs as clean lines with their tags. Raises for one that is past the limits."""
        for number, pair in enumerate(pairs, 1):
            source, target = map(clean, pair)
            if fault := excess(source) or excess(target):
                raise InputError(f"sentence {number} has {fault}.")
            yield self.tagger(source, target)

    def each(
        self,
        lines: Iterable[TaggedLine],
        work: Callable[[Batch, list[Pair]], list[_Result]],
        as_starts: bool = False,
    ) -> Iterator[_Result | None]:
        """What `work` finds for each line, in batches but in order. A blank source gives None."""
        lines, device = iter(lines), next(self.model.parameters()).device
        while bucket := [*islice(lines, _BUCKET)]:
            results: list[_Result | None] = [None] * len(bucket)
            encoded = self.codec.encode(bucket)
            for pairs in self.batch_size.split(self._starts(encoded) if as_starts else encoded):
                batch = moved(self.collate(pairs), device)
                with torch.no_grad():
                    for pair, result in zip(pairs, work(batch, pairs)):
                        results[pair.line] = result
            yield from results

    def _starts(self, pairs: list[Pair]) -> Iterator[Pair]:
        """The pairs with only those characters in their targets that the model can write."""
        any_start, inventory = any(pair.target for pair in pairs), self.codec.inventory
        for pair in pairs:
            if any_start and inventory:
                known = (symbol for symbol in chain(*pair.target or ()) if symbol != UNKNOWN)
                own = inventory.extended(pair.extra)
                pair = pair._replace(target=[*map(own.spell, own.read(known))])
            yield pair if any_start else pair._replace(target=None)


def _untagged(text: str, start: str, line: TaggedLine) -> str:
    """A translation less its tags, and with its start as that was given.

    `start` is the prefix and the start as the model writes them.
    """
    if (start or line.target) and text.startswith(start):
        gap = " " * (start == "" or start == line.tags.tgt_prefix)
        text = clean(f"{line.target}{gap}{text[len(start) :]}")
    return without_tag(text, "tgt_suffix", line.tags.tgt_suffix) if line.tags.tgt_suffix else text
