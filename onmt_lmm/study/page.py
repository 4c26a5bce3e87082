"""The page of a study: its figures, heat maps, patterns and densities."""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from itertools import islice

import numpy as np
import torch

from onmt_lmm.api import LatentWord
from onmt_lmm.model.hard_kuma import HardKuma
from onmt_lmm.report.document import document, table_parts
from onmt_lmm.report.markup import Html, tag
from onmt_lmm.study.findings import Study, pattern
from onmt_lmm.study.probes import CATEGORIES
from onmt_lmm.text.words import has_letter

_INK, _PALE = "#0072b2", "#e69f00"
_CELL = 22  # pixels
_MOST_ROWS, _ENDING, _BINS = 25, 3, 20


def as_html(study: Study) -> str:
    words = [word for word in study.words if has_letter(word.text)]
    by_tag = defaultdict(list)
    for each in study.gold:
        for value in each.tags:
            if value.partition("=")[0] in CATEGORIES:
                by_tag[value].append(each.word)
    by_ending = defaultdict(list)
    for word in words:
        by_ending[_ending(word)].append(word)
    endings = sorted(by_ending.items(), key=lambda item: -len(item[1]))[:_MOST_ROWS]
    first = [(word.text, [word]) for word in islice(study.words, _MOST_ROWS)]
    maps = [tag("p", "Each square is a feature's mean over the words: white for 0, blue for 1.")]
    for title, groups in (
        ("Gold tag", sorted(by_tag.items())),
        ("Ending", endings),
        ("Word", first),
    ):
        maps += [tag("h3", f"By {title.lower()}"), _heat_map(title, groups)] if groups else []
    sections = [
        ("Figures", [part for table in study.tables() for part in table_parts(table)]),
        ("Heat maps", maps),
        ("Commonest patterns", [_patterns(words)]),
        ("Densities", _densities(study.words)),
    ]
    return document("Inflectional features", sections)


def _ending(word: LatentWord) -> str:
    return word.text.lower() if len(word.text) <= _ENDING else "-" + word.text[-_ENDING:]


def _grid(header: Iterable[str], rows: Iterable[Iterable[str]]) -> Html:
    head = tag("thead", tag("tr", *(tag("th", name) for name in header)))
    body = tag("tbody", *(tag("tr", *(tag("td", cell) for cell in row)) for row in rows))
    return tag("table", head, body, class_="heat")


def _strip(values: np.ndarray) -> Html:
    size = {"width": _CELL - 1, "height": _CELL - 1, "fill": _INK, "stroke": "#c9ced4"}
    squares = (
        tag(
            "rect", tag("title", f"f{k + 1}: {v:.2f}"), x=k * _CELL, fill_opacity=f"{v:.2f}", **size
        )
        for k, v in enumerate(values)
    )
    return tag("svg", *squares, width=len(values) * _CELL, height=_CELL)


def _heat_map(title: str, groups: Sequence[tuple[str, list[LatentWord]]]) -> Html:
    rows = (
        (tag("bdi", name), f"{len(words):,}", _strip(np.mean([w.features for w in words], 0)))
        for name, words in groups
    )
    return _grid((title, "Words", "Features, from f1"), rows)


def _patterns(words: Sequence[LatentWord]) -> Html:
    endings: defaultdict[str, Counter[str]] = defaultdict(Counter)
    for word in words:
        endings[pattern(word.features)][_ending(word)] += 1
    rows = []
    for name, counts in sorted(endings.items(), key=lambda item: -sum(item[1].values())):
        total = sum(counts.values())
        shares = ((tag("bdi", e), f" {n / total:.0%}\u2003") for e, n in counts.most_common(8))
        listed = tag("span", *(part for share in shares for part in share))
        rows.append((tag("code", name), f"{total:,}", listed))
    return _grid(("Pattern", "Words", "Commonest endings"), rows[:_MOST_ROWS])


def _densities(words: Sequence[LatentWord]) -> list[Html]:
    """The last row of the paper's Figure 2, for each feature, averaged over the words."""
    if words[0].prior.ndim == 1:
        ones = torch.tensor(np.mean([word.predicted for word in words], 0))
        below = [1 - ones] * (_BINS + 1)
        note = "How often each feature is predicted to be 0 and 1. A pattern has no other values."
    else:
        kuma = HardKuma(*torch.tensor(np.stack([word.prior for word in words], 1)))
        below = [kuma.cdf(edge).mean(0) for edge in torch.linspace(0, 1 - 1e-6, _BINS + 1)]
        note = (
            "Each feature's HardKuma distribution, averaged over the words: the point masses at 0 "
            f"and 1 in blue, and the mass between them in {_BINS} orange bars, on the same scale."
        )
    masses = torch.stack([torch.zeros_like(below[0]), *below, torch.ones_like(below[0])], 1).diff()
    return [tag("p", note), *(_density(k, each) for k, each in enumerate(masses.tolist()))]


def _density(feature: int, masses: list[float]) -> Html:
    left, base, width, height = 22, 125, 8, 100
    right, parts = left + width * len(masses), []
    for place, mass in enumerate(masses):
        end, x, tall = place in (0, len(masses) - 1), left + place * width, height * max(mass, 0.0)
        fill = _INK if end else _PALE
        parts.append(tag("rect", x=x, y=base - tall, width=width - 1, height=tall, fill=fill))
        if end:
            parts.append(tag("text", f"{mass:.0%}", x=x + 4, y=base - tall - 4))
            parts.append(tag("text", "1" if place else "0", x=x + 4, y=base + 16))
    parts.append(tag("line", x1=left, x2=right, y1=base, y2=base, class_="interval"))
    parts.append(tag("text", f"f{feature + 1}", x=(left + right) // 2, y=base + 16))
    return tag("svg", *parts, width=right + left, height=base + 28, role="img")
