"""The host's real loops as work that can be repeated, for any checkpoint, stock or ours.

Each takes over the process it runs in, and hands a `Workload` to a function that repeats it.
"""

from __future__ import annotations

import json
import math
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

from onmt_lmm.hosts.opennmt.checkpoint.record import record_of
from onmt_lmm.hosts.opennmt.checkpoint.storage import read
from onmt_lmm.hosts.opennmt.data.tokenisation import CARRIED, TAGGERS, unparse_arguments
from onmt_lmm.hosts.opennmt.options import flags
from onmt_lmm.hosts.opennmt.translate.translators import LineTranslator


@dataclass(frozen=True)
class Task:
    model: str
    source: str
    target: str
    gpu: int  # −1 for the CPU
    fp16: bool
    options: dict[str, Any]  # of the stock command


class Done(NamedTuple):
    batches: int
    translations: list[str]


class Workload(NamedTuple):
    everything: Callable[[], Done]
    one_sentence: Callable[[str], object] | None = None
    # Search keeps the words that it has composed, which would flatter it on the same text again.
    forget: Callable[[], None] = lambda: None


def _stored(task: Task) -> Namespace:
    opt = read(task.model)["opt"]
    unparse_arguments(opt)  # The host has parsed them in place, and will again.
    return opt


def _corpus(opt: Namespace) -> dict[str, Any]:
    return next(corpus for name, corpus in opt.data.items() if name != CorpusName.VALID)


def training(task: Task, repeat: Callable[[Workload], None]) -> None:
    """One pass over the task's pairs, from its files to the optimiser's last step."""
    opt = _stored(task)
    corpus, ours = (
        {**_corpus(opt), "path_src": task.source, "path_tgt": task.target},
        record_of(opt),
    )
    if ours:  # The checkpoint brings its own tokeniser.
        corpus["transforms"] = [t for t in corpus["transforms"] if t in TAGGERS or t not in CARRIED]
        vars(opt).update(transforms=[], best_checkpoint=None, linear_decay=None, plateau_decay=None)
    vars(opt).update(
        data=json.dumps({"corpus": corpus}),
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
        lm_prior_model=None,
        tensorboard=False,
        log_file="",
        **task.options,
    )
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
    vars(opt).update({"precision": "fp16" if task.fp16 else "", **task.options})
    whole_file = InferenceEnginePY.infer_file

    def repeated(engine: InferenceEnginePY) -> tuple[list, list]:
        def one_pass() -> Done:
            best = [texts[0] for texts in whole_file(engine)[1]]
            return Done(math.ceil(len(best) / opt.batch_size), best)

        def forget() -> None:
            if isinstance(engine.translator, LineTranslator):
                engine.translator = engine.translator.with_options()

        repeat(Workload(one_pass, lambda sentence: engine.infer_list([sentence]), forget))
        return [], []

    InferenceEnginePY.infer_file = repeated
    translate.translate(opt)
