"""Progress goes to standard error, and only for a slow job. The clock here is a counter."""

import sys

import pytest

from onmt_lmm.log import progress


@pytest.fixture
def job(monkeypatch):
    clock = [0]
    monkeypatch.setattr("tqdm.std.time", lambda: clock[0])

    def run(seconds):
        done = []
        for each in progress(seconds, "Working", "lines"):
            clock[0] += each
            done.append(each)
        assert done == seconds

    return run


def test_a_quick_job_is_silent(job, capsys):
    job([1, 1, 1])
    assert capsys.readouterr() == ("", "")


def test_a_log_file_gets_whole_lines_even_when_quick_items_come_first(job, capsys):
    job([0] * 97 + [11, 11, 11])
    out, err = capsys.readouterr()
    assert out == "" and "\r" not in err and "\x1b" not in err
    assert [line.split()[:3] for line in err.splitlines()[:3]] == [
        ["Working:", f"{n}%", f"{n}/100"] for n in (98, 99, 100)
    ]


def test_a_terminal_gets_one_line_that_is_drawn_over(job, capsys, monkeypatch):
    monkeypatch.setattr(sys.stderr, "isatty", lambda: True)
    job([3, 3, 3])
    err = capsys.readouterr().err
    assert err.count("\n") == 1 and "2/3" in err and "1/3" not in err
