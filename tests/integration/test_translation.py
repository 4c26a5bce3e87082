import re
import unicodedata
from unittest import mock

import pytest
import torch
from onmt.bin.translate import _get_parser
from onmt.inference_engine import InferenceEnginePY

from onmt_lmm import api
from onmt_lmm.errors import InputError
from onmt_lmm.inference import translator
from onmt_lmm.search.stepper import Stepper
from onmt_lmm.text.words import split_words
from tests import toy

SOURCES, TARGETS = map(list, zip(*toy.DEV))
SPELT = [
    "-decoder_type lmm",
    "-decoder_type hierarchical",
    "-decoder_type stacked_gru -tgt_units char",
    "-tgt_units char",
]
SYSTEMS = [*SPELT, "-decoder_type stacked_gru"]


def scored(model, folder, sources, *arguments):
    rows = [x.split("\t") for x in toy.translate(model, folder, sources, "-with_score", *arguments)]
    return [text for text, _ in rows], [float(score) for _, score in rows]


@pytest.mark.parametrize("system", SYSTEMS)
def test_raw_text_is_translated_into_raw_text(trained, tmp_path, system):
    """With the host's own limit of 1.25 tokens for each source token, characters would be cut."""
    output = toy.translate(trained(system), tmp_path, SOURCES)
    assert sum(found == expected for found, expected in zip(output, TARGETS)) >= 18


@pytest.mark.parametrize("system", SYSTEMS)
@pytest.mark.parametrize("penalty", ["avg", "none", "wu"])
def test_the_reported_score_is_that_of_the_same_sentence_as_tgt(trained, tmp_path, system, penalty):
    arguments = ("-length_penalty", penalty, "-alpha", 0.8)
    texts, scores = scored(trained(system), tmp_path, SOURCES[:6], *arguments)
    files = ("-src", tmp_path / "input", "-tgt", toy.write_lines(tmp_path / "gold", texts))
    files += ("-output", tmp_path / "again")
    log = toy.call("translate", "-model", trained(system), *files, "-verbose", *arguments)
    gold = [float(score) for score in re.findall(r"^GOLD SCORE: (\S+)$", log, re.MULTILINE)]
    assert gold == pytest.approx(scores, abs=1e-4) and min(gold) < 0


@pytest.mark.parametrize("system", [SYSTEMS[0], SYSTEMS[2], SYSTEMS[4]])
def test_output_depends_on_neither_batch_nor_seed(trained, tmp_path, system):
    sources = [*SOURCES[:4], "lake", "we wait " * 9, "the the"]
    runs = [
        scored(trained(system), tmp_path, sources, "-n_best", 2, *arguments.split())
        for arguments in ("-batch_size 1 -seed 1", "-seed 2", "-batch_type tokens -batch_size 25")
    ]
    for texts, scores in runs[1:]:
        assert texts == runs[0][0] and scores == pytest.approx(runs[0][1], abs=1e-4)


def test_each_input_line_has_its_output_line_across_buckets(trained, tmp_path, monkeypatch):
    alone = toy.translate(trained(), tmp_path, SOURCES[:3])
    monkeypatch.setattr(translator, "_BUCKET", 3)
    sources = ["", SOURCES[0], " \t", "", "", "\u00a0", SOURCES[1], SOURCES[2], SOURCES[0], ""]
    expected = ["", alone[0], "", "", "", "", alone[1], alone[2], alone[0], ""]
    assert toy.translate(trained(), tmp_path, sources) == expected
    assert toy.translate(trained(), tmp_path, []) == []


def test_untidy_and_strange_input(trained, tmp_path):
    tidy = ["we wait in the göl.", "I come"]
    untidy = ["\ufeff" + unicodedata.normalize("NFD", tidy[0]) + " \r", " I\u00a0\tcome\r"]
    assert scored(trained(), tmp_path, untidy) == scored(trained(), tmp_path, tidy)
    assert len(toy.translate(trained(), tmp_path, ["a ￨ b", "</s>", "\x01", "你好 <blank>"])) == 4


def test_n_best_are_distinct_and_in_order(trained, tmp_path):
    texts, scores = scored(trained(), tmp_path, [SOURCES[0], ""], "-n_best", 4)
    assert len(set(texts[:4])) == 4 and texts[4:] == [""] * 4
    assert scores[:4] == sorted(scores[:4], reverse=True)


@pytest.mark.parametrize("system", ["-decoder_type lmm", "-decoder_type stacked_gru"])
def test_int8_changes_the_scores_a_little(trained, tmp_path, monkeypatch, system):
    monkeypatch.setattr("onmt_lmm.search.compiled.linear._WORTH_QUANTISING", 0)
    options = "-with_score", "-length_penalty", "none", "-precision"
    both = (
        toy.translate(trained(system), tmp_path, SOURCES, *options, p) for p in ("fp32", "int8")
    )
    (texts, scores), (int8_texts, int8_scores) = (zip(*(x.split("\t") for x in b)) for b in both)
    assert int8_texts == texts and int8_scores != scores
    scores, int8_scores = [*map(float, scores)], [*map(float, int8_scores)]
    assert int8_scores == pytest.approx(scores, abs=0.05)
    forced = api.load(trained(system), precision="int8").score(SOURCES, texts)
    assert [each.log_prob for each in forced] == pytest.approx(int8_scores, abs=1e-3)


