"""`-train_from`: a resumed run is the run that never stopped, and no earlier work is lost."""

import json
import os
import signal

import pytest
import torch

from onmt_lmm import api
from onmt_lmm.errors import InputError
from onmt_lmm.hosts.opennmt.train.trainer import Trainer
from tests import toy

LMM = ("-decoder_type", "lmm")
SMALL = {"hidden_size": 16, "word_vec_size": 16, "lmm_lemma_size": 8, "lmm_mlp_size": 8}
NOISY = {
    "transforms": ["onmt_tokenize", "tokendrop"],
    "tokendrop_temperature": 0.5,
    "src_subword_alpha": 0.3,
    "dropout": [0.1, 0.4],
    "attention_dropout": [0.1, 0.1],
    "dropout_steps": [0, 3],
    "bucket_size": 48,
    "average_every": 2,
    "accum_count": [2],
    "valid_steps": 2,
    "plateau_decay": 0.5,
    "linear_decay": 0.5,
}


def assert_same_weights(one, other):
    one, other = toy.stored(one), toy.stored(other)
    for part in ("model", "generator"):
        torch.testing.assert_close(one[part], other[part], atol=0, rtol=0)
    raw = (each["optim"]["onmt_lmm"]["raw_weights"] for each in (one, other))
    torch.testing.assert_close(*raw, atol=0, rtol=0)


@pytest.mark.parametrize(
    "options",
    [
        {"decoder_type": "lmm", **SMALL},
        {"decoder_type": "stacked_gru", "num_workers": 2},
    ],
    ids=lambda options: options["decoder_type"],
)
def test_a_resumed_run_ends_at_the_very_same_weights(bpe, tmp_path, options):
    config = {**bpe, **NOISY, **options, "train_steps": 9, "save_checkpoint_steps": 5}
    toy.train(config, tmp_path)
    (later := tmp_path / "later").mkdir()
    toy.train(config, later, "-train_from", tmp_path / "model_step_5.pt")
    assert_same_weights(tmp_path / "model_step_9.pt", later / "model_step_9.pt")


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
def test_a_signal_saves_the_step_and_the_run_goes_on_from_it(bpe, tmp_path, monkeypatch, number):
    config, step = {**bpe, **SMALL, "train_steps": 5}, Trainer._gradient_accumulation
    (whole := tmp_path / "whole").mkdir()
    toy.train(config, whole, *LMM)

    def signalled(self, *arguments):
        if self.optim.training_step == 3:
            os.kill(os.getpid(), number)
        step(self, *arguments)

    monkeypatch.setattr(Trainer, "_gradient_accumulation", signalled)
    with pytest.raises(SystemExit) as ended:
        toy.train(config, tmp_path, *LMM, keep_checkpoint=0)
    assert ended.value.code == 128 + number
    toy.train(config, tmp_path, "-train_from", tmp_path / "model_step_3.pt")
    assert_same_weights(whole / "model_step_5.pt", tmp_path / "model_step_5.pt")


def test_early_stopping_keeps_its_count_and_a_stopped_run_takes_no_step(bpe, tmp_path):
    config = {**bpe, **SMALL, "learning_rate": 0, "early_stopping": 3, "valid_steps": 1}
    toy.train(config, tmp_path, *LMM, train_steps=2)
    for last in (2, 4):
        toy.train(
            config, tmp_path, "-train_from", tmp_path / f"model_step_{last}.pt", train_steps=9
        )
        assert {path.name for path in tmp_path.glob("*.pt")} == {
            "model_step_2.pt",
            "model_step_4.pt",
        }


@pytest.mark.parametrize(("options", "last"), [({}, 2), ({"single_pass": True}, 10)])
def test_a_finished_run_takes_no_step(bpe, tmp_path, targets_seen, options, last):
    toy.train(bpe, tmp_path, *LMM, **SMALL, **options)
    toy.train(bpe, tmp_path, "-train_from", tmp_path / f"model_step_{last}.pt", **options)
    assert len(targets_seen) == 16 * last and len([*tmp_path.glob("model*")]) == 1


def test_a_learning_rate_that_is_given_wins_and_one_that_is_not_goes_on(bpe, tmp_path):
    bare = {name: value for name, value in bpe.items() if name not in ("optim", "learning_rate")}
    toy.train(bpe, tmp_path, *LMM, **SMALL)
    for step, arguments in ((3, ("-learning_rate", 0.003)), (4, ())):
        last = tmp_path / f"model_step_{step - 1}.pt"
        toy.train(bare, tmp_path, "-train_from", last, *arguments, train_steps=step)
        optimiser = toy.stored(tmp_path / f"model_step_{step}.pt")["optim"]["optimizer"]
        assert optimiser["param_groups"][0]["lr"] == 0.003 and optimiser["state"][0]["step"] == step
    with pytest.raises(InputError, match=r"-optim sgd: .* holds the state of adam"):
        toy.train(bare, tmp_path, "-train_from", last, "-optim", "sgd")


