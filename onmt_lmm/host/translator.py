"""Raw sentences in, raw sentences out, one for one and in order."""

from __future__ import annotations

import math
from argparse import Namespace
from collections.abc import Iterable, Iterator
from itertools import chain, islice
from typing import Any, Callable, NamedTuple, TypeVar

import torch
from onmt.constants import DefaultTokens

from onmt_lmm.errors import InputError
from onmt_lmm.host import flags, tokenisation
from onmt_lmm.host.batches import Batch, BatchSize, Collator, moved
from onmt_lmm.host.flat_search import FlatSearch
from onmt_lmm.host.loading import Loaded, load
from onmt_lmm.host.option_table import TRANSLATION, enforce, translation_defaults
from onmt_lmm.host.searches import Translation
from onmt_lmm.host.settings import Kind
from onmt_lmm.host.tokenisation import Pair
from onmt_lmm.host.word_search import WordSearch
from onmt_lmm.text.files import clean, excess
from onmt_lmm.text.inventory import UNKNOWN

_BUCKET = 4096  # lines that are sorted by length together
_MOST_PADDED = 32_768  # tokens in a batch of sentences, so that very long ones fit in memory
_Result = TypeVar("_Result")


class Scored(NamedTuple):
    log_prob: float
    score: float  # as search would report it
    unknown: int  # units that the model knows only as <unk>


class TextTranslator:
    def __init__(self, loaded: Loaded, opt: Namespace) -> None:
        """`opt` are the options of `onmt_translate`."""
        self.loaded, self.opt, kind = loaded, opt, Kind.of(loaded.opt)
        self.model, self.vocabs = loaded.models[0], loaded.vocabs
        _check(opt, loaded.opt)
        self.codec = tokenisation.restore(loaded.tokenisation, opt, loaded.vocabs, kind)
        self._collate = Collator(loaded.opt, loaded.vocabs)
        self._search = (
            WordSearch(loaded.models, self.codec, opt)
            if kind.by_word
            else FlatSearch(loaded.models, self.codec, opt, loaded.vocabs, loaded.opt)
        )

    @classmethod
    def load(cls, opt: Namespace) -> TextTranslator:
        loaded = load(opt)
        enforce(TRANSLATION, opt, translation_defaults(), Kind.of(loaded.opt))
        return cls(loaded, opt)

    def with_options(self, **changes: Any) -> TextTranslator:
        return TextTranslator(self.loaded, Namespace(**{**vars(self.opt), **changes}))

    def translate(
        self, sources: Iterable[str], starts: Iterable[str] | None = None
    ) -> Iterator[list[Translation]]:
        """The `n_best` translations of each source. Those of a blank source are blank.

        `starts`, under `-tgt_file_prefix`, are the words that each has to begin with.
        """
        n_best, missing = self.opt.n_best, Translation("", -torch.inf)
        if starts is None:
            found = self.each(zip(sources), self._search.translate)
        else:
            starts = [*map(clean, starts)]
            lines = self.each(zip(sources, starts), self._continued, known_only=True)
            found = (best and _verbatim(start, *best) for start, best in zip(starts, lines))
        for best in found:
            if best is None:
                yield [Translation("", 0.0)] * n_best
            else:
                yield best + [missing] * (n_best - len(best))

    def _continued(self, batch: Batch, pairs: list[Pair]) -> list[tuple[str, list[Translation]]]:
        starts = (self.codec.decode([*chain(*pair.target or ())]) for pair in pairs)
        return [*zip(starts, self._search.translate(batch, pairs))]

    def score(self, pairs: Iterable[tuple[str, ...]]) -> Iterator[Scored | None]:
        """Each (source, target) pair's score. A blank source has none."""
        unknown = self.vocabs["tgt"][DefaultTokens.UNK]

        def score_batch(batch: Batch, batched: list[Pair]) -> list[Scored]:
            targets = [pair.target or [] for pair in batched]
            return [
                Scored(found, self._search.score(found, words), [*chain(*words)].count(unknown))
                for found, words in zip(self._search.log_probs(batch).tolist(), targets)
            ]

        return self.each(pairs, score_batch)

    def each(
        self,
        lines: Iterable[tuple[str, ...]],
        work: Callable[[Batch, list[Pair]], list[_Result]],
        known_only: bool = False,
    ) -> Iterator[_Result | None]:
        """What `work` finds for each line, in batches but in order. A blank source gives None.

        `known_only` takes the characters that the model cannot write out of the targets.
        """
        numbered, device = enumerate(lines, 1), next(self.model.parameters()).device
        size = BatchSize(self.opt.batch_size, self.opt.batch_type == "tokens", area=_MOST_PADDED)
        while bucket := [_checked(*line) for line in islice(numbered, _BUCKET)]:
            results: list[_Result | None] = [None] * len(bucket)
            encoded = self.codec.encode(bucket)
            if known_only and self.codec.spelt:
                encoded = [*map(self._known, encoded)]
            for pairs in size.split(encoded):
                batch = moved(self._collate(pairs), device)
                with torch.no_grad():
                    for pair, result in zip(pairs, work(batch, pairs)):
                        results[pair.line] = result
            yield from results

    def _known(self, pair: Pair) -> Pair:
        inventory = self.codec.inventory
        assert inventory
        known = (symbol for symbol in chain(*pair.target or ()) if symbol != UNKNOWN)
        return pair._replace(target=[*map(inventory.spell, inventory.read(known))])


def _checked(number: int, line: tuple[str, ...]) -> list[str]:
    sides = [*map(clean, line)]
    if fault := next(filter(None, map(excess, sides)), None):
        raise InputError(f"sentence {number} has {fault}.")
    return sides


def _verbatim(start: str, as_known: str, best: list[Translation]) -> list[Translation]:
    """With the start as it was given, whatever of it the model does not know."""

    def text(found: str) -> str:
        gap = " " * bool(start and found and not as_known)
        return start + gap + found[len(as_known) :] if found.startswith(as_known) else found

    return [each._replace(text=text(each.text)) for each in best]


def _check(opt: Namespace, model_opt: Namespace) -> None:
    least = {"beam_size": 1, "n_best": 1, "batch_size": 1, "max_length": 1, "min_length": 0}
    least |= {"block_ngram_repeat": 0, "random_sampling_temp": 0, "random_sampling_topp": 0}
    for name, value in least.items():
        if not value <= getattr(opt, name) < math.inf:
            raise InputError(f"-{name} must be at least {value}, not {getattr(opt, name)}.")
    if opt.n_best > opt.beam_size:
        raise InputError(f"-n_best {opt.n_best} needs a -beam_size at least as large.")
    samples = opt.random_sampling_topk or opt.random_sampling_topp
    if opt.random_sampling_temp != 1 and not samples:
        raise InputError("-random_sampling_temp needs -random_sampling_topk or _topp.")
    if samples and (opt.block_ngram_repeat or opt.coverage_penalty != "none"):
        raise InputError("-block_ngram_repeat and -coverage_penalty cannot be used in sampling.")
    for name in flags.given(opt, flags.TRANSLATION):
        if name.startswith("lmm") and model_opt.decoder_type != "lmm":
            raise InputError(f"-{name} needs a model with -decoder_type lmm.")
        if not Kind.of(model_opt).by_word:
            raise InputError(f"-{name} needs a model with -decoder_type lmm or hierarchical.")
