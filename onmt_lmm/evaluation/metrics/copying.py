"""Whether numbers and names that the reference copies from the source come through."""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Callable, Sequence

from onmt_lmm.evaluation.languages import words_of
from onmt_lmm.evaluation.metrics import Metric
from onmt_lmm.evaluation.records import Measure

_NUMBER = re.compile(r"\d+(?:[.,\u066b\u066c]\d+| \d{3}(?!\d))*")


def _numbers(sentence: str) -> Counter[str]:
    """Reduces each number to its digits, since languages differ in separators and scripts."""
    return Counter(
        "".join(str(int(digit)) for digit in number if digit.isdecimal())
        for number in _NUMBER.findall(sentence)
    )


def _names(sentence: str) -> Counter[str]:
    """Finds capitalised words of two or more characters, and drops what follows an apostrophe."""
    stems = (re.split("['’]", word)[0] for word in words_of(sentence))
    return Counter(stem for stem in stems if len(stem) > 1 and stem[0].isupper())


def copy_metrics(source: Sequence[str], reference: Sequence[str]) -> list[Metric]:
    def metric(kind: str, find: Callable[[str], Counter[str]]) -> Metric:
        copied = [find(src) & find(ref) for src, ref in zip(source, reference)]
        sizes = [sum(items.values()) for items in copied]
        signature = f"% of the {kind} in both source and reference that the output has"
        label = f"{kind.title()} kept %"
        return Metric(
            Measure(kind, label, group="copying", signature=signature, support=sum(sizes)),
            lambda run: [
                (sum((items & find(hyp)).values()) if size else 0, size)
                for items, size, hyp in zip(copied, sizes, run.hypotheses)
            ],
        )

    return [metric("numbers", _numbers), metric("names", _names)]