@pytest.mark.parametrize("update_vocab", [False, True])
def test_a_config_with_no_transforms_keeps_the_checkpoints(bpe, trained, tmp_path, update_vocab):
    bare = {k: v for k, v in bpe.items() if not k.startswith(("src_", "tgt_", "transforms"))}
    sources, targets = zip(*toy.TRAIN[:3], ("we wait ж", "bekledik"))
    files = {"path_src": tmp_path / "new.src", "path_tgt": tmp_path / "new.tgt"}
    files = {key: str(toy.write_lines(files[key], x)) for key, x in zip(files, (sources, targets))}
    bare |= {"data": {"new": files}, "src_vocab": f"{tmp_path}/v", "tgt_vocab": f"{tmp_path}/w"}
    toy.call("build_vocab", "-config", toy.write_config(tmp_path / "c", bare), "-n_sample", -1)
    options = {"reset_optim": "all", "learning_rate": 0, "update_vocab": update_vocab}
    toy.train(bare, tmp_path, "-train_from", trained(), **options)
    old, new = (toy.stored(path) for path in (trained(), tmp_path / "model_step_2.pt"))
    assert new["vocab"]["src"] == old["vocab"]["src"] + ["ж"] * update_vocab
    assert new["opt"].onmt_lmm["tokenisation"] == old["opt"].onmt_lmm["tokenisation"]
    sources = [source for source, _ in toy.DEV]
    assert api.load(tmp_path / "model_step_2.pt").translate(sources) == api.load(
        trained()
    ).translate(sources)


def test_a_second_run_moves_the_firsts_files_aside(bpe, tmp_path):
    config = {**bpe, **SMALL, "best_checkpoint": "ppl", "valid_steps": 1}
    toy.train(config, tmp_path, *LMM)
    names = ("model_best.pt", "model_history.json", "model_step_2.pt")
    first = {name: (tmp_path / name).read_bytes() for name in names}
    log = toy.train(config, tmp_path, *LMM, seed=2)
    for name, content in first.items():
        assert (tmp_path / "model_replaced_1" / name).read_bytes() == content
        assert f"moved to {tmp_path}/model_replaced_1/{name}" in log
        assert (tmp_path / name).read_bytes() != content
    assert json.loads((tmp_path / "model_progress.json").read_text())["step"] == 2


@pytest.mark.parametrize(("name", "reset"), [("model_best.pt", "none"), ("model_step_2.pt", "all")])
def test_a_run_never_overwrites_the_checkpoint_that_it_started_from(bpe, tmp_path, name, reset):
    config = {**bpe, **SMALL, "best_checkpoint": "ppl", "valid_steps": 1}
    toy.train(config, tmp_path, *LMM)
    before = (tmp_path / name).read_bytes()
    options = {"reset_optim": reset, "train_steps": 4, "save_checkpoint_steps": 2}
    toy.train(config, tmp_path, "-train_from", tmp_path / name, **options)
    assert (tmp_path / "model_replaced_1" / name).read_bytes() == before


def test_half_precision_on_a_cpu_is_full_precision(bpe, tmp_path):
    toy.train(bpe, tmp_path, *LMM, **SMALL)
    log = toy.train(bpe, tmp_path, *LMM, **SMALL, model_dtype="fp16")
    assert "set aside: -model_dtype fp16" in log
    assert_same_weights(tmp_path / "model_step_2.pt", tmp_path / "model_replaced_1/model_step_2.pt")


def test_a_gpu_whose_driver_is_too_old_is_refused(bpe, tmp_path, monkeypatch):
    monkeypatch.setattr(torch.cuda, "device_count", lambda: 1)
    monkeypatch.setattr(torch.cuda, "is_available", lambda: False)
    with pytest.raises(InputError, match="torch can use 0 here"):
        toy.train(bpe, tmp_path, *LMM, gpu_ranks=[0])


def test_a_loss_scaler_sees_an_overflow(bpe, tmp_path, monkeypatch):
    """As `-optim fusedadam` has to, which keeps its own scaler."""
    seen = []

    def overflowing(self, *_):
        self.optim._fp16, self._hosts_step = "legacy", lambda: seen.append(weight.grad)
        weight = self.model.generator.weight
        weight.grad = torch.full_like(weight, torch.inf)
        self.optim.step()
        self.optim._training_step += 1

    monkeypatch.setattr(Trainer, "_gradient_accumulation", overflowing)
    toy.train(bpe, tmp_path, *LMM, **SMALL, train_steps=1)
    assert seen[0].isinf().all()
