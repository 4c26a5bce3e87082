"""What a checkpoint can and cannot do to the commands that read it."""

import gzip
import os
import shutil
from argparse import Namespace
from pathlib import Path
from unittest import mock

import pytest
import torch

from onmt_lmm import api
from onmt_lmm.errors import InputError
from onmt_lmm.hosts.opennmt import workloads
from onmt_lmm.hosts.opennmt.train.trainer import Trainer
from tests import toy
from tests.integration.test_resuming import SMALL


@pytest.fixture(scope="module")
def checkpoints(bpe, tmp_path_factory):
    made = {}
    for kind, options in (("stock", {}), ("ours", {"decoder_type": "lmm", **SMALL})):
        toy.train(bpe, folder := tmp_path_factory.mktemp(kind), **options)
        made[kind] = folder / "model_step_2.pt"
    return made


each_kind = pytest.mark.parametrize("kind", ["stock", "ours"])


def saved(content, folder):
    torch.save(content, path := folder / "given.pt")
    return path


def commands(path, bpe, folder):
    """Every way of using a checkpoint."""
    return [
        lambda: api.load(path),
        lambda: toy.translate(path, folder, ["we wait"]),
        lambda: toy.train(bpe, folder, "-train_from", path, train_steps=3),
        lambda: toy.train(bpe, folder, "-encoder_from", path),
        lambda: toy.call("release_model", "-m", path, "-o", folder / "released.pt"),
        lambda: toy.call("average_models", "-m", path, path, "-o", folder / "averaged.pt"),
    ]


def without_tokeniser(bpe):
    bare = {k: v for k, v in bpe.items() if not k.startswith(("src_", "tgt_", "transforms"))}
    return {**bare, "src_vocab": "unread", "train_steps": 3}


@each_kind
@pytest.mark.parametrize(("part", "value"), [("model", torch.nan), ("generator", -torch.inf)])
def test_every_command_refuses_a_weight_that_is_not_finite(
    checkpoints, bpe, tmp_path, kind, part, value
):
    content = toy.stored(checkpoints[kind])
    name, weight = [*content[part].items()][-1]
    weight.view(-1)[-1] = value
    for command in commands(saved(content, tmp_path), bpe, tmp_path):
        with pytest.raises(InputError, match=rf"given\.pt: .*{name} holds NaN or an infinity"):
            command()
    assert [path.name for path in tmp_path.glob("*.pt")] == ["given.pt"]


def test_a_diverged_run_keeps_its_last_good_checkpoint(bpe, tmp_path, monkeypatch):
    update = Trainer._update_average

    def spoiling(self, step):
        update(self, step)
        self.moving_average[0].mul_(torch.nan if step == 2 else 1)

    monkeypatch.setattr(Trainer, "_update_average", spoiling)
    with pytest.raises(InputError, match="training has diverged"):
        toy.train(
            bpe, tmp_path, decoder_type="lmm", **SMALL, save_checkpoint_steps=1, keep_checkpoint=1
        )
    assert [path.name for path in tmp_path.glob("*.pt")] == ["model_step_1.pt"]


def test_only_the_tokenisers_own_options_are_taken_over(checkpoints, bpe, tmp_path):
    content, elsewhere = toy.stored(checkpoints["ours"]), str(tmp_path / "elsewhere")
    carried = content["opt"].onmt_lmm["tokenisation"]
    expected = {part: type(value)(value) for part, value in carried.items()}
    carried["options"] |= dict.fromkeys(["save_model", "log_file", "pre_word_vecs_enc"], elsewhere)
    carried["options"]["src_subword_vocab"] = __file__
    carried["transforms"].append("terminology")
    carried["files"]["../elsewhere"] = b"text"
    path = saved(content, tmp_path)
    toy.train(without_tokeniser(bpe), tmp_path, "-train_from", path)
    resumed = toy.stored(tmp_path / "model_step_3.pt")["opt"]
    assert resumed.onmt_lmm["tokenisation"] == expected and resumed.pre_word_vecs_enc is None
    assert not [*tmp_path.glob("elsewhere*")]
    assert api.load(path)._translator.model_opt.onmt_lmm.tokenisation == expected


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda opt: setattr(opt, "onmt_lmm", Namespace(**opt.onmt_lmm)), "options are damaged"),
        (lambda opt: opt.onmt_lmm["lengths"].update(other=1), "options are damaged"),
        (lambda opt: opt.onmt_lmm.pop("model"), "options are damaged"),
        (lambda opt: setattr(opt, "rnn_type", "Identity"), "there is no -rnn_type Identity"),
    ],
)
def test_options_of_the_wrong_form_are_refused(checkpoints, bpe, tmp_path, change, message):
    content = toy.stored(checkpoints["ours"])
    change(content["opt"])
    for command in commands(saved(content, tmp_path), bpe, tmp_path):
        with pytest.raises(InputError, match=message):
            command()


@each_kind
@pytest.mark.parametrize("dated", ["logs/earlier", "elsewhere", "logs/../elsewhere", "logs/.."])
def test_a_resumed_run_logs_only_inside_its_own_folder(checkpoints, bpe, tmp_path, kind, dated):
    content, logs = toy.stored(checkpoints[kind]), tmp_path / "logs"
    vars(content["opt"]).update(
        tensorboard_log_dir=str(logs), tensorboard_log_dir_dated=f"{tmp_path}/{dated}"
    )
    options = {"tensorboard": True, "tensorboard_log_dir": str(logs), "train_steps": 3}
    toy.train(bpe, tmp_path, "-train_from", saved(content, tmp_path), **options)
    (events,) = tmp_path.rglob("events.*")
    assert events.parents[1] == logs
    assert (events.parent.name == "earlier") == (dated == "logs/earlier")


