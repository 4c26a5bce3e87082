"""The `lmvr` transform under the stock commands."""

import shutil
from pathlib import Path

import pytest

from onmt_lmm.errors import InputError
from onmt_lmm.text.lmvr import Segmenter, continues_word
from onmt_lmm.text.lmvr.learning import learn
from tests import toy

SOURCES, TARGETS = map(list, zip(*toy.DEV))


@pytest.fixture(scope="module")
def models(tmp_path_factory):
    folder = tmp_path_factory.mktemp("lmvr")
    for side, lines, size in zip(("src", "tgt"), zip(*toy.TRAIN), (15, 15)):
        learn(lines, size).segmenter.save(folder / f"{side}.json")
    return folder


@pytest.fixture
def config(bpe, models, tmp_path):
    """With LMVR on both sides, from copies of the models that a test may delete."""
    made = {name: bpe[name] for name in bpe if not name.startswith(("src_", "tgt_"))}
    for side in ("src", "tgt"):
        made[f"{side}_vocab"] = str(tmp_path / f"vocab.{side}")
        made[f"{side}_subword_model"] = shutil.copy(str(models / f"{side}.json"), tmp_path)
    return {**made, "transforms": ["lmvr"]}


def build_vocab(config, folder):
    toy.call("build_vocab", "-config", toy.write_config(folder / "v.yaml", config), "-n_sample", -1)
    paths = (folder / f"vocab.{side}" for side in ("src", "tgt"))
    return [{line.split("\t")[0] for line in toy.lines_of(p)} for p in paths if p.exists()]


def tokens(models, side, column):
    segmenter = Segmenter.load(models / f"{side}.json")
    return {token for pair in toy.TRAIN for token in segmenter.segment(pair[column])}


def right_translations(config, folder, *arguments):
    toy.train(config, folder, *arguments, train_steps=250)
    for model in folder.glob("*.json"):
        model.unlink()
    found = toy.translate(folder / "model_step_250.pt", folder, SOURCES)
    return sum(map(str.__eq__, found, TARGETS))


def test_a_stock_model_translates_raw_text_once_the_lmvr_files_are_gone(config, models, tmp_path):
    source, target = build_vocab(config, tmp_path)
    assert (source, target) == (tokens(models, "src", 0), tokens(models, "tgt", 1))
    assert any(map(continues_word, target)) and "￭." in source
    assert right_translations(config, tmp_path) >= 18


def test_a_word_decoder_segments_the_source_alone(config, tmp_path):
    build_vocab(config, tmp_path)
    Path(config["tgt_subword_model"]).unlink()
    assert right_translations(config, tmp_path, "-decoder_type", "hierarchical") >= 18


def test_the_other_side_can_have_bpe(config, bpe, models, tmp_path):
    config |= {name: bpe[name] for name in bpe if name.startswith(("tgt_sub", "tgt_onmttok"))}
    config["transforms"] = ["onmt_tokenize", "lmvr"]
    source, target = build_vocab(config, tmp_path)
    assert source == tokens(models, "src", 0)
    assert target == {line.split("\t")[0] for line in toy.lines_of(bpe["tgt_vocab"])}
    assert right_translations(config, tmp_path) >= 18


def test_a_side_with_no_model_is_left_alone_unless_the_vocabulary_is_shared(
    config, models, tmp_path
):
    del config["tgt_subword_model"]
    (shared,) = build_vocab({**config, "share_vocab": True}, tmp_path)
    assert shared == tokens(models, "src", 0) | tokens(models, "src", 1)
    _, target = build_vocab(config, tmp_path)
    assert target == {word for _, line in toy.TRAIN for word in line.split()}


def test_a_corpus_can_name_it_and_loader_workers_apply_it(config, tmp_path):
    names = config.pop("transforms")
    config["data"] = {name: {**each, "transforms": names} for name, each in config["data"].items()}
    build_vocab(config, tmp_path)
    assert right_translations(config, tmp_path, "-num_workers", 1) >= 18


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"src_subword_model": "missing.json"}, "missing.json: No such file"),
        ({"tgt_subword_model": __file__}, "not a whole LMVR model"),
        ({"src_subword_alpha": 0.1}, "-src_subword_alpha cannot be used"),
        ({"n_src_feats": 1, "transforms": ["lmvr", "inferfeats"]}, "-n_src_feats cannot be used"),
    ],
)
def test_what_cannot_work_is_refused_by_both_commands(config, tmp_path, change, message):
    for command in (build_vocab, toy.train):
        with pytest.raises(InputError, match=message):
            command({**config, **change}, tmp_path)


def test_build_vocab_neither_learns_a_model_nor_goes_without_one(config, tmp_path):
    with pytest.raises(InputError, match="run onmt_lmm lmvr learn"):
        build_vocab({**config, "learn_subwords": True}, tmp_path)
    with pytest.raises(InputError, match="has no -src_subword_model"):
        build_vocab({name: config[name] for name in config if "subword" not in name}, tmp_path)


def test_it_registers_when_imported_before_the_host():
    code = "import onmt_lmm.hosts.opennmt.data.lmvr_transform, onmt\n"
    code += "print('lmvr' in onmt.transforms.AVAILABLE_TRANSFORMS)"
    assert toy.python(code) == "True"
