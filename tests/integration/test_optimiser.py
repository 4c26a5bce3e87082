"""`-optim muon`, and freezing a part of a model that is resumed."""

import pytest
import torch

from onmt_lmm import api
from onmt_lmm.errors import InputError
from tests import toy
from tests.integration.test_resuming import NOISY, SMALL, assert_same_weights

TRANSFORMER = {"encoder_type": "transformer", "decoder_type": "transformer", "heads": 2}
TRANSFORMER |= {"transformer_ff": 64, "position_encoding": True, "self_attn_type": "scaled-dot"}


def states(path):
    return toy.stored(path)["optim"]["optimizer"]["state"].values()


def test_a_stock_model_learns_with_muon_and_translates_raw_text(bpe, tmp_path):
    toy.train(bpe, tmp_path, optim="muon", train_steps=150, linear_decay=0.3)
    sources, targets = zip(*toy.DEV)
    found = api.load(tmp_path / "model_step_150.pt").translate(sources)
    assert sum(map(str.__eq__, found, targets)) >= 18


@pytest.mark.parametrize("options", [{"decoder_type": "lmm"}, TRANSFORMER], ids=["lmm", "stock"])
def test_a_run_with_muon_resumes_exactly(bpe, tmp_path, options):
    config = {**bpe, **NOISY, **options, "train_steps": 4, "save_checkpoint_steps": 2}
    toy.train(config, tmp_path, "-optim", "muon")
    kinds = {(*state,) for state in states(tmp_path / "model_step_4.pt")}
    assert kinds == {("momentum",), ("exp_avg", "exp_avg_sq", "step")}
    (later := tmp_path / "later").mkdir()
    del config["optim"]
    toy.train(config, later, "-train_from", tmp_path / "model_step_2.pt")
    assert_same_weights(tmp_path / "model_step_4.pt", later / "model_step_4.pt")


def test_muon_alone_makes_a_run_ours_at_a_rate_that_suits_it(bpe, tmp_path):
    toy.train({k: v for k, v in bpe.items() if k != "learning_rate"}, tmp_path, optim="muon")
    assert toy.stored(tmp_path / "model_step_2.pt")["opt"].learning_rate == 0.001


def test_muon_takes_over_from_adam_only_with_new_states(bpe, trained, tmp_path):
    options = {"optim": "muon", "train_from": str(trained()), "train_steps": 301}
    with pytest.raises(InputError, match="holds the state of adam"):
        toy.train(bpe, tmp_path, **options)
    toy.train(bpe, tmp_path, **options, reset_optim="states")
    assert any("momentum" in state for state in states(tmp_path / "model_step_301.pt"))


def train_on_gpu(config, folder):
    options = {"optim": "muon", "gpu_ranks": [0], "model_dtype": "fp16", "decoder_type": "lmm"}
    toy.train(config, folder, **options, train_steps=8)
    toy.train(config, folder, **options, train_steps=9, train_from=str(folder / "model_step_8.pt"))


def test_muon_trains_in_half_precision_and_goes_on_without_a_gpu(on_cuda, bpe, tmp_path):
    on_cuda(train_on_gpu, bpe, tmp_path)
    toy.train(
        bpe, tmp_path, "-train_from", tmp_path / "model_step_9.pt", optim="muon", train_steps=10
    )
    eight, nine, ten = (toy.stored(tmp_path / f"model_step_{n}.pt")["model"] for n in (8, 9, 10))
    name = "encoder.rnn.weight_ih_l0"
    assert not torch.equal(eight[name], nine[name]) and not torch.equal(nine[name], ten[name])


@pytest.mark.parametrize(
    ("part", "options"),
    [
        ("encoder", {"decoder_type": "lmm", **SMALL}),
        ("decoder", {"decoder_type": "lmm", **SMALL}),
        ("encoder", {"decoder_type": "stacked_gru", "optim": "muon"}),
        ("decoder", {"tgt_units": "token", "optim": "adagrad"}),
    ],
)
def test_a_resumed_run_freezes_a_part_and_thaws_it_again(bpe, tmp_path, part, options):
    paths = [tmp_path / f"model_step_{step}.pt" for step in (2, 3, 4)]
    toy.train(bpe, tmp_path, **options)
    toy.train(bpe, tmp_path, "-train_from", paths[0], f"-freeze_{part}", **options, train_steps=3)
    toy.train(bpe, tmp_path, "-train_from", paths[1], **options, train_steps=4)
    first, frozen, thawed = (toy.stored(path)["model"] for path in paths)
    moved = {name for name in first if not torch.equal(first[name], frozen[name])}
    inside = {name for name in moved if name.startswith(part)}
    assert len(inside) == 1 and ("emb_luts" in min(inside) or "characters" in min(inside))
    assert len(moved) > 5
    again = {name for name in first if not torch.equal(frozen[name], thawed[name])}
    assert len({name for name in again if name.startswith(part)}) > 5
    # The weights that were trained throughout kept their states, and the others began anew.
    assert {int(state["step"]) for state in states(paths[1]) if "step" in state} == {3}
    assert {int(state["step"]) for state in states(paths[2]) if "step" in state} == {1, 4}


def test_a_resumed_run_freezes_the_sources_embeddings(bpe, trained, tmp_path):
    toy.train(bpe, tmp_path, "-train_from", trained(), "-freeze_word_vecs_enc", train_steps=301)
    before, after = (toy.stored(p)["model"] for p in (trained(), tmp_path / "model_step_301.pt"))
    same = [name for name in before if name[:3] == "enc" and torch.equal(before[name], after[name])]
    assert same == ["encoder.embeddings.make_embedding.emb_luts.0.weight"]
