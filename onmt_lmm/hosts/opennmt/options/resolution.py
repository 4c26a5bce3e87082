"""From the options as typed to the options as run: presets, checkpoints and changed defaults."""

from __future__ import annotations

from argparse import Namespace
from collections.abc import Mapping
from dataclasses import asdict, replace
from typing import Any, Literal

from onmt.decoders import str2dec

from onmt_lmm import config
from onmt_lmm.config import ADAM_RATE, AVERAGE_DECAY, PAPER_RATE, ModelConfig, TrainingConfig
from onmt_lmm.errors import InputError
from onmt_lmm.hosts.opennmt.checkpoint.record import Record, record_of
from onmt_lmm.hosts.opennmt.options import flags
from onmt_lmm.log import note
from onmt_lmm.training.penalty import penalty_schedule

_OF_PARADIGMS = ("lmm_swap", "lmm_stems", "lmm_reanalyse")
_NOT_INHERITED = {"encoder_from": None, "train_minutes": None}
_DROPOUT = ("dropout", "attention_dropout", "dropout_steps")
_OPTIMISER = (
    *("optim", "learning_rate", "learning_rate_decay", "start_decay_steps", "decay_steps"),
    *("decay_method", "warmup_steps", "max_grad_norm", "adam_beta1", "adam_beta2"),
    "adagrad_accumulator_init",
)


def family_of(decoder_type: str | None) -> str:
    """Which of our decoders a registered one is or descends from, if any."""
    return getattr(str2dec.get(decoder_type), "family", "")


def resolve(opt: Namespace, stored: Namespace | None = None) -> Record:
    """Our options, parsed. It settles the host's in `opt`. `stored` are those of `-train_from`."""
    ours, given = flags.ours(opt, flags.TRAINING), flags.given(opt, flags.training_defaults())
    if stored is not None:
        if family_of(opt.decoder_type) and opt.decoder_type != stored.decoder_type:
            raise _unchangeable("decoder_type", opt, stored.decoder_type)
        given = {**_inherit(opt, stored, given), **given}
    if opt.decoder_type not in str2dec:
        raise InputError(f"-decoder_type {opt.decoder_type}: there is no such decoder.")
    family = family_of(opt.decoder_type)
    for each in (ModelConfig, TrainingConfig):
        config.refuse_inapplicable(each, family, ours)
    if family in config.WORD_LEVEL and ours.setdefault("tgt_units", "char") != "char":
        raise InputError(f"-tgt_units token: -decoder_type {opt.decoder_type} spells its words.")

    preset: Literal["default", "paper"] = ours.get("lmm_preset", "default")
    model, inherited = config.build(ModelConfig, family, ours, preset), {}
    if stored is not None:
        before = record_of(stored)
        model = before.model if before else config.build(ModelConfig, family, {})
        inherited = {**asdict(before.training), **_NOT_INHERITED} if before else {}
        for name, value in asdict(model).items():
            if ours.get(name, value) != value:
                raise _unchangeable(name, opt, value)
    if model.by_word and model.lmm_backbone is None:
        model = replace(model, lmm_backbone=_default_backbone(opt, model))
    model = model.at_width(opt.dec_hid_size if opt.hidden_size == -1 else opt.hidden_size)
    model = replace(model, lmm_dictionary=model.lmm_dictionary and model.lmm_copy)
    training = config.build(TrainingConfig, family, {**inherited, **ours}, preset)
    _check_combination(model, ours)
    if training.lmm_average and "average_decay" not in given:
        opt.average_decay = AVERAGE_DECAY
        note(
            f"-average_decay is {AVERAGE_DECAY} in place of 0, so validation and checkpoints use a "
            "moving average of the weights. -average_decay 0 turns that off."
        )
    if family or opt.optim == "muon":
        _choose_optimiser(opt, model, given)
    if family == "lmm" and training.lmm_lemma_kl is None:
        weight = config.PATTERN_KL if model.lmm_paradigms else config.KUMA_KL
        training = replace(training, lmm_lemma_kl=weight)
    return Record(model, _with_penalty_schedule(training, opt) if family == "lmm" else training)


def _default_backbone(opt: Namespace, model: ModelConfig) -> str:
    if opt.encoder_type != "transformer" or not model.lmm_attend_first:
        return "gru"
    note("the backbone is a Transformer, as the encoder is. -lmm_backbone gru gives a GRU.")
    return "transformer"


def _unchangeable(name: str, opt: Namespace, stored: object) -> InputError:
    return InputError(
        f"-{name} {getattr(opt, name)}: {opt.train_from} was trained with {stored}, "
        "and -train_from cannot change that."
    )


