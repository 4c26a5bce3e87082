"""Every name of OpenNMT-py's that we replace, with the reason.

Each replacement takes the original first, and calls it unchanged for a run that is not ours.
"""

from __future__ import annotations

import functools
import importlib
import inspect
import sys
from argparse import ArgumentParser, Namespace
from importlib.machinery import ModuleSpec, PathFinder, SourceFileLoader
from types import CodeType, ModuleType
from typing import Any, Callable, NamedTuple

import torch
from onmt.utils.logging import init_logger

from onmt_lmm.errors import InputError, Refusal, interruptible
from onmt_lmm.hosts.opennmt.checkpoint import storage, tools
from onmt_lmm.hosts.opennmt.data import counting
from onmt_lmm.hosts.opennmt.model import builder
from onmt_lmm.hosts.opennmt.options import flags
from onmt_lmm.hosts.opennmt.train import assembly
from onmt_lmm.hosts.opennmt.train.preparation import prepare_if_ours
from onmt_lmm.hosts.opennmt.translate import engine, loading, server
from onmt_lmm.hosts.opennmt.translate.translators import LineTranslator, TextVocabs
from onmt_lmm.text.files import refuse_overwriting, unpacked

_Original = Callable[..., Any]


def _module_of(function: _Original) -> Any:
    return sys.modules[function.__module__]


def _train_opts(original: _Original, parser: ArgumentParser) -> None:
    original(parser)
    flags.add(parser, flags.TRAINING)


def _translate_opts(original: _Original, parser: ArgumentParser) -> None:
    original(parser)
    flags.add(parser, flags.TRANSLATION)


def _train(original: _Original, opt: Namespace) -> None:
    init_logger(opt.log_file)
    if prepare_if_ours(opt) and opt.world_size > 1:
        assembly.supervise(lambda: original(opt))
    else:
        original(opt)


def _train_rank(original: _Original, opt: Namespace, device_id: int) -> None:
    (assembly.train if prepare_if_ours(opt) else original)(opt, device_id)


def _translate(original: _Original, opt: Namespace) -> None:
    lists = [getattr(opt, "terms", None), *(getattr(opt, "lexicon", None) or ())]
    refuse_overwriting([opt.output], [opt.src, opt.tgt, *opt.models, *lists])
    opt.models = [*map(unpacked, opt.models)]
    ours = loading.is_ours(opt)
    if ours and opt.world_size > 1:
        raise InputError("-world_size cannot be used here: a model is loaded whole, on one device.")
    # The command ends by printing its time, and standard output is for translations alone.
    _module_of(original).print = functools.partial(print, file=sys.stderr) if ours else print
    original(opt)


def _build_translator(original: _Original, opt: Namespace, *args: Any, **kwargs: Any) -> Any:
    if not loading.is_ours(opt):
        return original(opt, *args, **kwargs)
    vars(opt).setdefault("_all_transform", [])  # The engine reads it next.
    return loading.load(opt)


def _engine_translator(host_engine: Any) -> LineTranslator | None:
    found = getattr(host_engine, "translator", None)
    return found if isinstance(found, LineTranslator) else None


def _infer_file(original: _Original, host_engine: Any) -> Any:
    ours = _engine_translator(host_engine)
    return engine.translate_file(ours) if ours else original(host_engine)


def _infer_list(original: _Original, host_engine: Any, src: list[str]) -> Any:
    ours = _engine_translator(host_engine)
    return engine.translate_lines(ours, src) if ours else original(host_engine, src)


def _score(original: _Original, host_engine: Any, *args: Any, **kwargs: Any) -> Any:
    if _engine_translator(host_engine):
        raise InputError("the engine scores text for language models. See onmt_lmm.api for pairs.")
    return original(host_engine, *args, **kwargs)


def _textbatch(original: _Original, vocabs: Any, examples: list, *args: Any, **kwargs: Any) -> Any:
    as_text = isinstance(vocabs, TextVocabs)
    return examples if as_text else original(vocabs, examples, *args, **kwargs)


def _watched_parser(original: _Original) -> ArgumentParser:
    flags.watch(parser := original())
    return parser


def _build_vocab(original: _Original, opt: Namespace) -> None:
    if counting.is_ours(opt):
        counting.build_vocab(opt, original)
    else:
        original(opt)


def _main(original: _Original) -> None:
    module = _module_of(original)
    commands: dict[str, Callable[[], None]] = {
        "onmt.bin.average_models": lambda: tools.average_command(module.average_models),
        "onmt.bin.release_model": lambda: tools.release_command(original),
        "onmt.bin.server": lambda: server.command(module),
    }
    with interruptible():
        commands.get(module.__name__, original)()


class Patch(NamedTuple):
    module: str
    name: str
    replacement: Callable[..., Any]
    reason: str


