"""A batch that does not fit in the device's memory is split, and never dropped."""

import re
from contextlib import contextmanager
from unittest.mock import patch

import pytest
import torch
from onmt.encoders.rnn_encoder import RNNEncoder

from onmt_lmm.errors import InputError
from tests import toy

SMALL = {"hidden_size": 16, "word_vec_size": 16, "train_steps": 3, "valid_steps": 3}
SMALL |= {"optim": "sgd", "learning_rate": 0.02, "accum_count": [2], "report_every": 3}


def run_out(*_):
    raise torch.cuda.OutOfMemoryError("CUDA out of memory. Tried to allocate 2.00 GiB")


@contextmanager
def room_for(most, where, after=0):
    """For so many pairs, after some calls. The backward pass fails when the decoder's is done."""
    encode, calls = RNNEncoder.forward, []

    def forward(self, source, lengths):
        found = encode(self, source, lengths)
        calls.append(len(lengths))
        if len(lengths) > most and len(calls) > after:
            found[0].register_hook(run_out) if found[0].requires_grad and where else run_out()
        return found

    with patch.object(RNNEncoder, "forward", forward):
        yield


def outcome(config, folder, *room):
    folder.mkdir()
    with toy.fixed_noise(), room_for(*room):
        log = toy.train(config, folder)
    stored = toy.stored(folder / f"model_step_{config['train_steps']}.pt")
    figures = re.findall(r"(?:sents|; ppl|Validation perplexity): +([\d.]+)", log)
    return log, [*map(float, figures)], stored["model"] | stored["generator"]


def compare(config, folder, *room):
    _, expected_figures, expected = outcome(config, folder / "whole", 99, False)
    log, figures, found = outcome(config, folder / "split", *room)
    assert len(figures) == 3 and figures == pytest.approx(expected_figures, rel=0.01)
    torch.testing.assert_close(found, expected, atol=1e-4, rtol=1e-4)
    return log


@pytest.mark.parametrize(
    ("system", "in_backward"),
    [
        ({"decoder_type": "lmm", "lmm_swap": 0.5, "lmm_stems": 0.3}, True),
        ({"decoder_type": "hierarchical", "src_units": "char", "src_compose": "word"}, False),
        ({"decoder_type": "stacked_gru"}, False),
        ({"tgt_units": "char"}, True),
    ],
)
def test_a_split_batch_gives_the_same_weights_and_log(bpe, tmp_path, system, in_backward):
    log = compare({**bpe, **SMALL, **system}, tmp_path, 5, in_backward, 1)
    assert log.count("were split in 4") == 1


def test_graphs_give_way_when_memory_runs_out(on_cuda, bpe, tmp_path):
    options = {"decoder_type": "lmm", "gpu_ranks": [0], "cuda_graphs": True}
    log = on_cuda(compare, {**bpe, **SMALL, **options}, tmp_path, 8, True, 3)
    assert "without CUDA graphs: the device is short" in log and "were split in 2" in log


def test_a_pair_that_does_not_fit_ends_the_run_with_no_model(bpe, tmp_path):
    with room_for(0, True), pytest.raises(InputError, match=r"one pair, of \d+ source tokens"):
        toy.train({**bpe, **SMALL}, tmp_path, "-decoder_type", "lmm")
    assert not [*tmp_path.glob("*.pt")]


def test_an_optimiser_that_does_not_fit_ends_the_run_with_no_model(bpe, tmp_path):
    failing = patch.object(torch.optim.SGD, "step", run_out)
    with failing, pytest.raises(InputError, match="memory for the optimiser"):
        toy.train({**bpe, **SMALL}, tmp_path, "-decoder_type", "lmm")
    assert not [*tmp_path.glob("*.pt")]
