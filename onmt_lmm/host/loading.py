"""From checkpoints to models that are ready to translate."""

from __future__ import annotations

from argparse import Namespace
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import torch
from onmt import model_builder
from onmt.inputters.inputter import dict_to_vocabs
from onmt.utils.parse import ArgumentParser

from onmt_lmm.errors import InputError
from onmt_lmm.host import checkpoint, tokenisation
from onmt_lmm.host.settings import Kind


class Loaded(NamedTuple):
    """One model, or an ensemble's."""

    models: Sequence[Any]
    vocabs: dict
    opt: Namespace  # of the first one's training
    tokenisation: Mapping[str, Any]


def _tokenisation(opt: Namespace) -> Mapping[str, Any]:
    """A stock checkpoint's subword models must lie where they did."""
    record = checkpoint.record(opt)
    return record["tokenisation"] if record else tokenisation.capture(opt)


def read_alike(paths: Sequence[str], purpose: str) -> list[dict[str, Any]]:
    """Checkpoints in which each id means the same."""

    def meanings(stored: dict[str, Any]) -> dict[str, object]:
        kind, vocab = Kind.of(stored["opt"]), stored["vocab"]
        return {
            "units": (kind.spelt, kind.by_word, kind.source),
            "source vocabulary": (vocab["src"], vocab.get("src_feats")),
            "characters" if kind.spelt else "target vocabulary": vocab["tgt"],
            "subword models": {
                name: content
                for name, content in _tokenisation(stored["opt"])["files"].items()
                if name.startswith("src") or not kind.spelt
            },
            "feature patterns": (
                (checkpoint.record(stored["opt"]) or {}).get("paradigms"),
                bool(getattr(stored["opt"], "lmm_stems", 0)),
            ),
        }

    first, *others = every = [*map(checkpoint.read, paths)]
    for path, other in zip(paths[1:], others):
        for (name, ours), theirs in zip(meanings(first).items(), meanings(other).values()):
            if ours != theirs:
                raise InputError(f"{paths[0]} and {path} cannot be {purpose}: their {name} differ.")
    return every


def load(opt: Namespace) -> Loaded:
    """For `onmt_translate`'s options."""
    if opt.gpu >= torch.cuda.device_count():
        raise InputError(f"-gpu {opt.gpu}: there is no such device.")
    if opt.precision == "fp16" and opt.gpu < 0:
        raise InputError("-precision fp16 needs -gpu.")
    stored = read_alike(opt.models, "an ensemble")
    vocabs, first = dict_to_vocabs(stored[0]["vocab"]), stored[0]["opt"]
    models = [_model(each, vocabs, opt) for each in stored]
    return Loaded(models, vocabs, ArgumentParser.ckpt_model_opts(first), _tokenisation(first))


def _model(stored: dict[str, Any], vocabs: dict, opt: Namespace) -> torch.nn.Module:
    model_opt = ArgumentParser.ckpt_model_opts(stored["opt"])
    vars(model_opt).update(self_attn_type=opt.self_attn_type, attention_dropout=0.0)
    model = model_builder.build_base_model(model_opt, vocabs)
    precision = torch.float16 if opt.precision == "fp16" else torch.float32
    model.load_state_dict(stored, precision, torch.device(opt.gpu if opt.gpu >= 0 else "cpu"))
    return model.eval()
