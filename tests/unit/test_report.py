import math
import re
import shutil
import subprocess
from dataclasses import replace
from xml.etree import ElementTree

import pytest

from onmt_lmm.evaluation.suite import Run, System, count_words, evaluate
from onmt_lmm.host.schedule import Validation
from onmt_lmm.report import write_report
from onmt_lmm.report.results import HeldOutSet, Results, TrainedRun, TrainedSystem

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
    run = TrainedRun(1, "train.yaml", 200, "avg", 12.0, 34.0, curve)
    evaluation = evaluate(
        REFERENCE,
        [System(name, [Run(lines)]) for name, lines in OUTPUTS.items()],
        source=SOURCE,
        frequencies=count_words(REFERENCE[1:4]),
        resamples=100,
    )
    systems = tuple(TrainedSystem(name, f"about {name}", 64, 1234567, (run,)) for name in OUTPUTS)
    test = HeldOutSet("news & <more>", SOURCE, REFERENCE, OUTPUTS, evaluation)
    return Results("en", "ar", {"train_pairs": 3}, systems, (test,))


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("report")
    write_report(results_of(), folder)
    return folder


def read(folder, name):
    return (folder / name).read_text(encoding="utf-8")


def body(folder):
    """Parsed as XML, which unlike a browser forgives no stray bracket."""
    return ElementTree.fromstring(re.search("<body>.*</body>", read(folder, "report.html"))[0])


def text(element):
    return "".join(element.itertext())


def test_the_page_loads_nothing(folder):
    assert not re.search(r"<(script|link|img)|src=|url\(|href=\"[^#]", read(folder, "report.html"))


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


def test_curves_sit_on_their_axes_ticks(folder):
    chart = body(folder).find(".//svg[@aria-label='dev nats a sentence against steps']")
    across = {t.text: float(t.get("x")) for t in chart.findall("text") if not t.get("class")}
    labels = [label.text for label in chart.findall("text[@class='left']")]
    up = dict(zip(labels, (float(line.get("y1")) for line in chart.findall("line"))))
    assert up["80"] < up["40"]
    expected = f"{across['100']},{up['80']} {across['200']},{up['40']}"
    assert [line.get("points") for line in chart.findall("polyline")] == [expected] * 3


def test_bars_are_as_tall_as_their_scores(folder):
    bars = body(folder).findall(".//svg[@aria-label='word F1 against times seen in training']/rect")
    scores = [float(text(bar).rpartition(" ")[2]) for bar in bars]
    heights = [float(bar.get("height")) for bar in bars]
    assert len(bars) == 2 * len(OUTPUTS)
    assert heights == pytest.approx([s * max(heights) / max(scores) for s in scores], abs=0.1)


@pytest.mark.parametrize(
    ("curve", "charts"),
    [
        (CURVE[:1], 3),
        ((replace(CURVE[0], chrf=20.0), replace(CURVE[1], nats_per_sentence=math.inf)), 5),
        ((replace(CURVE[0], nats_per_sentence=math.nan),), 1),
    ],
)
def test_short_and_diverged_runs_are_drawn_as_far_as_they_go(tmp_path, curve, charts):
    write_report(results_of(curve), tmp_path)
    assert len(body(tmp_path).findall(".//svg")) == charts
    assert not re.search(r"\b(nan|inf)\b", read(tmp_path, "report.html"))
