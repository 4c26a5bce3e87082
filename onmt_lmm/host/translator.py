"""Raw sentences in, raw sentences out, one for one and in order."""

from __future__ import annotations

from argparse import Namespace
from collections.abc import Iterable, Iterator, Mapping
from itertools import chain, islice
from typing import Any, Callable, NamedTuple, TypeVar

import torch
from onmt import model_builder
from onmt.constants import DefaultTokens

from onmt_lmm.errors import InputError
from onmt_lmm.host import checkpoint, tokenisation
from onmt_lmm.host.batches import Batch, BatchSize, Collator, moved
from onmt_lmm.host.models import WordNMTModel
from onmt_lmm.host.option_table import TRANSLATION, enforce, translation_defaults
from onmt_lmm.host.searches import FlatSearch, Translation, WordSearch
from onmt_lmm.host.settings import Kind
from onmt_lmm.host.tokenisation import Pair
from onmt_lmm.text.files import clean

_BUCKET = 4096  # lines that are sorted by length together
_Result = TypeVar("_Result")


class Scored(NamedTuple):
    log_prob: float
    score: float  # as search would report it
    unknown: int  # units that the model knows only as <unk>


class TextTranslator:
    def __init__(
        self,
        model: torch.nn.Module,
        vocabs: dict,
        model_opt: Namespace,
        captured: Mapping[str, Any],
        opt: Namespace,
    ) -> None:
        """`model_opt` are the options it was trained with, and `opt` those of `onmt_translate`."""
        self.model, self.vocabs, self.opt = model, vocabs, opt
        self._model_opt, self._captured, self._kind = model_opt, captured, Kind.of(model_opt)
        _check(opt, model_opt)
        self.codec = tokenisation.restore(captured, opt, vocabs, self._kind)
        self._collate = Collator(model_opt, vocabs)
        self._search = (
            WordSearch(model, self.codec, opt)
            if isinstance(model, WordNMTModel)
            else FlatSearch(model, self.codec, opt, vocabs, model_opt)
        )

    @classmethod
    def load(cls, opt: Namespace) -> TextTranslator:
        """From `opt.models`. A stock checkpoint's subword models must lie where they did."""
        if len(opt.models) > 1:
            raise InputError("-model names several checkpoints: ours cannot be ensembled.")
        stored = checkpoint.stored_options(opt.models[0])
        record = checkpoint.record(stored)
        enforce(TRANSLATION, opt, translation_defaults(), Kind.of(stored))
        captured = record["tokenisation"] if record else tokenisation.capture(stored)
        vocabs, model, model_opt = model_builder.load_test_model(opt)
        return cls(model, vocabs, model_opt, captured, opt)

    def with_options(self, **changes: Any) -> TextTranslator:
        opt = Namespace(**{**vars(self.opt), **changes})
        return TextTranslator(self.model, self.vocabs, self._model_opt, self._captured, opt)

    def translate(self, sources: Iterable[str]) -> Iterator[list[Translation]]:
        """The `n_best` translations of each source. Those of a blank source are blank."""
        n_best, missing = self.opt.n_best, Translation("", -torch.inf)
        for best in self.each(zip(sources), lambda batch, _: self._search.translate(batch)):
            if best is None:
                yield [Translation("", 0.0)] * n_best
            else:
                yield best + [missing] * (n_best - len(best))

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
        self, lines: Iterable[tuple[str, ...]], work: Callable[[Batch, list[Pair]], list[_Result]]
    ) -> Iterator[_Result | None]:
        """What `work` finds for each line, in batches but in order. A blank source gives None."""
        lines, device = iter(lines), next(self.model.parameters()).device
        size = BatchSize(self.opt.batch_size, self.opt.batch_type == "tokens")
        while bucket := [[*map(clean, line)] for line in islice(lines, _BUCKET)]:
            results: list[_Result | None] = [None] * len(bucket)
            for pairs in size.split(self.codec.encode(bucket)):
                batch = moved(self._collate(pairs), device)
                with torch.no_grad():
                    for pair, result in zip(pairs, work(batch, pairs)):
                        results[pair.line] = result
            yield from results


def _check(opt: Namespace, model_opt: Namespace) -> None:
    for name in ("beam_size", "n_best", "batch_size", "max_length"):
        if getattr(opt, name) < 1:
            raise InputError(f"-{name} must be at least 1, not {getattr(opt, name)}.")
    if opt.n_best > opt.beam_size:
        raise InputError(f"-n_best {opt.n_best} needs a -beam_size at least as large.")
    for name in ("char_beam_size", "char_reward", "beam_margin"):
        if name in opt and not Kind.of(model_opt).by_word:
            raise InputError(f"-{name} needs a model with -decoder_type lmm or hierarchical.")
    if "lmm_fix_features" in opt and model_opt.decoder_type != "lmm":
        raise InputError("-lmm_fix_features needs a model with -decoder_type lmm.")
