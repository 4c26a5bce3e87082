"""Search on a GPU: on a real device if there is one, and else on the stand-in."""

import copy
import functools
import gc
from unittest import mock

import pytest
import torch

from onmt_lmm import api
from onmt_lmm.bench import stand_in
from onmt_lmm.bench.operators import count_operators
from onmt_lmm.search.goals import Beam, Goal, OneOf
from onmt_lmm.search.history import History
from onmt_lmm.search.loops import Blocking
from onmt_lmm.search.replay import Replay
from onmt_lmm.search.sampling import Sampling
from tests import toy
from tests.unit.tiny import Tiny, searched, sources, spelt

STORED = toy.FORMAT_1.with_name("format-2-transformer.pt")
SOURCES = [source for source, _ in toy.DEV]


def compare_with_the_cpu(variant, beam):
    torch.manual_seed(0)
    model, (memory, lengths), words = Tiny(variant), sources(), spelt("Ab dddeabcabcabcabcab c")
    goals = [
        Goal(4),
        Goal(4, words[1:]),
        Goal(3, [OneOf(words)]),
        Goal(2, attention=beam.keep_attention),
    ]
    expected, on_gpu = (
        searched(model, memory, lengths, beam, goals=goals),
        copy.deepcopy(model).cuda(),
    )
    for replay in (None, Replay(torch.device("cuda"), 1 << 30)):
        found = searched(on_gpu, memory.cuda(), lengths.cuda(), beam, goals=goals, replay=replay)
        for best, same in zip(found, expected):
            assert [each.words for each in best] == [each.words for each in same]
            assert [h.score for h in best] == pytest.approx([h.score for h in same], abs=1e-2)


@pytest.mark.parametrize(
    ("variant", "beam"),
    [
        ("lmm", Beam(3, 2, 1, 2, margin=3, extra_repeats=0)),
        ("transformer", Beam(3, 2, 2, 3, blocking=Blocking(1), keep_attention=True)),
        ("paper with the head", Beam(2, 2, 2, 3)),
        ("fixed bits", Beam(min_words=3, sampling=Sampling(top_k=1))),
    ],
)
def test_search_with_graphs_and_without_equals_the_cpus(on_cuda, variant, beam):
    on_cuda(compare_with_the_cpu, variant, beam)


def replay_twice():
    def step(pair, factor):
        return pair[0] * factor + pair[1]

    replay, ones = Replay(torch.device("cuda"), 0), torch.ones(2, device="cuda")
    calls = [
        ((ones * n, ones), factor) for n, factor in ((1, 2), (2, 2), (3, 2), (3, 5), (4, 5), (5, 2))
    ]
    assert [replay(step, *call)[0].item() for call in calls] == [3, 5, 7, 16, 21, 11]


def test_a_graph_sees_new_values_and_is_not_used_for_other_numbers(on_cuda):
    on_cuda(replay_twice)


def capture_beside_garbage():
    def step(given):
        if torch.cuda.is_current_stream_capturing():
            held.clear()
            [[] for _ in range(10 * gc.get_threshold()[0])]  # enough to start the collector
        return given + 1

    ones, held = torch.ones(2, device="cuda"), []
    old, new = (Replay(torch.device("cuda"), 1 << 30) for _ in range(2))
    for replay in (old, old, new):
        replay(step, ones)
    del replay
    gc.collect()
    cycle = [old]
    cycle.append(cycle)
    held.append(cycle)
    del old, cycle
    assert new(step, ones * 2).tolist() == [3, 3] and not held and gc.isenabled()


def test_the_graphs_of_a_dropped_model_do_not_spoil_a_capture(on_cuda):
    on_cuda(capture_beside_garbage)


def replay_what_waits():
    def step(given):
        return given * given.sum().item()

    replay, ones = Replay(torch.device("cuda"), 1 << 30), torch.ones(2, device="cuda")
    assert [replay(step, ones * n)[0].item() for n in (1, 2, 3)] == [2, 8, 18]


def test_search_goes_on_after_a_capture_that_fails(on_cuda):
    on_cuda(replay_what_waits)


def translated(device, precision="fp32", **options):
    model = api.load(STORED, device, precision=precision)
    return [model.translate(some, **options) for some in (SOURCES[:5], SOURCES[5:6], SOURCES[6:7])]


@pytest.mark.parametrize("options", [{}, {"cuda_graphs": False}, {"precision": "fp16"}])
def test_a_stored_model_translates_as_on_the_cpu(on_cuda, options):
    assert on_cuda(functools.partial(translated, "cuda", **options)) == translated("cpu")


def counts_a_word():
    model = api.load(STORED, "cuda")
    with mock.patch.object(History, "add", autospec=True, side_effect=History.add) as word:
        for _ in range(3):  # The third finds every step captured.
            word.reset_mock()
            with count_operators("cuda") as counts:
                model.translate(SOURCES[:4])
    return counts.launches / word.call_count, counts.waits / word.call_count


def test_a_replayed_word_takes_few_launches_and_waits(on_cuda):
    launches, waits = on_cuda(counts_a_word)
    assert launches < 150 and waits < 5


def our_waits_in_flat_search(path):
    model, counts = api.load(path, "cuda"), []
    for words in (1, 12):
        stand_in.waits.clear()
        model.translate(SOURCES[:4], min_length=words)
        counts.append(sum(n for (_, at), n in stand_in.waits.items() if at.startswith("onmt_lmm")))
    return counts


def test_no_step_of_a_subword_models_search_waits_for_our_limits(on_stand_in, trained):
    few, many = on_stand_in(our_waits_in_flat_search, trained("-decoder_type stacked_gru"))
    assert few == many <= 4  # for each batch