def _inherit(opt: Namespace, stored: Namespace, given: Mapping[str, Any]) -> dict[str, Any]:
    """Takes over the checkpoint's architecture, and returns the other options that it takes over.

    Those are the options of training that were not given again.
    """
    before = vars(stored)
    shape = {"decoder_type"} if opt.override_opts else flags.architecture_names() & before.keys()
    shape_given = sorted(shape.intersection(given) - {"decoder_type"})
    if others := [f"-{name}" for name in shape_given if given[name] != before[name]]:
        note(f"set aside: {', '.join(others)} (the model's shape is that of {opt.train_from}).")
    names = [*_DROPOUT] if given.keys().isdisjoint(_DROPOUT) else []
    if opt.reset_optim != "all":
        if "lmm_average" not in opt:
            names += ["average_decay", "average_every"]
        if given.get("optim", stored.optim) == stored.optim:
            names += ["optim"] if opt.reset_optim == "keep_states" else _OPTIMISER
        elif opt.reset_optim != "states":
            raise InputError(
                f"-optim {opt.optim}: {opt.train_from} holds the state of {stored.optim}. "
                "Add -reset_optim states or all."
            )
        if given.get("learning_rate", stored.learning_rate) != stored.learning_rate:
            note(f"-learning_rate {opt.learning_rate} takes the place of {stored.learning_rate}.")
    if opt.tensorboard_log_dir == before.get("tensorboard_log_dir"):
        names.append("tensorboard_log_dir_dated")
    inherited = {name: before[name] for name in names if name in before and name not in given}
    vars(opt).update({name: before[name] for name in shape}, **inherited)
    return inherited


def _choose_optimiser(opt: Namespace, model: ModelConfig, given: Mapping[str, Any]) -> None:
    """The host's default is SGD at 1.0, at which our decoders diverge, as any does with Muon."""
    if opt.decay_method != "none":
        return
    paper = model.lmm_preset == "paper"
    name = given.get("optim", "adam" if paper else "muon")
    if "learning_rate" not in given and name in ("adam", "muon"):
        opt.optim, opt.learning_rate = name, PAPER_RATE if paper else ADAM_RATE
        note(
            f"{name.title()} at {opt.learning_rate} takes the place of OpenNMT-py's default, SGD "
            "at 1.0, which is too high a rate here. Give -optim or -learning_rate for another."
        )


def _check_combination(model: ModelConfig, ours: Mapping[str, Any]) -> None:
    if model.src_units == model.src_compose:
        raise InputError("-src_compose token needs -src_units char or trigram.")
    if not model.lmm_attend_first and (model.lmm_heads or model.lmm_paradigms):
        raise InputError(
            "-lmm_attend_first false puts the latents inside the word loop, so it needs "
            + ("-lmm_heads 0." if model.lmm_heads else "-lmm_paradigms false.")
        )
    if model.on_transformer and not model.lmm_attend_first:
        raise InputError("-lmm_backbone transformer has no word loop: add -lmm_attend_first true.")
    if ours.get("lmm_speller_size") and not model.lmm_attend_first:
        raise InputError("-lmm_speller_size needs -lmm_attend_first true.")
    if ours.get("lmm_coverage") and not model.lmm_heads:
        raise InputError("-lmm_coverage needs -lmm_heads, whose attention it counts.")
    for flag in ("lmm_drills", "lmm_dictionary"):
        if ours.get(flag) and not model.lmm_copy:
            raise InputError(f"-{flag} needs -lmm_copy true.")
    if ours.get("lmm_hint_dropout") and not model.lmm_dictionary:
        raise InputError("-lmm_hint_dropout needs -lmm_dictionary true.")
    if not model.lmm_paradigms:
        if name := next((name for name in _OF_PARADIGMS if ours.get(name)), None):
            raise InputError(f"-{name} needs -lmm_paradigms true, to know a word's stem.")
    elif model.lmm_fixed_bits and (names := [f"-{n}" for n in ours if n.startswith("lmm_rho")]):
        note(f"{', '.join(names)} set aside: the checkpoint has fixed bits for features.")


def _with_penalty_schedule(training: TrainingConfig, opt: Namespace) -> TrainingConfig:
    warm_up = 0 if opt.decay_method == "none" else opt.warmup_steps
    usual = penalty_schedule(0 if opt.single_pass else opt.train_steps, warm_up)
    start, ramp = training.lmm_rho_start, training.lmm_rho_ramp
    return replace(
        training,
        lmm_rho_start=usual.start if start is None else start,
        lmm_rho_ramp=usual.ramp if ramp is None else ramp,
    )
