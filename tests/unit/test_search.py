import itertools
import math
import zlib
from dataclasses import replace
from functools import cache

import pytest
import torch
from torch.utils._python_dispatch import TorchDispatchMode

from onmt_lmm.data.layout import FIRST_WORD, LAST_WORD, Targets
from onmt_lmm.model.characters import copying
from onmt_lmm.model.characters.lexicon import Lexicon
from onmt_lmm.model.loss import sentence_log_probs
from onmt_lmm.search import word_beam
from onmt_lmm.search.credit import Credit
from onmt_lmm.search.interface import SymbolStep, WordStep
from onmt_lmm.search.loops import Repeats
from onmt_lmm.search.sampler import Sampling
from onmt_lmm.search.stepper import Stepper
from onmt_lmm.search.word_beam import Beam, Goal
from onmt_lmm.text.inventory import END_OF_SENTENCE, END_OF_WORD, START, Inventory
from onmt_lmm.text.words import LONGEST_SPELLING, Word
from tests.unit.tiny import BEGINNINGS, INVENTORY, VARIANTS, Tiny, encoded, sources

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
    """A prefix is (sentence, words). A partial word is its place in `partials`."""

    device = torch.device("cpu")

    def __init__(self, sentences, patterns=2):
        self.first = [(sentence, ()) for sentence in sentences]
        self.patterns, self.partials = patterns, []

    def advance(self, state, sentences, parents, words):
        prefixes = [(state[p][0], (*state[p][1], word)) for p, word in zip(parents, words)]
        patterns = torch.stack([distribution(self.patterns, *prefix) for prefix in prefixes])
        return WordStep(patterns, torch.stack([attention(p[1]) for p in prefixes]), prefixes)

    def _kept(self, partials):
        self.partials += partials
        return torch.arange(len(self.partials))[-len(partials) :]

    def begin(self, state, prefixes, patterns):
        return self._kept([(*state[p], f, ()) for p, f in zip(prefixes, patterns.tolist())])

    def spell(self, state, symbols):
        old = (self.partials[place] for place in state.tolist())
        grown = [(*each[:3], (*each[3], s)) for each, s in zip(old, symbols.tolist())]
        rows = torch.stack([distribution(len(AB), *each) for each in grown])
        return SymbolStep(rows, self._kept(grown))


def attention(prefix):
    return distribution(3, prefix).exp()


def run(model, goals, beam):
    return word_beam.search(model, model.first, goals, beam)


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
@pytest.mark.parametrize(("patterns", "reward"), [(1, 0), (2, 0), (2, 0.4)])
def test_a_wide_beam_equals_exhaustive_search(min_words, n_best, patterns, reward):
    limits = [2, 1, 2, 2]
    beam = Beam(80, 10, n_best, min_words, LONGEST, reward)
    for sentence, found in enumerate(search(Fake(range(4), patterns), limits, beam)):
        every = exhaustive(sentence, min_words, limits[sentence], patterns)
        assert_same(found, sorted(every, key=lambda each: -each[1])[:n_best])


def test_the_length_penalty_ranks_by_symbols_and_the_end():
    every = exhaustive(0, 0, 1)
    beam = Beam(80, 10, len(every), 0, LONGEST, 0, lambda length: length**3)
    expected = sorted(every, key=lambda each: -each[1] / (sum(map(len, each[0])) + 1) ** 3)
    assert expected != sorted(every, key=lambda each: -each[1])
    assert_same(search(Fake([0]), [1], beam)[0], expected)


def test_the_reward_keeps_longer_words_in_the_beam_but_not_in_the_score():
    def symbols(reward):
        found = search(Fake(range(8), 1), [1] * 8, Beam(1, 20, 1, 1, LONGEST, reward))
        for sentence, (best,) in enumerate(found):
            assert best.log_prob == pytest.approx(dict(exhaustive(sentence, 1, 1, 1))[best.words])
        return sum(len(best.words[0]) for (best,) in found)

    assert symbols(0) < symbols(10) == 8 * LONGEST


def best_of(every, n=5, score=lambda words, log_prob: log_prob):
    return sorted(every, key=lambda each: -score(*each))[:n]


def test_barring_words_equals_exhaustive_search_without_them():
    every = exhaustive(0, 2, 2, 1)
    n, allowed = len(every), [(words, p) for words, p in every if words[0] != words[1]]
    beam = Beam(n, 4, n, 2, LONGEST, barred=lambda words: words[-1] == words[-2], margin=1)
    assert_same(search(Fake([0], 1), [2], beam)[0], best_of(allowed, n))


def test_a_given_start_is_kept_even_past_the_limit():
    goals = [Goal(2, [WORDS[7]]), Goal(1), Goal(1, WORDS[3:5])]
    found = run(Fake(range(3)), goals, Beam(80, 10, 5, 0, LONGEST))
    for sentence, (most, start, *_) in enumerate(goals):
        every = exhaustive(sentence, 0, max(most, len(start)))
        assert_same(found[sentence], best_of(e for e in every if [*e[0][: len(start)]] == [*start]))


