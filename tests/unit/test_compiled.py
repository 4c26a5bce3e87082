"""Each kernel against its plain twin."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
import torch
from torch import nn

from onmt_lmm.search.compiled import arithmetic, kernels, twin
from onmt_lmm.search.compiled.linear import PackedLinear, linear
from onmt_lmm.search.compiled.products import Matrix
from onmt_lmm.search.compiled.twin import Twin
from onmt_lmm.search.goals import Beam, Goal, OneOf
from onmt_lmm.search.loops import Blocking
from onmt_lmm.search.stepper import Stepper
from onmt_lmm.text.inventory import END_OF_WORD
from tests.unit.test_output_head import Stutter
from tests.unit.test_search import assert_same
from tests.unit.tiny import VARIANTS, Tiny, searched, sources, spelt


@pytest.mark.parametrize("rows", [0, 1, 2, 3, 4, 5, 6, 101])
@pytest.mark.parametrize(("inputs", "outputs"), [(1, 1), (7, 16), (48, 35)])
def test_a_product_equals_torchs(rows, inputs, outputs):
    layer, x = nn.Linear(inputs, outputs), torch.randn(rows, inputs)
    found = linear(Matrix.of(layer), x.numpy())[:, :outputs]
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


def product_in(folder, before="", **env):
    """Runs a product in a new process, with the package that lies in the folder."""
    env = {**os.environ, "PYTHONPATH": str(folder), **env}
    command = [sys.executable, "-c", before + PRODUCT]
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


def kept(package):
    return {path.name: path.read_bytes() for path in package.rglob("*.nb?")}


def test_a_damaged_cache_is_mended_and_two_kinds_of_cpu_share_no_file(package):
    product_in(package.parent)
    good = kept(package)
    for suffix, damage in (
        (".nbi", lambda x: x[:40]),
        (".nbc", lambda x: x[:-900] + bytes(99) + x[-801:]),
    ):
        (path,) = package.rglob(f"*{suffix}")
        path.write_bytes(damaged := damage(path.read_bytes()))
        assert panel_and_error(package.parent)[1] < 1e-5 and path.read_bytes() != damaged
    product_in(package.parent, NUMBA_CPU_NAME="generic")
    assert len(kept(package)) == 2 * len(good) == 4


def test_a_full_disk_only_leaves_the_kernel_unkept(package):
    limit = "import resource; resource.setrlimit(resource.RLIMIT_FSIZE, (9, 9))"
    assert panel_and_error(package.parent, before=limit)[1] < 1e-5 and not kept(package)


def test_an_int8_row_neither_overflows_nor_depends_on_its_batch():
    layer = nn.Linear(4096, 2, bias=False)
    nn.init.ones_(layer.weight)
    x, quantised = (
        torch.ones(3, 4096) * torch.tensor([[1e-3], [-1e4], [0]]),
        PackedLinear(layer, True),
    )
    torch.testing.assert_close(quantised(x), layer(x), rtol=1e-4, atol=0)
    assert torch.equal(quantised(x)[:1], quantised(x[:1]))


def lively(variant):
    """With weights that are large enough for each part of the head to matter."""
    model = Tiny(variant)
    for weight in model.decoder.head.parameters():
        nn.init.normal_(weight, std=0.2)
    return model


@torch.no_grad()
def twin_of(model):
    return Twin.of(Stepper(model.decoder, model.generator))


def assert_same_search(found, expected):
    for best, same in zip(found, expected):
        assert_same(best, same)
        assert [each.cut for each in best] == [each.cut for each in same]


@pytest.mark.parametrize("variant", VARIANTS)
@pytest.mark.parametrize(
    "beam",
    [
        Beam(3, 2, 3, 2, longest_word=8),
        Beam(3, 1, 1, 0, longest_word=8, margin=3),
        Beam(4, 3, 1, 3, longest_word=3, margin=1),
        Beam(2, 2, 2, 4, longest_word=14, blocking=Blocking(1)),
    ],
)
def test_the_compiled_beam_equals_torchs(variant, beam):
    model, batch, words = lively(variant), sources(), spelt("Ab dddeabcabcabcabc ab c e")
    goals = [Goal(4), Goal(4, words[:3]), Goal(3, [words[0], OneOf(words[1:])]), Goal(5)]
    own = twin_of(model)
    assert own
    found = searched(model, *batch, beam, goals=goals, twin=own)
    assert_same_search(found, searched(model, *batch, beam, goals=goals))


def test_both_rule_out_a_loop_inside_a_word_at_the_same_symbol():
    model, batch, beam = Tiny("kuma"), sources(), Beam(1, 1, 1, 1, longest_word=30, extra_repeats=1)
    model.generator.bias.data[-1] += 40
    model.generator.bias.data[END_OF_WORD] -= 40
    spelled = []
    model.generator.register_forward_hook(lambda _, given, __: spelled.append(len(given[0])))
    expected = searched(model, *batch, beam, 1)
    assert len(spelled) > 30
    assert_same_search(searched(model, *batch, beam, 1, twin=twin_of(model)), expected)


def test_threads_change_nothing(monkeypatch):
    model, batch, beam = lively("lmm"), sources(), Beam(3, 2, 3, 2, longest_word=8)
    layer, x = PackedLinear(nn.Linear(5, 3), True), torch.randn(7, 5)
    expected, product = searched(model, *batch, beam), layer(x)
    monkeypatch.setattr(torch, "get_num_threads", lambda: 3)
    monkeypatch.setattr(kernels, "_WORTH_A_THREAD", 1)
    monkeypatch.setattr(twin, "_SENTENCES_AT_ONCE", 1)
    assert_same_search(searched(model, *batch, beam, twin=twin_of(model)), expected)
    assert torch.equal(layer(x), product)


def sharpened(layer):
    """It keeps its class, so only its values show the change."""
    layer.register_forward_hook(lambda _, given, found: 2 * found)


@pytest.mark.parametrize(
    "name",
    [
        "generator",
        "speller.feed",
        "speller.gru.recurrent",
        "speller.norm",
        "head.lexicon.query",
        "head.pointer.bonus",
        "head.memory.push",
    ],
)
def test_the_kernels_give_way_where_a_layer_of_theirs_is_changed(name):
    model = lively("lmm")
    sharpened(model.get_submodule(name if name == "generator" else f"decoder.{name}"))
    assert twin_of(model) is None


def test_the_kernels_give_way_to_a_new_term_and_to_another_kind_of_layer():
    model, other = lively("lmm"), lively("lmm")
    model.decoder.head.stutter = Stutter()
    other.generator = nn.Sequential(nn.Linear(12, 20), nn.Linear(20, other.generator.out_features))
    assert twin_of(model) is None and twin_of(other) is None


@pytest.mark.parametrize("name", ["rereader.output", "rnn.feed", "latents.location.1", "composer"])
def test_a_change_to_the_word_level_is_followed_with_the_kernels(name):
    model, batch, beam = lively("lmm"), sources(), Beam(3, 2, 3, 2, longest_word=8)
    before = searched(model, *batch, beam)
    sharpened(model.decoder.get_submodule(name))
    own = twin_of(model)
    assert own
    found = searched(model, *batch, beam, twin=own)
    assert_same_search(found, searched(model, *batch, beam))
    assert found[0][0].log_prob != pytest.approx(before[0][0].log_prob, abs=1e-3)
