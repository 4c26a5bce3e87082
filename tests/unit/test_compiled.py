"""Each kernel against its plain twin."""

import os
import shutil
import subprocess
import sys
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
import torch
from numba import njit
from torch import nn

from onmt_lmm.data.layout import FIRST_WORD
from onmt_lmm.search import stepper, word_cache
from onmt_lmm.search.compiled import arithmetic
from onmt_lmm.search.compiled.linear import PackedLinear, linear
from onmt_lmm.search.compiled.products import Matrix
from onmt_lmm.search.stepper import Stepper
from onmt_lmm.search.word_beam import Beam
from tests.unit.test_search import assert_same, credit, searched
from tests.unit.tiny import INVENTORY, TEXTS, VARIANTS, Tiny, encoded, sources, spelt


def test_exp_and_log_have_single_precision():
    exp, log = njit(arithmetic.exp), njit(arithmetic.log)
    given = np.linspace(-87, 87, 1001, dtype=np.float32)
    np.testing.assert_allclose([*map(exp, given)], np.exp(given), rtol=1e-5)
    np.testing.assert_allclose([*map(log, np.exp(given))], given, rtol=1e-6, atol=1e-6)


@pytest.mark.parametrize("rows", [0, 1, 2, 3, 4, 5, 6, 101])
@pytest.mark.parametrize(("inputs", "outputs"), [(1, 1), (7, 16), (48, 35)])
def test_a_product_equals_torchs(rows, inputs, outputs):
    layer, x = nn.Linear(inputs, outputs), torch.randn(rows, inputs)
    found = linear(Matrix.of(layer), x.numpy())[0]
    np.testing.assert_allclose(found, layer(x).detach(), atol=1e-5)
    scales = layer.weight.abs().amax(1, keepdim=True) / 127
    expected = x @ ((layer.weight / scales).round() * scales).T + layer.bias
    torch.testing.assert_close(PackedLinear(layer, True)(x[None])[0], expected, atol=2e-4, rtol=0)


PRODUCT = """
import torch
from onmt_lmm.search.compiled.linear import PackedLinear
layer, x = torch.nn.Linear(9, 70), torch.rand(8, 9)
packed = PackedLinear(layer)
print(packed.matrix.floats.shape[2], (packed(x) - layer(x)).abs().max().item())
"""


def product_in(folder, **env):
    """Runs a product in a new process, with the package that lies in the folder."""
    env = {**os.environ, "PYTHONPATH": str(folder), **env}
    command = [sys.executable, "-c", "import logging; logging.basicConfig(level='INFO')" + PRODUCT]
    return subprocess.run(command, cwd=folder, env=env, capture_output=True, text=True, check=True)


def panel_and_error(folder, **env):
    return [*map(float, product_in(folder, **env).stdout.split())]


@pytest.fixture
def package(tmp_path):
    home = Path(arithmetic.__file__).parents[2]
    return shutil.copytree(home, tmp_path / home.name, ignore=shutil.ignore_patterns("__pycache__"))


def test_a_cpu_without_avx512_has_narrow_panels(package):
    panel, error = panel_and_error(package.parent, NUMBA_CPU_NAME="generic")
    assert panel == 16 and error < 1e-5


def test_a_kept_kernel_is_renewed_when_a_function_that_it_calls_changes(package):
    assert panel_and_error(package.parent)[1] < 1e-5
    source = package / "search/compiled/products.py"
    text = source.read_text("utf-8").replace("+= bias[i]", "+= bias[i] + 1")
    source.write_text(text, "utf-8")
    assert panel_and_error(package.parent)[1] == pytest.approx(1, abs=1e-4)


def test_only_the_process_that_compiles_says_so(package):
    logs = [product_in(package.parent).stderr for _ in range(2)]
    assert [log.count("compiling the search") for log in logs] == [1, 0]


def test_an_int8_row_neither_overflows_nor_depends_on_its_batch():
    layer = nn.Linear(4096, 2, bias=False)
    nn.init.ones_(layer.weight)
    x, quantised = (
        torch.ones(3, 4096) * torch.tensor([[1e-3], [-1e4], [0]]),
        PackedLinear(layer, True),
    )
    torch.testing.assert_close(quantised(x), layer(x), rtol=1e-4, atol=0)
    assert torch.equal(quantised(x)[:1], quantised(x[:1]))


@pytest.mark.parametrize("variant", VARIANTS)
@torch.no_grad()
def test_words_are_composed_as_in_training(variant):
    model, extra = Tiny(variant), (len(INVENTORY) + 1, 4)
    words = [FIRST_WORD, extra, *spelt(" ".join([*TEXTS, "dddeabcabcabcabc"]))]
    found = Stepper(model.decoder, model.generator).compiled.compose(words)
    torch.testing.assert_close(found, word_cache.composed(model.decoder, words))


