"""What release 2 stored opens, and does what it did there. The files are never to be made again.

`format-2.json` has release 2's own results. Its translations are those of a search with no credit
that a far wider beam agrees with.
"""

import json
from pathlib import Path

import pytest
import torch

from onmt_lmm import api
from onmt_lmm.hosts.opennmt.checkpoint.record import FORMAT
from onmt_lmm.text.lmvr import Segmenter
from tests import toy

DATA = Path(__file__).parents[1] / "data"
EXPECTED = json.loads((DATA / "format-2.json").read_bytes())
SOURCES, TARGETS = zip(*EXPECTED["pairs"])
BACKBONES = pytest.mark.parametrize("backbone", ["gru", "transformer"])


def checkpoint(backbone):
    """The GRU has its optimiser, and the Transformer is as `onmt_release_model` left it."""
    return DATA / f"format-2-{backbone}.pt"


def log_probs(path):
    return [score.log_prob for score in api.load(path).score(SOURCES, TARGETS)]


def resume(backbone, folder, **options):
    """With a config that names only the data, so that the rest is the checkpoint's."""
    files = {
        "path_src": str(toy.write_lines(folder / "src", SOURCES[:15])),
        "path_tgt": str(toy.write_lines(folder / "tgt", TARGETS[:15])),
    }
    config = {"data": {"corpus_1": files}, "src_vocab": "unread", "num_workers": 0, "seed": 1}
    return toy.train(config, folder, "-train_from", checkpoint(backbone), **options)


@BACKBONES
def test_a_checkpoint_of_format_2_gives_the_scores_that_it_gave(backbone):
    model, expected = api.load(checkpoint(backbone)), EXPECTED[backbone]
    assert (model.info.format, model.info.options["lmm_backbone"]) == (2, backbone)
    scores = model.score(SOURCES, TARGETS)
    assert [s.log_prob for s in scores] == pytest.approx(expected["log_probs"], rel=1e-4, abs=1e-3)
    assert [s.unknown for s in scores] == expected["unknown"]


@BACKBONES
def test_it_gives_the_translations_that_it_gave(backbone):
    expected = EXPECTED[backbone]["translations"]
    found = api.load(checkpoint(backbone)).translate([*expected])
    assert found == [*expected.values()]


@BACKBONES
def test_it_is_the_same_model_once_it_is_stored_in_todays_format(backbone, tmp_path):
    resume(backbone, tmp_path, train_steps=1, reset_optim="all", optim="sgd", learning_rate=1e-12)
    path = tmp_path / "model_step_1.pt"
    assert api.load(path).info.format == FORMAT
    assert log_probs(path) == pytest.approx(EXPECTED[backbone]["log_probs"], rel=1e-4, abs=1e-3)


def test_it_resumes_with_each_weights_own_moments(tmp_path):
    assert "Step 901/" in resume("gru", tmp_path, train_steps=901, report_every=1)
    before, after = (
        toy.stored(path)["optim"] for path in (checkpoint("gru"), tmp_path / "model_step_901.pt")
    )
    states = [[*each["optimizer"]["state"].values()] for each in (before, after)]
    assert len(states[0]) == len(states[1]) > 50
    for old, new in zip(*states):
        assert new["step"] == old["step"] + 1
        # Adam's second moment keeps 0.98 of itself, and gains what is never negative.
        assert (new["exp_avg_sq"] >= 0.979 * old["exp_avg_sq"]).all()
    # A step of Adam moves a weight by a few times the rate of 0.01 at most.
    raw = [each["onmt_lmm"]["raw_weights"] for each in (before, after)]
    torch.testing.assert_close(*raw, atol=0.05, rtol=0)
    assert not torch.equal(raw[0][-1], raw[1][-1])


def test_an_lmvr_model_of_format_2_segments_as_it_did():
    segmenter = Segmenter.load(DATA / "lmvr-2.json")
    assert {text: " ".join(segmenter.segment(text)) for text in EXPECTED["lmvr"]} == EXPECTED[
        "lmvr"
    ]
