"""`onmt_train -train_minutes`, on a clock that only steps move."""

import json
import re
from types import SimpleNamespace

import pytest

from onmt_lmm.hosts.opennmt.train import assembly, trainer
from onmt_lmm.training import clock
from tests import toy

OPTIONS = {"decoder_type": "lmm", "train_steps": 1000, "linear_decay": 0.5, "report_every": 1}
OPTIONS |= {"best_checkpoint": "ppl", "learning_rate": 0.01}


@pytest.fixture
def seconds(monkeypatch):
    """Each step takes the next of these, or else six."""
    now, coming, step = [0.0], [], trainer.Trainer._gradient_accumulation

    def slowly(*arguments):
        now[0] += coming.pop(0) if coming else 6
        step(*arguments)

    monkeypatch.setattr(trainer.Trainer, "_gradient_accumulation", slowly)
    for module in (assembly, trainer, clock):
        monkeypatch.setattr(module, "time", SimpleNamespace(monotonic=lambda: now[0]))
    return coming


def rates(log):
    return [float(rate) for rate in re.findall(r"; lr: ([\d.]+);", log)]


def test_the_run_ends_and_its_rate_falls_by_the_clock_and_with_more_time_goes_on(
    bpe, tmp_path, seconds
):
    log = toy.train(bpe, tmp_path, **OPTIONS, train_minutes=1)
    assert rates(log) == [0.01] * 6 + [0.008, 0.006, 0.004, 0.002]
    history = json.loads((tmp_path / "model_history.json").read_bytes())
    assert [each["step"] for each in history["validations"]] == [10]
    resume = "-train_from", tmp_path / "model_step_10.pt"
    assert "no step is taken" in toy.train(bpe, tmp_path, *resume, **OPTIONS, train_minutes=1)
    log = toy.train(bpe, tmp_path, *resume, **OPTIONS, train_minutes=1.25)
    assert rates(log) == [0.004, 0.0024, 0.0008] and (tmp_path / "model_step_13.pt").exists()
    # Like -train_steps, the limit is not taken from the checkpoint.
    assert len(rates(toy.train(bpe, tmp_path, *resume, **OPTIONS | {"train_steps": 12}))) == 2


def test_steps_may_end_it_first_and_the_pace_leaves_out_a_slow_start(bpe, tmp_path, seconds):
    seconds += [300, 40, 1, 3]
    toy.train(bpe, tmp_path, **OPTIONS | {"train_steps": 4}, train_minutes=60)
    report = json.loads((tmp_path / "model_progress.json").read_bytes())
    assert (report["step"], report["elapsed"], report["step_seconds"]) == (4, 344, 2)
