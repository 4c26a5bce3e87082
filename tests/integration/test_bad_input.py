"""Files as people save them give the clean result, and what cannot be used is named."""

import os
import re
import unicodedata
from argparse import Namespace
from pathlib import Path

import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from onmt_lmm import api
from onmt_lmm.data.tags import TaggedLine
from onmt_lmm.errors import InputError
from onmt_lmm.hosts.opennmt.model.word_loss import WordLoss
from onmt_lmm.text.files import LONGEST_SENTENCE, LONGEST_WORD, clean
from onmt_lmm.text.inventory import Inventory
from tests import toy

LMM = ("-decoder_type", "lmm")


def untidy(path, folder, spaces="\t \u00a0"):
    lines = (f" {line.replace(' ', spaces)}\u3000" for line in toy.lines_of(path))
    copy = folder / Path(path).name
    copy.write_bytes(unicodedata.normalize("NFD", "\ufeff" + "\r\n".join(lines)).encode())
    return str(copy)


def test_untidy_corpora_and_vocabularies_train_the_same_model(bpe, tmp_path):
    toy.train(bpe, tmp_path, "-decoder_type", "stacked_gru")
    expected = toy.stored(tmp_path / "model_step_2.pt")
    data = {n: {k: untidy(p, tmp_path) for k, p in c.items()} for n, c in bpe["data"].items()}
    vocabularies = {f"{side}_vocab": str(tmp_path / side) for side in ("src", "tgt")}
    config = {**bpe, "data": data, **vocabularies, "decoder_type": "stacked_gru"}
    toy.call("build_vocab", "-config", toy.write_config(tmp_path / "c", config), "-n_sample", -1)
    for name, path in vocabularies.items():
        assert toy.lines_of(path) == toy.lines_of(bpe[name])
        untidy(toy.write_lines(path, ["</s>\t900", *toy.lines_of(path)]), tmp_path)
    toy.train(config, tmp_path)
    found = toy.stored(tmp_path / "model_step_2.pt")
    assert found["vocab"] == expected["vocab"]
    torch.testing.assert_close(found["model"], expected["model"], atol=0, rtol=0)


@pytest.fixture(scope="module")
def translator(bpe, tmp_path_factory):
    toy.train(bpe, folder := tmp_path_factory.mktemp("untrained"), *LMM)
    return api.load(folder / "model_step_2.pt")._translator


LOOKALIKES = [
    "</s>",
    "<s>",
    "<unk>",
    "<blank>",
    "</w>",
    "￭",
    "￨",
    "@@",
    "▁",
    "｟a｠",
    "｟",
    " ",
    "%",
]
LOOKALIKES += ["｟newline｠", "｟_mask_before_｠", "％0020"]
TEXT = (
    st.lists(st.text(max_size=6) | st.sampled_from(LOOKALIKES), max_size=6).map("".join).map(clean)
)


@given(TEXT.filter(bool))
def test_any_text_is_a_source_and_survives_as_a_target(translator, text):
    codec = translator.codec
    codec.inventory = Inventory.of(text)
    (pair,) = codec.encode([TaggedLine(f"a {text}", text)])
    assert codec.decode([symbol for word in pair.target for symbol in word], pair.extra) == text


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"lmm_featurs": 5}, "no option -lmm_featurs. The nearest is -lmm_features"),
        ({"batch_size": 0}, "-batch_size must be at least 1, not 0"),
        ({"dropout": [1.5]}, "-dropout must be at least 0 and under 1, not 1.5"),
        ({"hidden_size": 33}, "-hidden_size must be a multiple of 2"),
        ({"encoder_type": "lstm"}, "no such encoder"),
        ({"src_vocab": "nowhere.txt"}, "nowhere.txt|src vocab"),
        ({"src_vocab": os.devnull}, "src vocab|holds no token"),
        ({"gpu_ranks": [*range(99)], "world_size": 99}, "-gpu_ranks names 99 devices"),
        ({"train_from": "nowhere.pt"}, "nowhere.pt: no such file"),
    ],
)
def test_training_names_what_is_wrong(bpe, tmp_path, options, message):
    with pytest.raises(InputError, match=message):
        toy.train(bpe, tmp_path, *LMM, **options)


def test_a_misspelt_flag_is_refused_in_a_run_with_no_other(bpe, tmp_path):
    with pytest.raises(InputError, match="no option -lmm_rh0"):
        toy.train(bpe, tmp_path, "-lmm_rh0", 1)


def test_a_cut_off_checkpoint_is_named(bpe, tmp_path):
    cut = tmp_path / "cut.pt"
    cut.write_bytes(toy.FORMAT_1.read_bytes()[:-1000])
    for command in (
        lambda: toy.translate(cut, tmp_path, ["a"]),
        lambda: toy.train(bpe, tmp_path, "-train_from", cut),
        lambda: toy.call("release_model", "-m", cut, "-o", tmp_path / "o"),
    ):
        with pytest.raises(InputError, match=r"cut\.pt: not a whole checkpoint"):
            command()


