import itertools
import zlib
from functools import cache

import pytest
import torch

from onmt_lmm.data.layout import FIRST_WORD, LAST_WORD, Targets, padded_rows
from onmt_lmm.model.loss import sentence_log_probs
from onmt_lmm.search.goals import Beam, Goal, OneOf
from onmt_lmm.search.interface import SymbolStep, WordStep
from onmt_lmm.search.loops import Blocking, Repeats
from onmt_lmm.search.sampling import Sampling
from onmt_lmm.search.word_beam import WordBeam
from onmt_lmm.text.inventory import END_OF_SENTENCE, END_OF_WORD, PAD, START, Inventory
from onmt_lmm.text.words import LONGEST_SPELLING, Word
from tests.unit.tiny import INVENTORY, VARIANTS, Tiny, searched, sources

AB = Inventory.of("ab")
LONGEST = 4
WORDS = [
    spelling
    for size in range(1, LONGEST)
    for letters in itertools.product("ab", repeat=size)
    for joins in itertools.product([False, True], repeat=2)
    if len(spelling := AB.spell(Word("".join(letters), *joins))) <= LONGEST
]


@cache
def distribution(size, *before):
    """It depends on everything before it, and gives forbidden symbols mass."""
    generator = torch.Generator().manual_seed(zlib.crc32(repr(before).encode()))
    return (2 * torch.randn(size, generator=generator)).log_softmax(0)


class Fake:
    """A prefix is (sentence, words). Its state, or a partial word's, is its place in `seen`."""

    def __init__(self, sentences, patterns=2):
        self.patterns, self.seen = patterns, []
        self.first = self._kept([(sentence, ()) for sentence in sentences])

    def _kept(self, some):
        self.seen += some
        return torch.arange(len(self.seen) - len(some), len(self.seen))

    def with_room(self, state, words):
        return state

    def advance(self, memory, state, words, grid):
        last = [(*(s for s in word[::-1] if s != PAD),) for word in words.tolist()]
        before = (self.seen[place] for place in state.tolist())
        prefixes = [(sentence, (*own, word)) for (sentence, own), word in zip(before, last)]
        patterns = torch.stack([distribution(self.patterns, *prefix) for prefix in prefixes])
        places = self._kept(prefixes)
        return WordStep(patterns, torch.stack([attention(p[1]) for p in prefixes]), places, places)

    def begin(self, words, prefixes, patterns, grid):
        begun = [
            (*self.seen[p], f, ()) for p, f in zip(words[prefixes].tolist(), patterns.tolist())
        ]
        return self.spell(self._kept(begun), torch.full_like(prefixes, START))

    def spell(self, state, symbols, grid=None):
        old = (self.seen[place] for place in state.tolist())
        grown = [(*each[:3], (*each[3], s)) for each, s in zip(old, symbols.tolist())]
        rows = torch.stack([distribution(len(AB), *each) for each in grown])
        return SymbolStep(rows, self._kept(grown))


def attention(prefix):
    return distribution(3, prefix).exp()


def directly(step, *arguments):
    """In the place of graphs. With it, search computes every place in its beams."""
    return step(*arguments)


def run(model, goals, beam, replay=None, replayed=64):
    return WordBeam(model, beam, torch.device("cpu"))((), model.first, goals, replay, replayed)


def search(model, limits, beam):
    return run(model, [*map(Goal, limits)], beam)


def exhaustive(sentence, fewest, most, patterns=2):
    def spelled(prefix, pattern, word):
        return distribution(patterns, sentence, prefix)[pattern].item() + sum(
            distribution(len(AB), sentence, prefix, pattern, (START, *word[:j]))[symbol].item()
            for j, symbol in enumerate(word)
        )

    def log_prob(words):
        return spelled((FIRST_WORD, *words), 0, LAST_WORD) + sum(
            max(spelled((FIRST_WORD, *words[:i]), pattern, word) for pattern in range(patterns))
            for i, word in enumerate(words)
        )

    every = (w for n in range(fewest, most + 1) for w in itertools.product(WORDS, repeat=n))
    return [(words, log_prob(words)) for words in every]


def assert_same(found, expected):
    assert [each[0] for each in found] == [each[0] for each in expected]
    assert [each[1] for each in found] == pytest.approx([each[1] for each in expected], abs=1e-4)


