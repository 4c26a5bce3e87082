import json
import re
from collections import Counter
from functools import partial

import pytest
import torch

from onmt_lmm import api
from onmt_lmm.errors import InputError
from onmt_lmm.hosts.opennmt.model.sizes import count_parameters
from onmt_lmm.hosts.opennmt.train.trainer import Trainer
from onmt_lmm.text.beginnings import common_beginnings
from onmt_lmm.text.paradigms import Paradigms, TextSample
from tests import toy

LMM = ("-decoder_type", "lmm")


def with_files(bpe, folder, sources, targets):
    corpus = {
        "path_src": str(toy.write_lines(folder / "a.src", sources)),
        "path_tgt": str(toy.write_lines(folder / "a.tgt", targets)),
    }
    return {**bpe, "data": {"corpus_1": corpus}}


def test_each_pass_has_every_pair_once_whatever_the_bucket(bpe, tmp_path, targets_seen):
    log = toy.train(bpe, tmp_path, *LMM, bucket_size=262144, train_steps=20)
    assert len(set(targets_seen[:160])) == len(set(targets_seen[160:])) == 160
    assert targets_seen[:160] != targets_seen[160:]
    assert (
        "160 pairs in place of 262,144" in log and "-average_decay is 0.0001 in place of 0" in log
    )


def test_corpora_are_mixed_by_weight(bpe, tmp_path, targets_seen):
    data = bpe["data"]
    data = {"big": {**data["corpus_1"], "weight": 1}, "small": {**data["valid"], "weight": 3}}
    toy.train(bpe, tmp_path, *LMM, data=data, train_steps=10, lmm_drills=0)
    assert Counter(Counter(targets_seen).values()) == {1: 40, 6: 20}


@pytest.mark.parametrize("arguments", ["-decoder_type lmm", "-tgt_units char"])
def test_token_normalisation_counts_words(bpe, tmp_path, monkeypatch, arguments):
    seen, step = [], Trainer._gradient_accumulation

    def watched(self, batches, normalization, *statistics):
        seen.append(normalization)
        step(self, batches, normalization, *statistics)

    monkeypatch.setattr(Trainer, "_gradient_accumulation", watched)
    toy.train(bpe, tmp_path, *arguments.split(), normalization="tokens", accum_count=[2])
    assert seen == [2 * 16 * 3] * 2  # each target is two words and a mark


def test_the_log_shows_the_features_and_perplexity_leaves_out_the_penalty(bpe, tmp_path):
    options = {"learning_rate": 0, "valid_steps": 2, "report_every": 2, "lmm_paradigms": False}
    logs = [
        toy.train(bpe, tmp_path, *LMM, **options, lmm_rho=rho, label_smoothing=rho / 10)
        for rho in (0, 5)
    ]
    assert re.search(
        r"Step .* rho: 5.0 penalty: .* at_0: .* at_1: .* between: .* patterns", logs[1]
    )
    assert len({re.search(r"Validation perplexity: (.*)", log)[1] for log in logs}) == 1
    scores = api.load(tmp_path / "model_step_2.pt").score(*zip(*toy.DEV))
    nats = float(re.search(r"nats a sentence: ([\d.]+)", logs[1])[1])
    assert nats == pytest.approx(-sum(score.log_prob for score in scores) / 20, abs=0.01)


def test_swaps_are_trained_on_and_not_counted(bpe, tmp_path):
    """With fixed bits, so that no sample of the features differs between the runs."""

    def run(swap):
        options = {"lmm_swap": swap, "lmm_rho": 1, "train_steps": 601, "report_every": 1}
        log = toy.train(bpe, tmp_path, "-train_from", toy.FORMAT_1, **options)
        assert "-lmm_rho set aside" in log and "rho:" not in log
        weights = toy.stored(tmp_path / "model_step_601.pt")["generator"]["weight"]
        return re.search(r"Step .*(acc: .* xent: \S+).*(bsz: .*?;)", log).groups(), weights

    (plain, before), (swapped, after) = run(0), run(1)
    assert plain == swapped and not torch.equal(before, after)


def test_a_resumed_run_keeps_its_paradigms_on_other_text(bpe, trained, tmp_path):
    config = with_files(bpe, tmp_path, ["I come"], ["geldim"])
    log = toy.train(config, tmp_path, train_from=str(trained()), train_steps=301)
    before, after = (
        toy.stored(path)["opt"] for path in (trained(), tmp_path / "model_step_301.pt")
    )
    assert after.onmt_lmm["paradigms"] == before.onmt_lmm["paradigms"] and "induced" not in log
    assert sorted(after.onmt_lmm["paradigms"]["stems"]["gel"]) == ["dik", "diler", "dim"]


def test_bpe_dropout_is_not_applied_to_validation(bpe, tmp_path):
    options = {"tgt_units": "token", "learning_rate": 0, "valid_steps": 2}
    logs = [toy.train(bpe, tmp_path, **options, tgt_subword_alpha=alpha) for alpha in (0, 0.5)]
    assert len({re.search(r"Validation perplexity: (.*)", log)[1] for log in logs}) == 1
    assert len({re.search(r"Average bsz: (.*)", log)[1] for log in logs}) == 2


def test_the_saved_weights_are_the_hosts_moving_average(bpe, tmp_path):
    def weights(**options):
        toy.train(bpe, tmp_path, *LMM, save_checkpoint_steps=1, train_steps=3, **options)
        saved = (toy.stored(tmp_path / f"model_step_{step}.pt") for step in (1, 2, 3))
        return [each["generator"]["weight"] for each in saved]

    expected, *later = weights(lmm_average=False)
    for step, weight in enumerate(later, 2):
        expected = expected + (1 - (step + 1) / (step + 10)) * (weight - expected)
    torch.testing.assert_close(weights()[-1], expected)


