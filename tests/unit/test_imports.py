"""Imports go one way, and only `hosts` knows OpenNMT-py."""

import ast
from graphlib import TopologicalSorter
from pathlib import Path

import pytest

import onmt_lmm

ROOT = Path(onmt_lmm.__file__).parent
LAYERS = [
    *("errors", "log", "text", "config", "data", "model", "search", "training", "inference"),
    *("hosts", "api", "evaluation"),
    *("corpora", "report", "compare", "recipe", "study", "bench", "demo"),
    *("documents", "serving", "cli"),
]


def modules(layer):
    paths = [*ROOT.glob(f"{layer}/**/*.py"), *ROOT.glob(f"{layer}.py")]
    assert paths
    return paths


def imported(*paths):
    for node in (node for path in paths for node in ast.walk(ast.parse(path.read_text("utf-8")))):
        if isinstance(node, ast.Import):
            yield from (alias.name.split(".") for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            yield from ([*node.module.split("."), alias.name] for alias in node.names)


@pytest.mark.parametrize("layer", LAYERS)
def test_a_layer_imports_only_those_below_it(layer):
    names = list(imported(*modules(layer)))
    above = LAYERS[LAYERS.index(layer) + 1 :]
    assert [name for name in names if name[0] == "onmt_lmm" and name[1] in above] == []
    assert any(name[0] == "onmt" for name in names) == (layer == "hosts")
    assert layer != "text" or all(name[0] != "torch" for name in names)


@pytest.mark.parametrize("layer", LAYERS)
def test_no_modules_import_each_other(layer):
    paths = {
        ".".join(path.relative_to(ROOT.parent).with_suffix("").parts).removesuffix(
            ".__init__"
        ): path
        for path in modules(layer)
    }

    def module(name):
        return next((m for m in map(".".join, (name, name[:-1])) if m in paths), None)

    graph = {name: {*filter(None, map(module, imported(path)))} for name, path in paths.items()}
    assert {*TopologicalSorter(graph).static_order()} == paths.keys()  # it raises on a circle
