"""Compressed files, outputs that must lose nothing, and checkpoints that must leak nothing."""

import bz2
import gzip
import lzma
import os
import shutil
import stat
import unicodedata
from pathlib import Path
from unittest import mock

import pytest
import torch

from onmt_lmm import api
from onmt_lmm.errors import InputError
from tests import toy

LMM = ("-decoder_type", "lmm")
SOURCES, TARGETS = map(list, zip(*toy.DEV[:3]))
PACKERS = {".gz": gzip, ".bz2": bz2, ".xz": lzma}


def packed(path, folder, suffix):
    copy = folder / (Path(path).name + suffix)
    copy.write_bytes(PACKERS[suffix].compress(Path(path).read_bytes()))
    return str(copy)


def test_compressed_files_train_and_translate_as_plain_ones(bpe, tmp_path):
    toy.train(bpe, tmp_path, *LMM)
    expected = toy.stored(tmp_path / "model_step_2.pt")["model"]
    data = {
        n: {k: packed(p, tmp_path, ".xz") for k, p in c.items()} for n, c in bpe["data"].items()
    }
    config = {
        **bpe,
        "data": data,
        "src_subword_model": packed(bpe["src_subword_model"], tmp_path, ".bz2"),
    }
    config |= {"src_vocab": f"{tmp_path}/v.gz", "tgt_vocab": f"{tmp_path}/w.gz"}
    toy.call("build_vocab", "-config", toy.write_config(tmp_path / "c", config), "-n_sample", -1)
    assert gzip.decompress((tmp_path / "v.gz").read_bytes()) == Path(bpe["src_vocab"]).read_bytes()
    toy.train(config, tmp_path, *LMM)
    torch.testing.assert_close(toy.stored(tmp_path / "model_step_2.pt")["model"], expected)

    source = packed(toy.write_lines(tmp_path / "in", SOURCES), tmp_path, ".bz2")
    model, output = packed(toy.FORMAT_1, tmp_path, ".gz"), tmp_path / "out.xz"
    toy.call("translate", "-model", model, "-src", source, "-output", output)
    assert lzma.decompress(output.read_bytes()).decode().splitlines() == TARGETS


@pytest.mark.parametrize("flag", [(), LMM])
@pytest.mark.parametrize("transforms", [["filtertoolong"], ["onmt_tokenize"]])
def test_a_vocabulary_of_decomposed_text_gives_no_unknown_token(bpe, tmp_path, flag, transforms):
    lines = [unicodedata.normalize("NFD", line) for line in ("şehir göl", "bahçe İzmir")]
    path = str(toy.write_lines(tmp_path / "text", lines))
    config = {**bpe, "data": {"corpus": {"path_src": path, "path_tgt": path}}}
    config |= {"transforms": transforms, "src_vocab": f"{tmp_path}/v", "tgt_vocab": f"{tmp_path}/w"}
    toy.call(
        "build_vocab", "-config", toy.write_config(tmp_path / "c", config), "-n_sample", -1, *flag
    )
    toy.train(config, tmp_path, "-decoder_type", "stacked_gru")
    text = api.load(tmp_path / "model_step_2.pt")._translator.text
    for pair in text.codec.encode([*text.tagged(zip(lines, lines))]):
        assert 0 not in pair.source[0] and (0,) not in pair.target


def test_blank_lines_reach_no_transform(bpe, tmp_path):
    data = toy.data(Path(bpe["src_vocab"]).parent, src_lang="en", tgt_lang="tr")
    toy.train(bpe, tmp_path, *LMM, data=data, transforms=["normalize", "onmt_tokenize"])
    seen = []
    with mock.patch("onmt.transforms.normalize.NormalizeTransform.apply") as apply:
        apply.side_effect = lambda example, *_, **__: seen.append(dict(example)) or example
        gold = toy.write_lines(tmp_path / "gold", ["ev", "", "ev"])
        output = toy.translate(
            tmp_path / "model_step_2.pt", tmp_path, ["", "we", " "], "-tgt", gold
        )
    assert output[::2] == ["", ""]
    assert {(*example["src"], example["tgt"]) for example in seen} == {("we", None)}


