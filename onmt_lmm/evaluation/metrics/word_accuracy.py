"""Measures of words by their frequency in training: the paper's OOV rate, and word accuracy."""

from __future__ import annotations

import math
from collections import Counter
from collections.abc import Callable, Iterable, Mapping, Sequence
from functools import cache
from typing import NamedTuple

from onmt_lmm.evaluation.languages import words_of
from onmt_lmm.evaluation.metrics import Metric
from onmt_lmm.evaluation.records import Measure, Run

RARE = 5  # A rare word is in training fewer times than this.
# Each band's name, and the frequency at which the next band starts.
BANDS = {"0": 1, "1": 2, "2-4": RARE, "5-9": 10, "10-99": 100, "100-999": 1000, "1000+": math.inf}


def count_words(training: Iterable[str]) -> Counter[str]:
    """Counts how often each word occurs in the target side of the training data."""
    counts: Counter[str] = Counter()
    for chunk, times in Counter(chunk for line in training for chunk in line.split()).items():
        for word in words_of(chunk):
            counts[word] += times
    return counts


class _Matches(NamedTuple):
    right: int
    output: int
    reference: int

    def precision(self) -> tuple[int, int]:
        return self.right, self.output

    def recall(self) -> tuple[int, int]:
        return self.right, self.reference

    def f1(self) -> tuple[int, int]:
        return 2 * self.right, self.output + self.reference


def word_metrics(reference: Sequence[str], frequencies: Mapping[str, int]) -> list[Metric]:
    """An output word is right as many times as the sentence's reference has it, and no more."""

    @cache
    def bag(sentence: str) -> Counter[str]:
        return Counter(words_of(sentence))

    def size(words: Counter[str], least: float = 0, under: float = math.inf) -> int:
        return sum(n for word, n in words.items() if least <= frequencies.get(word, 0) < under)

    def support(least: float = 0, under: float = math.inf) -> int:
        return sum(size(bag(sentence), least, under) for sentence in reference)

    def counter(
        fraction: Callable[[_Matches], tuple[int, int]], under: float, least: float = 0
    ) -> Callable[[Run], list[tuple[int, int]]]:
        return lambda run: [
            fraction(_Matches(*(size(words, least, under) for words in (hyp & ref, hyp, ref))))
            for hyp, ref in zip(map(bag, run.hypotheses), map(bag, reference))
        ]

    def accuracy(key: str, label: str, signature: str, total: int | None = None) -> Measure:
        return Measure(key, label, group="rare", signature=signature, support=total)

    unseen, rare = support(under=1), support(under=RARE)
    share = 100 * unseen / max(support(), 1)
    note = f"% of output words that are not in training; {share:.2f} in the reference"
    rate = Measure("unseen_rate", "Unseen %", group="vocabulary", better=None, signature=note)
    note = "% of the output's unseen words that the reference has"
    metrics = [
        Metric(rate, lambda run: [(size(bag(s), under=1), size(bag(s))) for s in run.hypotheses]),
        Metric(
            accuracy("unseen_precision", "Unseen right %", note), counter(_Matches.precision, 1)
        ),
    ]
    found, few = "% of the reference's {} that the output has", f"words seen under {RARE} times"
    if unseen:
        measure = accuracy("unseen_recall", "Unseen found %", found.format("unseen words"), unseen)
        metrics.append(Metric(measure, counter(_Matches.recall, under=1)))
    if rare:
        measure = accuracy("rare_recall", "Rare found %", found.format(few), rare)
        metrics.append(Metric(measure, counter(_Matches.recall, under=RARE)))
        measure = accuracy("rare_f1", "Rare F1", f"F1 of {few}", rare)
        metrics.append(Metric(measure, counter(_Matches.f1, under=RARE)))

    note = "word F1 by the number of times a word is in training"
    for (band, under), least in zip(BANDS.items(), (0, *BANDS.values())):
        if total := support(least, under):
            measure = Measure(f"f1_{band}", band, group="frequency", signature=note, support=total)
            metrics.append(Metric(measure, counter(_Matches.f1, under, least)))
    return metrics
