"""Inducing stems, endings and patterns, on an invented language with vowel harmony."""

import itertools
import json
import random
from collections import Counter
from dataclasses import asdict

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from onmt_lmm.text import paradigms as module
from onmt_lmm.text.inflector import Inflector
from onmt_lmm.text.inventory import END_OF_SENTENCE, END_OF_WORD, UNKNOWN, Inventory
from onmt_lmm.text.paradigms import Paradigms, TextSample, inflected
from onmt_lmm.text.rare import COMMON
from onmt_lmm.text.words import Word, lower_initial, split_words

MEANINGS = {"": "", "in": "dA", "from": "tAn", "many": "lAr", "many in": "lArdA", "my": "Am"}
_CHANCE = random.Random(0)
STEMS = [
    "".join(_CHANCE.choice("bcfghjkpsvyz") + vowel for _ in range(2)) + _CHANCE.choice("bcfghjkp")
    for vowel in "ae" * 60
]
NEW_STEM = "zozak"


def form(stem, meaning):
    return stem + MEANINGS[meaning].replace("A", stem[-2])


# Each stem lacks one form, so that there are unseen words of known stems.
HELD_OUT = dict(zip(STEMS, itertools.cycle([*MEANINGS][1:])))
PAIRS = [
    (f"{meaning} thing{number}.", form(stem, meaning).capitalize() + ".")
    for number, stem in enumerate(STEMS)
    for meaning in MEANINGS
    if meaning != HELD_OUT[stem]
]


def learnt(pairs=PAIRS, features=10):
    pairs = [*pairs] * COMMON
    return Paradigms.learn(TextSample.of(pairs, len(pairs)), features)


@pytest.fixture(scope="module")
def paradigms():
    return learnt()


def test_words_seen_or_not_are_cut_at_their_stems(paradigms):
    for stem, meaning in itertools.product([*STEMS, NEW_STEM], MEANINGS):
        word = form(stem, meaning)
        assert paradigms.analyse(word) == paradigms.analyse(word.capitalize())
        assert paradigms.analyse(word).stem == stem


def test_an_endings_forms_share_a_pattern_that_no_other_ending_has(paradigms):
    affixes = [{paradigms.analyse(form(s, meaning)).affix for s in STEMS} for meaning in MEANINGS]
    found = [{*map(paradigms.classes.get, each)} for each in affixes]
    assert found[0] == {0} and [*map(len, found)] == [1] * 6 and len(set.union(*found)) == 6
    assert len({*map(tuple, paradigms.patterns)}) == 7 and paradigms.patterns[-1] == [0] * 10


@pytest.mark.parametrize("features", [1, 2, 20])
def test_the_patterns_fit_the_features(features):
    patterns = learnt(features=features).patterns
    assert {len(pattern) for pattern in patterns} == {features}
    assert len(patterns) == min(7, 2**features)


def test_it_is_stored_as_plain_data(paradigms):
    again = Paradigms(**json.loads(json.dumps(asdict(paradigms))))
    words = [form(stem, meaning) for stem in (*STEMS, NEW_STEM) for meaning in MEANINGS]
    assert again.patterns == paradigms.patterns
    assert [*map(again.analyse, words)] == [*map(paradigms.analyse, words)]


def test_a_large_corpus_is_sampled_from_end_to_end(monkeypatch):
    monkeypatch.setattr(module, "_MOST_PAIRS", 10)
    sample = TextSample.of([("x", str(1000 + n)) for n in range(100)], 100)
    assert [*sample.counts] == [str(1000 + n) for n in range(0, 100, 10)]


def test_a_rare_word_is_listed_only_for_training():
    pairs = [
        *PAIRS * COMMON,
        *[("in it", form(NEW_STEM, "in")), ("from it", form(NEW_STEM, "from"))],
    ]
    sample = TextSample.of(pairs, len(pairs))
    stored = Paradigms.learn(sample, 10)
    assert NEW_STEM not in json.dumps(asdict(stored), ensure_ascii=False)
    assert len(stored.with_words(sample).forms(NEW_STEM)) == 2


TEXT = st.text("abıİ'-1ж .", min_size=1, max_size=30).filter(str.strip)


@settings(max_examples=40)
@given(st.lists(st.tuples(TEXT, TEXT), min_size=1, max_size=12), TEXT)
def test_any_text_gives_every_word_a_stem_and_a_pattern(pairs, other):
    paradigms = learnt(pairs, 3)
    for word in split_words(f"{other} {pairs[0][1]}"):
        stem, affix = paradigms.analyse(word.text)
        assert stem and inflected(stem, affix) == lower_initial(word.text)
        assert (paradigms.classes[affix] == 0) == (affix == "")


def test_a_word_that_can_be_cut_in_two_good_ways_has_a_rival():
    endings = {"": "001", "a": "010", "ka": "100", "ška": "110"}
    paradigms = Paradigms({}, endings, {"lišk": 4, "liš": 4, "žen": 9}, dict.fromkeys(endings, 50))
    rival, share = paradigms.rival("liška")
    assert {paradigms.analyse("liška"), rival} == {("lišk", "a"), ("liš", "ka")} and 0 < share <= 1
    assert paradigms.rival("žena") is None


def test_another_form_keeps_the_stem_its_capital_and_its_joiners(paradigms):
    inventory = Inventory.of("".join(target for _, target in PAIRS))
    inflector, chance, stem = Inflector(paradigms, inventory), random.Random(0), STEMS[0]

    def spelled(meaning):
        return inventory.spell(Word(form(stem, meaning).capitalize(), joins_left=True))

    found = Counter(inflector.other_form(spelled("from"), chance) for _ in range(200))
    assert set(found) == {spelled(each) for each in MEANINGS if each not in ("from", "in")}
    assert inflector.stem(spelled("many in")) == spelled("")
    for word in (inventory.spell(Word(".")), (END_OF_SENTENCE,), (UNKNOWN, END_OF_WORD)):
        assert (inflector.pattern(word), inflector.other_form(word, chance)) == (0, None)
