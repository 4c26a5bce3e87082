"""Searching and scoring a batch of tokens or characters with the host's own search."""

from __future__ import annotations

from argparse import Namespace
from collections.abc import Sequence
from functools import partial
from typing import Any, Callable

import torch
from onmt.constants import DefaultTokens
from onmt.decoders.ensemble import EnsembleGenerator, EnsembleModel
from onmt.translate import BeamSearch, GNMTGlobalScorer, TranslationBuilder, Translator
from torch import Tensor, nn

from onmt_lmm.host.batches import Batch
from onmt_lmm.host.searches import Attention, LengthLimit, Translation, repeats
from onmt_lmm.host.tokenisation import Codec, Pair
from onmt_lmm.search.word_beam import Words
from onmt_lmm.text.inventory import END_OF_WORD, JOIN_RIGHT, SPECIALS, Spelling

# A flat decoder that never ends a word is stopped at this many symbols for each word allowed.
_SYMBOLS_A_WORD = 16
_LONGEST_FLAT = 4999  # the host's table of positions
_RULED_OUT = -65504.0  # the host's stand-in for −∞


def _with_own_lengths(strategy: BeamSearch, finish: Callable[..., bool], *arguments: Any) -> bool:
    """The host cuts a sentence's attention to a length that it looks up by sentence in a list by
    hypothesis."""
    lengths = strategy.src_len
    strategy.src_len = lengths[:: strategy.beam_size]
    going_on = finish(*arguments)
    strategy.src_len = lengths
    return going_on


class _LimitedTranslator(Translator):
    """The host's search, with each sentence held to its own limits, in words if it is spelled."""

    limit: LengthLimit
    spelt: bool
    repeats: Callable[[Words], bool] | None = None  # for spelled words

    def _translate_batch_with_strategy(self, batch: Batch, strategy: Any) -> dict:
        most = int(self.limit.words(batch["srclen"]).max())
        strategy.max_length = min(most * _SYMBOLS_A_WORD if self.spelt else most, _LONGEST_FLAT) + 1
        strategy.ensure_min_length = partial(self._constrain, strategy)
        if strategy.return_attention and isinstance(strategy, BeamSearch):
            finish = strategy.beams_non_finished
            strategy.beams_non_finished = partial(_with_own_lengths, strategy, finish)
        return super()._translate_batch_with_strategy(batch, strategy)

    def _constrain(self, strategy: Any, log_probs: Tensor) -> None:
        """Both of the host's strategies call this on each step's log-probabilities (N, V)."""
        emitted, end = strategy.alive_seq[:, 1:], self._tgt_eos_idx
        most = self.limit.words(strategy.src_len)
        words = torch.full_like(most, emitted.size(1))
        full = words >= most
        if self.spelt:
            log_probs[:, : SPECIALS.index(DefaultTokens.EOS)] = _RULED_OUT
            last = strategy.alive_seq[:, -1]
            empty = (last < len(SPECIALS)) & (last != JOIN_RIGHT)
            log_probs[:, END_OF_WORD].masked_fill_(empty, _RULED_OUT)
            full = words >= most * _SYMBOLS_A_WORD
            words = (emitted == END_OF_WORD).sum(1)
            full |= words >= most
            if self.repeats:
                self._block_words(emitted, log_probs)
        ending = log_probs[:, end].where(full | (words >= self.min_length), _RULED_OUT)
        log_probs.masked_fill_(full[:, None], _RULED_OUT)
        log_probs[:, end] = ending

    def _block_words(self, emitted: Tensor, log_probs: Tensor) -> None:
        """A word that would make a repeat cannot end."""
        assert self.repeats
        for row, symbols in enumerate(emitted.tolist()):
            ends = [place for place, s in enumerate([*symbols, END_OF_WORD], 1) if s == END_OF_WORD]
            words = ((*symbols[a : b - 1], END_OF_WORD) for a, b in zip([0, *ends], ends))
            if self.repeats((*words,)):
                log_probs[row, [END_OF_WORD, self._tgt_eos_idx]] = _RULED_OUT


class FlatSearch:
    def __init__(
        self,
        models: Sequence[nn.Module],
        codec: Codec,
        opt: Namespace,
        vocabs: dict,
        model_opt: Namespace,
    ) -> None:
        model = models[0]
        if models[1:]:  # the host would take its generators' logits for log-probabilities
            model = EnsembleModel(models, opt.avg_raw_probs)
            generators = [nn.Sequential(each.generator, nn.LogSoftmax(-1)) for each in models]
            model.generator = EnsembleGenerator(generators, opt.avg_raw_probs)
        self._model, self._codec, self._opt = model, codec, opt
        self._tokens = vocabs["tgt"].ids_to_tokens
        self._host = _LimitedTranslator.from_opt(
            model, vocabs, opt, model_opt, global_scorer=GNMTGlobalScorer.from_opt(opt)
        )
        self._host.limit = LengthLimit(opt.max_length, opt.max_length_ratio)
        self._host.spelt = codec.spelt
        if codec.inventory and opt.block_ngram_repeat:  # the host would count characters
            self._host.block_ngram_repeat = 0
            self._host.repeats = repeats(opt, codec.inventory)
        self._builder = TranslationBuilder(vocabs, opt.n_best, opt.replace_unk, opt.phrase_table)

    def translate(self, batch: Batch, pairs: Sequence[Pair]) -> list[list[Translation]]:
        """A pair's target is the start of its translation."""
        batch = {**batch, "ind_in_bucket": range(len(batch["srclen"]))}
        found = self._host.translate_batch(batch, self._opt.attn_debug)
        if self._codec.spelt:
            texts = [
                [self._codec.decode(x.tolist()) for x in best] for best in found["predictions"]
            ]
        else:  # the builder knows how to replace <unk>
            built = self._builder.from_batch(found)
            texts = [list(map(self._codec.detokenise, each.pred_sents)) for each in built]
        return [
            [
                Translation(text, float(score), self._attention(*rest))
                for text, score, *rest in zip(*best)
            ]
            for best in zip(texts, found["scores"], found["predictions"], found["attention"])
        ]

    def _attention(self, ids: Tensor, weights: Tensor) -> Attention | None:
        """A word that is spelled has the mean of its symbols'."""
        if not self._opt.attn_debug:
            return None
        if self._codec.inventory is None:
            return Attention([self._tokens[index] for index in ids.tolist()], weights.tolist())
        ends = (ids[:-1] == END_OF_WORD).nonzero().flatten().cpu() + 1
        read = (self._codec.inventory.read(word.tolist()) for word in ids.tensor_split(ends))
        words = [str(word[0]) if word else DefaultTokens.EOS for word in read]
        return Attention(words, [part.mean(0).tolist() for part in weights.tensor_split(ends)])

    def log_probs(self, batch: Batch) -> Tensor:
        output, _ = self._model(batch["src"], batch["tgt"], batch["srclen"])
        gold = batch["tgt"][:, 1:]
        log_probs = self._model.generator(output).float().log_softmax(-1).gather(2, gold)
        return log_probs.masked_fill(gold == self._host._tgt_pad_idx, 0).sum((1, 2))

    def score(self, log_prob: float, words: Sequence[Spelling]) -> float:
        length = sum(map(len, words)) + 2  # the host counts the start and the end
        return log_prob / self._host.global_scorer.length_penalty(length, alpha=self._opt.alpha)