def lively(variant):
    """With weights that are large enough for each part of the head to matter."""
    model = Tiny(variant)
    for weight in model.decoder.head.parameters():
        nn.init.normal_(weight, std=0.2)
    return model


@pytest.mark.parametrize("variant", VARIANTS)
@torch.no_grad()
def test_steps_of_the_word_level_equal_the_plain_ones(monkeypatch, variant):
    model, source = lively(variant).eval(), encoded(*sources())
    words = spelt("Ab c. dddeab ab e c ab")
    moves = [
        ([0, 1, 2, 3], [0, 1, 2, 3], [FIRST_WORD] * 4),
        ([0, 0, 1, 1, 1, 3], [0, 0, 1, 1, 1, 3], words[:6]),
        ([1, 1, 3], [4, 2, 5], [words[6], words[2], (len(INVENTORY) + 1, 4)]),
        ([1, 3], [1, 2], words[4:6]),
    ]

    def steps():
        own = Stepper(model.decoder, model.generator)
        state, found = own.start(source), []
        for move in moves:
            patterns, attention, state = own.advance(state, *move)
            vector, context, *_, around = state.next_words
            rows = torch.arange(len(patterns)).flip(0)
            spelled = own.words(state, rows, rows % patterns.size(1))[0]
            found += patterns, attention, vector, context, spelled
            found += filter(None, vars(around).values())
        return found

    compiled = steps()
    monkeypatch.setattr(stepper, "_has_kernels", lambda *_: False)
    torch.testing.assert_close(compiled, steps())


def assert_same_search(found, expected):
    for best, twin in zip(found, expected):
        assert_same(best, twin)
        assert [each.cut for each in best] == [each.cut for each in twin]


@pytest.mark.parametrize("variant", VARIANTS)
@pytest.mark.parametrize(
    ("beam", "share"),
    [
        (Beam(3, 2, 3, 2, longest_word=8), 0.8),
        (Beam(3, 1, 1, 0, longest_word=8, reward=0.4, margin=3), 0),
        (Beam(4, 3, 1, 3, longest_word=5, reward=2, margin=1), 0.3),
        (Beam(2, 2, 2, 3, longest_word=14, reward=4), 0),
    ],
)
def test_the_compiled_beam_equals_the_sparse_one(monkeypatch, variant, beam, share):
    model, batch = lively(variant), sources()
    beam = replace(beam, credit=credit(model, share) if share else None)
    found = searched(model, *batch, beam)
    monkeypatch.setattr(stepper, "_has_kernels", lambda *_: False)
    assert_same_search(found, searched(model, *batch, beam))


def test_threads_and_a_full_cache_change_nothing(monkeypatch):
    model, batch, beam = lively("lmm"), sources(), Beam(3, 2, 3, 2, longest_word=8, reward=1)
    layer, x = PackedLinear(nn.Linear(5, 3), True), torch.randn(7, 5)
    expected, product = searched(model, *batch, beam), layer(x)
    monkeypatch.setattr(torch, "get_num_threads", lambda: 3)
    monkeypatch.setattr(arithmetic, "_WORTH_A_THREAD", 1)
    monkeypatch.setattr(word_cache, "_CACHED_WORDS", 3)
    assert_same_search(searched(model, *batch, beam), expected)
    assert torch.equal(layer(x), product)


class Sharper(nn.Linear):
    def forward(self, x):
        return 2 * super().forward(x)


def test_a_generator_of_the_users_own_is_not_compiled_away():
    model = Tiny()
    assert Stepper(model.decoder, model.generator).compiled
    assert not Stepper(model.decoder, Sharper(12, len(INVENTORY))).compiled


@pytest.mark.parametrize(
    ("part", "name"),
    [("rereader", "output"), ("rnn", "feed"), ("latents", "shortcut"), ("merge", "linear")],
)
def test_a_layer_of_the_users_own_is_not_compiled_away(monkeypatch, part, name):
    model, batch, beam = lively("lmm"), sources(), Beam(3, 2, 3, 2, longest_word=8, reward=1)
    old = getattr(getattr(model.decoder, part), name)
    own = Sharper(old.in_features, old.out_features, old.bias is not None)
    setattr(getattr(model.decoder, part), name, own)
    found = searched(model, *batch, beam)
    monkeypatch.setattr(stepper, "_has_kernels", lambda *_: False)
    assert_same_search(found, searched(model, *batch, beam))
