import numpy as np
import pytest
import torch

from onmt_lmm.data.batches import Pair
from onmt_lmm.inference.searches import Limits
from onmt_lmm.search.loops import LONGEST_PHRASE, Blocking, Repeats, closing_loops, most_in_a_row
from onmt_lmm.text.copyable import Copyable
from onmt_lmm.text.inventory import Inventory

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
    units = [99, *[*range(size)] * (in_source + extra + 1)]
    found = [unit in closed(units[:n], in_source + extra) for n, unit in enumerate(units) if n]
    assert found == [False] * (len(units) - 2) + [True]


def closed(units, times, **more):
    latest = torch.tensor(units[::-1])
    loops = closing_loops(latest, torch.tensor(times), **more)
    return {*latest[: len(loops)][loops].tolist()}


@pytest.mark.parametrize("least", [0, 5])
@pytest.mark.parametrize("length", [1, 2, 5, 11])
def test_loops_equal_their_definition(length, least):
    chance = np.random.default_rng(length)
    for units, times in zip(
        chance.integers(2, size=(200, length)).tolist(), chance.integers(1, 4, 200)
    ):
        expected = {
            longer[-1]
            for longer in ([*units, 0], [*units, 1])
            for size in range(1, length + 1)
            for run in range(max(size * (times + 1), least + 1), length + 2)
            if longer[-run:-size] == longer[size - run :]
        }
        assert closed(units, times, least=least) == expected


def test_the_count_of_repeats_equals_its_definition():
    for units in np.random.default_rng(0).integers(3, size=(300, 9)).tolist():
        places = [(at, size, n) for at in range(9) for size in range(1, 5) for n in range(1, 10)]
        runs = (
            n
            for at, size, n in places
            if at + size * n <= 9 and units[at : at + size * n] == units[at : at + size] * n
        )
        assert most_in_a_row(units) == max(runs)


@pytest.mark.parametrize("n", [1, 2, 3])
def test_blocking_is_the_same_on_the_device_and_on_the_host(n):
    blocking, some = Blocking(n, frozenset({3})), 0
    for words in np.random.default_rng(n).integers(1, 4, size=(200, 6)).tolist():
        barred = {
            *blocking.barred(torch.tensor([*words[::-1], 0, 0]), torch.tensor([0, 3])).tolist()
        }
        assert barred - {0} == {
            word for word in (1, 2, 3) if blocking.ends_in_repeat([*words, word])
        }
        some += len(barred) > 1
    assert some > 10


@pytest.mark.parametrize("times", [1, 2])
def test_a_goal_has_the_sources_repeats(times):
    source = f"see {URL} , " * times + "abababababababababab"
    text = Copyable.of(source, source.split(), INVENTORY)
    repeats = Limits(None).goal(Pair(0, [source.split()], None, 0, text=text), 3).repeats
    assert repeats == Repeats(times, {len(INVENTORY): times}, 10)
