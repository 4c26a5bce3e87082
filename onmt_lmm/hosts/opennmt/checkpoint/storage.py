"""Reading checkpoints, stock or ours, with no more trust than they need, and writing them whole."""

from __future__ import annotations

import os
from argparse import Namespace
from collections.abc import Mapping
from functools import partial
from pathlib import PurePath
from typing import Any, Callable

import torch

from onmt_lmm.errors import InputError
from onmt_lmm.hosts.opennmt.checkpoint import unpickling
from onmt_lmm.hosts.opennmt.checkpoint.record import record_of
from onmt_lmm.hosts.opennmt.options import flags
from onmt_lmm.text.files import PathLike, writing

# The value of each of these is looked up by name in a module of torch's, and called.
_CALLED = ("rnn_type", "pos_ffn_activation_fn")


def read(path: PathLike, needs_weights: bool = True, mapped: bool = True) -> dict[str, Any]:
    """Unless it `needs_weights`, it may be a stock checkpoint with its weights in another file."""
    content = _unchecked_weights(path, mapped)
    if needs_weights and "model" not in content:
        raise InputError(f"{path}: not a whole checkpoint")
    if name := not_finite(content):
        raise InputError(f"{path}: {name} holds NaN or an infinity. Use an earlier checkpoint.")
    return content


def load_for_host(stock_load: Callable[[str], Any], ckpt_path: str) -> Any:
    """The host's `load_checkpoint`, on what we read. The host saves in place, so we map nothing."""
    loader = partial(read, needs_weights=False, mapped=False)
    return unpickling.with_loader(stock_load, loader)(ckpt_path)


def load_vectors(stock_load: Callable[..., None], embeddings: Any, emb_file: str | None) -> None:
    """The host's `load_pretrained_vectors`. A stock run takes the file's name from a checkpoint."""
    unpickling.with_loader(stock_load, partial(unpickling.load, mapped=False))(embeddings, emb_file)


def is_ours(path: PathLike) -> bool:
    """A file that is not there is left for the host to report."""
    return os.path.isfile(path) and record_of(_unchecked_weights(path)["opt"]) is not None


def _unchecked_weights(path: PathLike, mapped: bool = True) -> dict[str, Any]:
    content = unpickling.load(path, mapped)
    whole = isinstance(content, dict) and {"opt", "vocab"} <= content.keys()
    if not (whole and isinstance(content["opt"], Namespace)):
        raise InputError(f"{path}: not a whole checkpoint")
    try:
        _vet(content["opt"], path)
    except (AttributeError, LookupError, TypeError) as error:
        raise InputError(f"{path}: its options are damaged ({error}).") from error
    return content


def _vet(opt: Namespace, path: PathLike) -> None:
    options = vars(opt)
    if not isinstance(options.get("onmt_lmm", {}), dict):  # It would pass for a parsed record.
        raise TypeError("onmt_lmm is no dictionary")
    for name in options.keys() & _CALLED:
        if options[name] not in flags.training_choices(name):
            raise InputError(f"{path}: there is no -{name} {options[name]}.")
    # A resumed run logs to this folder if its own -tensorboard_log_dir is the checkpoint's.
    if dated := options.get("tensorboard_log_dir_dated"):
        folder = PurePath(dated)
        if folder.parent != PurePath(opt.tensorboard_log_dir) or folder.name == "..":
            del options["tensorboard_log_dir_dated"]
    record_of(opt)


def not_finite(content: Mapping[str, Any]) -> str | None:
    """The name of a weight that holds NaN or an infinity, if a checkpoint has one."""
    for part in ("model", "generator"):
        for name, weight in (content.get(part) or {}).items():
            if not weight.isfinite().all():
                return name if part == "model" else f"generator.{name}"
    return None


def write(content: dict[str, Any], path: PathLike) -> None:
    if record := record_of(content["opt"]):
        left_out = {"onmt_lmm_plan", *flags.TRAINING}
        options = {k: v for k, v in vars(content["opt"]).items() if k not in left_out}
        content = {**content, "opt": Namespace(**{**options, "onmt_lmm": record.stored()})}
    with writing(path, binary=True) as file:
        try:
            torch.save(content, file)
        except RuntimeError as error:  # torch's writer raises its own on top of the cause.
            raise error.__context__ or error from None
