"""Mending translations that lack what their source has verbatim."""

from itertools import chain

import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from onmt_lmm.inference.verbatim import Verbatim
from onmt_lmm.search.goals import Hypothesis
from onmt_lmm.text.copyable import Copyable, split_around
from onmt_lmm.text.inventory import Inventory
from onmt_lmm.text.words import join_words

ASCII = Inventory.of(map(chr, range(33, 127)))


def mended(source, translation, given=0):
    """A word attends to the source's word with its letters in the other case."""
    tokens = [word.text for word in split_around(source, Copyable.of(source, ["x"], ASCII).extra)]
    text = Copyable.of(source, tokens, ASCII)
    inventory, words = ASCII.extended(text.extra), split_around(translation, text.extra)
    paid = [torch.tensor([float(t.lower() == w.text.lower()) for t in tokens]) for w in words]
    found = Hypothesis((*map(inventory.spell, words),), 0, 0, (*paid, torch.zeros(len(tokens))))
    verbatim = Verbatim.of(text, ASCII)
    spelled = verbatim.mended(found, given) if verbatim else found.words
    return join_words(inventory.read(chain(*spelled)))


@pytest.mark.parametrize(
    ("source", "translation", "expected"),
    [
        ("aa {0} bb.", "AA BB.", "AA {0} BB."),
        ("aa bb www.x.org/y.", "AA BB.", "AA BB www.x.org/y."),
        ("%s aa %s bb", "%s AA BB", "%s AA %s BB"),
        ("aa {0} bb", "AA {0} BB {0}", "AA {0} BB"),
        ("aa <b>bb</b> cc.", "AA <b>BB CC.", "AA <b>BB</b> CC."),
        ("aa <b>bb</b> cc.", "AA BB</b> CC.", "AA <b>BB</b> CC."),
        ("aa <b>bb</b> cc.", "AA BB CC.", "AA <b>BB</b> CC."),
        ("aa <b>bb</b> cc", "AA</b> BB <b>CC", "AA <b>BB</b> CC"),
        ("<b><i>aa</i></b>", "<b><i>AA</b></i>", "<b><i>AA</i></b>"),
        ("<b>aa</b> <i>bb</i>", "<i>BB</i> <b>AA", "<i>BB</i> <b>AA</b>"),
        ("aa</b> bb <b>cc", "AA <b>BB</b> CC", "AA</b> BB <b>CC"),
        ("｟bpt＃1｠aa｟ept＃1｠ bb", "｟bpt＃1｠AA BB", "｟bpt＃1｠AA｟ept＃1｠ BB"),
        ("｟1｠ aa ｟/1｠ bb", "｟/1｠ AA ｟1｠ BB", "｟1｠ AA ｟/1｠ BB"),
        ("call 55 0000 0000 12.", "CALL 55 0000 12.", "CALL 55 0000 0000 12."),
        ("call 55 0000 0000 12.", "CALL 55 0000'de.", "CALL 55 0000 0000 12'de."),
        ("aa <b>bb</b> cc", "XX YY", "<b>XX</b> YY"),
        ("pay 12 34 12 34 now", "PAY 12 34 NOW", "PAY 12 34 12 34 NOW"),
        ("See Walla Walla.", "SEE (Walla).", "SEE (Walla Walla)."),
        ("in Walla Walla.", "Walla'da.", "Walla Walla'da."),
    ],
)
def test_what_is_missing_or_misplaced_is_mended(source, translation, expected):
    assert mended(source, translation) == expected


@pytest.mark.parametrize(
    ("source", "translation"),
    [
        ("{0} aa {1}", "{1} AA {0}"),
        ("<p><b>aa</b> <i>bb</i></p>", "<p><i>BB</i> <b>AA</b></p>"),
        ("aa<br>bb <b>cc</b>", "<b>CC</b> AA<br>BB"),
        ("pay 3 000 000 now", "PAY 3,000,000 NOW"),
        ("pay 3 000 000 now", "PAY 3 million NOW"),
        ("in Walla Walla", "IN Walla-Walla"),
        ("pay 10 10 times", "PAY 99 TIMES"),
        ("pay 10 10 times", "PAY 10 TIMES 10"),
        ("he had had it", "HE had IT"),
    ],
)
def test_a_translation_that_will_do_is_left_alone(source, translation):
    assert mended(source, translation) == translation


def test_a_given_start_stays():
    assert mended("<b>aa</b> {0} bb", "<b>BB AA", 3) == "<b>BB AA</b> {0}"


PIECES = ["<b>", "</b>", "<b>", "</b>", "<i>", "</i>", "{0}", "AA", "BB", "CC"]


@given(st.lists(st.sampled_from(PIECES), min_size=1, max_size=12))
def test_any_translation_comes_out_whole_and_well_nested(pieces):
    found = mended("<b> aa <i> bb </i> </b> {0} <b> cc </b>", " ".join(pieces)).split()
    assert sorted(p for p in found if not p.isalpha()) == sorted(PIECES[:7])
    assert [*filter(str.isalpha, found)] == [*filter(str.isalpha, pieces)]
    opened = []
    for tag in (piece for piece in found if piece[0] == "<"):
        if tag[1] == "/":
            assert opened.pop() == tag.replace("/", "")
        else:
            opened.append(tag)
