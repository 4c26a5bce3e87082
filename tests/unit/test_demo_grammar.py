"""The demo's Turkish is right, and its held-out forms are held out."""

from collections import Counter
from itertools import product

import pytest

from onmt_lmm.demo import grammar, showcase
from onmt_lmm.demo.wordlist import ACTIVITIES, PLACES, Noun, Verb
from onmt_lmm.text.allomorphs import Allomorphs
from onmt_lmm.text.paradigms import Paradigms, TextSample

COME, READ = Verb("come", "came", "coming", "gel"), Verb("read", "read", "reading", "oku")
WAIT, RUN = Verb("wait", "waited", "waiting", "bekle"), Verb("run", "ran", "running", "koş")


@pytest.mark.parametrize(
    ("stem", "cell", "expected"),
    [
        ("ev", ("from", "our", True), "evlerimizden"),
        ("okul", ("to", "my", False), "okuluma"),
        ("oda", ("to", "the", False), "odaya"),
        ("oda", ("in", "your", False), "odanda"),
        ("göl", ("in", "our", False), "gölümüzde"),
        ("sokak", ("in", "the", False), "sokakta"),
        ("sokak", ("to", "the", False), "sokağa"),
        ("park", ("to", "the", False), "parka"),
        ("kitap", ("", "the", False), "kitabı"),
        ("ütü", ("", "the", False), "ütüyü"),
    ],
)
def test_nouns(stem, cell, expected):
    assert grammar.decline(Noun("thing", stem), *cell).turkish == expected


@pytest.mark.parametrize(
    ("verb", "cell", "expected"),
    [
        (COME, ("we", "past", False), ("we came", "geldik")),
        (COME, ("I", "future", True), ("I will not come", "gelmeyeceğim")),
        (COME, ("she", "present", True), ("she is not coming", "gelmiyor")),
        (READ, ("they", "future", False), ("they will read", "okuyacaklar")),
        (READ, ("you", "present", False), ("you are reading", "okuyorsun")),
        (WAIT, ("I", "present", False), ("I am waiting", "bekliyorum")),
        (RUN, ("you", "past", False), ("you ran", "koştun")),
        (RUN, ("I", "past", True), ("I did not run", "koşmadım")),
    ],
)
def test_verbs(verb, cell, expected):
    assert grammar.conjugate(verb, *cell) == expected


def test_names_keep_their_letters_and_counted_nouns_are_singular():
    assert grammar.named("Bursa", "to") == ("to Bursa", "Bursa'ya")
    assert grammar.named("Konak", "") == ("Konak", "Konak'ı")
    assert grammar.named("Tokat", "from") == ("from Tokat", "Tokat'tan")
    assert grammar.counted(4413, Noun("book", "kitap")) == ("4413 books", "4413 kitap")


def test_a_sentence_ends_in_its_verb_and_starts_with_a_turkish_capital():
    where = grammar.decline(Noun("station", "istasyon"), "in", "the", False)
    pair = grammar.sentence(grammar.conjugate(WAIT, "we", "past", False), where)
    assert pair == ("We waited in the station.", "İstasyonda bekledik.")


def test_the_test_set_needs_each_kind_of_word_that_training_lacks():
    corpus = grammar.corpus(1)
    sources = [source for text in corpus.values() for source in text.sources]
    assert len(set(sources)) == len(sources)
    seen = showcase.forms(corpus["train"].targets)
    kinds = Counter(map(grammar.kind_of, showcase.forms(corpus["test"].targets).keys() - seen))
    assert all(kinds[kind] >= 10 for kind in grammar.KINDS), kinds
    assert grammar.corpus(1) == corpus != grammar.corpus(2)


def test_each_of_the_demos_lemmas_gets_the_pattern_of_its_right_form():
    """The past tense's shapes have patterns of their own, since English has no word for it."""
    text = grammar.corpus(1)["train"]
    paradigms = Paradigms.learn(TextSample.of(zip(text.sources, text.targets), len(text)), 10)
    allomorphs, moved = Allomorphs(paradigms), 0
    for cells, words in ((showcase.NOUN_FORMS, PLACES), (showcase.VERB_FORMS, ACTIVITIES)):
        for cell, word in product(cells, words[1:5]):
            given, right = (paradigms.analyse(cell(w).turkish).affix for w in (words[0], word))
            fitted = allomorphs.fitting(given, cells[0](word).turkish)
            assert paradigms.classes[fitted] == paradigms.classes[right]
            moved += paradigms.classes[fitted] != paradigms.classes[given]
    assert moved
