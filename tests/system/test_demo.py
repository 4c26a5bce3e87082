"""`onmt_lmm demo`, trained too briefly to be right. What it prints of its mistakes is true."""

import re
import shlex

from onmt_lmm.cli import main
from tests.serving import call, served
from tests.system.comparing import read_results, run_in_process, skip_report


def test_the_demo_owns_up_and_its_advice_runs(tmp_path, monkeypatch, capsys):
    commands = run_in_process(monkeypatch)
    monkeypatch.setattr("onmt_lmm.demo.grammar._SIZES", {"train": 400, "dev": 4, "test": 8})
    main(["demo", "-out", str(out := tmp_path / "my demo"), "-steps", "8"])
    printed = capsys.readouterr().out
    (test,) = read_results(out).tests
    right = sum(map(str.__eq__, test.references, test.translations["lmm"]))
    assert re.search(rf"^lmm +[\d.]+ +{right} of 8 +\d+ of \d+", printed, re.M)
    examples = re.findall(r"^(?:form|stem|name|number) .*\(!\).*\(!\)$", printed, re.M)
    assert len(examples) >= 2 and printed.count("Synthetic") == 4
    assert "synthetic-tr" in (out / "report.html").read_text("utf-8")

    main(shlex.split(re.search(r"onmt_lmm (inflect .*)", printed)[1]))
    assert capsys.readouterr().out

    with served(*shlex.split(re.search(r"onmt_lmm serve (.*)\n\Z", printed)[1])) as url:
        assert call(f"{url}/languages")[1][0]["targets"] == ["tr"]

    commands.clear()
    skip_report(monkeypatch)
    main(["demo", "-out", str(out), "-steps", "8"])
    assert not commands
