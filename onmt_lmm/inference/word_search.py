"""Searching and scoring a batch with the hierarchical beam."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from itertools import chain
from typing import Callable, NamedTuple

import torch
from torch import Tensor, nn

from onmt_lmm.config import CHAR_REWARD, WORD_CREDIT, SearchConfig
from onmt_lmm.data.batches import Batch
from onmt_lmm.errors import InputError
from onmt_lmm.inference.searches import Attention, Translation
from onmt_lmm.inference.terms import Term, search_with_terms
from onmt_lmm.inference.translator import TextCodec
from onmt_lmm.model.latents import LatentOptions
from onmt_lmm.model.loss import sentence_log_probs
from onmt_lmm.model.word_decoder import Decoded, Encoded, WordDecoder
from onmt_lmm.search.credit import Credit
from onmt_lmm.search.ensemble import Ensemble, averaged_forcing
from onmt_lmm.search.stepper import Stepper
from onmt_lmm.search.word_beam import Beam, Goal, Hypothesis, search
from onmt_lmm.text.inventory import END_OF_SENTENCE, SPECIALS, Spelling


class EncoderDecoder(NamedTuple):
    """The parts of a word-level model, whatever toolkit holds them."""

    encode: Callable[[Batch], Encoded]
    decoder: WordDecoder
    generator: nn.Module

    @property
    def device(self) -> torch.device:
        return self.decoder.characters.weight.device

    def teacher_force(self, batch: Batch, features: Tensor | None = None) -> Decoded:
        encoded, options = self.encode(batch), LatentOptions(False, features)
        return self.decoder.teacher_force(self.generator, encoded, batch["targets"], options)


class WordSearch:
    """It keeps what it has computed from the weights, so they must not change."""

    def __init__(
        self,
        models: Sequence[EncoderDecoder],
        codec: TextCodec,
        beam: Beam,
        config: SearchConfig,
        average_probs: bool = False,
    ) -> None:
        self.models, self._codec, self._config = models, codec, config
        self._average_probs, self._features = average_probs, self._fixed_features()
        self._beam = self._with_rewards(beam)
        with torch.no_grad():
            self._steppers = [Stepper(m.decoder, m.generator, self._features) for m in models]

    def _with_rewards(self, beam: Beam) -> Beam:
        share, reward = self._config.word_credit, self._config.char_reward
        lexicon = next(filter(None, (model.decoder.head.lexicon for model in self.models)), None)
        if share and not lexicon:
            raise InputError("-word_credit needs a model with a lexicon: see -lmm_trie_size.")
        if beam.sampling:
            return beam
        share = WORD_CREDIT if share is None else share
        credit = Credit(lexicon, share) if lexicon and share else None
        usual = 0 if credit else CHAR_REWARD
        return replace(beam, credit=credit, reward=usual if reward is None else reward)

    def _fixed_features(self) -> Tensor | None:
        values, latents = self._config.lmm_fix_features, self.models[0].decoder.shape.latents
        if values is None or latents is None:
            return None
        if len(values) not in (1, latents.features):
            raise InputError(
                f"-lmm_fix_features takes 1 or {latents.features} values, not {len(values)}."
            )
        return torch.tensor(values, device=self.models[0].device)

    def translate(
        self, batch: Batch, goals: Sequence[Goal], terms: Sequence[Sequence[Term]]
    ) -> list[list[Translation]]:
        copies = self._beam.size if self._beam.sampling else 1  # Each sample is drawn alone.
        steppers, extras = self._steppers, batch.get("extra", [()] * len(goals))
        beam = replace(self._beam, keep_attention=True) if any(terms) else self._beam

        def search_some(
            sentences: Sequence[int], own: Sequence[Goal], beam: Beam = beam
        ) -> list[list[Hypothesis]]:
            states = (*(s.start(each, sentences) for s, each in zip(steppers, encoded)),)
            if len(steppers) == 1:
                return search(steppers[0], states[0], own, beam)
            return search(Ensemble(steppers, self._average_probs), states, own, beam)

        def search_again(sentences: Sequence[int], own: Sequence[Goal]) -> list[list[Hypothesis]]:
            """With no length penalty, which would add words to thin out the cost of a term."""
            found = search_some(sentences, own, replace(beam, length_penalty=lambda length: 1.0))
            return [[*map(self._penalised, each)] for each in found]

        with torch.inference_mode():
            encoded = [each.encode(batch) for each in self.models]
            if any(terms) and (inventory := self._codec.inventory):
                inventories = [*map(inventory.extended, extras)]
                free = search_some(range(len(goals)), goals)
                found = search_with_terms(search_again, free, goals, terms, inventories)
            else:
                numbers = [number for number in range(len(goals)) for _ in range(copies)]
                found = search_some(numbers, [goals[number] for number in numbers])
        pooled = (chain(*found[start : start + copies]) for start in range(0, len(found), copies))
        ranked = (sorted(each, key=lambda done: -done.score) for each in pooled)
        return [[self._translation(h, extra) for h in best] for best, extra in zip(ranked, extras)]

    def _penalised(self, found: Hypothesis) -> Hypothesis:
        gain = self.score(found.log_prob, found.words) - found.log_prob
        return found._replace(score=found.score + gain)

    def _translation(self, found: Hypothesis, extra: Sequence[str]) -> Translation:
        ids, attention = [*chain(*found.words)], None
        if self._beam.keep_attention and self._codec.inventory:
            read = self._codec.inventory.extended(extra).read(ids)
            words = [*map(str, read), SPECIALS[END_OF_SENTENCE]]
            attention = Attention(words, torch.stack(found.attention).tolist())
        return Translation(self._codec.decode(ids, extra), found.score, attention, found.cut)

    def log_probs(self, batch: Batch) -> Tensor:
        decoded = [model.teacher_force(batch, self._features) for model in self.models]
        return sentence_log_probs(averaged_forcing(decoded, self._average_probs), batch["targets"])

    def score(self, log_prob: float, words: Sequence[Spelling]) -> float:
        return self._beam.score(log_prob, sum(map(len, words)))
