"""Where a missing term is put, with a scripted search in the place of a model."""

import pytest
import torch

from onmt_lmm.inference.glossary import Forms
from onmt_lmm.inference.terms import Term, search_with_terms
from onmt_lmm.search.word_beam import Goal, Hypothesis
from onmt_lmm.text.inventory import Inventory
from onmt_lmm.text.paradigms import Paradigms
from onmt_lmm.text.words import Word

INVENTORY = Inventory.of("abcdefghijklmnopqrstuvwxyz")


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
