"""Raw sentences in, raw sentences out, one for one and in order."""

from __future__ import annotations

import math
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import chain, count, islice, repeat
from typing import Callable, NamedTuple, Protocol, TypeVar

import torch

from onmt_lmm.data.batches import Batch, BatchSize, Collator, Pair, length, moved
from onmt_lmm.data.tags import TaggedLine, Tagger, Tags, without_tag
from onmt_lmm.data.transfer import out_of_memory
from onmt_lmm.errors import InputError
from onmt_lmm.inference.casing import Case, Truecaser
from onmt_lmm.inference.forms import Forms
from onmt_lmm.inference.glossary import Glossary
from onmt_lmm.inference.searches import Attention, Limits, Search, Translation, joined
from onmt_lmm.inference.sentences import has_words, split_paragraphs
from onmt_lmm.inference.terms import Term
from onmt_lmm.log import note, warn
from onmt_lmm.text.files import clean, excess
from onmt_lmm.text.inventory import UNKNOWN, Inventory
from onmt_lmm.text.words import LONGEST_SPELLING, Word, join_words

_BUCKET = 4096  # lines that are sorted by length together
_CUTS = {
    "sentence": "was cut at its length limit. -max_length_ratio and -max_length set that",
    "loop": "was ended where it could only repeat itself. -extra_repeats sets that",
    "word": f"has a word that reached the limit of {LONGEST_SPELLING} symbols",
}
_Result = TypeVar("_Result")
_Work = Callable[[Batch, list[Pair]], list[_Result]]


class TextCodec(Protocol):
    """Turns lines into a model's ids and back."""

    inventory: Inventory | None  # of a target that is spelled
    unknown: int  # the target's id for <unk>

    def encode(self, lines: Sequence[TaggedLine]) -> list[Pair]: ...

    def decode(self, ids: Sequence[int], extra: Sequence[str] = ()) -> str: ...

    def source_labels(self, line: TaggedLine) -> list[str]: ...

    def source_costs(self, words: Sequence[str]) -> list[float]: ...

    def target_words(self, line: TaggedLine) -> list[Word]: ...


class ForcedScore(NamedTuple):
    log_prob: float
    score: float  # as search would report it
    unknown: int  # units that the model knows only as <unk>


class _Sentence(NamedTuple):
    """A part of a line that is translated alone."""

    line: TaggedLine  # as the model is to read it
    case: Case = "ordinary"
    gap: str = ""  # the line breaks before it
    verbatim: bool = False  # It has nothing to translate, and so the model does not see it.


def _whole(line: str) -> list[str]:
    return [line]


def _unwatched(done: int) -> None:
    """Takes the place of a progress bar."""


