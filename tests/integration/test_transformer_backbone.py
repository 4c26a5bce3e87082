"""The LMM on a word-level Transformer, through the stock commands."""

import pytest
import torch

from onmt_lmm import api
from onmt_lmm.errors import InputError
from onmt_lmm.hosts.opennmt.options import flags
from onmt_lmm.hosts.opennmt.translate import loading
from onmt_lmm.model.backbones.transformer_layer import AttentionDropout
from tests import toy
from tests.integration.test_resuming import NOISY, SMALL, assert_same_weights

CONFIG = {
    "encoder_type": "transformer",
    "decoder_type": "lmm",
    "layers": 2,
    "heads": 2,
    "transformer_ff": 48,
    "position_encoding": True,
    "param_init": 0,
    "param_init_glorot": True,
}
SOURCES, TARGETS = zip(*toy.DEV)


@pytest.fixture(scope="module")
def checkpoint(bpe, tmp_path_factory):
    folder = tmp_path_factory.mktemp("transformer")
    schedule = {"learning_rate": 0.005, "train_steps": 200, "linear_decay": 0.3}
    toy.train(bpe, folder, **CONFIG, **schedule, lmm_lemma_size=32, lmm_mlp_size=32)
    return folder / "model_step_200.pt"


def test_it_learns_the_language_and_ignores_the_batch(checkpoint, tmp_path):
    together = toy.translate(checkpoint, tmp_path, SOURCES)
    assert sum(map(str.__eq__, together, TARGETS)) >= 18
    assert toy.translate(checkpoint, tmp_path, SOURCES, "-batch_size", 1) == together


@pytest.mark.parametrize("with_gru", [False, True])
def test_search_gives_the_forced_score_alone_and_in_an_ensemble(
    bpe, checkpoint, tmp_path, with_gru
):
    models = [checkpoint]
    if with_gru:
        toy.train(bpe, tmp_path, decoder_type="lmm", **SMALL, train_steps=30)
        models.append(tmp_path / "model_step_30.pt")
    source, output = toy.write_lines(tmp_path / "in", SOURCES), tmp_path / "out"
    arguments = ("-src", source, "-output", output, "-with_score", "-length_penalty", "none")
    toy.call("translate", "-model", *models, *arguments)
    texts, scores = zip(*(line.split("\t") for line in toy.lines_of(output)))
    right = [row for row, text in enumerate(texts) if text == TARGETS[row]]
    opt = flags.changed(flags.translation_defaults(), models=[*map(str, models)])
    forced = api.Model(loading.load(opt)).score(SOURCES, TARGETS)
    assert len(right) >= 15
    assert [float(scores[row]) for row in right] == pytest.approx(
        [forced[row].log_prob for row in right], abs=1e-3
    )


def test_its_features_inflect_and_its_attention_places_a_term(checkpoint):
    model, source = api.load(checkpoint), "we wait in the house."
    (_, verb, _), (_, other, _) = model.features([source] * 2, ["evde bekledik.", "evde geldim."])
    assert model.spell([verb._replace(features=other.features)])[0].text == "bekledim"
    assert model.translate([source], terms={"house": "gölden"}) == ["gölde bekledik."]


def test_a_resumed_run_ends_at_the_very_same_weights(bpe, tmp_path):
    config = {**bpe, **CONFIG, **NOISY, **SMALL, "train_steps": 7, "save_checkpoint_steps": 4}
    config |= {"position_encoding": False, "max_relative_positions": 4, "layer_norm": "rms"}
    toy.train(config, tmp_path)
    (later := tmp_path / "later").mkdir()
    toy.train(config, later, "-train_from", tmp_path / "model_step_4.pt")
    assert_same_weights(tmp_path / "model_step_7.pt", later / "model_step_7.pt")
    with pytest.raises(InputError, match=r"-lmm_backbone gru: .* cannot change"):
        toy.train(config, later, "-train_from", tmp_path / "model_step_4.pt", lmm_backbone="gru")


def test_a_gru_from_before_the_flag_stays_one_under_its_transformer_encoder(bpe, tmp_path):
    config, path = {**bpe, **CONFIG, **SMALL}, tmp_path / "older.pt"
    toy.train(config, tmp_path, lmm_backbone="gru")
    stored = toy.stored(tmp_path / "model_step_2.pt")
    del stored["opt"].onmt_lmm["model"]["lmm_backbone"]
    torch.save(stored, path)
    scores = (api.load(p).score(SOURCES, TARGETS) for p in (path, tmp_path / "model_step_2.pt"))
    assert next(scores) == next(scores)
    toy.train(config, tmp_path, "-train_from", path, train_steps=3)
    assert toy.stored(tmp_path / "model_step_3.pt")["model"].keys() == stored["model"].keys()


def test_the_two_dropouts_follow_their_own_schedules(bpe, tmp_path, monkeypatch):
    rates, forward = set(), torch.nn.Dropout.forward

    def noting(self, vectors):
        rates.add((type(self), self.p))
        return forward(self, vectors)

    monkeypatch.setattr(torch.nn.Dropout, "forward", noting)
    schedule = {"dropout": [0.1, 0.2], "attention_dropout": [0.3, 0.4], "dropout_steps": [0, 1]}
    toy.train({**bpe, **SMALL, **schedule}, tmp_path, **CONFIG)
    assert {rate for kind, rate in rates if kind is AttentionDropout} == {0.3, 0.4}
