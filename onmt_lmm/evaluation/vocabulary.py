"""Words by how often training saw them: the paper's OOV rate, and whether they are right."""

from __future__ import annotations

import math
from collections import Counter
from collections.abc import Callable, Iterable, Mapping, Sequence
from functools import cache
from typing import NamedTuple

from onmt_lmm.evaluation.languages import words_of
from onmt_lmm.evaluation.metric import Metric
from onmt_lmm.evaluation.records import Measure, Run

RARE = 5  # a rare word was seen fewer times than this
BANDS = {"0": 1, "1": 2, "2-4": RARE, "5-9": 10, "10-99": 100, "100-999": 1000, "1000+": math.inf}


def count_words(training: Iterable[str]) -> Counter[str]:
    """How often each word occurs in the target side of the training data."""
    counts: Counter[str] = Counter()
    for chunk, times in Counter(chunk for line in training for chunk in line.split()).items():
        for word in words_of(chunk):
            counts[word] += times
    return counts


class _Tally(NamedTuple):
    right: int
    output: int
    reference: int


def word_metrics(reference: Sequence[str], frequencies: Mapping[str, int]) -> list[Metric]:
    """A word is right if the sentence's reference has it, at most as often as it has it."""

    @cache
    def bag(sentence: str) -> Counter[str]:
        return Counter(words_of(sentence))

    def size(words: Counter[str], least: float = 0, under: float = math.inf) -> int:
        return sum(n for word, n in words.items() if least <= frequencies.get(word, 0) < under)

    def support(least: float, under: float) -> int:
        return sum(size(bag(sentence), least, under) for sentence in reference)

    def counter(
        least: float, under: float, fraction: Callable[[_Tally], tuple[int, int]]
    ) -> Callable[[Run], list[tuple[int, int]]]:
        return lambda run: [
            fraction(_Tally(*(size(words, least, under) for words in (said & due, said, due))))
            for said, due in zip(map(bag, run.hypotheses), map(bag, reference))
        ]

    def f1(tally: _Tally) -> tuple[int, int]:
        return 2 * tally.right, tally.output + tally.reference

    def recall(tally: _Tally) -> tuple[int, int]:
        return tally.right, tally.reference

    unseen, rare = support(0, 1), support(0, RARE)
    share = 100 * unseen / max(support(0, math.inf), 1)
    rate = f"% of output words that are not in training; {share:.2f} in the reference"
    metrics = [
        Metric(
            Measure("unseen_rate", "Unseen %", "vocabulary", None, rate),
            lambda run: [(size(bag(s), under=1), size(bag(s))) for s in run.hypotheses],
        )
    ]
    precision = "% of the output's unseen words that the reference has"
    metrics.append(
        Metric(
            Measure("unseen_precision", "Unseen right %", "rare", "higher", precision),
            counter(0, 1, lambda tally: (tally.right, tally.output)),
        )
    )
    found = "% of the reference's {} that the output has".format
    few = f"words seen under {RARE} times"
    for key, label, signature, under, total, fraction in (
        ("unseen_recall", "Unseen found %", found("unseen words"), 1, unseen, recall),
        ("rare_recall", "Rare found %", found(few), RARE, rare, recall),
        ("rare_f1", "Rare F1", f"F1 of {few}", RARE, rare, f1),
    ):
        if total:
            measure = Measure(key, label, "rare", "higher", signature, total)
            metrics.append(Metric(measure, counter(0, under, fraction)))

    signature = "word F1 by the number of times a word is in training"
    for (band, limit), least in zip(BANDS.items(), (0, *BANDS.values())):
        if total := support(least, limit):
            measure = Measure(f"f1_{band}", band, "frequency", "higher", signature, total)
            metrics.append(Metric(measure, counter(least, limit, f1)))
    return metrics
