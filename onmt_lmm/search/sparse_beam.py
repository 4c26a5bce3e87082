"""The character beam for a CPU: only partial words that can still win are spelled.

They are few, so NumPy keeps the books: its calls cost a fraction of torch's.
"""

from __future__ import annotations

from bisect import insort
from collections.abc import Sequence

import numpy as np
from torch import Tensor, from_numpy

from onmt_lmm.search.character_beam import Candidate, CharacterBeam
from onmt_lmm.text.inventory import END_OF_SENTENCE, END_OF_WORD, SPECIALS, START, Spelling


class SparseBeam(CharacterBeam):
    def __call__(
        self, merits: Tensor, may_end: bool, must_end: Sequence[bool]
    ) -> list[list[Candidate]]:
        sentences, k, patterns = merits.shape
        forced, follows, table = np.array(must_end), self._follows.numpy(), merits.numpy().copy()
        table[forced, :, 1:] = -np.inf
        bars = np.full(sentences, -np.inf, table.dtype)  # what a finished word has to beat
        found: list[list[tuple[float, int, Spelling]]] = [[] for _ in range(sentences)]

        # Each partial word is a row, in the order of their sentences.
        owners, begun, scores = self._best(table.reshape(sentences, -1), np.arange(sentences), bars)
        prefixes, pattern = np.divmod(begun, patterns)
        states = self.model.begin(from_numpy(owners * k + prefixes), from_numpy(pattern))
        words, symbols = np.arange(len(owners)), np.full(len(owners), START)
        spelt: list[Spelling] = [()] * len(owners)
        for step in range(self.longest + 1):
            log_probs, states = self.model.spell(from_numpy(words), states, from_numpy(symbols))
            totals = log_probs.numpy() + (scores[:, None] + self.reward)
            longer = totals + follows[np.minimum(symbols, len(SPECIALS))]
            if step == 0:
                endable = (forced[owners] | may_end) & (pattern == 0)
                end, ending = (
                    END_OF_SENTENCE,
                    np.where(endable, totals[:, END_OF_SENTENCE], -np.inf),
                )
                longer[forced[owners]] = -np.inf
            else:
                end, ending = END_OF_WORD, longer[:, END_OF_WORD]
            for row in (ending > bars[owners]).nonzero()[0].tolist():
                best = found[owner := owners.item(row)]
                insort(best, (-ending.item(row), prefixes.item(words[row]), (*spelt[row], end)))
                last = -best[self.keep - 1][0] if len(best) >= self.keep else -np.inf
                bars[owner] = max(last, -best[0][0] - self.margin)
            longer[:, END_OF_WORD] = -np.inf
            # Log-probabilities only fall, so with no reward or margin no word that could win is lost.
            rows, symbols, scores = self._best(longer, owners, bars - self.grace)
            if not len(rows):
                break
            owners, words, states = (
                owners[rows],
                words[rows],
                states.index_select(0, from_numpy(rows)),
            )
            spelt = [(*spelt[row], last) for row, last in zip(rows.tolist(), symbols.tolist())]
        return [
            self._kept(Candidate(prefix, word, -cost) for cost, prefix, word in best[: self.keep])
            for best in found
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
