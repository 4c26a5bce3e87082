"""`onmt_average_models` and `onmt_release_model`, with the host's own options."""

from __future__ import annotations

from argparse import ArgumentParser
from collections.abc import Sequence
from typing import Any, Callable
from unittest.mock import patch

import torch

from onmt_lmm.errors import InputError
from onmt_lmm.hosts.opennmt.checkpoint import storage
from onmt_lmm.hosts.opennmt.checkpoint.comparison import read_alike
from onmt_lmm.hosts.opennmt.checkpoint.record import record_of
from onmt_lmm.hosts.opennmt.checkpoint.unpickling import with_loader
from onmt_lmm.text.files import refuse_overwriting, unpacked
from onmt_lmm.text.inventory import SPECIALS
from onmt_lmm.text.rare import digest


def average_command(stock_average: Callable[[list[str], bool], dict]) -> None:
    parser = ArgumentParser(description="Average the weights of checkpoints")
    parser.add_argument("-models", "-m", nargs="+", required=True, help="List of models")
    parser.add_argument("-output", "-o", required=True, help="Output file")
    parser.add_argument("-fp32", "-f", action="store_true", help="Cast params to float32")
    opt = parser.parse_args()
    paths = [*map(unpacked, opt.models)]
    if any(map(storage.is_ours, paths)):
        refuse_overwriting([opt.output], opt.models)
        storage.write(_average(paths, opt.fp32), opt.output)
    else:
        storage.write(with_loader(stock_average, storage.read)(paths, opt.fp32), opt.output)


def _average(paths: Sequence[str], fp32: bool) -> dict[str, Any]:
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
    return {**every[0], **means, "optim": None}


def release_command(stock_command: Callable[[], None]) -> None:
    parser = ArgumentParser(description="Release an OpenNMT-py model for inference")
    parser.add_argument("--model", "-m", required=True, help="The model path")
    parser.add_argument("--output", "-o", required=True, help="The output path")
    parser.add_argument("--format", choices=["pytorch", "ctranslate2"], default="pytorch")
    parser.add_argument(
        "--quantization", "-q", choices=["int8", "int16", "float16", "int8_float16"]
    )
    opt = parser.parse_args()
    content = storage.read(opt.model, needs_weights=False)
    if not (record := record_of(content["opt"])):
        if opt.format == "pytorch":
            return storage.write({**content, "optim": None}, opt.output)
        with patch("torch.load", return_value=content):  # The converter would read the file anew.
            return stock_command()
    if opt.quantization or opt.format != "pytorch":
        raise InputError(
            "-format ctranslate2 cannot be used: CTranslate2 runs only the stock Transformer, "
            "and would leave behind the tokenisation that this checkpoint carries."
        )
    refuse_overwriting([opt.output], [opt.model])
    vocab = content["vocab"]
    if record.model.spelled:  # Such a model never writes a source token, so none need be legible.
        specials = {*SPECIALS, *content["opt"].default_specials}
        for tokens in (vocab["src"], *vocab.get("src_feats", ())):
            tokens[:] = [token if token in specials else digest(token) for token in tokens]
    return storage.write({**content, "optim": None}, opt.output)