@pytest.mark.parametrize("size", [1, 4])
def test_the_character_beam_limits_the_words_tried(trained, tmp_path, size):
    arguments = ("-beam_size", 3, "-char_beam_size", size, "-beam_margin", 0)
    spy = mock.patch.object(Stepper, "spell", autospec=True, side_effect=Stepper.spell)
    with spy as spell:
        toy.translate(trained(), tmp_path, SOURCES[:1], *arguments)
    assert max(len(call.args[2]) for call in spell.call_args_list) == 3 * size


@pytest.mark.parametrize("system", SPELT)
def test_length_limits_count_words(trained, tmp_path, system):
    one = toy.translate(trained(system), tmp_path, SOURCES[:5], "-max_length", 1)
    assert max(len(text.split()) for text in one) == 1 and max(map(len, one)) > 4
    if "char" not in system:  # a flat decoder can fill its quota with empty words
        long = toy.translate(trained(system), tmp_path, SOURCES[:5], "-min_length", 5)
        assert min(len(split_words(text)) for text in long) > 3


def test_transforms_given_to_translate_win(trained, tmp_path):
    carried = scored(trained(), tmp_path, SOURCES[:3])
    other = ("-transforms", "onmt_tokenize", "-src_subword_type", "none")
    other += ("-src_onmttok_kwargs", "{'mode': 'char'}")
    assert scored(trained(), tmp_path, SOURCES[:3], *other) != carried
    assert scored(trained(), tmp_path, SOURCES[:3], "-transforms", "prefix") != carried
    same = ("-transforms", "onmt_tokenize", "filtertoolong", "-src_seq_length", 1)
    assert scored(trained(), tmp_path, SOURCES[:3], *same) == carried


def test_a_later_format_is_refused_and_nothing_is_lost(bpe, trained, tmp_path):
    saved = toy.stored(trained())
    assert saved["opt"].onmt_lmm["format"] == 3
    saved["opt"].onmt_lmm = {"format": 4}
    torch.save(saved, tmp_path / "later.pt")
    (tmp_path / "output").write_text("earlier work")
    with pytest.raises(InputError, match=r"format 4.*Upgrade"):
        toy.translate(tmp_path / "later.pt", tmp_path, SOURCES)
    with pytest.raises(InputError, match=r"format 4.*Upgrade"):
        toy.train(bpe, tmp_path, "-train_from", tmp_path / "later.pt")
    assert (tmp_path / "output").read_text() == "earlier work"


@pytest.mark.parametrize(
    "arguments",
    [
        "-n_best 6",
        "-report_align",
        "-random_sampling_temp 5",
        "-stepwise_penalty",
        "-gpu 99",
        "-beam_size 0",
    ],
)
def test_what_search_cannot_do_is_refused_by_name(trained, tmp_path, arguments):
    with pytest.raises(InputError, match=arguments.split()[0]):
        toy.translate(trained(), tmp_path, SOURCES, *arguments.split())


def test_a_flat_model_has_no_character_beam(trained, tmp_path):
    with pytest.raises(InputError, match="-char_beam_size needs"):
        toy.translate(trained(SYSTEMS[4]), tmp_path, SOURCES, "-char_beam_size", 2)


def test_the_hosts_engine_and_our_api_agree_with_the_command(trained, tmp_path):
    expected = toy.translate(trained(), tmp_path, SOURCES)
    line = ["-model", trained(), "-src", "unused", "-output", tmp_path / "engine"]
    opt = _get_parser().parse_args(list(map(str, line)))
    assert InferenceEnginePY(opt).infer_list(SOURCES)[1] == [[text] for text in expected]
    assert api.load(trained()).translate(SOURCES) == expected
    with pytest.raises(InputError, match="for language models"):
        InferenceEnginePY(opt).score_list(SOURCES)


def test_the_api_scores_a_stock_checkpoint_as_the_host_does(bpe, tmp_path):
    toy.train(bpe, tmp_path, train_steps=20)
    model, dev = tmp_path / "model_step_20.pt", bpe["data"]["valid"]
    options = {key: value for key, value in bpe.items() if "subword" in key or "onmttok" in key}
    options.update(transforms=bpe["transforms"], src=dev["path_src"], tgt=dev["path_tgt"])
    path = toy.write_config(tmp_path / "t.yaml", {**options, "output": str(tmp_path / "output")})
    log = toy.call("translate", "-config", path, "-model", model)
    scores = api.load(model).score([*SOURCES, "a"], [*TARGETS, "ж"])
    expected = float(re.search(r"GOLD SCORE: (\S+),", log)[1])
    assert sum(score.log_prob for score in scores[:-1]) / 20 == pytest.approx(expected, abs=1e-3)
    assert [score.unknown for score in scores] == [0] * 20 + [1]


def test_the_api_names_what_is_wrong(trained, tmp_path):
    with pytest.raises(InputError, match="there is no device gpu: choose from cpu"):
        api.load(trained(), "gpu")
    (tmp_path / "cut.pt").write_bytes(trained().read_bytes()[:5000])
    with pytest.raises(InputError, match=r"cut\.pt: not a whole checkpoint"):
        api.load(tmp_path / "cut.pt")
    with pytest.raises(InputError, match="source 2 is blank"):
        api.load(trained()).score(["I", " "], ["ev", "ev"])