def history(folder):
    return json.loads((folder / "model_history.json").read_text())


@pytest.mark.parametrize("criterion", ["ppl", "chrf"])
def test_the_best_checkpoint_is_kept(bpe, tmp_path, criterion):
    # The rate grows tenfold every 15 steps from step 45, so the last weights are not the best.
    schedule = {"start_decay_steps": 45, "decay_steps": 15, "learning_rate_decay": 10}
    saving = {"train_steps": 70, "valid_steps": 20, "save_checkpoint_steps": 20}
    toy.train(
        bpe, tmp_path, *LMM, **schedule, **saving, best_checkpoint=criterion, keep_checkpoint=1
    )
    record = history(tmp_path)
    assert [each["step"] for each in record["validations"]] == [20, 40, 60, 70]
    best = max(record["validations"], key=lambda each: each["chrf"] or -each["perplexity"])
    assert (best["chrf"] is None) == (criterion == "ppl")
    assert record["best_step"] == best["step"] < 70
    assert {path.name for path in tmp_path.glob("*.pt")} == {"model_best.pt", "model_step_70.pt"}
    scores = api.load(tmp_path / "model_best.pt").score(*zip(*toy.DEV))
    assert -sum(s.log_prob for s in scores) / 20 == pytest.approx(best["nats_per_sentence"], 1e-4)


def test_plateau_decay_and_the_best_go_on_after_a_resume(bpe, tmp_path):
    stalled = {"optim": "sgd", "learning_rate": 1e-30, "valid_steps": 1}
    toy.train(
        bpe, tmp_path, *LMM, **stalled, train_steps=3, plateau_decay=0.5, best_checkpoint="ppl"
    )
    toy.train(bpe, tmp_path, "-train_from", tmp_path / "model_step_3.pt", **stalled, train_steps=5)
    rates = [each["learning_rate"] * 1e30 for each in history(tmp_path)["validations"]]
    assert rates == pytest.approx([1, 1, 0.5, 0.25, 0.125])
    assert history(tmp_path)["best_step"] == 1


def test_a_stock_checkpoint_cannot_be_resumed_as_an_lmm(bpe, tmp_path):
    toy.train(bpe, tmp_path)
    with pytest.raises(InputError, match=r"-decoder_type lmm: .* was trained with rnn"):
        toy.train(bpe, tmp_path, *LMM, "-train_from", tmp_path / "model_step_2.pt")


@pytest.mark.parametrize("piece", ["ev@@ de", "ev ￭de", "▁ev de"])
def test_a_segmented_target_gets_a_warning(bpe, tmp_path, piece):
    assert "already segmented" in toy.train(
        with_files(bpe, tmp_path, ["a"], [piece]), tmp_path, *LMM
    )


def test_blank_pairs_are_counted_and_new_characters_learnt(bpe, tmp_path):
    config = with_files(bpe, tmp_path, ["a ￨ b", "", "c"], ["ж <s>", "x", " "])
    log = toy.train(config, tmp_path, *LMM)
    assert "skipping 2 pairs" in log and "already segmented" not in log
    symbols = toy.stored(tmp_path / "model_step_2.pt")["vocab"]["tgt"]
    assert {"ж", "ş"} <= set(symbols)  # one is only in the corpus, one only in the vocabulary
    with pytest.raises(InputError, match=r"a.src, line 2: the line is blank"):
        toy.train(config, tmp_path, *LMM, skip_empty_level="error")


@pytest.mark.parametrize(
    ("sources", "targets", "options", "message"),
    [
        (["a", "b"], ["a"], {}, r"a.src has 2, .*a.tgt has 1"),
        ([], [], {}, "hold no sentence pair"),
        (["a"], ["b c"], {"transforms": ["filtertoolong"], "tgt_seq_length": 3}, "drop every"),
        (["a"], ["b"], {"best_checkpoint": "ppl"}, "needs a corpus named valid"),
        (["a"], ["b"], {"src_subword_model": "nowhere"}, "-src_subword_model nowhere: No such"),
    ],
)
def test_unusable_input_is_refused(bpe, tmp_path, sources, targets, options, message):
    with pytest.raises(InputError, match=message):
        toy.train(with_files(bpe, tmp_path, sources, targets), tmp_path, *LMM, **options)


@pytest.mark.parametrize("arguments", ["-decoder_type lmm", "-decoder_type stacked_gru"])
def test_parameters_can_be_counted_without_training(bpe, trained, arguments):
    saved = toy.stored(trained(arguments))
    sizes = (len(saved["vocab"][side]) for side in ("src", "tgt"))
    expected = sum(x.numel() for part in ("model", "generator") for x in saved[part].values())
    buffers = (f"decoder.network.latents.{name}" for name in ("patterns", "start", "free"))
    expected -= sum(saved["model"][name].numel() for name in buffers if name in saved["model"])
    options = {**bpe, "decoder_type": arguments.split()[1]}
    sample = TextSample.of(toy.TRAIN, 160)
    learnt = partial(Paradigms.learn, sample), partial(common_beginnings, sample.counts)
    assert count_parameters(options, *sizes, *learnt) == expected


def test_a_slow_start_shows_its_progress(bpe, tmp_path, monkeypatch):
    monkeypatch.setattr("onmt_lmm.log.QUIET_SECONDS", 0)
    start = toy.train(bpe, tmp_path, *LMM).split("Saving checkpoint")[0]
    assert re.search(r"Counting words: .*/160.*finding the stems and affixes of \d+", start, re.S)