def test_a_checkpoint_cannot_run_code(tmp_path):
    mark, path = tmp_path / "ran", tmp_path / "model.pt"

    class Payload:
        def __reduce__(self):
            return os.mkdir, (str(mark),)

    pickled, evaluated = toy.stored(toy.FORMAT_1), toy.stored(toy.FORMAT_1)
    pickled["opt"].note = Payload()
    options = evaluated["opt"].onmt_lmm["tokenisation"]["options"]
    options["src_onmttok_kwargs"] = f"__import__('os').mkdir({str(mark)!r})"
    for content, message in ((pickled, r"would run \w+\.mkdir"), (evaluated, "no plain values")):
        torch.save(content, path)
        for command in (lambda: api.load(path), lambda: toy.translate(path, tmp_path, ["a"])):
            with pytest.raises(InputError, match=message):
                command()
    assert not mark.exists()


def test_a_checkpoint_of_format_1_translates_scores_and_resumes(bpe, tmp_path):
    """The file is never to be made again."""
    model, (sources, targets) = api.load(toy.FORMAT_1), zip(*toy.DEV[:3])
    assert isinstance(toy.stored(toy.FORMAT_1)["opt"], Namespace)
    assert model.translate(sources) == [*targets]
    scores = [score.log_prob for score in model.score(sources, targets[::-1])]
    assert scores == pytest.approx([-43.596, -0.003, -41.17], abs=1e-2)
    assert "Step 601/" in toy.train(
        bpe, tmp_path, "-train_from", toy.FORMAT_1, train_steps=601, report_every=1
    )


def test_training_skips_and_counts_what_is_past_the_limits(bpe, tmp_path):
    url = "http://example.org/" + "a" * 2000
    long = [("a", url), ("a" * (LONGEST_WORD + 1), "ж"), ("a", "ж " * 2_000_000), ("a", "ю")]
    files = {}
    for side, lines in zip(("src", "tgt"), zip(*toy.TRAIN[:9], *long)):
        files[f"path_{side}"] = str(toy.write_lines(tmp_path / side, lines))
    log = toy.train(bpe, tmp_path, *LMM, data={"corpus_1": files}, train_steps=1)
    assert re.search("skipping 2 pairs of corpus_1 .* the first at line 11", log)
    symbols = toy.stored(tmp_path / "model_step_1.pt")["vocab"]["tgt"]
    assert {"ю", "/"} <= {*symbols} and "ж" not in symbols


@pytest.mark.parametrize(
    ("line", "cause"),
    [("a" * (LONGEST_WORD + 1), "a word of more"), ("a " * LONGEST_SENTENCE, "more than 10,000")],
    ids=["word", "sentence"],
)
def test_translation_refuses_it_and_keeps_the_earlier_output(tmp_path, line, cause):
    (tmp_path / "output").write_text("earlier")
    with pytest.raises(InputError, match=f"input, line 2: it has {cause}"):
        toy.translate(toy.FORMAT_1, tmp_path, ["fine", line])
    assert (tmp_path / "output").read_text() == "earlier"
    with pytest.raises(InputError, match=f"sentence 2 has {cause}"):
        api.load(toy.FORMAT_1).translate(["fine", line])


def test_an_output_in_no_folder_is_named(tmp_path):
    with pytest.raises(InputError, match=r"cannot write .*nowhere.*: No such file"):
        toy.translate(toy.FORMAT_1, tmp_path, ["a"], "-output", tmp_path / "nowhere/out")


def spoil(monkeypatch, bad):
    loss = WordLoss.__call__

    def spoilt(self, *arguments, **options):
        total, statistics = loss(self, *arguments, **options)
        return total * (torch.nan if bad(self.step) else 1), statistics

    monkeypatch.setattr(WordLoss, "__call__", spoilt)


def test_a_loss_that_is_not_finite_leaves_the_weights_alone(bpe, tmp_path, monkeypatch):
    spoil(monkeypatch, lambda step: step == 2)
    options = {"train_steps": 3, "save_checkpoint_steps": 1, "lmm_average": False}
    assert "skipping step 2" in toy.train(bpe, tmp_path, *LMM, **options)
    one, two, three = (toy.stored(tmp_path / f"model_step_{n}.pt")["generator"] for n in (1, 2, 3))
    torch.testing.assert_close(two, one, atol=0, rtol=0)
    assert three["weight"].isfinite().all() and not torch.equal(three["weight"], one["weight"])


def test_a_run_that_has_diverged_stops(bpe, tmp_path, monkeypatch):
    spoil(monkeypatch, lambda step: True)
    with pytest.raises(InputError, match="20 steps in a row"):
        toy.train(bpe, tmp_path, *LMM, train_steps=99)
