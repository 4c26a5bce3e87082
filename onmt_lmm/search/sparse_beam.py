"""The character beam for a CPU: only partial words that can still win are spelled.

They are few, so their scores are kept in NumPy, whose calls cost a fraction of torch's.
"""

from __future__ import annotations

from bisect import insort
from itertools import count

import numpy as np

from onmt_lmm.model.state import select_rows
from onmt_lmm.search.character_beam import BeamState, Candidate, CharacterBeam, OneOf
from onmt_lmm.text.inventory import END_OF_SENTENCE, END_OF_WORD, START, Spelling


class SparseBeam(CharacterBeam):
    def __call__(self, beam: BeamState) -> list[list[Candidate]]:
        tensor, barred = self._tensor, beam.barred
        bars = np.full(len(beam.forced), -np.inf, np.float32)  # for a finished word to beat
        found: list[list[tuple[float, int, Spelling]]] = [[] for _ in beam.forced]
        longest = max(self.longest, *(len(word or ()) for word in beam.forced))
        chooses = any(isinstance(word, OneOf) for word in beam.forced)

        # Each partial word is a row, in the order of their sentences.
        first = self._first_moves(beam).cpu().numpy()
        prefixes, patterns, scores = self._best(first, beam.owners, bars)
        owners = beam.owners[prefixes]
        state = self.model.begin(beam.state, tensor(prefixes), tensor(patterns))
        symbols = np.full(len(owners), START)
        spelt: list[Spelling] = [()] * len(owners)
        for step in count():
            log_probs, state = self.model.spell(state, tensor(symbols))
            totals = self._allowed(log_probs, beam, step, prefixes, symbols, patterns)
            totals += scores[:, None] + self.reward
            for row, owner in enumerate(owners.tolist() if chooses else ()):
                if isinstance(choice := beam.forced[owner], OneOf):
                    allowed = [*choice.next_symbols[spelt[row]]]
                    totals[row], totals[row, allowed] = -np.inf, totals[row, allowed]
            end = END_OF_WORD if step else END_OF_SENTENCE
            ending = totals[:, end]
            for row in (ending > bars[owners]).nonzero()[0].tolist():
                owner, prefix = owners.item(row), prefixes.item(row)
                word = (*spelt[row], end)
                if not (barred and not beam.forced[owner] and barred(prefix, word)):
                    insort(best := found[owner], (-ending.item(row), prefix, word))
                    last = -best[self.keep - 1][0] if len(best) >= self.keep else -np.inf
                    bars[owner] = max(last, -best[0][0] - self.margin)
            ending[:] = -np.inf
            # Log-probabilities only fall, so with no reward or margin this loses no winner.
            rows, symbols, scores = self._best(totals, owners, bars - self.grace)
            owners, prefixes = owners[rows], prefixes[rows]
            if step + 1 == longest or not len(rows):
                break
            state = select_rows(state, tensor(rows))
            spelt = [(*spelt[row], last) for row, last in zip(rows.tolist(), symbols.tolist())]
        stopped = np.full_like(bars, -np.inf)
        np.maximum.at(stopped, owners, scores)
        return [
            self._kept((Candidate(p, word, -cost) for cost, p, word in best[: self.keep]), score)
            for best, score in zip(found, stopped.tolist())
        ]

    def _best(
        self, table: np.ndarray, owners: np.ndarray, bars: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """The rows, columns and values of each sentence's best entries above its bar."""
        bars = bars.copy()
        np.maximum.at(bars, owners, table.max(1) - self.margin)
        places = (table > bars[owners, None]).ravel().nonzero()[0]
        values, sentences = table.ravel()[places], owners[places // table.shape[1]]
        order = np.lexsort((-values, sentences))
        order = order[np.arange(len(order)) - sentences.searchsorted(sentences) < self.width]
        return *np.divmod(places[order], table.shape[1]), values[order]
