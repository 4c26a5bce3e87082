import csv
import gzip
import json
import math

import numpy as np
import pytest
import torch

from onmt_lmm import api
from onmt_lmm.cli import main
from onmt_lmm.errors import InputError
from onmt_lmm.inference.inspection import Inspector
from onmt_lmm.model.hard_kuma import LARGEST_SHAPE, SMALLEST_SHAPE
from tests import toy

SOURCES, TARGETS = map(list, zip(*toy.DEV))


@pytest.fixture(scope="module", params=["-lmm_paradigms false", "-lmm_preset paper"])
def sensitive(request, bpe, tmp_path_factory):
    """A barely trained LMM whose spelling depends strongly on its four HardKuma features."""
    folder = tmp_path_factory.mktemp("sensitive")
    options = {"lmm_features": 4, "lmm_rho": 0, "train_steps": 30}
    options["lmm_dictionary"] = False  # Its hints would spell the word whatever the features.
    toy.train(bpe, folder, *request.param.split(), decoder_type="lmm", **options)
    saved = toy.stored(folder / "model_step_30.pt")
    saved["model"]["decoder.network.latents.word.weight"][:, -4:] *= 1000
    torch.save(saved, folder / "model.pt")
    return folder / "model.pt"


def test_own_latents_spell_what_search_spells(sensitive, tmp_path):
    arguments = "-beam_size 1 -char_beam_size 5 -min_length 1 -max_length 1"
    (first,) = toy.translate(sensitive, tmp_path, SOURCES[:1], *arguments.split())
    model = api.load(sensitive)
    ((word, *_),) = model.features(SOURCES[:1], [first])
    assert model.spell([word])[0].text == first


def test_the_words_probabilities_add_up_to_the_sentences(trained):
    model = api.load(trained())
    patterns = [*map(list, Inspector(model._translator.text).patterns())]
    sentences, scores = model.features(SOURCES, TARGETS), model.score(SOURCES, TARGETS)
    spelled = [model.spell(words) for words in sentences]
    right = [[s.text for s in a] == [w.text for w in b] for a, b in zip(spelled, sentences)]
    assert sum(right) >= 18
    for latents, words, score, is_right in zip(sentences, spelled, scores, right):
        if is_right:  # all that is left out is the end of the sentence, which is nearly sure
            total = sum(word.prior[patterns.index(word.features.tolist())] for word in latents)
            assert 0 <= total + sum(word.log_prob for word in words) - score.log_prob + 1e-5 < 0.01


def test_features_do_not_depend_on_the_batch_and_keep_unknown_characters(sensitive):
    model = api.load(sensitive)
    together = model.features(["I", "", "we wait in", "I"], ["evж, a", "ev", "göl", ""])
    assert [[word.text for word in s] for s in together] == [["evж", ",", "a"], [], ["göl"], []]
    for found, alone in zip(together[0], model.features(["I"], ["evж, a"])[0]):
        np.testing.assert_allclose(found.lemma, alone.lemma, atol=1e-3)


def test_inflect_tries_every_pattern(sensitive):
    model = api.load(sensitive)
    word = model.features(SOURCES[:1], TARGETS[:1])[0][0]
    forms = model.inflect(word)
    assert len(forms) > 1 and sum(form.patterns for form in forms) == 16
    assert forms == sorted(forms, key=lambda form: -form.pattern_log_prob)
    a, b = word.prior.astype(float).clip(SMALLEST_SHAPE, LARGEST_SHAPE)
    above = [(1 - c**a) ** b for c in (1 / 12, 11 / 12)]
    for form in forms:
        (again,) = model.spell([word._replace(features=np.array(form.features))])
        assert again == (form.text, pytest.approx(form.log_prob, abs=1e-3))
        prior = np.where(form.features, above[1], 1 - above[0]).prod()
        assert math.exp(form.pattern_log_prob) == pytest.approx(prior, abs=1e-5)


def test_fixed_features_are_those_that_words_are_spelled_from(sensitive, tmp_path):
    def first_word(*features):
        arguments = "-beam_size 1 -char_beam_size 5 -min_length 1 -max_length 1 -with_score"
        arguments += " -lmm_fix_features"
        return toy.translate(sensitive, tmp_path, SOURCES[:1], *arguments.split(), *features)[0]

    assert first_word(0) == first_word(0, 0, 0, 0) != first_word(1)
    assert first_word("[1,0,", "1,0]") == first_word(1, 0, 1, 0)
    with pytest.raises(InputError, match="takes 1 or 4 values, not 2"):
        first_word(1, 0)
    if toy.stored(sensitive)["opt"].onmt_lmm["model"][
        "lmm_attend_first"
    ]:  # or else the context moves with them
        model = api.load(sensitive)
        word = model.features(SOURCES[:1], TARGETS[:1])[0][0]._replace(features=np.zeros(4))
        assert model.spell([word])[0].text == first_word(0).split("\t")[0]


def test_the_features_inflect(trained):
    model = api.load(trained())
    ((_, verb, _), (_, other, _)) = model.features(
        ["we wait in the lake."] * 2, ["gölde bekledik.", "gölde geldim."]
    )
    assert (verb.features == verb.predicted).all() and (other.predicted == verb.predicted).all()
    assert model.spell([verb._replace(features=other.features)])[0].text == "bekledim"
    forms = model.inflect(verb)
    assert forms[0].text == "bekledik" and forms[0].pattern_log_prob > math.log(0.9)
    assert {"bekledim", "beklediler"} <= {form.text for form in forms}
    assert sum(form.patterns for form in forms) == len(verb.prior)
    (fixed,) = model.translate(["we wait in the lake."], features=other.features)
    assert "bekledim" in fixed and "bekledik" not in fixed
    assert model.translate(["we wait in the lake."], features=[0]) == ["gölde bekle."]


