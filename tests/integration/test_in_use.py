"""A model in use: text as it comes, terms, looking inside, and all of it from Python."""

from pathlib import Path

import pytest
import torch

from onmt_lmm import api
from onmt_lmm.cli import main
from onmt_lmm.errors import InputError
from tests import toy

SOURCES, TARGETS = map(list, zip(*toy.DEV))
LINES = ["I come in the house.", "I wait from the lake!"]


@pytest.fixture(scope="module")
def model(trained):
    return api.load(trained())


@pytest.mark.parametrize("system", ["-decoder_type lmm", "-decoder_type stacked_gru"])
def test_the_sentences_of_a_line_are_translated_alone(trained, tmp_path, system):
    model = api.load(trained(system))
    (first, second), (both,) = (model.translate(x, n_best=3) for x in (LINES, [" ".join(LINES)]))
    sums = sorted((a.score + b.score, f"{a.text} {b.text}") for a in first for b in second)[::-1]
    assert [each.text for each in both] == [text for _, text in sums[:3]]
    assert [each.score for each in both] == pytest.approx([s for s, _ in sums[:3]], abs=1e-4)
    lines = [" ".join(LINES), "", LINES[0]]
    assert toy.translate(trained(system), tmp_path, lines, "-attn_debug") == [
        both[0].text,
        "",
        first[0].text,
    ]
    assert model.translate(lines[:1], split_sentences=False) != [both[0].text]


def test_a_model_that_was_trained_on_such_lines_gets_them_whole(bpe, tmp_path):
    files = {"path_src": str(toy.write_lines(tmp_path / "s", [" ".join(LINES)]))}
    files["path_tgt"] = str(toy.write_lines(tmp_path / "t", ["evde."]))
    toy.train(bpe, tmp_path, "-decoder_type", "lmm", data={"c": files}, train_steps=40)
    model = api.load(tmp_path / "model_step_40.pt")
    assert model.translate([" ".join(LINES)]) == ["evde."]
    assert model.translate([" ".join(LINES)], split_sentences=True) != ["evde."]


def test_capitals_and_title_case_come_back_as_they_were():
    model, lines = api.load(toy.FORMAT_1), ["I COME FROM THE LAKE.", "I Come From The Lake."]
    assert model.translate(["I come from the lake.", *lines]) == [
        *("gölden geldim.", "GÖLDEN GELDIM.", "Gölden Geldim.")
    ]
    assert not model.translate(lines, recase=False)[0].isupper()


def test_a_term_is_used_in_the_form_that_the_sentence_needs(tmp_path):
    """The model is a stored one: where a toy model attends differs with the CPU that trains it."""
    model = api.load(toy.FORMAT_1)
    sources = ["we wait in the house.", "I come from the house!", "I come in the lake."]
    terms = toy.write_lines(tmp_path / "terms", ["house\tgölde"])
    expected = ["gölde bekledik.", "gölden geldim!", "gölde geldim."]
    assert toy.translate(toy.FORMAT_1, tmp_path, sources, "-terms", terms) == expected
    two = {"house": "bahçede", "come": "güldim"}
    (best,) = model.translate(["they come from the house."], terms=two, n_best=2)
    assert best[0].text == "bahçeden güldiler."
    assert all("bahçe" in each.text and "gül" in each.text for each in best if each.text)
    assert model.translate(SOURCES, terms={"house": "evde"}) == model.translate(SOURCES)


def test_a_terms_score_is_that_of_forcing(model):
    source = ["we wait in the house."]
    ((best,),) = model.translate(source, terms={"house": "şehirde"}, n_best=1)
    assert best.text == "şehirde bekledik."
    symbols = len(best.text) + 4  # two more word ends, the mark's joiner and the sentence's end
    assert best.score * symbols == pytest.approx(model.score(source, [best.text])[0].log_prob, 1e-3)


def test_terms_that_cannot_be_used_are_refused(model, trained):
    with pytest.raises(InputError, match="the lemma дом has a character"):
        model.translate(LINES, terms={"house": "дом"})
    with pytest.raises(InputError, match="-terms needs a model with -decoder_type lmm"):
        api.load(trained("-decoder_type stacked_gru")).translate(LINES, terms={"house": "ev"})


def test_an_iterator_is_streamed(model):
    lines = iter(SOURCES)
    found = model.translate(lines, batch_size=2)
    first = next(found)
    assert lines.__length_hint__() == 18 and [first, *found] == model.translate(SOURCES)
    with pytest.raises(TypeError, match="no option output"):
        model.translate(SOURCES, output="x")


def test_a_model_says_what_it_is_and_writes_its_subword_models(model, bpe, trained, tmp_path):
    info, saved = model.info, toy.stored(trained())
    assert (info.format, info.decoder, info.languages, info.tags) == (3, "lmm", [(None, None)], [])
    assert (
        info.sizes["tgt_vocab_size"] == len(saved["vocab"]["tgt"])
        and info.sizes["dec_hid_size"] == 48
    )
    assert api.load(toy.FORMAT_1).info.format == 1
    saved["opt"].data["corpus_1"] |= {"path_src": "a/train.en.gz", "tgt_lang": "tr"}
    torch.save(saved, tmp_path / "named.pt")
    assert api.load(tmp_path / "named.pt").info.languages[0] == ("en", "tr")
    ((name, path),) = model.write_subword_models(tmp_path / "new").items()
    assert name == "src_subword_model" and path.read_bytes() == Path(bpe[name]).read_bytes()


def test_a_word_takes_the_form_of_another(trained, capsys):
    line = ["inflect", "-model", str(trained()), "-sentence", LINES[0], "-word", "geldim"]
    main([*line, "-like", "bekledik"])
    assert capsys.readouterr().out.splitlines()[-1] == "geldim → geldik"
    main(line)
    assert "geldik  (-dik)" in capsys.readouterr().out


def test_the_induced_paradigms_are_listed(trained, capsys):
    main(["paradigms", "-model", str(trained())])
    (verbs,) = (line for line in capsys.readouterr().out.splitlines() if "bekle" in line)
    assert {"3", "-dim", "-dik", "-diler"} <= {*verbs.split()} and "gel" in verbs