_COMMANDS = ("train", "translate", "build_vocab", "average_models", "release_model", "server")
# fmt: off
PATCHES = (
    Patch("onmt.opts", "train_opts", _train_opts, "adds our options"),
    Patch("onmt.opts", "translate_opts", _translate_opts, "adds our options"),
    Patch("onmt.model_builder", "build_base_model", builder.build_base_model,
          "the seam for a decoder's generator, and for a composed source"),
    Patch("onmt.utils.loss", "LossCompute.from_opts", builder.build_loss, "the seam for its loss"),
    Patch("onmt.translate.translator", "Translator.from_opt", builder.build_search,
          "the seam for its search"),
    Patch("onmt.models.model_saver", "load_checkpoint", storage.load_for_host,
          "it would run any code in the file"),
    Patch("onmt.modules.embeddings", "Embeddings.load_pretrained_vectors", storage.load_vectors,
          "the same"),
    Patch("onmt.bin.train", "train", _train, "settles the options before any rank is spawned"),
    Patch("onmt.train_single", "main", _train_rank,
          "there is no seam for a vocabulary, a loader or a saver"),
    Patch("onmt.bin.translate", "translate", _translate, "it would write over its own input"),
    Patch("onmt.translate.translator", "build_translator", _build_translator,
          "it empties the output file before it loads, and does not check an ensemble"),
    Patch("onmt.inference_engine", "InferenceEnginePY.infer_file", _infer_file,
          "it drops blank lines and ignores the model's tokenisation"),
    Patch("onmt.inference_engine", "InferenceEnginePY.infer_list", _infer_list, "the same"),
    Patch("onmt.inference_engine", "InferenceEngine.score_file", _score, "it scores the source"),
    Patch("onmt.inference_engine", "InferenceEngine.score_list", _score, "the same"),
    Patch("onmt.inputters.text_utils", "textbatch_to_tensor", _textbatch,
          "the server has to hand over raw text"),
    Patch("onmt.translate.translation_server", "ServerModel.maybe_preprocess", server.preprocess,
          "the same"),
    Patch("onmt.translate.translation_server", "ServerModel.__init__", server.create,
          "a request that waits long for its turn would unload the model"),
    Patch("onmt.translate.translation_server", "TranslationServer.run", server.run,
          "a bad request would unload the model"),
    Patch("onmt.bin.build_vocab", "_get_parser", _watched_parser, "looks for our options"),
    Patch("onmt.bin.build_vocab", "build_vocab_main", _build_vocab, "counts cleaned text"),
    *(Patch(f"onmt.bin.{name}", "main", _main, "ends on a signal with no traceback, and for the "
            "model tools and the server has no smaller part to replace") for name in _COMMANDS),
)
# fmt: on


class _CommandLoader(SourceFileLoader):
    """Patches a command's module once it is imported. Some take long to import."""

    def exec_module(self, module: ModuleType) -> None:
        exec(super().get_code(self.name) or "", vars(module))
        _patch_module(module)

    def get_code(self, fullname: str) -> CodeType:
        """Only `python -m` asks for this, and it is to run the patched command."""
        program = f"if __name__ == '__main__':\n from {fullname} import main\n main()"
        return compile(program, self.path, "exec")

    @classmethod
    def find_spec(cls, name: str, path: Any, target: Any = None) -> ModuleSpec | None:
        spec = PathFinder.find_spec(name, path) if name.startswith("onmt.bin.") else None
        if spec and spec.origin:
            spec.loader = cls(name, spec.origin)
        return spec


def apply() -> None:
    # From torch 2.6 the host's own loader refuses the options in every checkpoint without this.
    if allow := getattr(torch.serialization, "add_safe_globals", None):
        allow([Namespace])
    for name in dict.fromkeys(patch.module for patch in PATCHES):
        if name in sys.modules or not name.startswith("onmt.bin."):
            _patch_module(importlib.import_module(name))
    sys.meta_path.insert(0, _CommandLoader)


def _patch_module(module: ModuleType) -> None:
    for patch in (each for each in PATCHES if each.module == module.__name__):
        *parents, name = patch.name.split(".")
        owner = functools.reduce(getattr, parents, module)
        original = inspect.getattr_static(owner, name)
        if isinstance(original, classmethod):
            setattr(owner, name, classmethod(_wrap(original.__func__, patch.replacement)))
            continue
        patched = _wrap(original, patch.replacement)
        setattr(owner, name, patched)
        for loaded in [each for key, each in sys.modules.items() if key.startswith("onmt.")]:
            for alias in [key for key, value in vars(loaded).items() if value is original]:
                setattr(loaded, alias, patched)  # It imported the name before we replaced it.


def _wrap(original: _Original, replacement: Callable[..., Any]) -> Callable[..., Any]:
    @functools.wraps(original)  # A spawned rank finds the function again by its name.
    def patched(*args: Any, **kwargs: Any) -> Any:
        try:
            return replacement(original, *args, **kwargs)
        except InputError as error:
            raise Refusal(error.args[0]) from error

    return patched
