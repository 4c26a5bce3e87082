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


def hypothesis(text, log_prob):
    """Every word attends alike, so attention favours no place."""
    words = tuple(INVENTORY.spell(Word(word)) for word in text.split())
    return Hypothesis(words, log_prob, log_prob, (torch.full((2,), 0.5),) * (len(words) + 1))


@pytest.mark.parametrize(("lead", "expected"), [(1, "velky chrt"), (10, "chrt velky pes")])
def test_a_term_replaces_a_word_unless_adding_one_is_far_likelier(lead, expected):
    by_place = {
        0: [hypothesis("chrt velky pes", lead - 12)],
        1: [hypothesis("velky chrt", -12)],
        2: [],
    }
    term = Term(slice(1, 2), [Word("chrt")], Forms(Paradigms({}, {"": "1"}, {}, {"": 1})))
    ((best,),) = search_with_terms(
        lambda _, goals: [by_place[len(goal.start) - 1] for goal in goals],
        [[hypothesis("velky pes", -1)]],
        [Goal()],
        [[term]],
        [INVENTORY],
    )
    assert best.words == hypothesis(expected, 0).words
