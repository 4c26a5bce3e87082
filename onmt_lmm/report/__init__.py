"""A comparison's results for people: one self-contained page, and its tables for papers."""

from __future__ import annotations

from pathlib import Path

from onmt_lmm.report.latex import as_latex
from onmt_lmm.report.markdown import as_markdown
from onmt_lmm.report.page import as_html
from onmt_lmm.report.results import Results
from onmt_lmm.text.files import PathLike, write_text

__all__ = ["write_report"]


def write_report(results: Results, folder: PathLike) -> None:
    """Writes `report.html`, `tables.md` and `tables.tex` into an existing folder."""
    forms = {"report.html": as_html, "tables.md": as_markdown, "tables.tex": as_latex}
    for name, form in forms.items():
        write_text(Path(folder, name), form(results))
