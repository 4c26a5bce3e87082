"""Where a missing term is put, with a scripted search in the place of a model."""

from itertools import cycle
from unittest.mock import patch

import pytest
import torch

from onmt_lmm.inference import terms
from onmt_lmm.inference.forms import Forms
from onmt_lmm.inference.terms import Term, search_with_terms
from onmt_lmm.search.goals import Goal, Hypothesis
from onmt_lmm.text.inventory import Inventory
from onmt_lmm.text.paradigms import Paradigms
from onmt_lmm.text.words import Word

INVENTORY = Inventory.of("abcdefghijklmnopqrstuvwxyzCP")


TERM = Term(slice(1, 2), [Word("chrt")], Forms(Paradigms({}, {"": "1"}, {}, {"": 1})))


def hypothesis(text, log_prob, attending=()):
    """All words but those that are attending to the term pay it alike."""
    words = tuple(INVENTORY.spell(Word(word)) for word in text.split())
    paid = [0.9 if word in attending else 0.5 for word in [*text.split(), ""]]
    return Hypothesis(words, log_prob, log_prob, tuple(torch.tensor([1 - x, x]) for x in paid))


def with_term(free, search_one):
    ((best,),) = search_with_terms(
        lambda _, goals: [*map(search_one, goals)], [[free]], [Goal()], [[TERM]], [INVENTORY]
    )
    return " ".join(word.text for each in best.words for word in INVENTORY.read(each))


@pytest.mark.parametrize(("lead", "expected"), [(1, "velky chrt"), (10, "chrt velky pes")])
def test_a_term_replaces_a_word_unless_adding_one_is_far_likelier(lead, expected):
    by_place = {
        0: [hypothesis("chrt velky pes", lead - 12)],
        1: [hypothesis("velky chrt", -12)],
        2: [],
    }
    free = hypothesis("velky pes", -1)
    assert with_term(free, lambda goal: by_place[len(goal.start) - 1]) == expected


@pytest.mark.parametrize(
    ("anew", "expected"),
    [
        ("velky chrt bezel", "velky chrt bezel"),
        ("velky chrt pes bezi", "velky chrt bezi"),
        ("velky chrt hafan bezi", "velky chrt bezi"),
    ],
)
def test_the_models_own_word_gives_way_however_sure_it_is_and_does_not_come_back(anew, expected):
    free = hypothesis("velky pes bezi", -0.1, attending=["pes"])

    def search_one(goal):
        if goal.start[-1] == free.words[-1]:
            return [hypothesis("velky chrt bezi", -50)]
        if len(goal.start) == 2:
            return [hypothesis(anew, -40, attending=["hafan"])]
        return [hypothesis("chrt velky pes bezi", -5)]

    assert with_term(free, search_one) == expected


def aligned(text):
    """Each word attends to the source's position at its own place."""
    words = tuple(INVENTORY.spell(Word(word)) for word in text.split())
    return Hypothesis(words, -1.0, -1.0, (*torch.eye(len(words) + 1),))


def searched(free, lemmas, source=""):
    """With a model that writes each lemma as it is, and after it what it had written before."""
    calls, old = [], free.split()

    def search(_, goals):
        calls.append(goals)
        starts = ([INVENTORY.read(word)[0].text for word in goal.start] for goal in goals)
        return [[aligned(" ".join(start + old[len(start) :]))] for start in starts]

    given = [Term(slice(at, at + 1), [Word(w)], TERM.forms, source) for at, w in lemmas.items()]
    with patch.object(terms, "OneOf", max):
        ((best,),) = search_with_terms(search, [[aligned(free)]], [Goal()], [given], [INVENTORY])
    return " ".join(INVENTORY.read(word)[0].text for word in best.words), calls


def test_a_plausible_form_of_the_lemma_is_left_alone():
    assert searched("stuora viessodoalus lea", {1: "viessodoallu"})[1] == []
    assert searched("a b c d e viessodoalus", {0: "viessodoallu"})[1] == []


def test_a_copy_of_the_source_is_replaced_however_like_the_lemma_it_is():
    assert searched("to doctor", {1: "doktor"})[1] == []
    assert searched("to doctor", {1: "doktor"}, source="Doctor")[0] == "to doktor"
    assert searched("to je doctor", {0: "doktor"}, source="Doctor")[0] == "to je doktor"


def test_a_term_that_starts_the_sentence_takes_its_capital():
    assert searched("Pes a pes", {0: "chrt", 2: "chrt"})[0] == "Chrt a chrt"


def test_each_use_of_a_term_needs_its_own_word():
    assert searched("pes a chrt", {0: "chrt", 2: "chrt"})[0] == "chrt a chrt"


@pytest.mark.parametrize(("pairs", "rounds"), [(1, 1), (3, 3), (4, 1), (300, 1)])
def test_any_number_of_terms_takes_a_few_searches(pairs, rounds):
    lemmas = dict(zip(range(1, 2 * pairs, 2), cycle(["chrt", "ohar"])))
    text, calls = searched("velky pes " * pairs, lemmas)
    assert text == " ".join(f"velky {lemma}" for lemma in lemmas.values())
    assert len(calls) == rounds and max(map(len, calls)) <= 2
