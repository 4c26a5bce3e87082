"""Training from CUDA graphs takes the steps of plain training."""

import re
from contextlib import ExitStack
from unittest.mock import patch

import pytest
import torch
from onmt.decoders import register_decoder, str2dec

from onmt_lmm.bench.operators import count_operators
from onmt_lmm.data import shapes
from onmt_lmm.hosts.opennmt import LMMDecoder
from onmt_lmm.hosts.opennmt.train.trainer import Trainer
from onmt_lmm.model.characters import copying
from tests import toy

SMALL = {"hidden_size": 16, "word_vec_size": 16, "lmm_lemma_size": 8, "lmm_mlp_size": 8}
# Adam would blow up the rounding of a gradient that is next to zero.
PLAIN_SGD = {"optim": "sgd", "learning_rate": 0.004, "max_grad_norm": 0}
TRANSFORMER = {"encoder_type": "transformer", "heads": 2, "transformer_ff": 16}
TRANSFORMER |= {"position_encoding": True, "attention_dropout": [0.0]}
ON_GPU = {**SMALL, "decoder_type": "lmm", "gpu_ranks": [0], "train_steps": 6, "report_every": 3}
CASES = {
    "transformer": {
        **TRANSFORMER,
        "valid_steps": 4,
        "label_smoothing": 0.1,
        "max_relative_positions": 3,
        "position_encoding": False,
    },
    "float16": {**TRANSFORMER, "model_dtype": "fp16"},
    "rotary": {
        **TRANSFORMER,
        "accum_count": [2],
        "position_encoding": False,
        "max_relative_positions": -1,
    },
    "gru": {"valid_steps": 4, "normalization": "tokens"},
    "paper": {"lmm_preset": "paper", "lmm_rho": 5, "lmm_rho_start": 1, "lmm_rho_ramp": 9},
    "frozen": {"freeze_encoder": True, "freeze_word_vecs_enc": True, "lmm_lexical": False},
    "composed": {"src_units": "trigram", "src_compose": "word", "freeze_decoder": True},
}


def run(config, folder, noise=False):
    """The log, the last weights, and how many graphs were captured and replayed."""
    folder.mkdir()
    with ExitStack() as stack:
        stack.enter_context(toy.low_loss_scale())
        # With fewer shapes than steps, some step has to be replayed.
        stack.enter_context(patch.object(shapes, "_MOST_CLASSES", 2))
        if not noise:  # Padding would shift the random numbers.
            stack.enter_context(toy.fixed_noise())
        captures, replays = (
            stack.enter_context(patch.object(torch.cuda.CUDAGraph, name, counting(name)))
            for name in ("capture_end", "replay")
        )
        log = toy.train(config, folder)
    stored = toy.stored(folder / f"model_step_{config['train_steps']}.pt")
    weights = {name: each.cpu() for name, each in (stored["model"] | stored["generator"]).items()}
    return log, weights, captures.calls, replays.calls


def counting(name):
    original = getattr(torch.cuda.CUDAGraph, name)

    def counted(graph):
        counted.calls += 1
        original(graph)

    counted.calls = 0
    return counted


def figures(log):
    names = "acc|ppl|sents|rho|penalty|at_0|between|lemma_noise|Validation perplexity"
    return [float(value) for value in re.findall(rf"\b(?:{names}): +([\d.]+)", log)]


def both_ways(config, folder, tolerance=5e-5):
    plain_log, expected, _, none = run({**config, "cuda_graphs": False}, folder / "plain")
    log, found, *counts = run({**config, "cuda_graphs": True}, folder / "graphs")
    assert none == 0 and len(figures(log)) >= 8
    assert figures(log) == pytest.approx(figures(plain_log), rel=0.02, abs=0.02)
    torch.testing.assert_close(found, expected, atol=tolerance, rtol=tolerance)
    return log, *counts


@pytest.fixture
def config(bpe):
    return {**bpe, **ON_GPU, **PLAIN_SGD, "batch_size": 20, "lmm_drills": 0}


