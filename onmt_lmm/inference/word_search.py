"""Searching and scoring a batch with the hierarchical beam."""

from __future__ import annotations

from collections.abc import Sequence
from itertools import chain
from typing import Callable, NamedTuple

import torch
from torch import Tensor, nn

from onmt_lmm.config import SearchConfig
from onmt_lmm.data.batches import Batch
from onmt_lmm.errors import InputError
from onmt_lmm.inference.searches import Attention, Translation
from onmt_lmm.inference.translator import TextCodec
from onmt_lmm.model.latents import LatentOptions
from onmt_lmm.model.loss import sentence_log_probs
from onmt_lmm.model.state import State, select_rows
from onmt_lmm.model.word_decoder import Decoded, Encoded, WordDecoder
from onmt_lmm.search.ensemble import Ensemble, averaged_forcing
from onmt_lmm.search.retry import search_with_retry
from onmt_lmm.search.stepper import Stepper
from onmt_lmm.search.word_beam import Beam, Goal, Hypothesis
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
        self.models, self._codec, self._beam, self._config = models, codec, beam, config
        self._average_probs, self._features = average_probs, self._fixed_features()
        with torch.no_grad():
            self._steppers = [Stepper(m.decoder, m.generator, self._features) for m in models]

    def _fixed_features(self) -> Tensor | None:
        values, latents = self._config.lmm_fix_features, self.models[0].decoder.shape.latents
        if values is None or latents is None:
            return None
        if len(values) not in (1, latents.features):
            raise InputError(
                f"-lmm_fix_features takes 1 or {latents.features} values, not {len(values)}."
            )
        return torch.tensor(values, device=self.models[0].device)

    def translate(self, batch: Batch, goals: Sequence[Goal]) -> list[list[Translation]]:
        beam, encoded = self._beam, [model.encode(batch) for model in self.models]
        copies = beam.size if beam.sampling else 1  # Each sample is drawn alone.
        model = Ensemble(self._steppers, self._average_probs)

        def start(numbers: Sequence[int]) -> State:
            rows = torch.tensor(numbers, device=model.device) // copies
            return tuple(s.start(select_rows(e, rows)) for s, e in zip(self._steppers, encoded))

        retry_reward = 0 if beam.sampling else self._config.retry_reward
        goals = [goal for goal in goals for _ in range(copies)]
        with torch.inference_mode():
            found = search_with_retry(model, start, goals, beam, retry_reward)
        pooled = (chain(*found[start : start + copies]) for start in range(0, len(found), copies))
        ranked = (sorted(each, key=lambda done: -done.score) for each in pooled)
        return [[*map(self._translation, best)] for best in ranked]

    def _translation(self, found: Hypothesis) -> Translation:
        ids, attention = [*chain(*found.words)], None
        if self._beam.keep_attention and self._codec.inventory:
            words = [*map(str, self._codec.inventory.read(ids)), SPECIALS[END_OF_SENTENCE]]
            attention = Attention(words, torch.stack(found.attention).tolist())
        return Translation(self._codec.decode(ids), found.score, attention, found.cut)

    def log_probs(self, batch: Batch) -> Tensor:
        decoded = [model.teacher_force(batch, self._features) for model in self.models]
        return sentence_log_probs(averaged_forcing(decoded, self._average_probs), batch["targets"])

    def score(self, log_prob: float, words: Sequence[Spelling]) -> float:
        return self._beam.score(log_prob, sum(map(len, words)))
