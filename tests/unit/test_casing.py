"""Capitals and title case, without a model."""

import pytest

from onmt_lmm.inference.casing import Truecaser
from onmt_lmm.inference.source_words import UNKNOWN_COST
from onmt_lmm.text.capitals import Capitals

KNOWN = (
    "a the is in man dog big park riding bike White House I Tom NATO A The ılık This white house"
)
CASER = Truecaser(
    lambda words: [
        KNOWN.split().index(w.strip(".")) if w.strip(".") in KNOWN.split() else UNKNOWN_COST
        for w in words
    ],
    Capitals(),
)


@pytest.mark.parametrize(
    ("sentence", "ordinary", "case"),
    [
        ("A MAN IS RIDING A BIKE.", "A man is riding a bike.", "capitals"),
        ("TOM IS IN NATO ｟ph＃1｠ %s ILIK I", "Tom is in NATO ｟ph＃1｠ %s ılık I", "capitals"),
        ("The Man Is Riding Tom", "The man is riding Tom", "every word"),
        ("The Big Dog in the Park", "The big dog in the park", "title"),
        ("NATO", "NATO", "ordinary"),
        ("Tom Zelda Fitzgerald", "Tom Zelda Fitzgerald", "ordinary"),
        ("This is the White House.", "This is the White House.", "ordinary"),
        ("12 ?", "12 ?", "ordinary"),
    ],
)
def test_capitals_and_titles_become_ordinary_text_and_names_stay(sentence, ordinary, case):
    assert CASER(sentence) == (ordinary, case)


def test_the_translation_gets_the_case_back_but_its_code_does_not():
    text, turkish = (
        "iki kız ve ｟ph＃1｠ {name} %s http://a.b/c",
        Truecaser(list, Capitals(dotted_i=True)),
    )
    assert turkish.restore(text, "capitals") == "İKİ KIZ VE" + text[10:]
    assert CASER.restore(text, "every word") == "Iki Kız Ve" + text[10:]
    assert CASER.restore("v parku a (doma)", "title") == "V Parku a (Doma)"


@pytest.mark.parametrize(
    ("text", "capitals"),
    [
        ("Το μάθημα άρχισε.", "ΤΟ ΜΑΘΗΜΑ ΑΡΧΙΣΕ."),
        ("Ρολόι ή πρωτεΐνη, η άυλη ζωή;", "ΡΟΛΟΪ Ή ΠΡΩΤΕΪΝΗ, Η ΑΫΛΗ ΖΩΗ;"),
        ("Ή ναι, είναι Μάιος (ή όχι)", "Ή ΝΑΙ, ΕΙΝΑΙ ΜΑΪΟΣ (Ή ΟΧΙ)"),
        ("ἐν ἀρχῇ café", "ΕΝ ΑΡΧΗΙ CAFÉ"),
        ("Poblacht na hÉireann, i mBaile", "POBLACHT NA hÉIREANN, I mBAILE"),
        ("Երևան", "ԵՐԵՎԱՆ"),
        ("große 5 µg &amp; iPhone", "GROSSE 5 µG &amp; IPHONE"),
    ],
)
def test_each_script_has_its_own_capitals(text, capitals):
    assert CASER.restore(text, "capitals") == capitals


@pytest.mark.parametrize(
    ("target", "text", "title"),
    [
        (Capitals(), "ένα ǆep iPhone ijazah", "Ένα ǅep iPhone Ijazah"),
        (Capitals(), "კარგი დღე", "კარგი დღე"),
        (Capitals(capital_ij=True), "ijs in IJmuiden", "IJs In IJmuiden"),
        (Capitals(dotted_i=True), "iki ılık", "İki Ilık"),
    ],
)
def test_each_language_has_its_own_title_case(target, text, title):
    assert Truecaser(list, target).restore(text, "every word") == title


def knowing(text, names=None):
    known = text.split()
    return Truecaser(
        lambda words: [5.0 if w.strip(".") in known else UNKNOWN_COST for w in words],
        Capitals(),
        names,
    )


@pytest.mark.parametrize(
    ("capitals", "text"),
    [
        ("ΤΟ ΡΟΛΟΪ ΕΙΝΑΙ ΕΔΩ.", "Το ρολόι είναι εδώ."),
        ("ΕΧΩ ΠΡΩΤΕΪΝΗ Ή ΓΑΛΑ", "Έχω πρωτεΐνη ή γάλα"),
        ("DIE STRASSE MUSS GROß SEIN", "Die Straße muss groß sein"),
        ("HET IJS IN IJMUIDEN", "Het ijs in IJmuiden"),
    ],
)
def test_what_capitals_hide_comes_back_from_the_vocabulary(capitals, text):
    assert knowing(text.strip("."))(capitals) == (text, "capitals")


def test_a_glossarys_acronym_survives_capitals_unless_it_is_an_everyday_word():
    caser = knowing("Call call us or", {"us": "US", "unhcr": "UNHCR"})
    assert caser("CALL US OR UNHCR.") == ("Call us or UNHCR.", "capitals")
    assert caser("US") == ("US", "ordinary")