@pytest.mark.parametrize("min_words", [0, 1])
@pytest.mark.parametrize("n_best", [1, 10])
@pytest.mark.parametrize("patterns", [1, 2])
def test_a_wide_beam_equals_exhaustive_search(min_words, n_best, patterns):
    limits = [2, 1, 2, 2]
    beam = Beam(80, 10, n_best, min_words, LONGEST)
    for sentence, found in enumerate(search(Fake(range(4), patterns), limits, beam)):
        every = exhaustive(sentence, min_words, limits[sentence], patterns)
        assert_same(found, sorted(every, key=lambda each: -each[1])[:n_best])


def test_the_length_penalty_ranks_by_symbols_and_the_end():
    every = exhaustive(0, 0, 1)
    beam = Beam(80, 10, len(every), 0, LONGEST, lambda length: length**3)
    expected = sorted(every, key=lambda each: -each[1] / (sum(map(len, each[0])) + 1) ** 3)
    assert expected != sorted(every, key=lambda each: -each[1])
    assert_same(search(Fake([0]), [1], beam)[0], expected)


def best_of(every, n=5, score=lambda words, log_prob: log_prob):
    return sorted(every, key=lambda each: -score(*each))[:n]


def test_barring_words_equals_exhaustive_search_without_them():
    every = exhaustive(0, 2, 2, 1)
    n, allowed = len(every), [(words, p) for words, p in every if words[0] != words[1]]
    beam = Beam(n, 4, n, 2, LONGEST, blocking=Blocking(1), margin=1)
    assert_same(search(Fake([0], 1), [2], beam)[0], best_of(allowed, n))


def test_a_given_start_is_kept_even_past_the_limit():
    goals = [Goal(2, [WORDS[7]]), Goal(1), Goal(1, WORDS[3:5])]
    found = run(Fake(range(3)), goals, Beam(80, 10, 5, 0, LONGEST))
    for sentence, (most, start, *_) in enumerate(goals):
        every = exhaustive(sentence, 0, max(most, len(start)))
        assert_same(found[sentence], best_of(e for e in every if [*e[0][: len(start)]] == [*start]))


def test_a_choice_of_words_equals_exhaustive_search_among_them():
    among = [WORDS[2], WORDS[9], WORDS[-1]]
    (found,) = run(Fake([0]), [Goal(2, [WORDS[1], OneOf(among)])], Beam(80, 10, 5, 0, LONGEST))
    assert_same(
        found, best_of(e for e in exhaustive(0, 2, 2) if e[0][0] == WORDS[1] and e[0][1] in among)
    )


def test_the_coverage_penalty_sees_each_words_attention():
    def score(words, log_prob):
        prefixes = ((FIRST_WORD, *words[:n]) for n in range(len(words) + 1))
        return log_prob - 9 * sum(attention(prefix)[0].item() for prefix in prefixes)

    beam = Beam(80, 10, 5, 1, LONGEST, coverage_penalty=lambda paid: 9 * paid[..., 0])
    (found,), every = search(Fake([0]), [1], beam), exhaustive(0, 1, 1)
    assert best_of(every, score=score) != best_of(every)
    assert_same(found, best_of(every, score=score))
    assert found[0].score == pytest.approx(score(*found[0][:2]), abs=1e-4)


@pytest.mark.parametrize(
    ("sampling", "expected"),
    [
        (Sampling(), [0.1, 0.6, 0.3, 0]),
        (Sampling(top_k=2), [0, 2 / 3, 1 / 3, 0]),
        (Sampling(top_p=0.7), [0, 2 / 3, 1 / 3, 0]),
        (Sampling(temperature=0.5), [1 / 46, 36 / 46, 9 / 46, 0]),
        (Sampling(temperature=0), [0, 1, 0, 0]),
    ],
)
def test_draws_have_the_right_shares(sampling, expected):
    drawn = sampling.draw(torch.tensor([0.05, 0.3, 0.15, 0]).log().repeat(20_000, 1)).numpy()
    assert [(drawn == n).mean() for n in range(4)] == pytest.approx(expected, abs=0.01)


def test_samples_differ_and_have_the_models_log_probability():
    beam = Beam(longest_word=LONGEST, sampling=Sampling())
    found = [best[:2] for (best,) in search(Fake([0] * 60, 1), [2] * 60, beam)]
    every = dict(exhaustive(0, 0, 2, 1))
    assert len({words for words, _ in found}) > 10
    assert [p for _, p in found] == pytest.approx([every[words] for words, _ in found], abs=1e-4)


