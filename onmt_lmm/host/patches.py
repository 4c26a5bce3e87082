"""Every name of OpenNMT-py's that we replace, with the reason.

Each replacement takes the original first, and calls it unchanged for a run that is not ours.
Our other modules are imported only when they are needed: importing one may be what imported
`onmt`, and so what brought us here.
"""

from __future__ import annotations

import difflib
import functools
import importlib
import inspect
import sys
from argparse import ArgumentParser, Namespace
from typing import Any, Callable

from onmt_lmm.errors import InputError, Refusal
from onmt_lmm.host import flags

_Original = Callable[..., Any]


def _train_opts(original: _Original, parser: ArgumentParser) -> None:
    original(parser)
    flags.add(parser, flags.TRAINING)
    flags.watch_unknown(parser, _refuse_misspelt)


def _refuse_misspelt(opt: Namespace, unknown: dict[str, str]) -> None:
    known = [flag.name for flag in flags.TRAINING]
    for name in unknown.keys() - {flag.name for flag in flags.TRANSLATION}:
        if name.lower().startswith("lmm"):
            (nearest,) = difflib.get_close_matches(name.lower(), known, 1, 0)
            raise Refusal(f"there is no option -{name}. The nearest is -{nearest}.")


def _prepare_opts(
    original: _Original, parser: ArgumentParser, build_vocab_only: bool = False
) -> None:
    def mark(opt: Namespace, unknown: dict[str, str]) -> None:
        asked = unknown.get("decoder_type") in flags.OUR_DECODERS
        if asked or unknown.keys() & {flag.name for flag in flags.TRAINING}:
            opt.onmt_lmm = True

    original(parser, build_vocab_only)
    if build_vocab_only:
        flags.watch_unknown(parser, mark)


def _validate_prepare_opts(
    original: _Original, cls: type, opt: Namespace, build_vocab_only: bool = False
) -> None:
    from onmt_lmm.host import lmvr

    if not (build_vocab_only and ("onmt_lmm" in opt or lmvr.is_used(opt))):
        return original(cls, opt, build_vocab_only)
    from onmt_lmm.host.preparation import clean_corpora, hosts_checks

    with hosts_checks():
        original(cls, opt, build_vocab_only)
    return clean_corpora(opt)


def _translate_opts(original: _Original, parser: ArgumentParser) -> None:
    original(parser)
    flags.add(parser, flags.TRANSLATION)


def _validate_train_opts(original: _Original, cls: type, opt: Namespace) -> None:
    from onmt_lmm.host import lmvr
    from onmt_lmm.host.checkpoint import is_ours

    asked = opt.decoder_type in flags.OUR_DECODERS or flags.given(opt, flags.TRAINING)
    if not (asked or lmvr.is_used(opt) or (opt.train_from and is_ours(opt.train_from))):
        return original(cls, opt)
    from onmt_lmm.host.preparation import hosts_checks, prepare

    with hosts_checks():
        original(cls, opt)
    return prepare(opt)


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

    if not any(map(is_ours, opt.models)):
        return original(opt, *args, **kwargs)
    from onmt_lmm.host.tools import ServedTranslator

    return ServedTranslator(opt)


def _textbatch(original: _Original, vocabs: Any, examples: list, *args: Any, **kwargs: Any) -> Any:
    takes_text = getattr(vocabs, "takes_text", False)
    return examples if takes_text else original(vocabs, examples, *args, **kwargs)


def _preprocess(original: _Original, served: Any, request: dict) -> Any:
    if not getattr(served.translator, "takes_text", False):
        return original(served, request)
    segments = {"seg": [request["src"].strip()], "ref": [request.get("ref")], "src_feats": [None]}
    return original(served, {**request, **segments, "n_seg": 1, "src": None})


def _score(original: _Original, engine: Any, *args: Any, **kwargs: Any) -> Any:
    if hasattr(engine, "text_translator"):
        raise InputError("the engine scores text for language models. See onmt_lmm.api for pairs.")
    return original(engine, *args, **kwargs)


def _average_models(original: _Original) -> None:
    from onmt_lmm.host.checkpoint import is_ours

    parser = ArgumentParser(add_help=False)
    parser.add_argument("-models", "-m", nargs="*", default=[])
    parser.add_argument("-output", "-o")
    parser.add_argument("-fp32", "-f", action="store_true")
    opt, unknown = parser.parse_known_args()
    if unknown or not (opt.output and any(map(is_ours, opt.models))):
        return original()
    from onmt_lmm.host.tools import average

    return average(opt.models, opt.output, opt.fp32)


def _release_model(original: _Original) -> None:
    from onmt_lmm.host.checkpoint import is_ours

    parser = ArgumentParser(add_help=False)
    for names in (("--model", "-m"), ("--output", "-o"), ("--quantization", "-q")):
        parser.add_argument(*names, default="")
    parser.add_argument("--format", default="pytorch")
    opt, unknown = parser.parse_known_args()
    if unknown or not (opt.output and is_ours(opt.model)):
        return original()
    from onmt_lmm.host.tools import release

    return release(opt.model, opt.output, "ctranslate2" if opt.quantization else opt.format)


# fmt: off
PATCHES: tuple[tuple[str, str, Callable[..., Any], str], ...] = (
    ("onmt.opts", "train_opts", _train_opts, "adds our options"),
    ("onmt.opts", "translate_opts", _translate_opts, "adds our options"),
    ("onmt.opts", "data_prepare_opts", _prepare_opts, "onmt_build_vocab looks for our options"),
    ("onmt.utils.parse", "ArgumentParser.validate_prepare_opts", _validate_prepare_opts,
     "and with one of them counts cleaned text"),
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
     "the server's translator would take tokens and write characters"),
    ("onmt.inputters.text_utils", "textbatch_to_tensor", _textbatch, "the same"),
    ("onmt.translate.translation_server", "ServerModel.maybe_preprocess", _preprocess,
     "it would take a ￨ in the text for a feature"),
    ("onmt.inference_engine", "InferenceEngine.score_file", _score, "it would score the source"),
    ("onmt.inference_engine", "InferenceEngine.score_list", _score, "the same"),
    ("onmt.bin.average_models", "main", _average_models,
     "the host checks nothing, and counts tied weights twice"),
    ("onmt.bin.release_model", "main", _release_model, "CTranslate2 cannot run our models"),
)
# fmt: on

_applied = False


def apply() -> None:
    global _applied
    importlib.import_module("onmt")  # where the hook is installed, this comes back here first
    if _applied:
        return
    _applied = True
    # From torch 2.6 the host's own loader refuses the options in every checkpoint without this.
    if allow := getattr(importlib.import_module("torch.serialization"), "add_safe_globals", None):
        allow([Namespace])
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