@pytest.mark.parametrize("name", ["in", "gold", "model.pt", "link"])
def test_an_output_that_is_an_input_is_refused(tmp_path, name):
    model = shutil.copy(toy.FORMAT_1, tmp_path / "model.pt")
    source, gold = (
        toy.write_lines(tmp_path / "in", SOURCES),
        toy.write_lines(tmp_path / "gold", TARGETS),
    )
    (tmp_path / "link").symlink_to(source)
    before = (output := tmp_path / name).read_bytes()
    commands = [("translate", "-model", model, "-src", source, "-tgt", gold, "-output", output)]
    if name == "model.pt":
        commands += [
            (tool, "-m", model, "-o", output) for tool in ("release_model", "average_models")
        ]
    for command in commands:
        with pytest.raises(InputError, match="is also an input"):
            toy.call(*command)
    assert output.read_bytes() == before


def test_a_replaced_output_keeps_its_permissions(tmp_path):
    (tmp_path / "output").touch(0o600)
    assert toy.translate(toy.FORMAT_1, tmp_path, SOURCES) == TARGETS
    assert stat.S_IMODE((tmp_path / "output").stat().st_mode) == 0o600


def test_no_command_runs_code_from_a_stock_checkpoint(bpe, tmp_path):
    mark, path = tmp_path / "ran", tmp_path / "model_step_2.pt"

    class Payload:
        def __reduce__(self):
            return os.mkdir, (str(mark),)

    toy.train(bpe, tmp_path)
    toy.call("release_model", "-m", path, "-o", tmp_path / "released.pt")
    toy.call("average_models", "-m", path, path, "-o", tmp_path / "averaged.pt")
    for name in ("released.pt", "averaged.pt"):
        assert toy.stored(tmp_path / name)["opt"] == toy.stored(path)["opt"]
    torch.save({**toy.stored(path), "note": Payload()}, path)
    for command in (
        lambda: toy.translate(path, tmp_path, ["a"]),
        lambda: toy.translate(
            tmp_path / "released.pt", tmp_path, ["a"], "-model", tmp_path / "released.pt", path
        ),
        lambda: toy.train(bpe, tmp_path, "-train_from", path),
        lambda: toy.call("release_model", "--mod", path, "-o", tmp_path / "o"),
        lambda: toy.call(
            "release_model", "-m", path, "-o", tmp_path / "o", "--format", "ctranslate2"
        ),
        lambda: toy.call("average_models", "-m", toy.FORMAT_1, path, "-o", tmp_path / "o"),
    ):
        with pytest.raises(InputError, match=r"would run \w+\.mkdir"):
            command()
    assert not mark.exists()


@pytest.mark.parametrize("share_vocab", [False, True])
def test_a_released_checkpoint_holds_no_rare_word(bpe, tmp_path, share_vocab):
    sources, targets = zip(*toy.TRAIN, ("we wait hunter2zq", "Xq7swordfish bekledik"))
    files = {
        "path_src": toy.write_lines(tmp_path / "s", sources),
        "path_tgt": toy.write_lines(tmp_path / "t", targets),
    }
    config = {**bpe, "data": {"corpus": {key: str(path) for key, path in files.items()}}}
    config |= {
        "transforms": ["filtertoolong"],
        "src_vocab": f"{tmp_path}/v",
        "tgt_vocab": f"{tmp_path}/w",
    }
    config |= {"share_vocab": share_vocab}
    toy.call("build_vocab", "-config", toy.write_config(tmp_path / "c", config), "-n_sample", -1)
    toy.train(config, tmp_path, *LMM)
    model, released = tmp_path / "model_step_2.pt", tmp_path / "released.pt"
    toy.call("release_model", "-m", model, "-o", released)
    assert b"hunter2" in model.read_bytes()
    assert b"hunter2" not in released.read_bytes() and b"q7sword" not in released.read_bytes()
    pairs = sources[-3:], targets[-3:]
    assert api.load(released).score(*pairs) == api.load(model).score(*pairs)


def test_releasing_hides_the_words_that_format_1_lists(tmp_path):
    toy.call("release_model", "-m", toy.FORMAT_1, "-o", released := tmp_path / "released.pt")
    assert b"bekle" in toy.FORMAT_1.read_bytes() and b"bekle" not in released.read_bytes()
    assert api.load(released).score(SOURCES, TARGETS) == api.load(toy.FORMAT_1).score(
        SOURCES, TARGETS
    )
