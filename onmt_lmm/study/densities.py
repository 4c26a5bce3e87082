"""Each feature's distribution, averaged over words: the last row of the paper's Figure 2."""

from __future__ import annotations

import math
from collections.abc import Sequence

import matplotlib as mpl
import numpy as np
import torch
from matplotlib.figure import Figure

from onmt_lmm.api import LatentWord
from onmt_lmm.model.hard_kuma import HardKuma
from onmt_lmm.report.rendering import CHART_STYLE, COLOURS

_BINS, _COLUMNS = 20, 5


@mpl.rc_context(CHART_STYLE)
def density_chart(words: Sequence[LatentWord]) -> Figure:
    edges = torch.linspace(0, 1 - 1e-6, _BINS + 1)
    if words[0].prior.ndim == 1:  # The features come from the pattern of a word's class.
        predicted = np.stack([word.predicted for word in words])
        below = [(predicted <= edge).mean(0) for edge in edges.tolist()]
    else:
        kuma = HardKuma(*torch.tensor(np.stack([word.prior for word in words], 1)))
        below = [kuma.cdf(edge).mean(0).numpy() for edge in edges]
    masses = np.diff(below, axis=0, prepend=0, append=1).T  # [features, bins + 2]
    rows = math.ceil(len(masses) / _COLUMNS)
    figure = Figure(figsize=(10, 1.8 * rows))
    for number, mass in enumerate(masses, 1):
        axes = figure.add_subplot(rows, _COLUMNS, number, title=f"f{number}", ylim=(0, 1.15))
        axes.margins(x=0.12)
        axes.bar(range(1, _BINS + 1), mass[1:-1], color=COLOURS[1])
        ends = axes.bar([0, _BINS + 1], mass[[0, -1]], color=COLOURS[0], tick_label=["0", "1"])
        axes.bar_label(ends, fmt="{:.0%}")
    return figure