@dataclass
class TextTranslator:
    model: torch.nn.Module
    codec: TextCodec
    collate: Collator
    search: Search
    tagger: Tagger
    limits: Limits
    batch_size: BatchSize  # It shrinks when the device runs out of memory.
    n_best: int
    has_words: Callable[[str], bool] = has_words  # A sentence with none comes back as it is.
    split: Callable[[str], list[str]] = _whole  # cuts a cleaned line into its sentences
    truecaser: Truecaser | None = None
    glossary: tuple[Glossary, Forms] | None = None

    def translate(
        self,
        sources: Iterable[str],
        starts: Iterable[str] | None = None,
        quiet: bool = False,
        first: int = 1,
        advance: Callable[[int], object] = _unwatched,
    ) -> Iterator[list[Translation]]:
        """The `n_best` translations of each source, which keep the line breaks inside it.

        `starts` are the words that each has to begin with. Unless `quiet`, a cut is logged by its
        line, counted from `first`. `advance` is told how many more sources each batch has ended.
        """
        starts, numbers = repeat("") if starts is None else starts, count(first)
        lines = map(self._sentences, sources, starts, count(first))
        while bucket := [*islice(lines, _BUCKET)]:
            found = self._translated(bucket, advance)
            for sentences, number in zip(bucket, numbers):
                best = joined([*islice(found, len(sentences))], self.n_best)
                if (cut := next((each.cut for each in best if each.cut), None)) and not quiet:
                    warn(f"line {number}: the translation {_CUTS[cut]}.")
                if len(best) < self.n_best:
                    unchanged = all(sentence.verbatim for sentence in sentences)
                    filler = best[0] if unchanged else Translation("", -math.inf)
                    best += [filler] * (self.n_best - len(best))
                yield best

    def _sentences(self, source: str, start: str, number: int) -> list[_Sentence]:
        """A line whose start is given stays whole."""
        start = start and _checked(start, number)
        parts = [source] if start else split_paragraphs(source)
        parts[::2] = (_checked(paragraph, number) for paragraph in parts[::2])
        line = self.tagger("".join(parts), start)
        if line.target:
            return [_Sentence(line)]
        parts = split_paragraphs(line.source) if len(parts) > 1 else [line.source]
        sentences = []
        for gap, paragraph in zip(["", *parts[1::2]], parts[::2]):
            for text in self.split(paragraph):
                verbatim = not (text and self.has_words(text))
                case: Case = "ordinary"
                if self.truecaser and not verbatim:
                    text, case = self.truecaser(text)
                sentences.append(_Sentence(TaggedLine(text, "", line.tags), case, gap, verbatim))
                gap = ""
        return sentences

    def _translated(
        self, bucket: list[list[_Sentence]], advance: Callable[[int], object]
    ) -> Iterator[list[Translation]]:
        """The translations of each sentence of each line."""
        owners = [n for n, own in enumerate(bucket) for each in own if not each.verbatim]
        lines = [_open_ended(each.line) for each in chain(*bucket) if not each.verbatim]
        pairs = {pair.line: pair for pair in self._starts(self.codec.encode(lines))}
        terms = {place: self._terms(lines[place], pair) for place, pair in pairs.items()}
        waiting = Counter(owners[place] for place in pairs)  # each line's sentences

        def search(batch: Batch, batched: list[Pair]) -> list[list[Translation]]:
            goals = [*map(self.limits.goal, batched, batch["srclen"].tolist())]
            found = self.search.translate(batch, goals, [terms[pair.line] for pair in batched])
            ended = Counter(owners[pair.line] for pair in batched)
            waiting.subtract(ended)
            advance(sum(not waiting[owner] for owner in ended))
            return found

        advance(len(bucket) - len(waiting))
        results, places = self._in_batches(pairs.values(), search), count()
        for sentence in chain(*bucket):
            if sentence.verbatim:
                yield [Translation(sentence.gap + sentence.line.source, 0.0)]
            elif pair := pairs.get(next(places)):
                yield [self._finished(t, pair, sentence) for t in results[pair.line][: self.n_best]]
            else:  # The transforms left nothing of it.
                yield [Translation(sentence.gap, 0.0)] * self.n_best

    def _finished(self, found: Translation, pair: Pair, sentence: _Sentence) -> Translation:
        line, case, gap, _ = sentence
        start = self.codec.decode([*chain(*pair.target)], pair.extra) if pair.target else ""
        text, attention = _untagged(found.text, start, line), found.attention
        if attention:
            names = self.codec.source_labels(line)
            attention = Attention(
                attention.words, [r[: len(names)] for r in attention.weights], names
            )
        text = self.truecaser.restore(text, case) if self.truecaser else text
        return found._replace(text=gap + text, attention=attention)

    def _terms(self, line: TaggedLine, pair: Pair) -> list[Term]:
        if not (self.glossary and self.codec.inventory):
            return []
        (glossary, forms), source, terms = self.glossary, line.source, []
        inventory = self.codec.inventory.extended(pair.extra)

        def positions(start: int, end: int, tagged: bool = False) -> int:
            tags = Tags(line.tags.src_prefix if tagged else "")
            return len(self.codec.source_labels(TaggedLine(source[start:end].strip(), tags=tags)))

        # No token reaches over a space, so the positions up to one need be counted only once.
        counted = before = 0  # characters, and their positions
        for start, end, lemma in glossary.matches(source):
            if any(UNKNOWN in inventory.spell(word) for word in lemma):
                raise InputError(
                    f"the lemma {join_words(lemma)} has a character that the model lacks."
                )
            if (space := source.rfind(" ", counted, start)) > counted:
                counted, before = space, before + positions(counted, space, tagged=not counted)
            last = before + positions(counted, end, tagged=not counted)
            own = slice(max(0, last - positions(start, end)), last)
            terms.append(Term(own, lemma, forms, source[start:end]))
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

    def tagged(self, pairs: Iterable[tuple[str, str]]) -> Iterator[TaggedLine]:
        """Raw pairs as clean lines with their tags. Raises for one that is past the limits."""
        for number, (source, target) in enumerate(pairs, 1):
            yield self.tagger(_checked(source, number), _checked(target, number))

    def each(self, lines: Iterable[TaggedLine], work: _Work[_Result]) -> Iterator[_Result | None]:
        """What `work` finds for each line, in batches but in order. A blank source gives None."""
        lines = iter(lines)
        while bucket := [*islice(lines, _BUCKET)]:
            results = self._in_batches(self.codec.encode(bucket), work)
            yield from map(results.get, range(len(bucket)))

    def _in_batches(self, pairs: Iterable[Pair], work: _Work[_Result]) -> dict[int, _Result]:
        """Each pair's result, by its line. What does not fit on the device is batched anew."""
        results: dict[int, _Result] = {}
        device, batches = next(self.model.parameters()).device, self.batch_size.split(pairs)
        while batched := next(batches, None):
            try:
                with torch.no_grad():
                    found = work(moved(self.collate(batched), device), batched)
            except RuntimeError as error:
                if not out_of_memory(error):
                    raise
                self._halve_batches(batched)
                batches = self.batch_size.split([*batched, *chain(*batches)])
            else:
                results.update(zip((pair.line for pair in batched), found))
        return results

    def _halve_batches(self, failed: list[Pair]) -> None:
        longest = max(max(length(pair)) for pair in failed)
        if len(failed) == 1:
            raise InputError(
                f"the device has too little free memory for one sentence of {longest:,} tokens. "
                "Free some, lower -beam_size, or use the CPU."
            ) from None
        self.batch_size = replace(self.batch_size, area=longest * ((len(failed) + 1) // 2))
        note(f"out of device memory: batches now hold at most {self.batch_size.area:,} tokens.")

    def _starts(self, pairs: list[Pair]) -> Iterator[Pair]:
        """The pairs with only those characters in their targets that the model can write."""
        any_start, inventory = any(pair.target for pair in pairs), self.codec.inventory
        for pair in pairs:
            if any_start and inventory:
                known = (symbol for symbol in chain(*pair.target or ()) if symbol != UNKNOWN)
                own = inventory.extended(pair.extra)
                pair = pair._replace(target=[*map(own.spell, own.read(known))])
            yield pair if any_start else pair._replace(target=None)


def _checked(text: str, number: int) -> str:
    """The text, cleaned. Raises if it is past the limits."""
    if fault := excess(text := clean(text)):
        raise InputError(f"sentence {number} has {fault}.")
    return text


def _open_ended(line: TaggedLine) -> TaggedLine:
    """The target's prefix is forced as its start is, and its suffix is left to the model."""
    return line._replace(tags=line.tags._replace(tgt_suffix="")) if line.tags.tgt_suffix else line


def _untagged(text: str, start: str, line: TaggedLine) -> str:
    """A translation less its tags, and with its start as that was given.

    `start` is the prefix and the start as the model writes them.
    """
    if (start or line.target) and text.startswith(start):
        gap = " " * (start == "" or start == line.tags.tgt_prefix)
        text = clean(f"{line.target}{gap}{text[len(start) :]}")
    return without_tag(text, "tgt_suffix", line.tags.tgt_suffix) if line.tags.tgt_suffix else text
