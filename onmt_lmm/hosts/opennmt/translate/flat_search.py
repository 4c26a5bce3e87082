"""Searching and scoring a batch of tokens or characters with the host's own search."""

from __future__ import annotations

import math
from collections.abc import Sequence
from functools import partial
from typing import Any, Callable

import numpy as np
import torch
from onmt.translate import BeamSearch, GNMTGlobalScorer, TranslationBuilder, Translator
from torch import Tensor

from onmt_lmm.data.batches import Batch, ComposedSource
from onmt_lmm.data.layout import to_device
from onmt_lmm.hosts.opennmt.translate.translators import LineTranslator
from onmt_lmm.inference.searches import Attention, Search, Translation, blocking
from onmt_lmm.search.goals import Goal
from onmt_lmm.search.loops import LONGEST_PHRASE, LONGEST_RUN, Blocking, closing_loops
from onmt_lmm.text.inventory import (
    END_OF_SENTENCE,
    END_OF_WORD,
    JOIN_RIGHT,
    SPECIALS,
    Spelling,
    written,
    written_length,
)

# Search that writes no character or ends no word is stopped after this many steps for each allowed.
_STEPS_A_CHARACTER, _STEPS_A_WORD = 4, 16
_USUAL_SYMBOLS, _USUAL_TOKENS = 7, 2  # in a word
_LONGEST_FLAT = 4999  # the host's table of positions
_RULED_OUT = -65504.0  # the host's stand-in for −∞


def _with_own_lengths(strategy: BeamSearch, finish: Callable[..., bool], *arguments: Any) -> bool:
    """The host keeps a source length for each hypothesis, but looks it up by sentence."""
    lengths = strategy.src_len
    strategy.src_len = lengths[:: strategy.beam_size]
    going_on = finish(*arguments)
    strategy.src_len = lengths
    return going_on


