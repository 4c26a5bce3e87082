"""`onmt_lmm translate`, with a real model."""

import re
import sys

import pytest

from onmt_lmm.cli import main
from tests import documents, toy
from tests.unit.test_documents import DOCX, MARKUP


def translate(model, source, output, *arguments):
    flags = ["-model", model, "-src", source, "-output", output, *arguments]
    main(["translate", *map(str, flags)])


def test_text_is_translated_as_by_onmt_translate_with_its_options(trained, tmp_path):
    lines = ["we wait in the house. I come from the lake!", "", "THEY LAUGH IN THE CITY."]
    terms = toy.write_lines(tmp_path / "terms.tsv", ["house\tgölde"])
    expected = toy.translate(trained(), tmp_path, lines, "-terms", terms)
    translate(trained(), tmp_path / "input", tmp_path / "a", "-format", "txt", "-terms", terms)
    assert toy.lines_of(tmp_path / "a") == expected and expected[0].count("göl") == 2


@pytest.mark.parametrize("suffix", MARKUP)
def test_markup_survives_a_model_that_has_never_seen_any(tmp_path, suffix):
    content = documents.TEXTS.get(suffix, DOCX)
    source, output = tmp_path / f"in{suffix}", tmp_path / f"out{suffix}"
    source.write_bytes(content if suffix == ".docx" else content.encode())
    translate(toy.FORMAT_1, source, output, "-tgt_lang", "cs")
    found = output.read_bytes() if suffix == ".docx" else output.read_text("utf-8")
    assert found != content
    assert MARKUP[suffix](found) == MARKUP[suffix](documents.translated(suffix, content))


def test_xliff_has_each_words_confidence(trained, tmp_path):
    source, target = toy.TRAIN[0]
    (path := tmp_path / "a.xlf").write_text(documents.XLIFF.replace("I come.", source), "utf-8")
    translate(trained(), path, tmp_path / "b.xlf")
    words = r" \| ".join(
        rf"{re.escape(word)} [01]\.\d\d" for word in re.findall(r"[\w']+|\S", target)
    )
    assert re.search(rf"Confidence [01]\.\d\d: {words}<", (tmp_path / "b.xlf").read_text("utf-8"))


def test_a_refusal_names_the_file_and_writes_nothing(trained, tmp_path):
    source, output = tmp_path / "film.srt", tmp_path / "old.srt"
    source.write_text("We wait.\n")
    output.write_text("kept")
    for files, cause in (
        ((source, output), "film.srt: line 1"),
        ((source, tmp_path / "new.srt"), "film.srt: line 1"),
        ((tmp_path / "a.pdf", output), "a.pdf: its suffix is none of"),
        ((output, output), "is also an input"),
    ):
        with pytest.raises(SystemExit, match=cause):
            translate(trained(), *files)
    assert {*tmp_path.iterdir()} == {source, output} and output.read_text() == "kept"


def test_a_missing_extra_is_named(monkeypatch):
    for name in ("cli.translate", "documents.formats", "documents.markdown"):
        monkeypatch.delitem(sys.modules, f"onmt_lmm.{name}", raising=False)
    monkeypatch.setitem(sys.modules, "markdown_it", None)
    with pytest.raises(SystemExit, match=re.escape("pip install '.[documents]'")):
        main(["translate"])
