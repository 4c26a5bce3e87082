"""The rest of `onmt_train`: going on from checkpoints, stopping early and reporting."""

import re

import pytest
import torch
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

from onmt_lmm import api
from onmt_lmm.errors import InputError
from tests import toy

LMM = ("-decoder_type", "lmm")


def test_new_characters_are_added_and_the_old_model_kept(bpe, trained, tmp_path):
    files = {}
    for side, lines in zip(("src", "tgt"), zip(*toy.TRAIN[:40])):
        lines = [line.replace("!", " §Ж") if side == "tgt" else line for line in lines]
        files[f"path_{side}"] = str(toy.write_lines(tmp_path / side, lines))
    options = {"data": {"corpus_1": files}, "train_from": str(trained()), "reset_optim": "all"}
    assert "lacks 2 of the target's characters" in toy.train(bpe, tmp_path, **options)

    toy.train(bpe, tmp_path, **options, update_vocab=True, learning_rate=0)
    sources, targets = zip(*toy.DEV)
    assert api.load(tmp_path / "model_step_2.pt").translate(sources) == api.load(
        trained()
    ).translate(sources)
    toy.train(bpe, tmp_path, **options, update_vocab=True, train_steps=80)
    output = api.load(tmp_path / "model_step_80.pt").translate(sources)
    assert [line.endswith("§Ж") for line in output] == [line.endswith("!") for line in targets]


def test_the_encoder_starts_from_a_stock_checkpoint(bpe, tmp_path):
    bpe = {**bpe, "vocab_size_multiple": 1}
    toy.train(bpe, tmp_path, seed=5)
    stock = (tmp_path / "model_step_2.pt").rename(tmp_path / "stock.pt")
    reordered = toy.write_lines(
        tmp_path / "vocab", ["new\t1", *toy.lines_of(bpe["src_vocab"])[::-1]]
    )
    toy.train(
        bpe, tmp_path, *LMM, "-encoder_from", stock, learning_rate=0, src_vocab=str(reordered)
    )
    old, new = toy.stored(stock), toy.stored(tmp_path / "model_step_2.pt")
    rows = [new["vocab"]["src"].index(token) for token in old["vocab"]["src"]]
    names = [name for name in old["model"] if name.startswith("encoder.")]
    assert len(names) == 9 and rows != sorted(rows)
    for name in names:
        found = new["model"][name][rows] if "emb_luts" in name else new["model"][name]
        assert torch.equal(found, old["model"][name])
    with pytest.raises(InputError, match=r"has another encoder: encoder.rnn.* is \[72, 48\] there"):
        toy.train(bpe, tmp_path, *LMM, "-encoder_from", stock, hidden_size=32)


def test_a_run_that_is_resumed_with_other_batches_reads_on(bpe, tmp_path, targets_seen):
    toy.train(bpe, tmp_path, *LMM, bucket_size=32, train_steps=4)
    resume = ("-train_from", tmp_path / "model_step_4.pt")
    log = toy.train(bpe, tmp_path, *resume, bucket_size=16, train_steps=10)
    assert len(targets_seen) == len(set(targets_seen)) == 160 and "a new order" in log


def test_early_stopping(bpe, tmp_path):
    log = toy.train(
        bpe, tmp_path, *LMM, learning_rate=0, early_stopping=2, valid_steps=1, train_steps=9
    )
    assert "earlystopper has_stopped" in log
    assert [path.name for path in tmp_path.glob("model*")] == ["model_step_3.pt"]


def test_validation_bleu_and_the_features_reach_tensorboard(bpe, tmp_path):
    options = {
        "tensorboard": True,
        "tensorboard_log_dir": str(tmp_path / "board"),
        "valid_steps": 20,
    }
    log = toy.train(bpe, tmp_path, *LMM, **options, valid_metrics=["TER", "BLEU"], train_steps=100)
    errors = [*map(float, re.findall(r"validation TER: (\S+)", log))]
    assert errors[-1] < errors[0]
    (run,) = (tmp_path / "board").iterdir()
    tags = EventAccumulator(str(run)).Reload().Tags()["scalars"]
    assert {"progress/patterns", "progress/at_0", "valid/BLEU", "valid/lemma_noise"} <= {*tags}
