"""Glossaries and pipes, without a model."""

import threading

import pytest

from onmt_lmm.errors import InputError
from onmt_lmm.inference.glossary import Forms, Glossary
from onmt_lmm.inference.streams import as_they_arrive
from onmt_lmm.text.paradigms import Paradigms
from onmt_lmm.text.words import join_words, split_words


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
