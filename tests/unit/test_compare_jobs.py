import subprocess
import sys
from pathlib import Path

import pytest

from onmt_lmm.compare import scheduler, tether
from onmt_lmm.compare.comparison import _sized_for_gpu
from onmt_lmm.compare.experiment import Experiment
from onmt_lmm.compare.folder import open_folder
from onmt_lmm.compare.jobs import Job, StockCommand, status_line
from onmt_lmm.compare.scheduler import Machine, run_jobs
from onmt_lmm.errors import InputError


@pytest.fixture
def folder(tmp_path, monkeypatch):
    """A folder in which a command's arguments are a shell script."""

    def launch(command, folder, env):
        with open(folder / f"{command.name}.log", "ab") as log:
            script = ["sh", "-c", *command.arguments]
            return subprocess.Popen(script, stdout=log, cwd=folder.root, env=env)

    monkeypatch.setattr(scheduler, "launch", launch)
    with open_folder(tmp_path) as folder:
        yield folder


def job(name, *scripts):
    return Job(name, (StockCommand("train", name, {}, [script]) for script in scripts))


def test_jobs_run_side_by_side_each_on_its_own_gpu(folder):
    meet = "touch {}; for n in $(seq 600); do [ -e {} ] && exit; sleep 0.1; done; exit 1"
    show = "echo $CUDA_VISIBLE_DEVICES"
    pair = [job("a", meet.format("a", "b"), show), job("b", meet.format("b", "a"), show)]
    run_jobs(pair, folder, Machine(cores=2, gpus=["3", "5"], slots=2))
    assert [(folder / f"{name}.log").read_text() for name in "ab"] == ["3\n", "5\n"]


def test_a_failed_job_stops_there_and_the_others_finish(folder, caplog):
    queue = [job("bad", "echo out of memory; exit 1", "touch later"), job("good", "touch done")]
    with pytest.raises(InputError, match=r"^bad failed"):
        run_jobs(queue, folder, Machine(cores=1, gpus=[], slots=1))
    assert (folder / "done").exists() and not (folder / "later").exists()
    assert "bad.log, which ends: out of memory" in caplog.text


def test_jobs_share_the_cores_unless_the_user_sets_the_threads(monkeypatch):
    machine = Machine(cores=6, gpus=[], slots=6)
    monkeypatch.delenv("OMP_NUM_THREADS", raising=False)
    assert machine.environment(0, busy=2)["OMP_NUM_THREADS"] == "3"
    monkeypatch.setenv("OMP_NUM_THREADS", "1")
    assert machine.environment(0, busy=2)["OMP_NUM_THREADS"] == "1"


def test_a_command_saves_and_its_workers_end_when_the_tether_is_let_go():
    script = "trap 'echo saved; exit' TERM; (sleep 60; echo worker) & echo started; wait"
    process = subprocess.Popen(
        [sys.executable, "-I", tether.__file__, "sh", "-c", script],
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        start_new_session=True,
    )
    assert process.stdout.readline() == b"started\n"
    assert process.communicate()[0] == b"saved\n"


def test_time_left_counts_the_queue_at_the_pace_that_training_reports(folder):
    a, b, c = jobs = [
        Job("a", iter(()), steps=1000, step_cost=2),
        Job("b", iter(()), steps=1200),
        Job("c", iter(()), steps=1200),
    ]
    programs = {a: "train", b: None, c: None}
    assert status_line(folder, jobs, programs, slots=2) == "a starting; 2 waiting"
    # The first step alone, which starts the loader, says nothing of the pace.
    folder.write("runs/a/model_progress.json", {"step": 1, "seconds": 900, "step_seconds": 0})
    assert status_line(folder, jobs, programs, slots=2) == "a step 1/1,000; 2 waiting"
    folder.write("runs/a/model_progress.json", {"step": 400, "seconds": 2500, "step_seconds": 4})
    # Each has 2,400 seconds to go, and the third has to wait for a slot.
    expected = "a step 400/1,000; 2 waiting; about 1 h 20 min of training left"
    assert status_line(folder, jobs, programs, slots=2) == expected
    expected = "a translating; b starting; about 40 min of training left"
    assert status_line(folder, jobs, {a: "translate", b: "train"}, slots=2) == expected


def test_models_keep_the_sizes_of_the_machine_that_began_them(folder):
    experiment = Experiment(Path(), "en", "tr", Path())
    cpu, gpu = Machine(1, [], 1), Machine(1, ["0"], 1)
    assert [_sized_for_gpu(experiment, folder, each) for each in (gpu, cpu)] == [True, False]
    folder.write("runs/lmm/seed1/model_step_1.pt", "")
    assert not _sized_for_gpu(experiment, folder, gpu)
    folder.forget("device")  # Releases 1 and 2 sized every model as for a GPU.
    assert _sized_for_gpu(experiment, folder, cpu)
