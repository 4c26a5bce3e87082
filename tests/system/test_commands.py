"""The real commands, each in a process of its own."""

import re
import shutil
import subprocess
import sys
import threading

import torch

from tests import toy

WITHOUT_US = """
import importlib, os, sys
os.environ["TORCH_FORCE_NO_WEIGHTS_ONLY_LOAD"] = "1"  # The host alone needs it from torch 2.6.
sys.meta_path[:] = [f for f in sys.meta_path if type(f).__module__ != "onmt_lmm._hook"]
command = importlib.import_module("onmt.bin." + sys.argv.pop(1))
assert "onmt_lmm.hosts" not in sys.modules
command.main()
"""


def test_build_vocabulary_train_resume_and_translate(tmp_path):
    work = tmp_path / "şu klasör"
    work.mkdir()
    config = {**toy.bpe_config(work), "save_model": str(work / "run" / "model")}
    config = ("-config", toy.write_config(work / "my.yaml", config))
    toy.spawn("onmt_build_vocab", *config, "-n_sample", -1)
    first = "-decoder_type lmm -lmm_paradigms false -train_steps 100 -num_workers 2"
    first += " -lmm_hint_dropout 0.5"  # as in `trained`
    toy.spawn("onmt_train", *config, *first.split())
    resume = (
        "-train_from",
        work / "run" / "model_step_100.pt",
        "-train_steps",
        300,
        "-linear_decay",
        0.3,
    )
    log = toy.spawn("onmt_train", *config, *resume).stderr
    assert re.findall(r"Step +(\d+)/.* rho: 0.4 ", log) == ["150", "200", "250", "300"]

    model = shutil.move(work / "run" / "model_step_300.pt", tmp_path)
    shutil.rmtree(work)  # the checkpoint is all that translation needs
    sources, targets = zip(*toy.DEV)
    files = ("-src", toy.write_lines(tmp_path / "in", ["", *sources]), "-output", tmp_path / "out")
    toy.spawn("onmt_translate", "-model", model, *files)
    blank, *output = toy.lines_of(tmp_path / "out")
    assert blank == "" and len(output) == 20 and sum(map(str.__eq__, output, targets)) >= 18


def test_a_refusal_is_one_line_with_no_traceback(bpe, tmp_path):
    config = toy.write_config(tmp_path / "my.yaml", {**bpe, "copy_attn": True})
    done = toy.spawn("onmt_train", "-config", config, "-decoder_type", "lmm", check=False)
    assert done.returncode == 1 and "Traceback" not in done.stderr
    assert done.stderr.splitlines()[-1].startswith("onmt-lmm: error: -copy_attn cannot be used")


def test_a_stock_run_is_the_same_with_and_without_the_package(bpe, tmp_path):
    model, output = tmp_path / "model_step_20.pt", tmp_path / "output"
    config = {**bpe, "train_steps": 20, "dropout": [0.1], "save_model": str(tmp_path / "model")}
    train = ("-config", toy.write_config(tmp_path / "my.yaml", config))
    translate = ("-model", model, "-src", bpe["data"]["valid"]["path_src"], "-output", output)
    results = []
    for run in (
        lambda command, *arguments: toy.spawn(f"onmt_{command}", *arguments),
        lambda command, *arguments: toy.python(WITHOUT_US, command, *arguments),
    ):
        run("train", *train)
        run("translate", *translate)
        results.append((toy.stored(model), output.read_text("utf-8")))
    (ours, our_output), (stock, stock_output) = results
    assert ours["opt"] == stock["opt"] and ours["vocab"] == stock["vocab"]
    torch.testing.assert_close(ours["model"], stock["model"], atol=0, rtol=0)
    assert our_output == stock_output


def test_standard_streams_carry_only_text_and_are_appended_to(tmp_path):
    (sources, targets), output = zip(*toy.DEV[:3]), toy.write_lines(tmp_path / "out", ["earlier"])
    command = [sys.executable, "-m", "onmt.bin.translate", "-model", toy.FORMAT_1, "-src", "-"]
    for name in ("-", "/dev/stdout"):
        with open(output, "ab") as appended:
            text = "\n".join(sources).encode()
            subprocess.run([*command, "-output", name], input=text, stdout=appended, check=True)
    assert toy.lines_of(output) == ["earlier", *targets, *targets]


def test_from_a_pipe_each_translation_comes_before_the_next_line():
    command = [sys.executable, "-m", "onmt.bin.translate", "-model", toy.FORMAT_1, "-src", "-"]
    pipes = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)
    with subprocess.Popen([*command, "-output", "-"], encoding="utf-8", **pipes) as process:
        watchdog = threading.Timer(300, process.kill)
        watchdog.start()
        for source, target in toy.DEV[:2]:
            print(source, file=process.stdin, flush=True)
            assert process.stdout.readline() == f"{target}\n"
        process.terminate()
        assert process.stderr.read().splitlines()[-1] == "Interrupted."
        watchdog.cancel()
    assert process.returncode == 143
