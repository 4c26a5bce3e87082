"""Real kills, a full disk and a memory cap."""

import signal
import subprocess
import sys
import time

import pytest

from onmt_lmm import api
from tests import toy

# A limit on files' size fails a write as a full disk does.
LIMITED = """
import importlib, resource, signal, sys
main = importlib.import_module("onmt.bin." + sys.argv.pop(1)).main
limit, size = getattr(resource, sys.argv.pop(1)), int(sys.argv.pop(1))
if limit == resource.RLIMIT_AS:
    size += int(open("/proc/self/statm").read().split()[0]) * resource.getpagesize()
signal.signal(signal.SIGXFSZ, signal.SIG_IGN)
resource.setrlimit(limit, (size, size))
main()
"""


def limited(*arguments):
    command = [sys.executable, "-c", LIMITED, *map(str, arguments)]
    done = subprocess.run(command, capture_output=True, encoding="utf-8")
    assert done.returncode == 1 and "Traceback" not in done.stderr, done.stderr
    return done.stderr.splitlines()[-1]


def kill_when(condition, program, *arguments):
    """It is frozen for each look, so it dies in the very state that `condition` saw."""
    command = [sys.executable, "-m", f"onmt.bin.{program}", *map(str, arguments)]
    with subprocess.Popen(command, stderr=subprocess.DEVNULL) as process:
        try:
            while process.poll() is None:
                process.send_signal(signal.SIGSTOP)
                time.sleep(0.002)
                if condition():
                    break
                process.send_signal(signal.SIGCONT)
                time.sleep(0.01)
        finally:
            process.kill()
    assert process.returncode == -signal.SIGKILL


def config(bpe, folder, **more):
    options = {"decoder_type": "lmm", "save_model": str(folder / "m"), "keep_checkpoint": 1}
    return toy.write_config(
        folder / "c.yaml", {**bpe, **options, "save_checkpoint_steps": 1, **more}
    )


def test_a_kill_in_the_middle_of_a_save_leaves_the_last_checkpoint(bpe, tmp_path):
    def saving():
        return any(tmp_path.glob("m_*.pt")) and any(p.stat().st_size for p in tmp_path.glob(".m_*"))

    kill_when(saving, "train", "-config", config(bpe, tmp_path, train_steps=2000))
    (last,) = tmp_path.glob("m_*.pt")
    assert api.load(last).score(["I come."], ["geldim."])[0].log_prob < 0
    steps = int(last.stem.split("_")[-1]) + 2
    toy.call("train", "-config", config(bpe, tmp_path, train_steps=steps), "-train_from", last)
    assert (tmp_path / f"m_step_{steps}.pt").exists() and not any(tmp_path.glob(".m_*"))


def test_a_full_disk_is_named_and_leaves_the_last_checkpoint(bpe, tmp_path):
    toy.call("train", "-config", config(bpe, tmp_path, train_steps=1))
    before = (last := tmp_path / "m_step_1.pt").read_bytes()
    arguments = "-config", config(bpe, tmp_path), "-train_from", last
    error = limited("train", "RLIMIT_FSIZE", len(before) // 2, *arguments)
    assert error == f"onmt-lmm: error: cannot write {tmp_path}/m_step_2.pt: File too large."
    assert [*tmp_path.glob("*m_*")] == [last] and last.read_bytes() == before


def test_a_killed_translation_leaves_the_earlier_output(tmp_path):
    (tmp_path / "kept").write_text("earlier")
    (output := tmp_path / "out").symlink_to("kept")
    source = toy.write_lines(tmp_path / "in", [source for source, _ in toy.TRAIN] * 999)
    files = "-model", toy.FORMAT_1, "-src", source, "-output", output, "-batch_size", 500
    kill_when(lambda: any(p.stat().st_size for p in tmp_path.glob(".kept*")), "translate", *files)
    assert output.read_text() == "earlier"


@pytest.mark.skipif(sys.platform != "linux", reason="it reads /proc")
def test_a_line_larger_than_memory_is_refused(tmp_path):
    with open(tmp_path / "in", "w") as file:
        file.writelines(["a line\n", *["word " * 200_000] * 300])
    files = "-model", toy.FORMAT_1, "-src", tmp_path / "in", "-output", tmp_path / "out"
    assert "in, line 2: it has more than" in limited("translate", "RLIMIT_AS", 250 << 20, *files)
    (tmp_path / "in").unlink()