def test_a_model_without_latents_is_refused(bpe, tmp_path):
    toy.train(bpe, tmp_path, decoder_type="hierarchical")
    with pytest.raises(InputError, match="-lmm_fix_features needs"):
        toy.translate(tmp_path / "model_step_2.pt", tmp_path, SOURCES, "-lmm_fix_features", 0)
    with pytest.raises(InputError, match="only a model with -decoder_type lmm"):
        api.load(tmp_path / "model_step_2.pt").features(SOURCES, TARGETS)


def test_the_inflect_command(trained, capsys):
    command = ["inflect", "-model", str(trained()), "-sentence", "we wait in the lake."]
    main([*command, "-word", "2"])
    lines = capsys.readouterr().out.splitlines()
    assert lines[0] == "gölde bekledik." and lines[2].startswith("bekledik: features ")
    assert lines[4].endswith("  bekledik  (-dik)")
    with pytest.raises(SystemExit, match="-word ev is none of: gölde bekledik"):
        main([*command, "-word", "ev"])


@pytest.mark.parametrize("tags", ["N;LOC;SG", "Case=Loc", "+Loc", "N.Loc", "PL", "A3sg", "1"])
def test_tags_are_not_taken_for_a_word_to_inflect_like(tags):
    with pytest.raises(SystemExit, match=r"-like takes one word .* has learnt no tags"):
        main(["inflect", "-model", "lmm.pt", "-sentence", "we wait.", "-like", tags])


def test_markup_has_features_but_no_ending_and_no_forms(trained, tmp_path, capsys):
    source, target = (f'{text} <a href="x">www.a.org</a>' for text in toy.DEV[0])
    main(
        [
            "inflect",
            "-model",
            str(trained()),
            "-sentence",
            source,
            "-translation",
            target,
            "-like",
            "geldim",
        ]
    )
    listed = [line.split(" → ")[0] for line in capsys.readouterr().out.splitlines() if "→" in line]
    assert listed == toy.DEV[0][1][:-1].split()
    src, tgt = (str(toy.write_lines(tmp_path / n, [t])) for n, t in (("s", source), ("t", target)))
    main(["features", "-model", str(trained()), "-src", src, "-tgt", tgt, "-out", str(tmp_path)])
    with open(tmp_path / "features.tsv", encoding="utf-8", newline="") as file:
        assert '<a href="x">' in [row[2] for row in csv.reader(file, "excel-tab")]
    page = (tmp_path / "features.html").read_text("utf-8")
    assert page.count("&lt;a href") == 1 and '<a href="x">' not in page


def treebank():
    for source, target in toy.TRAIN:
        person, verb, place, _, noun = source[:-1].split()
        forms = [*target[:-1].split(), target[-1]]
        lemmas = toy.NOUNS[noun], toy.VERBS[verb], target[-1]
        yield from (f"# text = {target}", f"# text_en = {source}")
        for n, row in enumerate(zip(forms, lemmas, (f"Case={place}", f"Person={person}", "_")), 1):
            yield "{}\t{}\t{}\tX\t_\t{}\t_\t_\t_\t_".format(n, *row)
        yield ""


def test_the_features_command_on_a_treebank(trained, tmp_path, capsys):
    conllu = tmp_path / "toy.conllu.gz"
    conllu.write_bytes(gzip.compress("\n".join(treebank()).encode()))
    main(["features", "-model", str(trained()), "-conllu", str(conllu), "-out", str(tmp_path)])
    assert "Transplant accuracy" in capsys.readouterr().out
    figures = json.loads((tmp_path / "features.json").read_text())
    assert figures["transplants"]["spelled"]["tried"] == 320
    assert figures["transplants"]["by_type"]["tried"] == 5 * 2 + 3 * 6
    assert figures["transplants"]["by_type"]["right"] >= 20
    assert figures["zeroing"]["bleu"].keys() == {"normal", "zeroed"}
    assert [(p["category"], p["words"]) for p in figures["probes"]] == [
        ("Case", 160),
        ("Person", 160),
    ]
    assert "Person=they" in (tmp_path / "features.html").read_text("utf-8")


def test_the_features_command_keeps_text_as_text(trained, tmp_path):
    source = toy.write_lines(tmp_path / "src", ["we", "", "I wait"])
    target = toy.write_lines(tmp_path / "tgt", ['"ev" =1', "", "<script>"])
    files = ["-src", str(source), "-tgt", str(target), "-out", str(tmp_path)]
    main(["features", "-model", str(trained()), *files])
    with open(tmp_path / "features.tsv", encoding="utf-8", newline="") as file:
        header, *rows = csv.reader(file, "excel-tab")
    assert header[:4] == ["line", "position", "word", "f1"] and len(header) == 13
    assert [row[2] for row in rows] == ['"', "ev", '"', "'=", "1", "<", "script", ">"]
    assert rows[6][:2] == ["3", "2"]
    expected = api.load(trained()).features(["I wait"], ["<script>"])[0][1].features
    assert [float(value) for value in rows[6][3:]] == pytest.approx(expected, abs=1e-3)
    assert "<bdi>&lt;</bdi>" in (tmp_path / "features.html").read_text("utf-8")


def test_the_features_command_never_replaces_an_input(tmp_path):
    text = str(toy.write_lines(tmp_path / "features.tsv", ["ev"]))
    with pytest.raises(SystemExit, match="also an input"):
        main(["features", "-model", "lmm.pt", "-src", text, "-tgt", text, "-out", str(tmp_path)])
    assert toy.lines_of(tmp_path / "features.tsv") == ["ev"]