@pytest.mark.parametrize("replayed", [4, 64])
@pytest.mark.parametrize(
    "beam",
    [
        Beam(3, 2, 3, 2, longest_word=8, keep_attention=True),
        Beam(3, 1, 1, 0, longest_word=20, margin=3, extra_repeats=0),
        Beam(4, 3, 1, 3, longest_word=5, margin=1, blocking=Blocking(2)),
    ],
)
def test_computing_every_place_finds_what_computing_the_living_does(beam, replayed):
    goals = [Goal(4), Goal(1, WORDS[4:6]), Goal(5), Goal(0)] * 3
    goals = [goal._replace(attention=beam.keep_attention) for goal in goals]
    full = run(Fake(range(12)), goals, beam, directly, replayed)
    for found, expected in zip(full, run(Fake(range(12)), goals, beam)):
        assert_same(found, expected)
        assert [each.cut for each in found] == [each.cut for each in expected]
        for words, *_, paid, _ in found if beam.keep_attention else ():
            own = [attention((FIRST_WORD, *words[:n])) for n in range(len(words) + 1)]
            assert torch.stack(paid).equal(torch.stack(own))


def characters(words):
    return sum(len(word.text) for word in AB.read(itertools.chain(*words)))


@pytest.mark.parametrize("min_words", [0, 2])
def test_a_limit_in_characters_ends_each_prefix_by_itself(min_words):
    every = exhaustive(0, min_words, 2, 1)
    allowed = [(words, p) for words, p in every if min_words or characters(words[:-1]) < 2]
    beam = Beam(len(every), 4, len(allowed), min_words, LONGEST)
    (found,) = run(Fake([0], 1), [Goal(most_characters=2)], beam)
    assert_same(found, best_of(allowed, len(allowed)))


class Scripted:
    """It is nearly sure of one translation."""

    def __init__(self, *words, sentences=1):
        self.script = padded_rows([*words, LAST_WORD], END_OF_WORD)
        self.first = torch.full((sentences,), -1)

    def with_room(self, state, words):
        return state

    def advance(self, memory, state, words, grid):
        return WordStep(torch.zeros(len(words), 1), torch.ones(len(words), 1), state + 1, state + 1)

    def begin(self, words, prefixes, patterns, grid):
        return self.spell((words[prefixes].clamp(max=len(self.script) - 1), patterns), None)

    def spell(self, state, symbols, grid=None):
        numbers, places = state
        logits = (
            30.0
            * torch.eye(len(AB))[self.script[numbers, places.clamp(max=self.script.size(1) - 1)]]
        )
        logits[:, END_OF_WORD] += places / 100  # the longest piece of a word is the best
        return SymbolStep(logits.log_softmax(1), (numbers, places + 1))


@pytest.fixture(params=["living", "full", "sampling", "sampling in full"])
def any_search(request):
    def search(model, goals, **options):
        beam = Beam(1, sampling=Sampling() if "sampling" in request.param else None, **options)
        return run(model, goals, beam, directly if "full" in request.param else None)

    return search


def test_the_longest_word_is_spelled_whole_and_a_longer_one_is_reported(any_search):
    fits, too_long = (AB.spell(Word("a" * (LONGEST_SPELLING - n), True)) for n in (2, 1))
    assert len(fits) == LONGEST_SPELLING
    for word, cut in ((fits, None), (too_long, "word")):
        ((best,),) = any_search(Scripted(word, WORDS[0]), [Goal()])
        assert (best.words, best.cut) == ((fits, WORDS[0]), cut)


@pytest.mark.parametrize(
    ("goal", "words", "cut"),
    [
        (Goal(), 3, None),
        (Goal(3), 3, None),
        (Goal(2), 2, "sentence"),
        (Goal(most_characters=5), 3, None),
        (Goal(most_characters=4), 2, "sentence"),
    ],
)
def test_a_sentence_is_cut_only_where_the_model_would_have_gone_on(any_search, goal, words, cut):
    script = [AB.spell(Word("ab", True, True))] * 3
    ((best,),) = any_search(Scripted(*script), [goal])
    assert (best.words, best.cut) == (tuple(script[:words]), cut)


@pytest.mark.parametrize(
    ("goal", "min_words", "words", "cut"),
    [
        (Goal(), 0, 3, "loop"),
        (Goal(repeats=Repeats(3)), 0, 5, "loop"),
        (Goal(repeats=Repeats(4)), 0, 6, None),
        (Goal(repeats=Repeats(4, {WORDS[0][0]: 1})), 0, 1, "loop"),
        (Goal(start=[WORDS[0]] * 4), 0, 4, "loop"),
        (Goal(), 5, 5, "loop"),
    ],
)
def test_a_sentence_that_can_only_loop_is_ended(any_search, goal, min_words, words, cut):
    model, goals = Scripted(*[WORDS[0]] * 6, sentences=2), [goal, Goal(repeats=Repeats(9))]
    ((best,), (other,)) = any_search(model, goals, extra_repeats=2, min_words=min_words, margin=20)
    assert (best.words, best.cut) == ((WORDS[0],) * words, cut)
    assert (other.words, other.cut) == ((WORDS[0],) * 6, None)


