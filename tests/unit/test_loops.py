import numpy as np
import pytest

from onmt_lmm.data.batches import Pair
from onmt_lmm.inference.searches import Limits
from onmt_lmm.search.loops import LONGEST_PHRASE, Repeats, closing_loops, most_in_a_row
from onmt_lmm.text.copyable import Copyable
from onmt_lmm.text.inventory import Inventory
from onmt_lmm.text.words import Word

INVENTORY = Inventory.of("abcdefghijklmnopqrstuvwxyz.,")
URL = "https://example.org/a"


@pytest.mark.parametrize(
    ("units", "times"),
    [("", 1), ("abcab", 1), ("abba", 2), ("xabababay", 3), ("aabaabaab", 3), ("abxabyab", 1)],
)
def test_a_sources_repeats_are_counted_only_in_a_row(units, times):
    assert most_in_a_row(units) == times


@pytest.mark.parametrize("size", [1, 2, 5, LONGEST_PHRASE])
@pytest.mark.parametrize(("in_source", "extra"), [(1, 0), (1, 2), (4, 2)])
def test_a_loop_is_found_at_the_word_that_completes_one_repeat_too_many(size, in_source, extra):
    words = ((99,), *[(n,) for n in range(size)] * (in_source + extra + 1))
    found = [Repeats(in_source).passed(words[:n], word, extra) for n, word in enumerate(words)]
    assert found == [False] * (len(words) - 1) + [True]


@pytest.mark.parametrize("length", [0, 1, 2, 5, 11])
def test_flat_search_finds_the_same_loops(length):
    chance = np.random.default_rng(length)
    emitted, times = chance.integers(2, size=(200, length)), chance.integers(2, 5, 200)
    expected = {
        (row, unit)
        for row, units in enumerate(emitted.tolist())
        for unit in (0, 1)
        if Repeats(times[row] - 1).passed((*zip(units),), (unit,), 0)
    }
    assert {*zip(*closing_loops(emitted, times, LONGEST_PHRASE))} == expected
    assert bool(expected) == (length > 0)


@pytest.mark.parametrize("times", [1, 2])
def test_a_span_may_be_written_as_often_as_the_source_has_it(times):
    source = f"see {URL} , " * times
    text = Copyable.of(source.strip(), source.split(), INVENTORY)
    repeats = Limits(None).goal(Pair(0, [source.split()], None, 0, text=text), 3).repeats
    own = INVENTORY.extended(text.extra)
    url, joined, other = map(own.spell, (Word(URL), Word(URL, True), Word("see")))
    assert repeats.in_a_row == times
    assert not repeats.passed((url, other) * (times - 1), url, 100)
    assert not repeats.passed((url, other) * times, other, 100)
    assert repeats.passed((url, other) * times, joined, 100)
    assert repeats.passed((), url[:1] * times + url, 100)
