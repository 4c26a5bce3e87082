"""The host's real loops as work that can be repeated, for any checkpoint, stock or ours.

Each takes over the process it runs in, and hands a `Workload` to a function that repeats it.
"""

from __future__ import annotations

import json
import os
from argparse import Namespace
from dataclasses import dataclass
from typing import Any, Callable, NamedTuple

from onmt import train_single
from onmt.bin import translate
from onmt.constants import CorpusName
from onmt.inference_engine import InferenceEnginePY
from onmt.inputters.dynamic_iterator import SequentialMixer
from onmt.trainer import Trainer

from onmt_lmm.data.tags import Tags
from onmt_lmm.hosts.opennmt.checkpoint.record import record_of
from onmt_lmm.hosts.opennmt.checkpoint.storage import read
from onmt_lmm.hosts.opennmt.data.tokenisation import (
    CARRIED,
    CORPUS_OPTIONS,
    FILES,
    TAGGERS,
    refuse_streams,
    unparse_arguments,
)
from onmt_lmm.hosts.opennmt.options import flags
from onmt_lmm.hosts.opennmt.translate.translators import LineTranslator

_OF_THE_TEXT = (
    *FILES,
    "data",
    "src_vocab",
    "tgt_vocab",
    "src_feats_defaults",
    "src_onmttok_kwargs",
    "tgt_onmttok_kwargs",
)
_TRANSFORMS = (*CARRIED, "filtertoolong", "tokendrop", "tokenmask", "switchout", "uppercase")


@dataclass(frozen=True)
class Task:
    model: str
    source: str
    target: str
    gpu: int  # −1 for the CPU
    fp16: bool
    options: dict[str, Any]  # of the stock command


class Done(NamedTuple):
    batches: int  # In translation, where each system has its own, the whole file counts as one.
    translations: list[str]


class Workload(NamedTuple):
    everything: Callable[[], Done]
    one_sentence: Callable[[str], object] | None = None
    # Search keeps its graphs and packed weights, which each run of the command has to make.
    forget: Callable[[], None] = lambda: None


def _stored(task: Task) -> Namespace:
    """The checkpoint's options, less those that name any file but a vocabulary or a tokeniser."""
    stored = read(task.model)["opt"]
    names = flags.pathless_names() | flags.architecture_names() | {*_OF_THE_TEXT}
    names -= {"n_sample", "dump_transforms", "override_opts"}
    known = {name: value for name, value in vars(stored).items() if name in names}
    opt = Namespace(**{**vars(flags.training_defaults()), **known})
    if record := record_of(stored):
        opt.onmt_lmm = record
    else:
        refuse_streams(vars(opt))
    unparse_arguments(opt)  # The host has parsed them in place, and will again.
    return opt


def _corpus(opt: Namespace) -> dict[str, Any]:
    """The first training corpus, less its files and the transforms that read files of their own."""
    corpus = next(corpus for name, corpus in opt.data.items() if name != CorpusName.VALID)
    known = {name: corpus[name] for name in (*CORPUS_OPTIONS, *Tags._fields) if name in corpus}
    return {**known, "transforms": [name for name in corpus["transforms"] if name in _TRANSFORMS]}


def training(task: Task, repeat: Callable[[Workload], None]) -> None:
    """One pass over the task's pairs, from its files to the optimiser's last step."""
    opt = _stored(task)
    corpus, ours = (
        {**_corpus(opt), "path_src": task.source, "path_tgt": task.target},
        record_of(opt),
    )
    if ours:  # The checkpoint brings its own tokeniser.
        corpus["transforms"] = [t for t in corpus["transforms"] if t in TAGGERS or t not in CARRIED]
        vars(opt).update(best_checkpoint=None, linear_decay=None, plateau_decay=None)
    vars(opt).update(
        data=json.dumps({"corpus": corpus}),
        transforms=[],
        train_from=task.model,
        save_model=f"{task.source}.unsaved",
        single_pass=True,
        reset_optim="all",
        update_vocab=False,
        num_workers=0,
        world_size=1,
        gpu_ranks=[task.gpu] * (task.gpu >= 0),
        model_dtype="fp16" if task.fp16 else "fp32",
        early_stopping=0,
        tensorboard=False,
        **task.options,
    )
    if not (ours and ours.model.by_word):  # It has no such option.
        vars(opt).pop("cuda_graphs", None)
    loop = Trainer.train

    def repeated(trainer: Trainer, batches: Any, *_: Any, **__: Any) -> None:
        trainer.model_saver = trainer.earlystopper = None
        if not ours:  # The host's loader ignores -single_pass
            batches.mixer = SequentialMixer(batches.mixer.iterables, {"corpus": 1})

        def one_pass() -> Done:
            first = trainer.optim.training_step
            loop(trainer, batches, 0)
            return Done(trainer.optim.training_step - first, [])

        repeat(Workload(one_pass))

    Trainer.train = repeated
    train_single.main(opt, task.gpu)


def translation(task: Task, repeat: Callable[[Workload], None]) -> None:
    """What `onmt_translate` does once its model is loaded."""
    stored, opt = _stored(task), flags.translation_defaults()
    if not record_of(stored):  # the stock command has to be told how to tokenise
        names = (name for name in vars(opt) if "subword" in name or "onmttok" in name)
        vars(opt).update({name: getattr(stored, name) for name in names})
        opt.transforms = [t for t in _corpus(stored)["transforms"] if t != "filtertoolong"]
        opt.max_length_ratio = 3.0  # The stock 1.25 cuts subwords short.
    vars(opt).update(models=[task.model], src=task.source, output=os.devnull, gpu=task.gpu)
    opt = flags.changed(opt, **{"precision": "fp16" if task.fp16 else "", **task.options})
    whole_file = InferenceEnginePY.infer_file

    def repeated(engine: InferenceEnginePY) -> tuple[list, list]:
        def one_pass() -> Done:
            best = [texts[0] for texts in whole_file(engine)[1]]
            return Done(1, best)

        def forget() -> None:
            if isinstance(old := engine.translator, LineTranslator):
                engine.translator = old.from_opt(old.model, old.vocabs, old.opt, old.model_opt)

        repeat(Workload(one_pass, lambda sentence: engine.infer_list([sentence]), forget))
        return [], []

    InferenceEnginePY.infer_file = repeated
    translate.translate(opt)