def test_the_coverage_penalty_sees_each_words_attention():
    def score(words, log_prob):
        prefixes = ((FIRST_WORD, *words[:n]) for n in range(len(words) + 1))
        return log_prob - 9 * sum(attention(prefix)[0].item() for prefix in prefixes)

    beam = Beam(80, 10, 5, 1, LONGEST, coverage_penalty=lambda paid: 9 * paid[0].item())
    (found,), every = search(Fake([0]), [1], beam), exhaustive(0, 1, 1)
    assert best_of(every, score=score) != best_of(every)
    assert_same(found, best_of(every, score=score))
    assert found[0].score == pytest.approx(score(*found[0][:2]))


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
    drawn = sampling.draw(torch.tensor([0.05, 0.3, 0.15, 0]).log().repeat(20_000, 1).numpy())
    assert [(drawn == n).mean() for n in range(4)] == pytest.approx(expected, abs=0.01)


def test_samples_differ_and_have_the_models_log_probability():
    beam = Beam(longest_word=LONGEST, sampling=Sampling())
    found = [best[:2] for (best,) in search(Fake([0] * 60, 1), [2] * 60, beam)]
    every = dict(exhaustive(0, 0, 2, 1))
    assert len({words for words, _ in found}) > 10
    assert [p for _, p in found] == pytest.approx([every[words] for words, _ in found], abs=1e-4)


def as_on_a_gpu(monkeypatch):
    monkeypatch.setattr(word_beam, "SparseBeam", word_beam.DenseBeam)
    monkeypatch.setattr("onmt_lmm.search.stepper._has_kernels", lambda *_: False)


@pytest.mark.parametrize(
    "beam",
    [
        Beam(3, 2, 3, 2, longest_word=8),
        Beam(3, 1, 1, 0, longest_word=8, reward=0.4, margin=3),
        Beam(4, 3, 1, 3, longest_word=5, reward=1, margin=1),
    ],
)
def test_the_sparse_beam_equals_the_dense_one(monkeypatch, beam):
    sparse = search(Fake(range(12)), [4, 3, 5] * 4, beam)
    as_on_a_gpu(monkeypatch)
    for found, expected in zip(sparse, search(Fake(range(12)), [4, 3, 5] * 4, beam)):
        assert_same(found, expected)
        assert [each.cut for each in found] == [each.cut for each in expected]


def characters(words):
    return sum(len(word.text) for word in AB.read(itertools.chain(*words)))


@pytest.mark.parametrize("dense", [False, True])
@pytest.mark.parametrize("min_words", [0, 2])
def test_a_limit_in_characters_ends_each_prefix_by_itself(monkeypatch, dense, min_words):
    if dense:
        as_on_a_gpu(monkeypatch)
    every = exhaustive(0, min_words, 2, 1)
    allowed = [(words, p) for words, p in every if min_words or characters(words[:-1]) < 2]
    beam = Beam(len(every), 4, len(allowed), min_words, LONGEST)
    (found,) = run(Fake([0], 1), [Goal(most_characters=2)], beam)
    assert_same(found, best_of(allowed, len(allowed)))


class Scripted:
    """It is nearly sure of one translation."""

    device, first = torch.device("cpu"), -1

    def __init__(self, *words):
        self.script = [*words, LAST_WORD]

    def advance(self, state, sentences, parents, words):
        return WordStep(torch.zeros(len(words), 1), torch.ones(len(words), 1), state + 1)

    def begin(self, state, prefixes, patterns):
        return min(state, len(self.script) - 1), torch.zeros_like(prefixes)

    def spell(self, state, symbols):
        number, places = state
        word = torch.tensor(self.script[number])
        logits = 30.0 * torch.eye(len(AB))[word[places.clamp(max=len(word) - 1)]]
        logits[:, END_OF_WORD] += places / 100  # the longest piece of a word is the best
        return SymbolStep(logits.log_softmax(1), (number, places + 1))


@pytest.fixture(params=["sparse", "dense", "sampler"])
def any_beam(request, monkeypatch):
    if request.param == "dense":
        as_on_a_gpu(monkeypatch)
    return Beam(1, sampling=Sampling() if request.param == "sampler" else None)


