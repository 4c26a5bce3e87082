"""Morfessor Baseline, repeatable and quiet."""

from __future__ import annotations

import random
from collections.abc import Mapping

import morfessor
import morfessor.utils


class Baseline:
    def __init__(self, counts: Mapping[str, int]) -> None:
        self.model = morfessor.BaselineModel(use_skips=True)
        self.model.load_data((counts[word], word) for word in sorted(counts))
        self._epochs = 0

    def epoch(self, corpus_weight: float = 1.0) -> None:
        """Morfessor shuffles with the global generator, and has a global switch for its dots."""
        state, dots = random.getstate(), morfessor.utils.show_progress_bar
        random.seed(self._epochs)
        morfessor.utils.show_progress_bar = False
        try:
            self.model.set_corpus_weight_updater(corpus_weight)
            self.model.train_batch(max_epochs=1)
        finally:
            random.setstate(state)
            morfessor.utils.show_progress_bar = dots
        self._epochs += 1
