"""`onmt_lmm demo`, trained too briefly to be all right. What it prints of its mistakes is true."""

import re
import shlex

from sacrebleu import corpus_bleu, corpus_chrf

from onmt_lmm.api import load
from onmt_lmm.cli import main
from onmt_lmm.text.words import split_words
from tests.serving import call, served
from tests.system.comparing import read_results, run_in_process, skip_report

STEPS = ["-steps", "100"]


def test_the_demo_learns_and_owns_up_and_its_advice_runs(tmp_path, monkeypatch, capsys):
    commands = run_in_process(monkeypatch)
    monkeypatch.setattr("onmt_lmm.demo.grammar._SIZES", {"train": 400, "dev": 4, "test": 8})
    main(["demo", "-out", str(out := tmp_path / "my demo"), *STEPS])
    printed = capsys.readouterr().out
    (test,) = read_results(out).tests
    ours, theirs = test.translations["lmm"], test.translations["bpe"]
    assert corpus_chrf(ours, [test.references]).score > 30
    for name, lines in (("lmm", ours), ("bpe", theirs)):
        bleu = corpus_bleu(lines, [test.references]).score
        right = sum(map(str.__eq__, test.references, lines))
        assert re.search(rf"^{name} +{bleu:.1f} +{right} of 8 +\d+ of \d+", printed, re.M)
    rows = {
        " ".join([source, *(each + " (!)" * (each != reference) for each in outputs)])
        for source, reference, *outputs in zip(test.sources, test.references, ours, theirs)
    }
    examples = re.findall(r"^(?:form|stem|name|number) +(.*)", printed, re.M)
    assert len(examples) >= 2 and {" ".join(each.split()) for each in examples} <= rows
    assert printed.count("Synthetic") == 4
    assert "synthetic-tr" in (out / "report.html").read_text("utf-8")

    main(advice := shlex.split(re.search(r"onmt_lmm (inflect .*)", printed)[1]))
    forms, (translation,) = capsys.readouterr().out, load(advice[2]).translate(advice[-1:])
    words = [word.text for word in split_words(translation) if word.text.isalpha()]
    assert words and {*words} <= {*re.findall(r"\w+", forms)}

    with served(*shlex.split(re.search(r"onmt_lmm serve (.*)\n\Z", printed)[1])) as url:
        assert call(f"{url}/languages")[1][0]["targets"] == ["tr"]

    commands.clear()
    skip_report(monkeypatch)
    main(["demo", "-out", str(out), *STEPS])
    assert not commands