class _LimitedTranslator(Translator):
    """The host's search, with each sentence held to its own goal."""

    spelled: bool
    widths: Tensor  # (V,) the characters that each token writes
    blocking: Blocking | None = None  # of spelled words
    extra_repeats: int
    ends_phrase: Tensor  # (V,) whether a loop is broken off at each token

    def aim(self, goals: Sequence[Goal]) -> None:
        """Sets the goals of the next batch."""
        words, characters = np.array([(g.most_words, g.most_characters) for g in goals]).T
        given = [sum(len(w) for w in goal.start if isinstance(w, tuple)) for goal in goals]
        times = np.array([goal.repeats.in_a_row for goal in goals]) + self.extra_repeats
        per_word = _STEPS_A_WORD if self.spelled else 1
        by_characters = characters * _STEPS_A_CHARACTER + self.min_length * per_word
        steps = np.minimum(by_characters, words * per_word).clip(max=_LONGEST_FLAT)
        self._longest, self._most_times = math.ceil(max(*steps, *given)), int(times.max())
        table = np.stack([words, characters, given, times, steps], 1).astype(np.float32)
        (self._goals,) = to_device(self.widths.device, table)

    def _words(self, emitted: Tensor) -> Tensor:
        return (emitted == END_OF_WORD if self.spelled else emitted >= 0).sum(1)

    def _is_full(self, emitted: Tensor, goals: Tensor) -> Tensor:
        """Whether each row of ids (N, T) has reached a limit of its goal."""
        most_words, most_characters, given, _, most_steps = goals.T
        words, steps = self._words(emitted), emitted.size(1)
        full = (self.widths[emitted].sum(1) >= most_characters) & (words >= self.min_length)
        return (full | (words >= most_words) | (steps >= most_steps)) & (steps >= given)

    def were_cut(self, predictions: Sequence[Sequence[Tensor]]) -> list[list[bool]]:
        """Whether each of each sentence's translations had reached a limit before its end."""
        flags = [
            self._is_full(ids[None, :-1], goal[None])
            for goal, best in zip(self._goals, predictions)
            for ids in best
        ]
        found = iter(torch.cat(flags).tolist())
        return [[next(found) for _ in best] for best in predictions]

    def _translate_batch_with_strategy(self, batch: Batch, strategy: Any) -> dict:
        strategy.max_length = self._longest + 1
        strategy.ensure_min_length = partial(self._constrain, strategy)
        if strategy.return_attention and isinstance(strategy, BeamSearch):
            finish = strategy.beams_non_finished
            strategy.beams_non_finished = partial(_with_own_lengths, strategy, finish)
        return super()._translate_batch_with_strategy(batch, strategy)

    def _constrain(self, strategy: Any, log_probs: Tensor) -> None:
        """Both of the host's strategies call this on each step's log-probabilities (N, V)."""
        emitted, end = strategy.alive_seq[:, 1:], self._tgt_eos_idx
        if isinstance(strategy, BeamSearch):
            sentences = strategy._batch_offset.repeat_interleave(strategy.beam_size)
        else:
            sentences = strategy.original_batch_idx
        goals = self._goals[to_device(emitted.device, sentences)[0]]
        full = self._is_full(emitted, goals)
        self._break_loops(emitted, goals, log_probs)
        if self.spelled:
            log_probs[:, :END_OF_SENTENCE] = _RULED_OUT
            last = strategy.alive_seq[:, -1]
            empty = (last < len(SPECIALS)) & (last != JOIN_RIGHT)
            log_probs[:, END_OF_WORD].masked_fill_(empty, _RULED_OUT)
            if self.blocking:
                self._block_words(emitted, log_probs)
        may_end = full | (self._words(emitted) >= self.min_length)
        ending = log_probs[:, end].where(may_end, _RULED_OUT)
        log_probs.masked_fill_(full[:, None], _RULED_OUT)
        log_probs[:, end] = ending

    def _break_loops(self, emitted: Tensor, goals: Tensor, log_probs: Tensor) -> None:
        periods = LONGEST_PHRASE * (_USUAL_SYMBOLS if self.spelled else _USUAL_TOKENS)
        latest = emitted[:, -periods * self._most_times - periods :].flip(1)
        longest = min(periods, (emitted.size(1) + 1) // (self.extra_repeats + 2))
        if longest:
            ids, free = latest[:, :longest], emitted.size(1) >= goals[:, 2:3]
            loops = closing_loops(latest, goals[:, 3], longest) & self.ends_phrase[ids]
            if emitted.size(1) >= LONGEST_RUN:  # A loop inside a word or a number is a long one.
                inside = closing_loops(
                    latest, goals[:, 3], min(longest, LONGEST_PHRASE), LONGEST_RUN
                )
                loops[:, : inside.size(1)] |= (
                    inside & (self.ends_phrase[ids].cumsum(1) == 0)[:, : inside.size(1)]
                )
            log_probs.scatter_(1, ids.where(loops & free, self._tgt_pad_idx), _RULED_OUT)

    def _block_words(self, emitted: Tensor, log_probs: Tensor) -> None:
        """A word that would make a repeat cannot end."""
        assert self.blocking
        for row, symbols in enumerate(emitted.tolist()):
            ends = [place for place, s in enumerate([*symbols, END_OF_WORD], 1) if s == END_OF_WORD]
            words = ((*symbols[a : b - 1], END_OF_WORD) for a, b in zip([0, *ends], ends))
            if self.blocking.ends_in_repeat([*words]):
                log_probs[row, [END_OF_WORD, self._tgt_eos_idx]] = _RULED_OUT


class FlatTranslator(LineTranslator):
    """The host's beam search, for any decoder that emits a token or a character a step."""

    def build_search(self) -> Search:
        return _FlatSearch(self)


class _FlatSearch:
    def __init__(self, owner: LineTranslator) -> None:
        model, codec, opt, vocabs = owner.model, owner.codec, owner.opt, owner.vocabs
        self._model, self._codec, self._opt, self._tokens = model, codec, opt, codec.tokens
        self._host = host = _LimitedTranslator.from_opt(
            model, vocabs, opt, owner.model_opt, global_scorer=GNMTGlobalScorer.from_opt(opt)
        )
        widths = [0 if token in SPECIALS[1:] else written_length(token) for token in codec.tokens]
        host.widths = torch.tensor(widths, device=next(model.parameters()).device)
        host.spelled, host.max_length_ratio = codec.inventory is not None, 0
        host.extra_repeats = owner.search_config().extra_repeats
        # A loop is of words, and the digits of a number are none.
        ends = (
            n == END_OF_WORD if codec.inventory else not written(token).isdigit()
            for n, token in enumerate(codec.tokens)
        )
        host.ends_phrase = torch.tensor([*ends], device=host.widths.device)
        if codec.inventory and opt.block_ngram_repeat:  # The host would count characters.
            host.block_ngram_repeat = 0
            host.blocking = blocking(
                opt.block_ngram_repeat, opt.ignore_when_blocking, codec.inventory
            )
        self._builder = TranslationBuilder(vocabs, opt.n_best, opt.replace_unk, opt.phrase_table)

    def translate(
        self, batch: Batch, goals: Sequence[Goal], terms: object
    ) -> list[list[Translation]]:
        self._host.aim(goals)
        self._host.tgt_file_prefix = "tgt" in batch
        found = self._host.translate_batch(batch, self._opt.attn_debug)
        if self._codec.inventory:
            texts = [
                [self._codec.decode(x.tolist()) for x in best] for best in found["predictions"]
            ]
        else:  # The builder knows how to replace <unk>.
            source = (
                batch["src"].places if isinstance(batch["src"], ComposedSource) else batch["src"]
            )
            found["batch"] = {**batch, "src": source, "ind_in_bucket": range(len(goals))}
            built = self._builder.from_batch(found)
            texts = [[*map(self._codec.detokenise, each.pred_sents)] for each in built]
        cuts = self._host.were_cut(found["predictions"])
        sentences = zip(texts, found["scores"], found["predictions"], found["attention"], cuts)
        return [
            [
                Translation(
                    text=text,
                    score=float(score),
                    attention=self._attention(ids, weights),
                    cut="sentence" if cut else None,
                )
                for text, score, ids, weights, cut in zip(*best)
            ]
            for best in sentences
        ]

    def _attention(self, ids: Tensor, weights: Tensor) -> Attention | None:
        """A word that is spelled has the mean of its symbols'."""
        if not self._opt.attn_debug:
            return None
        if self._codec.inventory is None:
            return Attention([self._tokens[index] for index in ids.tolist()], weights.tolist())
        ends = (ids[:-1] == END_OF_WORD).nonzero().flatten().cpu() + 1
        read = (self._codec.inventory.read(word.tolist()) for word in ids.tensor_split(ends))
        words = [str(word[0]) if word else SPECIALS[END_OF_SENTENCE] for word in read]
        return Attention(words, [part.mean(0).tolist() for part in weights.tensor_split(ends)])

    def log_probs(self, batch: Batch) -> Tensor:
        return self._forced(batch).sum(1)

    def unit_log_probs(self, batch: Batch) -> list[list[float]]:
        lengths = (batch["tgt"][:, 1:, 0] != self._host._tgt_pad_idx).sum(1).tolist()
        return [row[:length] for row, length in zip(self._forced(batch).tolist(), lengths)]

    def _forced(self, batch: Batch) -> Tensor:
        """The log-probability (B, T) of each token, and 0 for padding."""
        output, _ = self._model(batch["src"], batch["tgt"], batch["srclen"])
        gold = batch["tgt"][:, 1:]
        log_probs = self._model.generator(output).float().log_softmax(-1).gather(2, gold)
        return log_probs.masked_fill(gold == self._host._tgt_pad_idx, 0).squeeze(2)

    def score(self, log_prob: float, words: Sequence[Spelling]) -> float:
        length = sum(map(len, words)) + 2  # the host counts the start and the end
        return log_prob / self._host.global_scorer.length_penalty(length, alpha=self._opt.alpha)
