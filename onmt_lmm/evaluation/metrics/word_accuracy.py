"""Measures of words by their frequency in training: the paper's OOV rate, and word accuracy."""

from __future__ import annotations

import math
from collections import Counter
from collections.abc import Callable, Iterable, Mapping, Sequence
from functools import cache

from onmt_lmm.evaluation.languages import words_of
from onmt_lmm.evaluation.metrics import Metric
from onmt_lmm.evaluation.records import Group, Measure, Run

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


def word_metrics(reference: Sequence[str], frequencies: Mapping[str, int]) -> list[Metric]:
    """An output word is right as many times as the sentence's reference has it, and no more."""
    bag = cache(lambda sentence: Counter(words_of(sentence)))

    def size(words: Counter[str], under: float = math.inf, least: float = 0) -> int:
        return sum(n for word, n in words.items() if least <= frequencies.get(word, 0) < under)

    def support(under: float = math.inf, least: float = 0) -> int:
        return sum(size(bag(sentence), under, least) for sentence in reference)

    def accuracy(recall: float, under: float, least: float = 0) -> Callable[[Run], list]:
        """Counts for the F-score that gives recall this weight: 0 is precision, and 0.5 is F1."""

        def count(output: Counter[str], expected: Counter[str]) -> tuple[int, float]:
            right, given, wanted = (
                size(w, under, least) for w in (output & expected, output, expected)
            )
            return right, recall * wanted + (1 - recall) * given

        return lambda run: list(map(count, map(bag, run.hypotheses), map(bag, reference)))

    share = 100 * support(under=1) / max(support(), 1)
    note = f"% of output words that are not in training; {share:.2f} in the reference"
    rate = Measure("unseen_rate", "Unseen %", group="vocabulary", better=None, signature=note)
    note = "% of the output's unseen words that the reference has"
    precision = Measure("unseen_precision", "Unseen right %", group="rare", signature=note)
    metrics = [
        Metric(rate, lambda run: [(size(bag(s), under=1), size(bag(s))) for s in run.hypotheses]),
        Metric(precision, accuracy(recall=0, under=1)),
    ]

    def add(key: str, label: str, note: str, recall: float, under: float, least: float = 0) -> None:
        if total := support(under, least):
            group: Group = "frequency" if label in BANDS else "rare"
            measure = Measure(key, label, group=group, signature=note, support=total)
            metrics.append(Metric(measure, accuracy(recall, under, least)))

    found, rare = "% of the reference's {} that the output has", f"words seen under {RARE} times"
    add("unseen_recall", "Unseen found %", found.format("unseen words"), recall=1, under=1)
    add("rare_recall", "Rare found %", found.format(rare), recall=1, under=RARE)
    add("rare_f1", "Rare F1", f"F1 of {rare}", recall=0.5, under=RARE)
    note = "word F1 by the number of times a word is in training"
    for (band, under), least in zip(BANDS.items(), (0, *BANDS.values())):
        add(f"f1_{band}", band, note, recall=0.5, under=under, least=least)
    return metrics
