"""Sentences, case, glossaries and pipes, without a model."""

import threading

import pytest
from hypothesis import given
from hypothesis import strategies as st

from onmt_lmm.errors import InputError
from onmt_lmm.inference.casing import UNKNOWN_COST, Truecaser
from onmt_lmm.inference.glossary import Forms, Glossary
from onmt_lmm.inference.sentences import TextStyle, join_sentences, split_sentences
from onmt_lmm.inference.streams import as_they_arrive
from onmt_lmm.text.files import clean
from onmt_lmm.text.paradigms import Paradigms
from onmt_lmm.text.words import join_words, split_words


@pytest.mark.parametrize(
    "line",
    [
        "Two dogs run.|A woman reads a book.|Children play in the park.",
        "Dr. Smith paid 3.50 at www.a.com/B.html.|Why?",
        "2. Dünya Savaşı bitti.|Tak např. Praha.",
        "Keep ｟a. B｠ whole!|Yahoo! is big.",
        "A MAN RIDES.|A DOG RUNS.",
        "هل أنت هنا؟|نعم أنا هنا.",
        "今天好。|明天也好。",
    ],
)
def test_a_line_is_split_into_its_sentences(line):
    sentences = line.split("|")
    assert split_sentences(join_sentences(sentences), ["např"]) == sentences


@given(st.text('aB.?!" 。1｟｠(', max_size=30).map(clean))
def test_splitting_loses_no_character(line):
    assert "".join(split_sentences(line)).replace(" ", "") == line.replace(" ", "")


def test_the_style_is_learnt_from_the_training_text():
    pairs = [("Byl tam např. Petr 3. Května.", "kız kapıyı")] * 5 + [("Ano. Byl.", "bir")]
    assert TextStyle.learn(pairs * 2 + pairs[:1] * 9, 21) == (False, ["0", "např"], True)
    assert TextStyle.learn([("It runs. He sits.", "il rit")], 1) == (True, [], False)


KNOWN = (
    "a the is in man dog big park riding bike White House I Tom NATO A The ılık This white house"
)
CASER = Truecaser(
    lambda words: [
        KNOWN.split().index(w.strip(".")) if w.strip(".") in KNOWN.split() else UNKNOWN_COST
        for w in words
    ],
    dotted_i=False,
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
    text, turkish = "iki kız ve ｟ph＃1｠ {name} %s http://a.b/c", Truecaser(list, dotted_i=True)
    assert turkish.restore(text, "capitals") == "İKİ KIZ VE" + text[10:]
    assert CASER.restore(text, "every word") == "Iki Kız Ve" + text[10:]
    assert CASER.restore("v parku a (doma)", "title") == "V Parku a (Doma)"


def matched(glossary, sentence):
    return [(m.start, m.end, join_words(m.lemma)) for m in glossary.matches(split_words(sentence))]


def test_a_glossary_as_it_is_saved_matches_the_longest_term(tmp_path):
    text = '\ufeffwine\tvíno\r\n\r\n"red  wine"\tčervené víno\t\r\ndog*\tpes'
    (path := tmp_path / "terms.tsv").write_bytes(text.encode())
    found = matched(Glossary.of(path), "Red wine, dogs, wines and wine.")
    assert found == [(0, 2, "červené víno"), (3, 4, "pes"), (7, 8, "víno")]


@pytest.mark.parametrize(
    ("text", "cause"),
    [("a\tb\nwine,víno", "line 2: not a term, a tab"), ("a\tb\nA\tc", "line 2: A has another")],
)
def test_a_glossary_that_is_ambiguous_is_refused(tmp_path, text, cause):
    (path := tmp_path / "terms.tsv").write_bytes(text.encode())
    with pytest.raises(InputError, match=cause):
        Glossary.of(path)


def test_a_new_lemma_has_the_endings_that_go_with_its_own():
    stems = {"žen": ["a", "y", "ou"], "ryb": ["a", "y", "ou", "ář"], "hrad": ["", "em"]}
    endings = dict.fromkeys(["", "a", "y", "ou", "ář", "em"], "1")
    forms = Forms(Paradigms(stems, endings, {"kočk": 9}, dict.fromkeys(endings, 50)))
    assert forms("kočka") == {"kočka", "kočky", "kočkou"}
    assert forms.is_irregular("psem", "pes") and not forms.is_irregular("psem", "kočka")


def test_a_lemma_has_its_stems_known_forms_and_is_never_chopped():
    stems = {"běž": ["í"], "žen": ["a", ""], "ryb": ["a", ""], "me": ["ch"]}
    stems |= {"hrad": ["", "em"], "les": ["", "em"]}
    endings = dict.fromkeys(["", "a", "í", "et", "ch", "em"], "1")
    forms = Forms(Paradigms(stems, endings, {"běž": 9, "lát": 9}, dict.fromkeys(endings, 50)))
    assert forms("běžet") == {"běžet", "běží"} and forms("mech") == {"mech", "mecha", "mechem"}
    assert "žen" in forms("žena") and "lát" not in forms("láta")


def test_a_pipes_lines_are_given_before_the_next_has_come():
    taken = threading.Event()

    def pipe():
        yield "first"
        assert taken.wait(60)
        yield "second"
        raise InputError("third")

    chunks, seen = as_they_arrive(pipe()), []
    assert next(chunks) == ["first"]
    taken.set()
    with pytest.raises(InputError, match="third"):
        for chunk in chunks:
            seen += chunk
    assert seen == ["second"]
