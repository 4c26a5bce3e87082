"""From the options as typed to the options as run: presets, checkpoints and schedules."""

from __future__ import annotations

from argparse import Namespace
from collections.abc import Collection
from dataclasses import dataclass

from onmt.utils.logging import logger

from onmt_lmm.data.layout import STEM_PATTERN
from onmt_lmm.errors import InputError
from onmt_lmm.host import flags
from onmt_lmm.host.checkpoint import paradigms
from onmt_lmm.model.shape import DecoderShape, LatentShape, Objective
from onmt_lmm.text.units import SourceUnits

# The penalty waits for this share of the run, up to this many steps, and then ramps for as long.
_RAMP_SHARE, _LONGEST_RAMP = 0.075, 2000
# The host gives a step the weight 9 / (step + 10) in the average until that falls to this.
AVERAGE_DECAY = 1e-4
# At the first of these rates for Adam, the paper's LMM has learnt to ignore its source.
_ADAM_RATE, PAPER_RATE = 0.001, 0.0004


@dataclass(frozen=True)
class Kind:
    """How much of a model is ours."""

    own_decoder: bool  # lmm, hierarchical or stacked_gru
    spelt: bool  # the target is characters
    by_word: bool  # lmm or hierarchical
    own_init: bool  # the decoder starts from torch's initial values
    source: SourceUnits

    @property
    def cut_source(self) -> bool:
        return self.source.cut

    @property
    def own_source(self) -> bool:
        """Whether the encoder's positions are other than the tokens that it looks up."""
        return self.source != SourceUnits()

    @classmethod
    def of(cls, opt: Namespace) -> Kind:
        by_word = opt.decoder_type in flags.WORD_DECODERS
        spelt = by_word or getattr(opt, "tgt_units", None) == "char"
        own_init = getattr(opt, "lmm_init", None) == "torch"
        source = SourceUnits(
            getattr(opt, "src_units", "token"), getattr(opt, "src_compose", "none")
        )
        return cls(opt.decoder_type in flags.OUR_DECODERS, spelt, by_word, own_init, source)


def resolve(opt: Namespace, stored: Namespace | None = None) -> None:
    """Give each of our flags its value in `opt`. `stored` holds the options of `-train_from`."""
    given = flags.given(opt, flags.TRAINING)
    values = dict(given)
    if stored is not None:
        stock = {"tgt_units": "token", "src_units": "token", "src_compose": "none"}
        kept = {**stock, **flags.given(stored, flags.TRAINING)}
        fixed = {f.name: kept[f.name] for f in flags.TRAINING if f.fixed and f.name in kept}
        if opt.decoder_type in flags.OUR_DECODERS:
            fixed["decoder_type"] = stored.decoder_type
        for name, value in fixed.items():
            if getattr(opt, name, value) != value:
                raise InputError(
                    f"-{name} {getattr(opt, name)}: {opt.train_from} was trained with {value}, "
                    "and -train_from cannot change that."
                )
        opt.decoder_type = stored.decoder_type
        values = {**kept, **given}
    if opt.decoder_type in flags.WORD_DECODERS and values.setdefault("tgt_units", "char") != "char":
        raise InputError(f"-tgt_units token: -decoder_type {opt.decoder_type} spells its words.")
    paper = values.get("lmm_preset") == "paper"
    for flag in flags.TRAINING:
        if flag.decoders is None or opt.decoder_type in flag.decoders:
            default = flag.paper if paper and flag.paper is not None else flag.default
            setattr(opt, flag.name, values.get(flag.name, default))
        elif flag.name in given:
            raise InputError(
                f"-{flag.name} needs -decoder_type {' or '.join(flag.decoders)}, "
                f"not {opt.decoder_type}."
            )
    if opt.src_units == opt.src_compose:
        raise InputError("-src_compose token needs -src_units char or trigram.")
    if opt.decoder_type in flags.OUR_DECODERS:
        if opt.lmm_average:
            opt.average_decay = opt.average_decay or AVERAGE_DECAY
        _choose_optimiser(opt, None if opt.reset_optim == "all" else stored)
    if opt.decoder_type in flags.WORD_DECODERS:
        _check_combination(opt, given)
    if opt.decoder_type == "lmm":
        _schedule_penalty(opt)


