"""In the place of the character beam: each sentence's next word, sampled a symbol at a time."""

from __future__ import annotations

from dataclasses import dataclass
from itertools import count
from typing import NamedTuple

import numpy as np
import torch

from onmt_lmm.model.state import select_rows
from onmt_lmm.search.character_beam import BeamState, Candidate, CharacterBeam
from onmt_lmm.text.inventory import END_OF_SENTENCE, END_OF_WORD, START


class Sampling(NamedTuple):
    """Each applies to the choice of a word's pattern, and then of each of its symbols."""

    top_k: int = 0  # or no limit
    top_p: float = 0.0  # or no limit
    temperature: float = 1.0

    def draw(self, scores: np.ndarray) -> np.ndarray:
        """A column for each row of log-probabilities, which need not sum to one."""
        if not self.temperature:
            return scores.argmax(1)
        chances, columns = (torch.from_numpy(scores) / self.temperature).softmax(1).sort(1, True)
        if self.top_p > 0:
            chances[chances.cumsum(1) - chances >= self.top_p] = 0
        if self.top_k > 0:
            chances[:, self.top_k :] = 0
        return columns.gather(1, chances.multinomial(1)).squeeze(1).numpy()


@dataclass
class Sampler(CharacterBeam):
    """For one prefix of each sentence. A word's score is the model's own log-probability."""

    sampling: Sampling = Sampling()  # noqa: RUF009

    def __call__(self, beam: BeamState) -> list[list[Candidate]]:
        tensor, first = self._tensor, self._first_moves(beam).cpu().numpy()
        patterns, rows = self.sampling.draw(first), np.arange(len(first))
        scores, spelt = first[rows, patterns], [[] for _ in rows]  # type: ignore[var-annotated]
        state = self.model.begin(beam.state, tensor(rows), tensor(patterns))
        symbols, cut = np.full_like(rows, START), np.zeros(len(rows), bool)
        for step in count():
            log_probs, state = self.model.spell(state, tensor(symbols))
            allowed = self._allowed(log_probs, beam, step, rows, symbols, patterns)
            symbols = self.sampling.draw(allowed)
            if step + 1 >= self.longest:
                stopped = np.isfinite(allowed[:, END_OF_WORD]) & (symbols != END_OF_WORD)
                symbols[stopped], cut[rows[stopped]] = END_OF_WORD, True
            scores[rows] += allowed[np.arange(len(rows)), symbols]
            for row, symbol in zip(rows.tolist(), symbols.tolist()):
                spelt[row].append(symbol)
            (going,) = ((symbols != END_OF_WORD) & (symbols != END_OF_SENTENCE)).nonzero()
            if not len(going):
                break
            rows, symbols, state = rows[going], symbols[going], select_rows(state, tensor(going))
        return [
            [Candidate(row, (*word,), scores.item(row), cut.item(row))]
            for row, word in enumerate(spelt)
        ]