@pytest.mark.parametrize(
    ("text", "in_source", "spelled"),
    [
        ("abba" * 9, 1, 15),
        ("abba" * 9, 5, 31),
        ("abba" * 9, 7, 36),
        ("b" + "a" * 12, 1, 13),
        ("a" * 30, 1, 12),
    ],
)
def test_a_loop_inside_a_word_is_ruled_out_unless_it_is_given(any_search, text, in_source, spelled):
    word, repeats = AB.spell(Word(text)), Repeats(inside_words=in_source)
    goals = [Goal(1, repeats=repeats), Goal(1, [word], repeats=repeats)]
    ((free,), (given,)) = any_search(Scripted(word, sentences=2), goals, extra_repeats=2)
    assert free.words[0][:spelled] == word[:spelled] and given.words == (word,)
    assert (free.words[0][spelled] == word[spelled]) == (spelled == len(text))


def test_search_without_loops_equals_exhaustive_search_without_them():
    every = exhaustive(0, 0, 2, 1)
    allowed = [(words, p) for words, p in every if len({*words}) == len(words)]
    beam = Beam(len(every), 4, len(every), 0, LONGEST, extra_repeats=0)
    assert len(allowed) < len(every)
    assert_same(search(Fake([0], 1), [2], beam)[0], best_of(allowed, len(every)))


def test_a_margin_spares_work_but_is_not_used_for_several_translations():
    def spelled(**options):
        model = Fake(range(8))
        assert all(search(model, [4] * 8, Beam(3, min_words=2, longest_word=8, **options)))
        return sum(bool(each[3:] and each[3]) for each in model.seen)

    assert spelled(margin=2) < spelled() / 2
    assert spelled(margin=2, n_best=2) == spelled(n_best=2)


@pytest.mark.parametrize("variant", VARIANTS)
def test_search_reports_the_log_probability_that_scoring_gives(variant):
    model, (memory, lengths) = Tiny(variant), sources()
    beam = Beam(4, 3, n_best=3, min_words=2)
    found = searched(model, memory, lengths, beam, 3)
    latents = model.decoder.shape.latents
    count = len(latents.patterns) if latents and latents.patterns else 1  # that a word may have had
    for i, best in enumerate(found):
        for words, log_prob, *_ in best:
            scores = []
            for choice in itertools.product(range(count), repeat=len(words)):
                patterns = iter([*choice, 0])
                targets = Targets.of([words], lambda word, patterns=patterns: next(patterns))
                one = memory[i : i + 1], lengths[i : i + 1]
                scores.append(sentence_log_probs(model.force(*one, targets), targets).item())
            assert pytest.approx(log_prob, abs=1e-4) in scores


@pytest.mark.parametrize("variant", VARIANTS)
def test_search_does_not_depend_on_the_batch(variant):
    model, (memory, lengths) = Tiny(variant), sources()
    beam = Beam(3, 2, n_best=3, min_words=2)
    for i, found in enumerate(searched(model, memory, lengths, beam)):
        alone = searched(model, memory[i : i + 1, : lengths[i]], lengths[i : i + 1], beam)
        assert_same(found, alone[0])


def test_a_full_cache_of_words_changes_nothing(monkeypatch):
    model, batch, beam = Tiny(), sources(), Beam(3, 2, n_best=3, min_words=4)
    expected = searched(model, *batch, beam)
    monkeypatch.setattr("onmt_lmm.search.composing._CACHED_WORDS", 9)
    for found, same in zip(searched(model, *batch, beam), expected):
        assert_same(found, same)


def test_words_are_never_empty_and_hold_no_special_symbol():
    model = Tiny("kuma")
    model.generator.bias.data[:7] += 8
    for best in searched(model, *sources(), Beam(5, 5, n_best=5, min_words=3)):
        assert len(best) == 5
        for words, *_ in best:
            assert len(words) >= 3
            assert all(word == INVENTORY.spell(*INVENTORY.read(word)) for word in words)


def test_a_model_that_never_ends_stops_at_the_limits():
    model = Tiny("kuma")
    model.generator.bias.data[END_OF_SENTENCE] -= 200
    for (best,) in searched(model, *sources(), Beam(2, 2, longest_word=5), limit=3):
        assert (len(best.words), best.cut) == (3, "sentence")
