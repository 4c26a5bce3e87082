"""Runs the beam over some models in the way that suits their device."""

from __future__ import annotations

from collections.abc import Sequence
from functools import lru_cache
from threading import Lock
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn.functional import pad

from onmt_lmm.data.layout import to_device
from onmt_lmm.model.shape import DecoderShape
from onmt_lmm.model.state import select_rows
from onmt_lmm.model.word_decoder import Encoded, WordDecoder
from onmt_lmm.search.character_beam import Choices, Found
from onmt_lmm.search.ensemble import Ensemble
from onmt_lmm.search.goals import Beam, Goal, Hypothesis
from onmt_lmm.search.replay import Replay
from onmt_lmm.search.stepper import Stepper
from onmt_lmm.search.word_beam import WordBeam

# What can be copied for each position of the source, without a dictionary and with one.
_WORDS_A_POSITION, _SYMBOLS_A_POSITION = (1, 3), (5, 14)
# A graph also computes the beam's empty places. Past this many bytes that takes longer than
# launching the kernels for the living ones.
_MOST_REPLAYED = 8 << 30
_WORTH_COMPILING = 400  # positions of the source. Loading the kernels takes about as long as those.


def bytes_a_position(shape: DecoderShape, beam: Beam) -> int:
    """About how much memory search needs for each position of a padded batch of sources."""
    layers = shape.transformer.layers if shape.transformer else 0
    cache = 3 * 2 * layers * shape.hidden  # The keys and values stand three times in a step.
    copied = _SYMBOLS_A_POSITION[shape.dictionary] * shape.copy
    word = 40 * copied + (shape.symbols + 4 * shape.speller) // 4
    return 4 * (
        (2 * layers + 12) * shape.hidden + beam.prefixes * cache + beam.partial_words * word
    )


class Runner:
    """It keeps what it has computed from the weights, so they must not change."""

    def __init__(
        self,
        models: Sequence[tuple[WordDecoder, nn.Module]],
        features: Tensor | None,
        average_probs: bool,
        graphs: bool,
    ) -> None:
        with torch.no_grad():
            self._steppers = [Stepper(*model, features) for model in models]
        self._device, self._average_probs = models[0][0].characters.weight.device, average_probs
        self._replay, self._room, self._positions, self._lock = None, 0, 0, Lock()
        if graphs and self._device.type == "cuda":
            self._room = min(_MOST_REPLAYED, torch.cuda.mem_get_info(self._device)[0] // 8)
            self._replay = Replay(self._device, self._room)
        self._twin: Any = None
        self._word_beam = lru_cache(8)(self._build)

    def __call__(
        self,
        encoded: Sequence[Encoded],
        sentences: Sequence[int],
        goals: Sequence[Goal],
        beam: Beam,
    ) -> list[list[Hypothesis]]:
        """Searches these sentences of each model's batch. Some may be the same."""
        with self._lock:
            self._compile_if_worthwhile(len(sentences) * encoded[0].memory.size(1))
            decoders = [stepper.decoder for stepper in self._steppers]
            if self._replay:
                encoded = [_in_few_sizes(own, decoders[0].shape.dictionary) for own in encoded]
            memory = [decoder.read(own) for decoder, own in zip(decoders, encoded)]
            if [*sentences] != [*range(len(encoded[0].lengths))]:
                memory = select_rows((*memory,), *to_device(self._device, np.array(sentences)))
            both = (*memory,), (*(decoder.start(own) for decoder, own in zip(decoders, memory)),)
            each = sum(bytes_a_position(decoder.shape, beam) for decoder in decoders)
            replayed = self._room // (each * encoded[0].memory.size(1))
            return self._word_beam(beam)(*both, goals, self._replay, replayed)

    def _build(self, beam: Beam) -> WordBeam:
        model, compiled = Ensemble(self._steppers, self._average_probs), None
        if self._twin and not beam.sampling:

            def compiled(choices: Choices, *rest: Any) -> Found:
                return self._twin.next_words(beam, choices._replace(words=choices.words[0]), *rest)

        return WordBeam(model, beam, self._device, compiled)

    def _compile_if_worthwhile(self, positions: int) -> None:
        before, self._positions = self._positions, self._positions + positions
        plain, *others = self._steppers
        fits = self._device.type == "cpu" and plain.decoder.characters.weight.dtype == torch.float32
        if fits and not others and before < _WORTH_COMPILING <= self._positions:
            from onmt_lmm.search.compiled.twin import Twin  # Numba is slow to import.

            self._twin = Twin.of(plain)
            self._steppers = [self._twin.stepper if self._twin else plain]
            self._word_beam.cache_clear()


def _in_few_sizes(encoded: Encoded, hinted: bool) -> Encoded:
    """Pads the sources to one of a few lengths, so that batches share their graphs."""
    memory, lengths, text = encoded
    words, symbols = _WORDS_A_POSITION[hinted], _SYMBOLS_A_POSITION[hinted]
    needed = memory.size(1)
    if text:
        needed = max(needed, -(-text.classes.size(1) // words), -(-text.owners.size(1) // symbols))
    size = needed + -needed % 32

    def grown(table: Tensor, columns: int, value: int = 0) -> Tensor:
        return pad(table, (0, 0) * (table.dim() - 2) + (0, columns - table.size(1)), value=value)

    text = text and text.resized(grown, words * size, symbols * size, text.extra // 8 * 8 + 8)
    return Encoded(grown(memory, size), lengths, text)
