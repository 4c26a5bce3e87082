"""Searching and scoring one batch: by word with our beam, or flat with the host's."""

from __future__ import annotations

import math
from argparse import Namespace
from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from itertools import chain
from typing import Any, NamedTuple

import torch
from onmt.constants import DefaultTokens
from onmt.translate import GNMTGlobalScorer, TranslationBuilder, Translator
from torch import Tensor, nn

from onmt_lmm.errors import InputError
from onmt_lmm.host import flags
from onmt_lmm.host.batches import Batch
from onmt_lmm.host.models import WordNMTModel
from onmt_lmm.host.tokenisation import Codec
from onmt_lmm.model.loss import sentence_log_probs
from onmt_lmm.search.stepper import Stepper
from onmt_lmm.search.word_beam import Beam, search
from onmt_lmm.text.inventory import END_OF_WORD, SPECIALS, Spelling

# A flat decoder that never ends a word is stopped at this many symbols for each word allowed.
_SYMBOLS_A_WORD = 16
_LONGEST_FLAT = 4999  # the host's table of positions
_RULED_OUT = -65504.0  # the host's stand-in for −∞


class Translation(NamedTuple):
    text: str
    score: float  # the log-probability, over the length penalty


@dataclass(frozen=True)
class LengthLimit:
    """The host's rule, but for each sentence and not for each batch."""

    most: int
    ratio: float

    def words(self, source_lengths: Tensor) -> Tensor:
        if self.ratio <= 0:
            return torch.full_like(source_lengths, self.most)
        return (source_lengths * self.ratio + 5).long().clamp(max=self.most)


def _fixed_features(model: WordNMTModel, opt: Namespace) -> Tensor:
    values, count = [*chain(*opt.lmm_fix_features)], model.decoder.network.shape.latents.features
    if len(values) not in (1, count):
        raise InputError(f"-lmm_fix_features takes 1 or {count} values, not {len(values)}.")
    return torch.tensor(values, device=model.generator.weight.device)


class WordSearch:
    def __init__(self, model: WordNMTModel, codec: Codec, opt: Namespace) -> None:
        self._model, self._codec = model, codec
        self._features = _fixed_features(model, opt) if "lmm_fix_features" in opt else None
        self._limit = LengthLimit(opt.max_length, opt.max_length_ratio)
        self._beam = Beam(
            size=opt.beam_size,
            char_size=flags.value(opt, "char_beam_size"),
            reward=flags.value(opt, "char_reward"),
            margin=flags.value(opt, "beam_margin") or math.inf,
            n_best=opt.n_best,
            min_words=opt.min_length,
            length_penalty=partial(GNMTGlobalScorer.from_opt(opt).length_penalty, alpha=opt.alpha),
        )

    def translate(self, batch: Batch) -> list[list[Translation]]:
        model = self._model
        encoded, _ = model(batch["src"], None, batch["srclen"])
        decoder = model.decoder.network
        stepper = Stepper(decoder, model.generator, encoded.memory, encoded.lengths, self._features)
        return [
            [
                Translation(self._codec.decode([*chain(*words)]), self.score(log_prob, words))
                for words, log_prob in best
            ]
            for best in search(stepper, self._limit.words(batch["srclen"]).tolist(), self._beam)
        ]

    def log_probs(self, batch: Batch) -> Tensor:
        encoded, _ = self._model(batch["src"], None, batch["srclen"])
        followed = self._model.follow(encoded, batch["targets"], self._features)
        return sentence_log_probs(followed.log_probs, batch["targets"], followed.drawn)

    def score(self, log_prob: float, words: Sequence[Spelling]) -> float:
        return self._beam.score(log_prob, sum(map(len, words)))


class _LimitedTranslator(Translator):
    """The host's search, with each sentence held to its own limits, in words if it is spelled."""

    limit: LengthLimit
    spelt: bool

    def _translate_batch_with_strategy(self, batch: Batch, strategy: Any) -> dict:
        most = int(self.limit.words(batch["srclen"]).max())
        strategy.max_length = min(most * _SYMBOLS_A_WORD if self.spelt else most, _LONGEST_FLAT) + 1
        strategy.ensure_min_length = partial(self._constrain, strategy)
        return super()._translate_batch_with_strategy(batch, strategy)

    def _constrain(self, strategy: Any, log_probs: Tensor) -> None:
        """Both of the host's strategies call this on each step's log-probabilities (N, V)."""
        emitted, end = strategy.alive_seq[:, 1:], self._tgt_eos_idx
        most = self.limit.words(strategy.src_len)
        words = torch.full_like(most, emitted.size(1))
        full = words >= most
        if self.spelt:
            log_probs[:, : SPECIALS.index(DefaultTokens.EOS)] = _RULED_OUT
            full = words >= most * _SYMBOLS_A_WORD
            words = (emitted == END_OF_WORD).sum(1)
            full |= words >= most
        ending = log_probs[:, end].where(full | (words >= self.min_length), _RULED_OUT)
        log_probs.masked_fill_(full[:, None], _RULED_OUT)
        log_probs[:, end] = ending


class FlatSearch:
    def __init__(
        self, model: nn.Module, codec: Codec, opt: Namespace, vocabs: dict, model_opt: Namespace
    ) -> None:
        self._model, self._codec, self._alpha = model, codec, opt.alpha
        self._host = _LimitedTranslator.from_opt(
            model, vocabs, opt, model_opt, global_scorer=GNMTGlobalScorer.from_opt(opt)
        )
        self._host.limit = LengthLimit(opt.max_length, opt.max_length_ratio)
        self._host.spelt = codec.spelt
        self._builder = TranslationBuilder(vocabs, opt.n_best, opt.replace_unk, opt.phrase_table)

    def translate(self, batch: Batch) -> list[list[Translation]]:
        batch = {**batch, "ind_in_bucket": range(len(batch["srclen"]))}
        found = self._host.translate_batch(batch, attn_debug=False)
        if self._codec.spelt:
            texts = [
                [self._codec.decode(x.tolist()) for x in best] for best in found["predictions"]
            ]
        else:  # the builder knows how to replace <unk>
            built = self._builder.from_batch(found)
            texts = [list(map(self._codec.detokenise, each.pred_sents)) for each in built]
        return [
            [Translation(text, float(score)) for text, score in zip(*best)]
            for best in zip(texts, found["scores"])
        ]

    def log_probs(self, batch: Batch) -> Tensor:
        output, _ = self._model(batch["src"], batch["tgt"], batch["srclen"])
        gold = batch["tgt"][:, 1:]
        log_probs = self._model.generator(output).float().log_softmax(-1).gather(2, gold)
        return log_probs.masked_fill(gold == self._host._tgt_pad_idx, 0).sum((1, 2))

    def score(self, log_prob: float, words: Sequence[Spelling]) -> float:
        length = sum(map(len, words)) + 2  # the host counts the start and the end
        return log_prob / self._host.global_scorer.length_penalty(length, alpha=self._alpha)
