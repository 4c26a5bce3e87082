"""What every subcommand of `onmt_lmm` shares: its flags, its configs and how it ends."""

import os
import signal
import subprocess
import sys
from pathlib import Path

import pytest

from onmt_lmm.cli.options import add_flag, count, mapping
from onmt_lmm.cli.parsing import CommandParser
from onmt_lmm.errors import InputError


@pytest.fixture
def parse(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)

    def run(line, *configs):
        parser = CommandParser("test", "")
        group = parser.add_argument_group("Some")
        add_flag(group, "systems", "", nargs="*", default=["bpe"])
        add_flag(parser, "seeds", "", type=count, default=1)
        add_flag(parser, "tgt_lang", "")
        add_flag(parser, "options", "", type=mapping, default={})
        add_flag(parser, "overwrite", "", action="store_true")
        for number, text in enumerate(configs):
            Path(f"{number}.yaml").write_text(text)
            line += f" -config {number}.yaml"
        return parser.parse(line.split())

    return run


@pytest.mark.parametrize(
    ("line", "configs", "expected"),
    [
        ("", [], ["bpe"]),
        ("-systems a b --systems c", [], ["a", "b", "c"]),
        ("", ["systems: [a, b]\nsystems: c", "systems: [d]"], ["a", "b", "c", "d"]),
        ("-systems a -sys b", ["systems: [c]"], ["a", "b"]),
        ("", ["systems: []"], []),
        ("", ["systems:", "# nothing"], ["bpe"]),
    ],
)
def test_lists_add_up_and_the_command_line_overrides_a_config(parse, line, configs, expected):
    assert parse(line, *configs).systems == expected


def test_mappings_add_up(parse):
    assert parse("", "options: {a: 1}", "options:\n  b: [2]").options == {"a": 1, "b": [2]}
    assert mapping("{a: &x {b: 1, c: 2}, d: {<<: *x, c: 3}}")["d"] == {"b": 1, "c": 3}


@pytest.mark.parametrize(
    ("line", "configs"),
    [
        ("-seeds 1 -seeds 2", []),
        ("", ["seeds: 1\nseeds: 2"]),
        ("", ["seeds: 1", "seeds: 2"]),
        ("", ["seeds: [1, 2]"]),
        ("", ["options: {a: 1, a: 2}"]),
        ("", ["options: {a: 1}", "options: {a: 2}"]),
    ],
)
def test_two_values_for_one_are_refused(parse, capsys, line, configs):
    with pytest.raises(SystemExit):
        parse(line, *configs)
    assert "given twice, as 1 and as 2" in capsys.readouterr().err


def test_a_value_may_be_repeated_or_overridden(parse):
    assert parse("-seeds 2 -seeds 2", "seeds: 3").seeds == 2


@pytest.mark.parametrize("text", ["no", "on", "off", "yes", "1.10", "010", "1:30", "2020-01-01"])
def test_a_config_s_text_stays_as_it_is_written(parse, text):
    config = f"tgt_lang: {text}\nsystems: [{text}]\noptions:\n  {text}: 1\n  tgt_prefix: {text}"
    found = parse("", config)
    assert (found.tgt_lang, found.systems) == (text, [text])
    assert found.options == {text: 1, "tgt_prefix": text}


def test_a_config_s_numbers_and_switches(parse):
    found = parse("", "seeds: 010\noverwrite: yes\noptions: {a: no, b: 0.5, c: '1', d: 010}")
    assert (found.seeds, found.overwrite) == (10, True)
    assert found.options == {"a": False, "b": 0.5, "c": "1", "d": "010"}
    assert parse("", "overwrite: off").overwrite is False


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("seeds: 1\nsedes: 2", "0.yaml, line 2: sedes is not an option"),
        ("overwrite: maybe", "takes true or false"),
        ("seeds: [1", "is not YAML"),
        ("seeds 1", "name: value"),
    ],
)
def test_a_faulty_config_is_explained(parse, text, message):
    with pytest.raises(InputError, match=message):
        parse("", text)


def joining(*more, stdout=subprocess.PIPE):
    command = [sys.executable, "-m", "onmt_lmm", "lmvr", "join", "-input", "-", *more]
    return subprocess.Popen(command, stdin=subprocess.PIPE, stdout=stdout, stderr=subprocess.PIPE)


def test_a_closed_pipe_ends_a_command_in_silence():
    reader, writer = os.pipe()
    os.close(reader)
    process = joining(stdout=writer)
    os.close(writer)
    assert (process.communicate(b"ev\n")[1], process.returncode) == (b"", 141)


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
def test_a_signal_ends_a_command_in_one_line_and_spoils_no_file(tmp_path, number):
    (output := tmp_path / "out").write_text("old")
    process = joining("-output", output)
    process.stdin.write(b"ev\n" * 50_000)  # more than a pipe holds, so this waits for the command
    process.stdin.flush()
    process.send_signal(number)
    assert (process.communicate()[1], process.returncode) == (b"Interrupted.\n", 128 + number)
    assert [path.read_text() for path in tmp_path.iterdir()] == ["old"]


@pytest.mark.parametrize("more", [(), ("-output", "-"), ("-output", "/dev/stdout")])
def test_appending_to_standard_output_erases_nothing(tmp_path, more):
    (log := tmp_path / "log").write_text("old\n")
    with log.open("a") as file:
        joining(*more, stdout=file).communicate(b"ev +de\n")
    assert log.read_text() == "old\nevde\n"


def test_standard_output_is_not_appended_to_an_input(tmp_path):
    (text := tmp_path / "text").write_text("ev\n")
    with text.open("a") as file:
        assert b"also an input" in joining("-input", text, stdout=file).communicate()[1]
    assert text.read_text() == "ev\n"


FORKING = """
import os, signal
from onmt_lmm.errors import interruptible

with interruptible():
    try:
        if not os.fork():
            signal.raise_signal(signal.SIGTERM)
        print(os.waitstatus_to_exitcode(os.wait()[1]))
    finally:
        print("cleaned up")
"""


def test_a_forked_worker_ends_on_sigterm_without_running_its_parents_clean_up():
    done = subprocess.run([sys.executable, "-c", FORKING], capture_output=True, text=True)
    assert (done.stdout, done.stderr) == (f"{-signal.SIGTERM}\ncleaned up\n", "")
