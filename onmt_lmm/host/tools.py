"""`onmt_average_models`, `onmt_release_model` and `onmt_server`, for our checkpoints."""

from __future__ import annotations

from argparse import Namespace
from collections.abc import Sequence

import torch

from onmt_lmm.errors import InputError
from onmt_lmm.host import checkpoint
from onmt_lmm.host.loading import read_alike
from onmt_lmm.host.translator import TextTranslator


def average(paths: Sequence[str], output: str, fp32: bool) -> None:
    """The host's sums in place, and so counts a tied weight twice."""
    every, parts = read_alike(paths, "averaged"), ("model", "generator")
    shapes = [{name: w.shape for part in parts for name, w in e[part].items()} for e in every]
    for path, own in zip(paths, shapes):
        if own != shapes[0]:
            raise InputError(f"{paths[0]} and {path} cannot be averaged: their networks differ.")

    def mean(weights: list[torch.Tensor]) -> torch.Tensor:
        found = torch.stack(weights).double().mean(0)
        return found.float() if fp32 else found.to(weights[0].dtype)

    means = {p: {name: mean([e[p][name] for e in every]) for name in every[0][p]} for p in parts}
    checkpoint.write({**every[0], **means, "optim": None}, output)


def release(path: str, output: str, file_format: str) -> None:
    if file_format != "pytorch":
        raise InputError(
            f"-format {file_format} cannot be used: CTranslate2 runs only the stock Transformer, "
            "and would leave behind the tokenisation that this checkpoint carries."
        )
    checkpoint.write({**checkpoint.read(path), "optim": None}, output)


class ServedTranslator:
    """What the server asks of the host's translator. It is its own `vocabs`, which tells the
    server's way of making batches to hand over the text as it is."""

    _use_cuda, takes_text = False, True

    def __init__(self, opt: Namespace) -> None:
        self._translator, self.vocabs = TextTranslator.load(opt), self
        self.model = torch.nn.ModuleList(self._translator.loaded.models)

    def _translate(self, examples: Sequence[dict]) -> tuple[list[list[float]], list[list[str]]]:
        sources = [example["src"]["src"] for example in examples]
        starts = [(example["tgt"] or {}).get("tgt", "") for example in examples]
        given = self._translator.opt.tgt_file_prefix
        found = [*self._translator.translate(sources, starts if given else None)]
        return [[t.score for t in best] for best in found], [
            [t.text for t in best] for best in found
        ]
