"""Every name of OpenNMT-py's that we replace, with the reason.

Each replacement takes the original first, and calls it unchanged for a run that is not ours.
Our other modules are imported only when they are needed: importing one may be what imported
`onmt`, and so what brought us here.
"""

from __future__ import annotations

import functools
import importlib
import inspect
import sys
from argparse import ArgumentParser, Namespace
from typing import Any, Callable

from onmt_lmm.errors import InputError
from onmt_lmm.host import flags

_Original = Callable[..., Any]


class Refusal(InputError, SystemExit):
    """Ends a stock command with one line and no traceback. A program can catch it as usual."""

    def __init__(self, message: str) -> None:
        super().__init__(message)
        self.code = f"onmt-lmm: error: {message}"


def _train_opts(original: _Original, parser: ArgumentParser) -> None:
    original(parser)
    flags.add(parser, flags.TRAINING)


def _translate_opts(original: _Original, parser: ArgumentParser) -> None:
    original(parser)
    flags.add(parser, flags.TRANSLATION)


def _validate_train_opts(original: _Original, cls: type, opt: Namespace) -> None:
    from onmt_lmm.host import lmvr
    from onmt_lmm.host.checkpoint import is_ours

    original(cls, opt)
    asked = opt.decoder_type in flags.OUR_DECODERS or flags.given(opt, flags.TRAINING)
    if asked or lmvr.is_used(opt) or (opt.train_from and is_ours(opt.train_from)):
        from onmt_lmm.host.train import prepare

        prepare(opt)


def _train(original: _Original, opt: Namespace, device_id: int) -> None:
    if "onmt_lmm" not in opt:
        return original(opt, device_id)
    from onmt_lmm.host.train import train

    return train(opt, device_id)


def _build_base_model(original: _Original, model_opt: Namespace, vocabs: dict) -> Any:
    from onmt_lmm.host.checkpoint import record

    if not (record(model_opt) or model_opt.decoder_type in flags.OUR_DECODERS):
        return original(model_opt, vocabs)
    from onmt_lmm.host.models import build

    return build(model_opt, vocabs, original)


def _start_engine(original: _Original, engine: Any, opt: Namespace) -> None:
    from onmt.utils.logging import init_logger

    from onmt_lmm.host.checkpoint import is_ours

    if not (any(map(is_ours, opt.models)) or flags.given(opt, flags.TRANSLATION)):
        return original(engine, opt)
    from onmt_lmm.host.translator import TextTranslator

    engine.opt, engine.logger = opt, init_logger(opt.log_file)
    engine.text_translator = TextTranslator.load(opt)
    engine.vocabs = engine.text_translator.vocabs
    return None


def _infer_file(original: _Original, engine: Any) -> Any:
    if not hasattr(engine, "text_translator"):
        return original(engine)
    from onmt_lmm.host.translate import translate_file

    return translate_file(engine.text_translator)


def _infer_list(original: _Original, engine: Any, src: list[str]) -> Any:
    if not hasattr(engine, "text_translator"):
        return original(engine, src)
    from onmt_lmm.host.translate import translate_lines

    return translate_lines(engine.text_translator, src)


def _build_translator(original: _Original, opt: Namespace, *args: Any, **kwargs: Any) -> Any:
    from onmt_lmm.host.checkpoint import is_ours

    if any(map(is_ours, opt.models)):
        raise InputError(
            "an onmt-lmm checkpoint translates through onmt_translate or InferenceEnginePY, "
            "not through onmt_server or build_translator."
        )
    return original(opt, *args, **kwargs)


# fmt: off
PATCHES: tuple[tuple[str, str, Callable[..., Any], str], ...] = (
    ("onmt.opts", "train_opts", _train_opts, "adds our options"),
    ("onmt.opts", "translate_opts", _translate_opts, "adds our options"),
    ("onmt.utils.parse", "ArgumentParser.validate_train_opts", _validate_train_opts,
     "the first look at the options, before any process is spawned"),
    ("onmt.model_builder", "build_base_model", _build_base_model,
     "checks the format, and builds a model that the decoder registry cannot describe"),
    ("onmt.train_single", "main", _train,
     "there is no seam for a vocabulary, loader, loss or saver"),
    ("onmt.inference_engine", "InferenceEnginePY.__init__", _start_engine,
     "there is no seam for a search, and the host empties the output file before it loads"),
    ("onmt.inference_engine", "InferenceEnginePY.infer_file", _infer_file,
     "the host drops blank lines and ignores the model's tokenisation"),
    ("onmt.inference_engine", "InferenceEnginePY.infer_list", _infer_list, "the same"),
    ("onmt.translate.translator", "build_translator", _build_translator,
     "the host's translator would write characters"),
)
# fmt: on

_applied = False


def apply() -> None:
    global _applied
    importlib.import_module("onmt")  # where the hook is installed, this comes back here first
    if _applied:
        return
    _applied = True
    importlib.import_module("onmt_lmm.host.lmvr")  # it registers its transform
    for module, path, replacement, _ in PATCHES:
        *parents, name = path.split(".")
        owner = functools.reduce(getattr, parents, importlib.import_module(module))
        original = inspect.getattr_static(owner, name)
        if isinstance(original, classmethod):
            setattr(owner, name, classmethod(_wrap(original.__func__, replacement)))
            continue
        patched = _wrap(original, replacement)
        setattr(owner, name, patched)
        for loaded in [m for key, m in sys.modules.items() if key.startswith("onmt.")]:
            if vars(loaded).get(name) is original:  # it said `from … import name` before us
                setattr(loaded, name, patched)


def _wrap(original: _Original, replacement: Callable[..., Any]) -> Callable[..., Any]:
    @functools.wraps(original)  # a spawned rank finds the function again by its name
    def patched(*args: Any, **kwargs: Any) -> Any:
        try:
            return replacement(original, *args, **kwargs)
        except InputError as error:
            raise Refusal(error.args[0]) from error

    return patched
