"""A race's results, with the first entrant's speed over each other one's."""

from __future__ import annotations

from collections.abc import Sequence
from statistics import median

from onmt_lmm.bench.rounds import Result
from onmt_lmm.evaluation.tables import Table, plain_table


def _ratio(first: Result, other: Result) -> str:
    ratios = [ours / theirs for ours, theirs in zip(first.words_a_second, other.words_a_second)]
    return f"{median(ratios):.2f} ({min(ratios):.2f} to {max(ratios):.2f})"


def _columns(first: Result, result: Result) -> dict[str, str]:
    columns = {
        "System": result.name,
        "Words/s": f"{median(result.words_a_second):,.0f}",
        f"{first.name} over it": "" if result is first else _ratio(first, result),
        "Peak MB": f"{result.peak_bytes / 1e6:,.0f}",
        "Share": f"{median(result.shares):.0%}",
        "Launches": f"{result.counts.launches / result.batches:,.0f}",
        "Waits": f"{result.counts.waits / result.batches:,.0f}",
    }
    if result.bleu is not None and result.latency is not None:
        columns |= {"Latency ms": f"{1000 * result.latency:.0f}", "BLEU": f"{result.bleu:.1f}"}
    return columns


def table(title: str, results: Sequence[Result]) -> Table:
    rows = [_columns(results[0], result) for result in results]
    return plain_table(title, rows[0], (row.values() for row in rows))


LEGEND = """\
Words are the reference's. Speeds and ratios are medians over the rounds, with the range.
Share is of the device's rate in a large matrix product. Launches and waits are for one batch."""
