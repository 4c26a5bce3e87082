import math
import re
import shutil
import subprocess
from dataclasses import replace
from xml.etree import ElementTree

import pytest

from onmt_lmm.evaluation.suite import Run, System, count_words, evaluate
from onmt_lmm.report.charts import CURVES, frequency_chart, learning_curves
from onmt_lmm.report.rendering import render_figure
from onmt_lmm.report.results import ComparisonResults
from onmt_lmm.report.writer import write_report
from onmt_lmm.training.progress import Validation

ODD = r"[a_b|*c*&%$#{~^}\<i>"
SOURCE = ["Tom read the <b>book</b> & left.", *["The boy went to the school today."] * 19]
REFERENCE = ["Tom قرأ الكتاب ثم غادر.", *["ذهب الولد إلى المدرسة اليوم."] * 19]
OUTPUTS = {
    "bpe": ["Tom قرأ الكتب <unk>.", *["ذهب الولد إلى المدرسة أمس."] * 19],
    "lmm": ["", *["ذهب رجل إلى البيت أمس."] * 19],
    ODD: ["Tom قرأ الكتاب.", *REFERENCE[1:]],
}
CURVE = (Validation(100, 60.0, 80.0, 9.0, None, 1e-3), Validation(200, 3725.0, 40, 3.0, None, 1e-3))


def results_of(curve=CURVE):
    run = {"seed": 1, "config": "train.yaml", "best_step": 200, "length_penalty": "avg"}
    run |= {"dev_bleu": 12.0, "dev_chrf3": 34.0, "curve": curve}
    evaluation = evaluate(
        REFERENCE,
        [System(name, [Run(lines)]) for name, lines in OUTPUTS.items()],
        source=SOURCE,
        frequencies=count_words(REFERENCE[1:4]),
        resamples=100,
    )
    system = {"width": 64, "parameters": 1234567, "runs": [run]}
    test = {"name": "news & <more>", "sources": SOURCE, "references": REFERENCE}
    return ComparisonResults(
        source_language="en",
        target_language="ar",
        settings={"train_pairs": 3},
        systems=[{"name": name, "description": f"about {name}", **system} for name in OUTPUTS],
        tests=[{**test, "translations": OUTPUTS, "evaluation": evaluation}],
    )


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("report")
    write_report(results_of(), folder)
    return folder


def read(folder, name):
    return (folder / name).read_text(encoding="utf-8")


def body(folder):
    """Parsed as XML, which unlike a browser forgives no stray bracket."""
    return ElementTree.fromstring(read(folder, "report.html").strip())


def text(element):
    return "".join(element.itertext())


def test_the_page_loads_nothing(folder):
    loads = r'<(script|link)|src="(?!data:)|url\(|href="[^#]'
    assert not re.search(loads, read(folder, "report.html"))


def test_corpus_text_and_names_stay_text(folder):
    table = body(folder).find(".//div[@class='translations']/table")
    assert [text(cell) for cell in table.find("thead/tr")][3:] == list(OUTPUTS)
    rows = [[text(cell) for cell in row.findall("td")] for row in table.find("tbody")]
    assert rows == list(map(list, zip(SOURCE, REFERENCE, *OUTPUTS.values())))


def test_arabic_runs_right_to_left_and_is_marked_by_whole_words(folder):
    cells = body(folder).find(".//div[@class='translations']//tbody/tr").findall("td")
    assert [(c.get("lang"), c.get("dir")) for c in cells] == [("en", "ltr")] + [("ar", "rtl")] * 4
    _, reference, bpe, _, odd = ({m.text: m.get("class") for m in cell} for cell in cells)
    assert reference == {"ثم": "missed", "غادر": "missed"}
    assert bpe == {"الكتب": "near", "<": "wrong", "unk": "wrong", ">": "wrong"}
    assert odd == {}