def test_the_longest_word_is_spelled_whole_and_a_longer_one_is_reported(any_beam):
    fits, too_long = (AB.spell(Word("a" * (LONGEST_SPELLING - n), True)) for n in (2, 1))
    assert len(fits) == LONGEST_SPELLING
    for word, cut in ((fits, None), (too_long, "word")):
        ((best,),) = run(Scripted(word, WORDS[0]), [Goal()], any_beam)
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
def test_a_sentence_is_cut_only_where_the_model_would_have_gone_on(any_beam, goal, words, cut):
    script = [AB.spell(Word("ab", True, True))] * 3
    ((best,),) = run(Scripted(*script), [goal], any_beam)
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
def test_a_sentence_that_can_only_loop_is_ended(any_beam, goal, min_words, words, cut):
    beam = replace(any_beam, extra_repeats=2, min_words=min_words)
    ((best,), (other,)) = run(Scripted(*[WORDS[0]] * 6), [goal, Goal(repeats=Repeats(9))], beam)
    assert (best.words, best.cut) == ((WORDS[0],) * words, cut)
    assert (other.words, other.cut) == ((WORDS[0],) * 6, None)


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
        return len(model.partials)

    assert spelled(margin=2) < spelled() / 2
    assert spelled(margin=2, n_best=2) == spelled(n_best=2)


def credit(model, share):
    lexicon = model.decoder.head.lexicon
    return lexicon and Credit(lexicon, share)


def test_a_words_credit_is_what_it_costs_in_the_training_text():
    common, leaves = (INVENTORY.spell(Word(text)) for text in ("Abc", "abde"))
    half, total = credit(Tiny(), 0.5), BEGINNINGS[""]
    assert half.of_word(common) == pytest.approx(math.log(total / 5) / 2)
    assert half.of_word(leaves) == pytest.approx((math.log(total / 14) + 2) / 2)


def test_the_credit_changes_what_is_found_alike_on_a_cpu_and_a_gpu(monkeypatch):
    model, batch = Tiny(), sources()
    plain, beam = (Beam(3, 2, 3, 2, 6, credit=each) for each in (None, credit(model, 0.8)))
    found = searched(model, *batch, beam)
    assert [best[0].words for best in searched(model, *batch, plain)] != [b[0].words for b in found]
    as_on_a_gpu(monkeypatch)
    monkeypatch.setattr(Lexicon, "ragged", Lexicon.padded)
    for best, expected in zip(searched(model, *batch, beam), found):
        assert_same(best, expected)


def searched(model, memory, lengths, beam, limit=4):
    with torch.no_grad():
        stepper = Stepper(model.decoder, model.generator)
        state = stepper.start(encoded(memory, lengths))
        return word_beam.search(stepper, state, [Goal(limit)] * len(lengths), beam)


class Shapes(TorchDispatchMode):
    def __init__(self):
        super().__init__()
        self.seen = []

    def __torch_dispatch__(self, operator, types, args=(), kwargs=None):
        self.seen.append((operator, *(each.shape for each in args if torch.is_tensor(each))))
        return operator(*args, **kwargs or {})


def test_on_a_gpu_every_word_of_a_batch_takes_steps_of_the_same_shapes(monkeypatch):
    """Though its sentences end at different words, and the margin thins their beams."""
    as_on_a_gpu(monkeypatch)
    monkeypatch.setattr(Lexicon, "ragged", Lexicon.padded)
    monkeypatch.setattr(copying, "add_sparse", copying.add_dense)
    model, kinds, words = Tiny(), set(), []
    step, spell = model.decoder.step, Stepper.spell

    def recorded(work, *given):
        with Shapes() as shapes:
            found = work(*given)
        return found, tuple(shapes.seen)

    def word(*given):
        found, seen = recorded(step, *given)
        words.append(seen)
        return found

    def symbol(*given):
        found, seen = recorded(spell, *given)
        kinds.add(seen)
        return found

    monkeypatch.setattr(model.decoder, "step", word)
    monkeypatch.setattr(Stepper, "spell", symbol)
    with torch.no_grad():
        stepper = Stepper(model.decoder, model.generator)
        beam = Beam(3, 2, 1, 6, longest_word=6, reward=2, margin=1)
        goals = [Goal(limit) for limit in (2, 6, 1, 4)]
        word_beam.search(stepper, stepper.start(encoded(*sources())), goals, beam)
    assert len(words) == 7 and len({*words[1:]}) == 1
    assert len(kinds) == 3  # a word's first symbol, its second, and any later one


@pytest.mark.parametrize("variant", VARIANTS)
def test_search_reports_the_log_probability_that_scoring_gives(variant):
    model, (memory, lengths) = Tiny(variant), sources()
    beam = Beam(4, 3, n_best=3, min_words=2, reward=0.4, credit=credit(model, 0.3))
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
    for (best,) in searched(model, *sources(), Beam(2, 2, longest_word=5, reward=9), limit=3):
        assert ([*map(len, best.words)], best.cut) == ([5, 5, 5], "sentence")


def test_each_step_of_the_dense_beam_has_the_same_shapes(monkeypatch):
    as_on_a_gpu(monkeypatch)
    model, shapes = Tiny(), set()
    model.generator.register_forward_hook(lambda _, given, __: shapes.add(given[0].shape))
    searched(model, *sources(), Beam(3, 2, min_words=3, longest_word=9, margin=1), limit=3)
    assert shapes == {(4 * 3 * 2, 12)}
