"""What each word of a search chose, from which its best translations are read back."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from onmt_lmm.data.layout import to_device
from onmt_lmm.search.goals import Cut, Goal, Hypothesis
from onmt_lmm.text.inventory import PAD


class Record(NamedTuple):
    """The K candidates of S sentences. It goes to the host as one table, in one wait."""

    log_probs: np.ndarray  # (S, K)
    scores: np.ndarray  # of those that end the sentence, or else −∞
    parents: np.ndarray  # each one's place among the candidates before
    alive: np.ndarray
    stuck: np.ndarray  # whether the sentence could only loop
    cut: np.ndarray  # whether the limit on a word's length stopped a better one
    limited: np.ndarray  # whether it had to end, though going on was likelier
    words: np.ndarray  # (S, K, T) with the last symbol first

    @staticmethod
    def table(*columns: Tensor) -> Tensor:
        *single, words = columns
        return torch.cat([torch.stack(torch.broadcast_tensors(*single), 2), words], 2)

    @classmethod
    def read(cls, table: Tensor, sentences: int) -> Record:
        found = table[:sentences].cpu().numpy()
        log_probs, scores, parents, *flags = found[..., :7].transpose(2, 0, 1).copy()
        indices = (
            parents.astype(int),
            *(flag > 0 for flag in flags),
            found[..., 7:].astype(np.int32),
        )
        return cls(log_probs, scores, *indices)


class _Step(NamedTuple):
    sentences: np.ndarray  # (S,) in order
    record: Record
    stuck: np.ndarray  # (S,) whether each was ended for that
    attention: dict[int, Tensor]  # (K, L) of the prefixes, for each sentence that wants it


class History:
    def __init__(self, goals: Sequence[Goal]) -> None:
        self._goals, self._attends = goals, np.array([goal.attention for goal in goals])
        self._steps: list[_Step] = []

    def __len__(self) -> int:
        return len(self._steps)

    def add(self, sentences: np.ndarray, record: Record, stuck: np.ndarray, paid: Tensor) -> None:
        """`paid` (S, K, L) is the attention of the prefixes."""
        (rows,), attention = self._attends[sentences].nonzero(), {}
        if len(rows):
            own = paid.index_select(0, *to_device(paid.device, rows)).cpu()
            attention = dict(zip(sentences[rows].tolist(), own))
        self._steps.append(_Step(sentences, record, stuck, attention))

    def best(self, most: int) -> list[list[Hypothesis]]:
        """Each sentence's best finished translations, best first."""
        ends = defaultdict(list)
        for length, step in enumerate(self._steps):
            rows, places = (step.record.scores > -np.inf).nonzero()
            costs = (-step.record.scores[rows, places]).tolist()
            for sentence, cost, *at in zip(step.sentences[rows].tolist(), costs, rows, places):
                ends[sentence].append((cost, length, *at))
        chosen = [
            (sentence, *end)
            for sentence in ends
            for end in sorted(ends[sentence])[: most + self._goals[sentence].spares]
        ]
        found: list[list[Hypothesis]] = [[] for _ in self._goals]
        for (sentence, *_), hypothesis in zip(chosen, self._traced(chosen) if chosen else ()):
            found[sentence].append(hypothesis)
        return found

    def _traced(self, ends: list[tuple]) -> list[Hypothesis]:
        """Follows the parents back from all these ends together."""
        sentences, _, lengths, _, places = map(np.array, zip(*ends))
        words: list[list[tuple[int, ...]]] = [[] for _ in ends]
        attention: list[list[Tensor]] = [[] for _ in ends]
        cut = np.zeros(len(ends), bool)
        for length, (listed, record, _, paid) in reversed([*enumerate(self._steps)]):
            (begun,) = (lengths >= length).nonzero()
            at = listed.searchsorted(sentences[begun]), places[begun]
            spelled = record.words[at][:, ::-1]
            gaps = (spelled == PAD).sum(1).tolist()
            for number, word, gap in zip(begun.tolist(), spelled.tolist(), gaps):
                words[number].append((*word[gap:],))
            cut[begun] |= record.cut[at]
            places[begun] = record.parents[at]
            for number in begun[self._attends[sentences[begun]]]:
                attention[number].append(paid[sentences[number]][places[number]])
        found = []
        for (_, cost, length, row, place), own, rows, word_cut in zip(ends, words, attention, cut):
            _, record, stuck, _ = self._steps[length]
            why: Cut | None = "word" if word_cut else None
            if record.limited[row, place]:
                why = "loop" if stuck[row] else "sentence"
            log_prob = record.log_probs.item(row, place)
            found.append(Hypothesis((*own[:0:-1],), log_prob, -cost, (*rows[::-1],), why))
        return found