def test_a_loss_shows_like_a_win_in_every_form(folder):
    _, loss, win = (
        f"{s.scores['bleu'].value:.2f}" for s in results_of().tests[0].evaluation.systems
    )
    cells = [row.find("td") for row in body(folder).find(".//tbody")]
    assert [cell.get("class") for cell in cells] == [None, "worse", "better"]
    assert text(cells[1]).startswith(f"▼ {loss}[")
    assert f"| lmm | {loss} ▼" in read(folder, "tables.md")
    assert f"| **{win}** ▲" in read(folder, "tables.md")
    assert rf"lmm & $\blacktriangledown$\,{loss}" in read(folder, "tables.tex")
    assert rf"$\blacktriangle$\,\textbf{{{win}}}" in read(folder, "tables.tex")


def test_markdown_keeps_names_and_columns(folder):
    markdown = read(folder, "tables.md")
    assert r"| \[a\_b\|\*c\*\&%\$\#{\~^}\\\<i\> | 1,234,567 | 64 | 1 | 1:02:05 | 200 |" in markdown
    tables = re.findall(r"(?:^\|.*\n)+", markdown, re.MULTILINE)
    assert len(tables) == 7
    for table in tables:
        assert len({re.sub(r"\\.", "", row).count("|") for row in table.splitlines()}) == 1


def test_latex_escapes_names(folder):
    name = r"{[}a\_b\textbar\allowbreak{}{*}c{*}\&\%\$\#\{\textasciitilde{}\textasciicircum{}\}"
    assert f"\n{name}" + r"\textbackslash{}\textless{}i" in read(folder, "tables.tex")


@pytest.mark.skipif(not shutil.which("pdflatex"), reason="pdflatex is not installed")
def test_latex_compiles(folder):
    (folder / "paper.tex").write_text(
        r"\documentclass{article}\usepackage{amssymb,booktabs,graphicx}"
        r"\begin{document}\input{tables}\end{document}"
    )
    command = ["pdflatex", "-interaction=nonstopmode", "-halt-on-error", "paper.tex"]
    done = subprocess.run(command, cwd=folder, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout


def test_each_figure_is_on_the_page_and_in_the_pdf_with_fonts_that_conferences_take(folder):
    pdf = (folder / "figures.pdf").read_bytes()
    assert len(body(folder).findall(".//img")) == len(re.findall(rb"/Type /Page\b", pdf)) == 2
    assert b"/FontFile2" in pdf and b"/Type3" not in pdf


def test_curves_show_each_validation_and_mark_the_chosen_one():
    figure = learning_curves(results_of().systems, "nats_per_sentence")
    by_step, by_time = figure.axes
    assert [line.get_xydata().tolist() for line in by_step.lines] == [[[100, 80], [200, 40]]] * 3
    assert by_time.lines[0].get_xdata().tolist() == [1, 3725 / 60]
    assert by_step.collections[0].get_offsets().tolist() == [[200, 40]]
    assert [label.get_text().strip() for label in figure.legends[0].texts] == list(OUTPUTS)


def test_bars_are_as_tall_as_their_scores():
    (test,) = results_of().tests
    bands = [measure.key for measure in test.evaluation.measures if measure.group == "frequency"]
    scores = [system.scores[band].value for system in test.evaluation.systems for band in bands]
    assert len(set(scores)) > 2
    assert [bar.get_height() for bar in frequency_chart(test).axes[0].patches] == scores


@pytest.mark.parametrize(
    ("curve", "drawn"),
    [
        (CURVE[:1], 1),
        ((replace(CURVE[0], chrf=20.0), replace(CURVE[1], nats_per_sentence=math.inf)), 2),
        ((replace(CURVE[0], nats_per_sentence=math.nan),), 0),
    ],
)
def test_short_and_diverged_runs_are_stored_and_drawn_as_far_as_they_go(curve, drawn):
    stored = ComparisonResults.model_validate_json(results_of(curve).model_dump_json())
    assert repr(stored.systems[0].runs[0].curve[0]) == repr(curve[0])
    figures = filter(None, (learning_curves(stored.systems, measure) for measure in CURVES))
    assert len([render_figure(figure, "svg") for figure in figures]) == drawn