def _choose_optimiser(opt: Namespace, resumed: Namespace | None) -> None:
    """A config that names no optimiser has the host's SGD at 1.0, at which the LMM diverges."""
    if opt.decay_method != "none":
        return
    paper = opt.lmm_preset == "paper"
    if (opt.optim, opt.learning_rate) == ("sgd", 1) and (not resumed or resumed.optim == "adam"):
        opt.optim, opt.learning_rate = "adam", PAPER_RATE if paper else _ADAM_RATE
        if not resumed:
            logger.info(
                f"onmt-lmm: Adam at {opt.learning_rate} takes the place of OpenNMT-py's default, "
                "SGD at 1.0, which is too high a rate here. Set -learning_rate to keep SGD."
            )
    fragile = paper and opt.decoder_type == "lmm" and opt.optim == "adam"
    if fragile and opt.learning_rate >= _ADAM_RATE:
        logger.warning(
            f"onmt-lmm: at -learning_rate {opt.learning_rate}, -lmm_preset paper may learn to "
            f"ignore the source. The paper has {PAPER_RATE}."
        )


def _check_combination(opt: Namespace, given: Collection[str]) -> None:
    if not opt.lmm_attend_first and (opt.lmm_heads or getattr(opt, "lmm_paradigms", False)):
        raise InputError(
            "-lmm_attend_first false puts the latents inside the word loop, so it needs "
            + ("-lmm_heads 0." if opt.lmm_heads else "-lmm_paradigms false.")
        )
    if opt.decoder_type != "lmm":
        return
    if opt.lmm_paradigms:
        if names := [f"-{name}" for name in given if name.startswith("lmm_rho")]:
            logger.info(
                f"onmt-lmm: {', '.join(names)} set aside: no feature is continuous "
                "without -lmm_paradigms false."
            )
    elif names := [n for n in ("lmm_swap", "lmm_stems") if n in given and getattr(opt, n)]:
        raise InputError(f"-{names[0]} needs -lmm_paradigms true, to know a word's stem.")


def _schedule_penalty(opt: Namespace) -> None:
    warm_up = 0 if opt.decay_method == "none" else opt.warmup_steps
    wait = _LONGEST_RAMP
    if opt.train_steps > 0 and not opt.single_pass:
        wait = min(wait, round(_RAMP_SHARE * opt.train_steps))
        warm_up = min(warm_up, opt.train_steps // 2)
    if opt.lmm_rho_start is None:
        opt.lmm_rho_start = warm_up + wait
    if opt.lmm_rho_ramp is None:
        opt.lmm_rho_ramp = wait


def decoder_shape(opt: Namespace, symbols: int) -> DecoderShape:
    lmm, by_word = opt.decoder_type == "lmm", Kind.of(opt).by_word
    return DecoderShape(
        symbols=symbols,
        embedding=opt.tgt_word_vec_size,
        hidden=opt.dec_hid_size,
        dropout=opt.dropout[0],
        norm=opt.lmm_norm,
        attend_first=by_word and opt.lmm_attend_first,
        feed_speller=by_word and opt.lmm_feed_speller,
        heads=opt.lmm_heads if by_word else 0,
        latents=_latent_shape(opt) if lmm else None,
    )


def _latent_shape(opt: Namespace) -> LatentShape:
    induced = paradigms(opt)
    # Only stemmed sentences train the pattern of zeros.
    patterns = induced.patterns[: None if opt.lmm_stems else STEM_PATTERN] if induced else ()
    return LatentShape(opt.lmm_lemma_size, opt.lmm_features, opt.lmm_mlp_size, patterns)


def objective(opt: Namespace) -> Objective:
    if opt.decoder_type != "lmm":
        return Objective(label_smoothing=opt.label_smoothing)
    return Objective(
        opt.lmm_rho, opt.lmm_rho_start, opt.lmm_rho_ramp, opt.lmm_lemma_kl, opt.label_smoothing
    )
