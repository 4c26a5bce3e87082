"""A number from 0 to 1 for each word and sentence."""

from itertools import compress

import numpy as np
import pytest

from onmt_lmm.api import load
from onmt_lmm.data.lengths import LengthLimit
from onmt_lmm.inference.confidence import _completeness, _confidences, _of_sentence, _untranslated
from onmt_lmm.text.words import split_words
from tests import toy

SOURCES = [source for source, _ in toy.DEV]


@pytest.mark.parametrize("decoder", ["lmm", "rnn"])
def test_each_word_has_one_and_nonsense_has_the_lowest(trained, decoder):
    model = load(trained(f"-decoder_type {decoder}"))
    sources = [*SOURCES, "Hedgel nidel wede.", "", "WE WAIT IN THE CITY."]
    *known, nonsense, blank, capitals = rated = model.rate(sources)
    assert [each.text for each in rated] == model.translate(sources)
    for each in rated:
        assert "".join(word.text for word in each.words) == each.text
        assert all(0 <= part.confidence <= 1 for part in (each, *each.words))
    assert nonsense.confidence < sorted(each.confidence for each in known)[2]
    assert not blank.words and capitals.text.isupper() and capitals.confidence > 0.7


@pytest.mark.parametrize("decoder", ["lmm", "rnn"])
def test_the_units_add_up_to_the_score(trained, decoder):
    text = load(trained(f"-decoder_type {decoder}"))._translator.text
    pairs = [*toy.DEV[:3], (SOURCES[0], "ev"), (SOURCES[1], "göl ev ev geldik, bekledim")]
    units = text.each(text.tagged(pairs), lambda batch, _: text.search.unit_log_probs(batch))
    expected = [each.log_prob for each in text.score(pairs)]
    assert [*map(sum, units)] == pytest.approx(expected, abs=1e-3)


def test_a_wrong_word_is_the_doubtful_one(trained):
    model, source = load(trained()), "we wait in the house."
    (right,), (wrong,) = model.rate([source]), model.rate([source], ["evde geldiler"])
    assert (right.text, wrong.text) == ("evde bekledik.", "evde geldiler.")
    first, second, _ = (word.confidence for word in wrong.words)
    assert second < 0.4 < first and wrong.confidence < right.confidence


def test_subwords_count_for_their_own_word_and_a_tag_for_none():
    units = [("to_tr", -9.0), ("ev", 0.0), ("de", 0.0), ("g", -1.0), ("el", -1.0), ("", 0.0)]
    first, second = _confidences(split_words("evde gel"), units)
    assert first == 1 and 0 < second < 0.5


def test_a_copied_word_is_doubted_unless_it_is_a_name(trained):
    source = "we wait for Hedgel and @nidel in the wedel at www.redel.org."
    words = split_words("Hedgel nidel wedel redel bahçede bekledik.")
    copied = _untranslated(load(trained())._translator.text, source, words)
    assert [word.text for word in compress(words, copied)] == ["wedel"]


def test_a_sentence_of_copies_is_doubted_however_sure_the_model_is():
    words, sure = split_words("Hedgel nidel wedel redel."), np.ones(5)
    assert _of_sentence(words, sure, np.array([0, 1, 1, 1, 0], bool)) < 0.25
    assert _of_sentence(words, sure, np.array([0, 0, 1, 0, 0], bool)) > 0.85


def test_a_translation_that_leaves_much_out_is_doubted():
    usual = LengthLimit.learn({(20, 20): 1})
    assert (
        _completeness(usual, "a" * 40, "b" * 32) == 1 > 2 * _completeness(usual, "a" * 40, "b" * 9)
    )
    assert _completeness(LengthLimit(), "a" * 40, "b") == 1


def test_a_line_is_rated_sentence_by_sentence(trained):
    sentences = ["I wait in the house.", "I come from the lake!"]
    first, second, both = load(trained()).rate([*sentences, " ".join(sentences)])
    assert "".join(word.text for word in both.words) == both.text == f"{first.text} {second.text}"
    expected = [word.confidence for word in (*first.words, *second.words)]
    assert [word.confidence for word in both.words] == pytest.approx(expected, abs=1e-3)
