"""Raw sentences in, raw sentences out, one for one and in order."""

from __future__ import annotations

import math
from collections.abc import Collection, Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import chain, count, islice, repeat
from typing import Callable, NamedTuple, Protocol, TypeVar

import torch

from onmt_lmm.data.batches import Batch, BatchSize, Collator, Pair, moved
from onmt_lmm.data.tags import TaggedLine, Tagger, Tags, without_tag
from onmt_lmm.errors import InputError
from onmt_lmm.inference.casing import Case, Truecaser
from onmt_lmm.inference.glossary import Forms, Glossary
from onmt_lmm.inference.searches import Attention, Limits, Search, Translation, joined
from onmt_lmm.inference.sentences import split_sentences
from onmt_lmm.inference.terms import Term
from onmt_lmm.log import warn
from onmt_lmm.text.files import clean, excess
from onmt_lmm.text.inventory import UNKNOWN, Inventory
from onmt_lmm.text.words import LONGEST_SPELLING, Word, join_words, split_words

_BUCKET = 4096  # lines that are sorted by length together
_CUTS = {
    "sentence": "was cut at its length limit. -max_length_ratio and -max_length set that",
    "loop": "was ended where it could only repeat itself. -extra_repeats sets that",
    "word": f"has a word that reached the limit of {LONGEST_SPELLING} symbols",
}
_ORDINARY: Case = "ordinary"
_Result = TypeVar("_Result")
_Work = Callable[[Batch, list[Pair]], list[_Result]]


class TextCodec(Protocol):
    """Turns lines into a model's ids and back."""

    inventory: Inventory | None  # of a target that is spelled
    unknown: int  # the target's id for <unk>

    def encode(self, lines: Sequence[TaggedLine]) -> list[Pair]: ...

    def decode(self, ids: Sequence[int], extra: Sequence[str] = ()) -> str: ...

    def source_labels(self, line: TaggedLine) -> list[str]: ...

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
    abbreviations: Collection[str] | None = None  # With these, lines are split into sentences.
    truecaser: Truecaser | None = None
    glossary: tuple[Glossary, Forms] | None = None

    def translate(
        self,
        sources: Iterable[str],
        starts: Iterable[str] | None = None,
        quiet: bool = False,
        first: int = 1,
    ) -> Iterator[list[Translation]]:
        """The `n_best` translations of each source. Those of a blank source are blank.

        `starts` are the words that each has to begin with. Unless `quiet`, a cut is logged by its
        line, counted from `first`.
        """
        lines = self.tagged(zip(sources, repeat("") if starts is None else starts), first)
        numbers = count(first)
        while bucket := [*map(self._sentences, islice(lines, _BUCKET))]:
            found = self._translated([*chain(*bucket)])
            for sentences, number in zip(bucket, numbers):
                best = joined([next(found) for _ in sentences], self.n_best)
                if (cut := next((each.cut for each in best if each.cut), None)) and not quiet:
                    warn(f"line {number}: the translation {_CUTS[cut]}.")
                yield best + [Translation("", -math.inf)] * (self.n_best - len(best))

    def _sentences(self, line: TaggedLine) -> list[tuple[TaggedLine, Case]]:
        """A line as the model is to read it. One whose start is given stays as it is."""
        if line.target:
            return [(line, _ORDINARY)]
        whole, known = [line.source], self.abbreviations
        texts = whole if known is None else split_sentences(line.source, known)
        cased = (self.truecaser(t) if self.truecaser else (t, _ORDINARY) for t in texts)
        return [(line._replace(source=text), case) for text, case in cased]

    def _translated(self, sentences: list[tuple[TaggedLine, Case]]) -> Iterator[list[Translation]]:
        # The target's prefix is forced as its start is, and its suffix is left to the model.
        lines = [line._replace(tags=line.tags._replace(tgt_suffix="")) for line, _ in sentences]

        def search(batch: Batch, pairs: list[Pair]) -> list[tuple[Pair, list[Translation]]]:
            goals = [*map(self.limits.goal, pairs, batch["srclen"].tolist())]
            terms = [self._terms(lines[pair.line], pair) for pair in pairs]
            return [*zip(pairs, self.search.translate(batch, goals, terms))]

        for (line, case), result in zip(sentences, self._bucket(lines, search, as_starts=True)):
            if result is None:
                yield [Translation("", 0.0)] * self.n_best
            else:
                yield [self._finished(t, result[0], line, case) for t in result[1][: self.n_best]]

    def _finished(
        self, found: Translation, pair: Pair, line: TaggedLine, case: Case
    ) -> Translation:
        start = self.codec.decode([*chain(*pair.target)], pair.extra) if pair.target else ""
        text, attention = _untagged(found.text, start, line), found.attention
        if attention:
            names = self.codec.source_labels(line)
            attention = Attention(
                attention.words, [r[: len(names)] for r in attention.weights], names
            )
        text = self.truecaser.restore(text, case) if self.truecaser else text
        return found._replace(text=text, attention=attention)

    def _terms(self, line: TaggedLine, pair: Pair) -> list[Term]:
        if not (self.glossary and self.codec.inventory):
            return []
        (glossary, forms), words, terms = self.glossary, split_words(line.source), []
        inventory = self.codec.inventory.extended(pair.extra)
        for start, end, lemma in glossary.matches(words):
            if any(UNKNOWN in inventory.spell(word) for word in lemma):
                raise InputError(
                    f"the lemma {join_words(lemma)} has a character that the model lacks."
                )
            upto = TaggedLine(join_words(words[:end]), tags=Tags(line.tags.src_prefix))
            own = TaggedLine(join_words(words[start:end]))
            last, size = (len(self.codec.source_labels(each)) for each in (upto, own))
            terms.append(Term(slice(max(0, last - size), last), lemma, forms))
        return terms

    def score(self, pairs: Iterable[tuple[str, str]]) -> Iterator[ForcedScore | None]:
        """The score of each (source, target) pair. A blank source has none."""

        def score_batch(batch: Batch, batched: list[Pair]) -> list[ForcedScore]:
            targets, unknown = [pair.target or [] for pair in batched], self.codec.unknown
            return [
                ForcedScore(found, self.search.score(found, words), [*chain(*words)].count(unknown))
                for found, words in zip(self.search.log_probs(batch).tolist(), targets)
            ]

        return self.each(self.tagged(pairs), score_batch)

    def tagged(self, pairs: Iterable[tuple[str, str]], first: int = 1) -> Iterator[TaggedLine]:
        """Raw pairs as clean lines with their tags. Raises for one that is past the limits."""
        for number, pair in enumerate(pairs, first):
            source, target = map(clean, pair)
            if fault := excess(source) or excess(target):
                raise InputError(f"sentence {number} has {fault}.")
            yield self.tagger(source, target)

    def each(self, lines: Iterable[TaggedLine], work: _Work[_Result]) -> Iterator[_Result | None]:
        """What `work` finds for each line, in batches but in order. A blank source gives None."""
        lines = iter(lines)
        while bucket := [*islice(lines, _BUCKET)]:
            yield from self._bucket(bucket, work)

    def _bucket(
        self, lines: list[TaggedLine], work: _Work[_Result], as_starts: bool = False
    ) -> list[_Result | None]:
        results: list[_Result | None] = [None] * len(lines)
        encoded, device = self.codec.encode(lines), next(self.model.parameters()).device
        for pairs in self.batch_size.split(self._starts(encoded) if as_starts else encoded):
            with torch.no_grad():
                for pair, result in zip(pairs, work(moved(self.collate(pairs), device), pairs)):
                    results[pair.line] = result
        return results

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
