"""A study as files: each word's features, the figures, and a page."""

from __future__ import annotations

import csv
import json
from pathlib import Path
from typing import TextIO

from onmt_lmm.experiment.features.page import as_html
from onmt_lmm.experiment.features.study import Study
from onmt_lmm.text.files import write_text, writing

FORMAT = 1
FILES = ("features.tsv", "features.json", "features.html")


def write_study(study: Study, folder: Path) -> None:
    folder.mkdir(parents=True, exist_ok=True)
    with writing(folder / "features.tsv") as file:
        _write_words(study, file)
    transplants = study.transplants and {
        "lemmas": study.lemmatiser,
        **{name: tally._asdict() for name, tally in study.transplants._asdict().items()},
    }
    probes = [probe._asdict() for probe in study.probes]
    zeroing = {name: scores._asdict() for name, scores in study.zeroing._asdict().items()}
    measured = {"zeroing": zeroing, "transplants": transplants, "probes": probes}
    figures = json.dumps({"format": FORMAT, **measured}, indent=1)
    for name, text in (("features.json", figures + "\n"), ("features.html", as_html(study))):
        write_text(folder / name, text)


def _write_words(study: Study, file: TextIO) -> None:
    rows = csv.writer(file, "excel-tab", lineterminator="\n")
    names = (f"f{k + 1}" for k in range(len(study.words[0].features)))
    rows.writerow(["line", "position", "word", *names])
    for line, sentence in enumerate(study.sentences, 1):
        for position, word in enumerate(sentence, 1):
            text = "'" * (word.text[0] in "=+-@") + word.text  # not a spreadsheet's formula
            rows.writerow([line, position, text, *(f"{f:.4g}" for f in word.features)])
