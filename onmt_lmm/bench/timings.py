"""What a benchmark measured, and its table with the first system's speed over each other's."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, field
from statistics import median

from onmt_lmm.bench.operators import OperatorCounts
from onmt_lmm.evaluation.tables import Table, plain_table

LEGEND = """\
Words are the reference's. Speeds and ratios are medians over the rounds, with the range.
Share is of the device's rate in a large matrix product. Launches and waits are for one batch
in training, and for all the sentences in translation.
Length is the output's over the reference's."""

COUNTS_LEGEND = """\
Launches and waits are of all the sentences. A replayed CUDA graph is one launch. The stand-in has
no cuDNN and no fused attention, so a call of either counts as the operators that it stands for."""


@dataclass
class Timing:
    name: str
    batches: int
    counts: OperatorCounts
    words_a_second: list[float] = field(default_factory=list)  # in each round
    shares: list[float] = field(default_factory=list)  # of the device's rate in that round
    peak_bytes: int = 0
    bleu: float | None = None
    length: float = 0.0  # of the output, over the reference's
    latency: float | None = None


def timing_table(title: str, timings: Sequence[Timing]) -> Table:
    rows = [_row(timings[0], timing) for timing in timings]
    return plain_table(title, rows[0], (row.values() for row in rows))


def counts_table(title: str, timings: Sequence[Timing]) -> Table:
    first = timings[0]
    heading = ["System", "Batches", "Launches", f"{first.name}'s over them", "Waits"]
    rows = (
        [
            each.name,
            f"{each.batches:,}",
            f"{each.counts.launches:,}",
            "" if each is first else f"{first.counts.launches / each.counts.launches:.2f}",
            f"{each.counts.waits:,}",
        ]
        for each in timings
    )
    return plain_table(title, heading, rows)


def _row(first: Timing, timing: Timing) -> dict[str, str]:
    ratios = [ours / theirs for ours, theirs in zip(first.words_a_second, timing.words_a_second)]
    ratio = f"{median(ratios):.2f} ({min(ratios):.2f} to {max(ratios):.2f})"
    row = {
        "System": timing.name,
        "Words/s": f"{median(timing.words_a_second):,.0f}",
        f"{first.name} over it": "" if timing is first else ratio,
        "Peak MB": f"{timing.peak_bytes / 1e6:,.0f}",
        "Share": f"{median(timing.shares):.0%}",
        "Launches": f"{timing.counts.launches / timing.batches:,.0f}",
        "Waits": f"{timing.counts.waits / timing.batches:,.0f}",
    }
    if timing.bleu is not None and timing.latency is not None:
        row["Latency ms"] = f"{1000 * timing.latency:.0f}"
        row |= {"Length": f"{timing.length:.2f}", "BLEU": f"{timing.bleu:.1f}"}
    return row
