"""Translations come out whole, and in the language that is asked for."""

import pytest

from onmt_lmm import api
from onmt_lmm.errors import InputError
from tests import toy

LONG = [("Ok", "a b c d e f g h i j k l m n"), ("Go ｟ph＃1｠", "o ｟ph＃1｠ p")]
LANGUAGES = {"<2x>": ("X:", ["ev", "göl"]), "<2y>": ("Y:", ["dům", "les"])}
SOURCES = ["house", "lake"]


def corpus(folder, name, sources, targets, **more):
    files = (toy.write_lines(folder / f"{name}.{n}", x) for n, x in enumerate((sources, targets)))
    return {**dict(zip(("path_src", "path_tgt"), map(str, files))), **more}


def learn_by_heart(bpe, folder, data, *arguments):
    config = {k: v for k, v in bpe.items() if not k.startswith(("src_", "tgt_", "transforms"))}
    config |= {"data": data, "src_vocab": f"{folder}/v", "tgt_vocab": f"{folder}/w"}
    toy.call("build_vocab", "-config", toy.write_config(folder / "c", config), "-n_sample", -1)
    toy.train(config, folder, *arguments, train_steps=120)
    return folder / "model_step_120.pt"


def translate(model, folder, sources, *arguments):
    files = ("-src", toy.write_lines(folder / "in", sources), "-output", folder / "out")
    log = toy.call("translate", "-model", model, *files, *arguments)
    return toy.lines_of(folder / "out"), log


@pytest.mark.parametrize("decoder", ["lmm", "stacked_gru", "stacked_gru -tgt_units char"])
def test_the_limit_comes_from_training_and_a_cut_is_logged(bpe, tmp_path, decoder):
    sources, targets = map(list, zip(*LONG))
    data = {"long": corpus(tmp_path, "long", sources, targets)}
    model = learn_by_heart(bpe, tmp_path, data, "-decoder_type", *decoder.split())
    output, log = translate(model, tmp_path, sources)
    assert output == targets and "was cut" not in log
    output, log = translate(model, tmp_path, sources[::-1], "-max_length_ratio", 1.25)
    assert output == [targets[1], "a b c d e f"]
    assert "line 2: the translation was cut" in log and "line 1" not in log


@pytest.fixture(scope="module", params=["src_prefix", "tgt_prefix"])
def tagged(request, bpe, tmp_path_factory):
    """A model of two languages that one kind of tag tells apart. It validates on the first."""
    folder, name, data = tmp_path_factory.mktemp("tagged"), request.param, {}
    tags = [src if name == "src_prefix" else tgt for src, (tgt, _) in LANGUAGES.items()]
    for key, tag, (_, targets) in zip("xy", tags, LANGUAGES.values()):
        data[key] = corpus(folder, key, SOURCES, targets, transforms=["prefix"], **{name: tag})
    data["valid"] = dict(data["x"])
    options = "-decoder_type", "lmm", "-lmm_drills", 0  # Four pairs are learnt faster without.
    return learn_by_heart(bpe, folder, data, *options), name, tags


def test_a_tag_is_named_by_its_flag_or_on_the_line(tagged, tmp_path):
    model, name, tags = tagged
    for tag, (_, expected) in zip(tags, LANGUAGES.values()):
        assert toy.translate(model, tmp_path, SOURCES, f"-{name}", tag) == expected
        assert api.load(model, **{name: tag}).translate(SOURCES) == expected
        if name == "src_prefix":
            lines = [f"{tag} {source}" for source in SOURCES]
            ways = [(), ("-src_prefix", ""), ("-src_prefix", tag)]
        else:
            lines, starts = SOURCES, toy.write_lines(tmp_path / "starts", [tag] * 2)
            ways = [("-tgt_file_prefix", *way) for way in (("-tgt", starts), ("-tgt_prefix", tag))]
        for arguments in ways:
            assert toy.translate(model, tmp_path, lines, *arguments) == expected


def test_one_of_several_tags_has_to_be_named(tagged, tmp_path):
    model, name, tags = tagged
    with pytest.raises(InputError, match=f"name one with -{name}: '{tags[0]}', '{tags[1]}'"):
        toy.translate(model, tmp_path, SOURCES)
    assert "not among the tags" in translate(model, tmp_path, SOURCES, f"-{name}", "Z")[1]


def test_the_only_tag_is_implied_and_an_empty_one_leaves_it_out(bpe, tmp_path):
    data = {
        "x": corpus(tmp_path, "x", SOURCES, ["ev", "göl"], transforms=["prefix"], tgt_prefix="X:")
    }
    model = learn_by_heart(bpe, tmp_path, data, "-decoder_type", "hierarchical")
    assert toy.translate(model, tmp_path, SOURCES) == ["ev", "göl"]
    assert toy.translate(model, tmp_path, SOURCES, "-tgt_prefix", "") == ["X: ev", "X: göl"]