def test_a_file_that_a_stock_checkpoint_names_is_not_copied_into_ours(checkpoints, bpe, tmp_path):
    content = toy.stored(checkpoints["stock"])
    content["opt"].tgt_subword_vocab = str(toy.write_lines(tmp_path / "private", ["private"]))
    arguments = ("-train_from", saved(content, tmp_path), "-linear_decay", 0.5)
    with pytest.raises(InputError, match="-transforms onmt_tokenize, with -src_subword_model"):
        toy.train(without_tokeniser(bpe), tmp_path, *arguments)
    toy.train(bpe, tmp_path, *arguments, train_steps=3)
    assert b"private" not in (tmp_path / "model_step_3.pt").read_bytes().replace(
        bytes(tmp_path), b""
    )


def test_a_checkpoint_cannot_make_translation_wait_for_a_pipe(checkpoints, tmp_path):
    os.mkfifo(pipe := tmp_path / "pipe")
    stock, ours = map(toy.stored, checkpoints.values())
    stock["opt"].src_subword_model = str(pipe)
    arguments = {"mode": "aggressive", "vocabulary_path": str(pipe)}
    ours["opt"].onmt_lmm["tokenisation"]["options"]["src_onmttok_kwargs"] = arguments
    for content in (stock, ours):
        with pytest.raises(InputError, match="pipe as a subword model, which is no file"):
            api.load(saved(content, tmp_path))


@each_kind
def test_bench_takes_no_output_from_a_checkpoint(checkpoints, bpe, tmp_path, monkeypatch, kind):
    content, elsewhere = toy.stored(checkpoints[kind]), str(tmp_path / "elsewhere")
    vars(content["opt"]).update(save_data=elsewhere, n_sample=5, dump_transforms=True)
    vars(content["opt"]).update(_all_transform=set(), onmt_lmm_plan=None)
    host = Trainer.__base__
    monkeypatch.setattr(host, "train", host.train)  # The workload replaces it.
    paths = bpe["data"]["valid"].values()
    task = workloads.Task(str(saved(content, tmp_path)), *paths, gpu=-1, fp16=False, options={})

    def once(workload):
        raise SystemExit(workload.everything().batches)

    with pytest.raises(SystemExit) as ended:
        workloads.training(task, once)
    assert ended.value.code in (1, 2) and [*tmp_path.iterdir()] == [tmp_path / "given.pt"]


@each_kind
@pytest.mark.parametrize("suffix", ["", ".gz"])
def test_no_command_hands_a_file_to_an_unrestricted_loader(
    checkpoints, bpe, tmp_path, kind, suffix
):
    """Not even after checking it: what is checked is what is used."""
    content = checkpoints[kind].read_bytes()
    (path := tmp_path / f"given.pt{suffix}").write_bytes(
        gzip.compress(content) if suffix else content
    )
    with mock.patch("torch.load", wraps=torch.load) as load:
        for number, command in enumerate(commands(path, bpe, tmp_path)):
            if (kind, number) != ("ours", 3):  # That encoder is of another size.
                command()
    for call in load.call_args_list:
        assert call.kwargs.get("weights_only") == (torch.__version__ >= "2.6")
        assert call.kwargs["weights_only"] or call.kwargs["pickle_module"]
    assert toy.stored(tmp_path / "released.pt")["optim"] is None


def test_the_embeddings_that_a_stock_checkpoint_names_cannot_run_code(checkpoints, bpe, tmp_path):
    class Payload:
        def __reduce__(self):
            return os.mkdir, (str(tmp_path / "ran"),)

    content, vectors = toy.stored(checkpoints["stock"]), tmp_path / "vectors.pt"
    content["opt"].pre_word_vecs_enc = str(vectors)
    arguments = ("-train_from", saved(content, tmp_path), "-update_vocab", "-reset_optim", "all")
    torch.save(Payload(), vectors)
    with pytest.raises(InputError, match=r"vectors\.pt: loading it would run \w+\.mkdir"):
        toy.train(bpe, tmp_path, *arguments)
    torch.save(torch.ones(len(content["vocab"]["src"]), 48), vectors)
    toy.train(bpe, tmp_path, *arguments)
    assert not (tmp_path / "ran").exists() and (tmp_path / "model_step_2.pt").exists()


def test_a_stock_checkpoint_is_released_over_itself(checkpoints, tmp_path):
    path = Path(shutil.copy(checkpoints["stock"], tmp_path))
    toy.call("release_model", "-m", path, "-o", path)
    torch.testing.assert_close(toy.stored(path)["model"], toy.stored(checkpoints["stock"])["model"])


def stop_and_go_on(config, folder):
    toy.train(config, folder)
    (later := folder / "later").mkdir()
    toy.train(config, later, "-train_from", folder / "model_step_2.pt")


def test_a_deep_rnn_on_a_gpu_drops_the_same_units_after_resuming(on_cuda, bpe, tmp_path):
    """Only a real device has cuDNN's dropout. SGD does not magnify how its kernels round."""
    config = {**bpe, "tgt_units": "token", "layers": 2, "input_feed": 0}
    config |= {"dropout": [0.5], "optim": "sgd", "learning_rate": 0.5, "gpu_ranks": [0]}
    on_cuda(stop_and_go_on, {**config, "train_steps": 4, "save_checkpoint_steps": 2}, tmp_path)
    whole, resumed = (
        toy.stored(each / "model_step_4.pt") for each in (tmp_path, tmp_path / "later")
    )
    torch.testing.assert_close(resumed["model"], whole["model"], atol=1e-4, rtol=0)
