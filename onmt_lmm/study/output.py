"""Writes a study's files: each word's features, the figures, and a page."""

from __future__ import annotations

import csv
from pathlib import Path

from onmt_lmm.study.findings import Study
from onmt_lmm.study.page import as_html
from onmt_lmm.text.files import write_text, writing

FILES = WORDS, FIGURES, PAGE = "features.tsv", "features.json", "features.html"


def write_study(study: Study, folder: Path) -> None:
    with writing(folder / WORDS) as file:
        rows = csv.writer(file, "excel-tab", lineterminator="\n")
        names = (f"f{k + 1}" for k in range(len(study.words[0].features)))
        rows.writerow(["line", "position", "word", *names])
        for line, sentence in enumerate(study.sentences, 1):
            for position, word in enumerate(sentence, 1):
                # The apostrophe keeps a spreadsheet from running the word as a formula.
                text = "'" * (word.text[0] in "=+-@") + word.text
                rows.writerow([line, position, text, *(f"{f:.4g}" for f in word.features)])
    write_text(folder / FIGURES, study.figures.model_dump_json(indent=1) + "\n")
    write_text(folder / PAGE, as_html(study))