@pytest.mark.parametrize("case", CASES)
def test_graphs_give_the_weights_and_the_log_of_plain_training(on_cuda, config, tmp_path, case):
    config = {**config, **CASES[case]}
    config["train_steps"] = 6 // config.get("accum_count", [1])[0]
    log, captures, replays = on_cuda(
        both_ways, config, tmp_path, 1e-3 if case == "float16" else 5e-5
    )
    assert "without CUDA graphs" not in log and captures and replays >= 1


def in_slices(config, folder):
    expected = run({**config, "cuda_graphs": False}, folder / "whole")[1]
    with patch.object(copying, "_MOST_CELLS", 4000):
        _, found, _, replays = run(config, folder / "slices")
    torch.testing.assert_close(found, expected, atol=5e-5, rtol=5e-5)
    assert replays


def test_the_pointer_may_go_in_slices_inside_a_graph(on_cuda, config, tmp_path):
    on_cuda(in_slices, config, tmp_path)


def test_a_change_of_dropout_reaches_the_graphs(on_cuda, config, tmp_path):
    """The rate is 0 in the steps that have dropout, and so the padding's noise is not seen."""
    schedule = {"dropout": [0.5, 0.0], "attention_dropout": [0.5, 0.0], "dropout_steps": [0, 4]}
    config = {**config, **TRANSFORMER, **schedule, "train_steps": 9, "report_every": 1}
    on_cuda(with_and_without_dropout, {**config, "learning_rate": 0}, tmp_path)


def with_and_without_dropout(config, folder):
    logs = [run({**config, "cuda_graphs": on}, folder / str(on))[0] for on in (False, True)]
    plain, replayed = ([*map(float, re.findall(r"; ppl: +([\d.]+)", log))] for log in logs)
    assert replayed[4:] == pytest.approx(plain[4:], abs=0.11) and replayed[:4] != plain[:4]


def resumed_and_whole(config, folder):
    whole = run({**config, "save_checkpoint_steps": 4}, folder / "whole", noise=True)
    start = str(folder / "whole/model_step_4.pt")
    resumed = run({**config, "train_from": start}, folder / "resumed", noise=True)
    torch.testing.assert_close(resumed[1], whole[1], atol=1e-4, rtol=1e-4)
    assert whole[3] > resumed[3] > 0


def test_a_resumed_run_pads_and_draws_as_the_whole_one(on_cuda, config, tmp_path):
    options = {"dropout": [0.3], "cuda_graphs": True, "train_steps": 9, "model_dtype": "fp32"}
    on_cuda(resumed_and_whole, {**config, **TRANSFORMER, **options}, tmp_path)


class Waiting(LMMDecoder.loss_cls):
    def __call__(self, batch, encoded, *args, **kwargs):
        loss, statistics = super().__call__(batch, encoded, *args, **kwargs)
        return loss * (1 + 1 / loss.item()), statistics


def with_a_subclass(config, folder, members):
    with patch.dict(str2dec):
        register_decoder(name="mine")(type("Mine", (LMMDecoder,), {"loss_cls": Waiting, **members}))
        return both_ways({**config, "decoder_type": "mine"}, folder)


@pytest.mark.parametrize(
    ("members", "reason"), [({}, "Mine does not set"), ({"capturable": True}, "waits for the")]
)
def test_what_cannot_be_captured_runs_plainly(on_cuda, config, tmp_path, members, reason):
    log, captures, _ = on_cuda(with_a_subclass, config, tmp_path, members)
    assert log.count("without CUDA graphs") == 1 and reason in log and not captures


def launches_of_last_step(config, folder):
    step, seen = Trainer._gradient_accumulation, []

    def counted(*arguments):
        with count_operators("cuda") as counts:
            step(*arguments)
        seen.append(counts)

    with patch.object(Trainer, "_gradient_accumulation", counted):
        log = toy.train(config, folder)
    return log, min(seen, key=lambda counts: counts.launches)


def test_a_replayed_step_of_a_worker_has_few_launches_and_no_wait(on_stand_in, bpe, tmp_path):
    options = {"cuda_graphs": True, "model_dtype": "fp16", "num_workers": 1, "batch_size": 40}
    log, counts = on_stand_in(
        launches_of_last_step, {**bpe, **ON_GPU, **TRANSFORMER, **options}, tmp_path
    )
    assert "without CUDA graphs" not in log and counts.launches < 80 and counts.waits == 0
