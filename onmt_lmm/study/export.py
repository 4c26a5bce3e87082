"""Writes a study's files: each word's features, the figures, and a page."""

from __future__ import annotations

import csv
from collections import defaultdict
from collections.abc import Callable, Iterable
from functools import partial
from pathlib import Path

from onmt_lmm.api import LatentWord, Model
from onmt_lmm.corpora.delimited import as_cell
from onmt_lmm.report.rendering import render_page
from onmt_lmm.study.densities import density_chart
from onmt_lmm.study.findings import Study, pattern, shown
from onmt_lmm.study.morphology import is_lexical
from onmt_lmm.study.probes import CATEGORIES
from onmt_lmm.text.files import write_text, writing
from onmt_lmm.text.paradigms import affix_of

FILES = WORDS, FIGURES, PAGE = "features.tsv", "features.json", "features.html"
_MOST_ROWS, _ENDING = 25, 3


def write_study(study: Study, folder: Path, model: Model) -> None:
    with writing(folder / WORDS) as file:
        rows = csv.writer(file, "excel-tab", lineterminator="\n")
        names = (f"f{k + 1}" for k in range(len(study.words[0].features)))
        rows.writerow(["line", "position", "word", *names])
        for line, sentence in enumerate(study.sentences, 1):
            for position, word in enumerate(sentence, 1):
                features = (f"{value:.4g}" for value in word.features)
                rows.writerow([line, position, as_cell(word.text), *features])
    write_text(folder / FIGURES, study.figures.model_dump_json(indent=1) + "\n")
    write_text(
        folder / PAGE,
        _page(study, partial(_ending, model if model.info.options["lmm_paradigms"] else None)),
    )


def _page(study: Study, ending: Callable[[LatentWord], str]) -> str:
    words = [*filter(is_lexical, study.words)]
    tags = {tag for each in study.gold for tag in each.tags if tag.split("=")[0] in CATEGORIES}
    return render_page(
        "study/templates/features.html",
        "Inflectional features",
        tables=study.tables(),
        heat_maps={
            "Gold tag": [(t, [g.word for g in study.gold if t in g.tags]) for t in sorted(tags)],
            "Ending": _largest_groups(ending, words),
            "Word": [(word.text, [word]) for word in study.words[:_MOST_ROWS]],
        },
        patterns=_largest_groups(lambda word: pattern(word.features), words),
        endings=partial(_largest_groups, ending),
        densities=density_chart(study.words),
    )


def _ending(model: Model | None, word: LatentWord) -> str:
    """The induced one, or the last letters for a model that has induced none."""
    if model:
        found = model.analyse(word.text)
        return shown([affix_of(found.frame, found.ending)], 1)
    return word.text.lower() if len(word.text) <= _ENDING else "-" + word.text[-_ENDING:]


def _largest_groups(
    name: Callable[[LatentWord], str], words: Iterable[LatentWord]
) -> list[tuple[str, list[LatentWord]]]:
    groups = defaultdict(list)
    for word in words:
        groups[name(word)].append(word)
    return sorted(groups.items(), key=lambda group: -len(group[1]))[:_MOST_ROWS]
