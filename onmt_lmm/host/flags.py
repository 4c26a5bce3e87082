"""The options that we add to `onmt_train` and `onmt_translate`.

None has a default in the parser, so a run that gives none keeps OpenNMT-py's own namespace.
"""

from __future__ import annotations

import argparse
import math
import re
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Callable

WORD_DECODERS = ("lmm", "hierarchical")
OUR_DECODERS = (*WORD_DECODERS, "stacked_gru")
_LMM = ("lmm",)


def _number(kind: type, least: float, most: float = math.inf) -> Callable[[str], Any]:
    def parse(text: str) -> Any:
        value = kind(text)
        if not (least <= value <= most and math.isfinite(value)):
            limits = f"at least {least}" if most == math.inf else f"from {least} to {most}"
            raise argparse.ArgumentTypeError(f"must be {limits}, not {text}")
        return value

    parse.__name__ = kind.__name__  # argparse names it in "invalid int value"
    return parse


def _switch(text: str) -> bool:
    if text.lower() not in ("0", "1", "false", "true"):
        raise argparse.ArgumentTypeError(f"must be true or false, not {text}")
    return text.lower() in ("1", "true")


def _feature_values(text: str) -> list[float]:
    """Also `1,0,1` and `[1, 0, 1]`, as the paper prints them."""
    return [_number(float, 0, 1)(value) for value in re.findall(r"[^\s,\[\]]+", text)]


@dataclass(frozen=True)
class Flag:
    name: str
    values: Callable[[str], Any] | Sequence[str]  # a parser, or the choices
    help: str
    default: Any = None
    paper: Any = None  # the default under `-lmm_preset paper`, where that differs
    decoders: tuple[str, ...] | None = None  # those it applies to, if not all
    fixed: bool = False  # part of the model, so `-train_from` cannot change it
    several: bool = False


_SIZE, _STEPS, _WEIGHT = _number(int, 1), _number(int, 0), _number(float, 0)

# fmt: off
TRAINING = (
    Flag("tgt_units", ("token", "char"), "What a flat decoder emits.", "token", fixed=True),
    Flag("src_units", ("token", "char", "trigram"), "The source's smallest unit.", "token",
         fixed=True),
    Flag("src_compose", ("none", "token", "word"), "What a bi-GRU composes those units into.",
         "none", fixed=True),
    Flag("lmm_preset", ("default", "paper"), "Our best model, or the paper to the letter. It only "
         "sets the defaults of the other -lmm options.", "default", None, OUR_DECODERS, True),
    Flag("lmm_lemma_size", _SIZE, "The size of the lemma vector.", 150, None, _LMM, True),
    Flag("lmm_features", _SIZE, "The number of inflectional features.", 10, None, _LMM, True),
    Flag("lmm_mlp_size", _SIZE, "The perceptrons' hidden size.", 256, None, _LMM, True),
    Flag("lmm_paradigms", _switch, "Induce stems and endings from the training text, and let a "
         "word's ending set its features. Otherwise they are the paper's HardKuma variables.",
         True, False, _LMM, True),
    Flag("lmm_swap", _number(float, 0, 1), "The share of words in whose place another form of "
         "their stem is spelled too, from their lemma and its own features.", 0.1, 0.0, _LMM),
    Flag("lmm_stems", _number(float, 0, 1), "The share of sentences that are also trained with no "
         "endings and all features 0.", 0.125, 0.0, _LMM, True),
    Flag("lmm_rho", _WEIGHT, "The penalty for each expected continuous feature.", 0.4, None, _LMM),
    Flag("lmm_rho_start", _STEPS, "The last step without that penalty. By default it follows the "
         "learning rate's warm-up and the length of the run.", None, 0, _LMM),
    Flag("lmm_rho_ramp", _STEPS, "The steps over which the penalty then rises. By default it "
         "follows the length of the run.", None, 0, _LMM),
    Flag("lmm_lemma_kl", _WEIGHT, "The weight of the lemma's KL divergence to N(0, I).",
         0.005, 0.0, _LMM),
    Flag("lmm_attend_first", _switch, "Attend before the latents, not after them.",
         True, False, WORD_DECODERS, True),
    Flag("lmm_heads", _STEPS, "The heads of a second attention, or 0 for none.",
         4, 0, WORD_DECODERS, True),
    Flag("lmm_lexical", _switch, "Add each source token's embedding to what attention reads.",
         True, False, OUR_DECODERS, True),
    Flag("lmm_feed_speller", _switch, "Show the word's vector to every character step.",
         True, False, WORD_DECODERS, True),
    Flag("lmm_norm", _switch, "Use LayerNorm, residual paths and scaled attention.",
         True, False, OUR_DECODERS, True),
    Flag("lmm_init", ("torch", "host"), "The decoder's initial values: torch's defaults, or "
         "those of -param_init and -param_init_glorot.", "torch", "host", OUR_DECODERS, True),
    Flag("lmm_average", _switch, "Validate and save a moving average of the weights, as "
         "-average_decay does.", True, False, OUR_DECODERS),
    Flag("encoder_from", str, "Start the encoder from that of this checkpoint, stock or ours."),
    Flag("plateau_decay", _number(float, 0.01, 1), "Multiply the learning rate by this when "
         "validation perplexity has not fallen since the last validation."),
    Flag("linear_decay", _number(float, 0, 1), "Lower the learning rate linearly to zero over "
         "this last share of -train_steps."),
    Flag("best_checkpoint", ("ppl", "chrf"), "Keep the checkpoint with the best validation "
         "perplexity or chrF3 as <save_model>_best.pt."),
)
TRANSLATION = (
    Flag("char_beam_size", _SIZE, "The beam inside a word, for each prefix.", 2),
    Flag("char_reward", _WEIGHT, "The nats that a prefix is credited with for each symbol, when it "
         "competes for the beam.", 0.4),
    Flag("retry_reward", _WEIGHT, "Search again with this as -char_reward when a translation has "
         "two or more repeats of words, and keep the better score. 0 turns that off.", 1.2),
    Flag("beam_margin", _WEIGHT, "Drop what falls this many nats behind its sentence's best, or "
         "with 0 nothing. With -n_best above 1, nothing is dropped.", 3.0),
    Flag("lmm_fix_features", _feature_values, "Give every word these features: one value for all "
         "of them, such as 0, or one for each.", several=True),
)
# fmt: on


def add(parser: argparse.ArgumentParser, flags: Sequence[Flag]) -> None:
    group = parser.add_argument_group("onmt-lmm")
    for flag in flags:
        values: dict[str, Any] = {"type" if callable(flag.values) else "choices": flag.values}
        default = "" if flag.default is None else f" (default: {flag.default})"
        group.add_argument(
            f"--{flag.name}",
            f"-{flag.name}",
            default=argparse.SUPPRESS,
            nargs="+" if flag.several else None,
            help=flag.help + default,
            **values,
        )
    matches = parser._get_option_tuples

    def stock_first(typed: str) -> list:
        """An abbreviation keeps the meaning it has without us: `-lm` is `-lm_prior_model`."""
        found = matches(typed)
        return [match for match in found if match[0] not in group._group_actions] or found

    parser._get_option_tuples = stock_first  # type: ignore[assignment]
    for action in parser._actions:
        if action.dest == "decoder_type":
            action.help = f"{action.help} onmt-lmm adds [{'|'.join(OUR_DECODERS)}]."


def value(opt: argparse.Namespace, name: str) -> Any:
    """Of one of the `TRANSLATION` flags."""
    return getattr(opt, name, next(flag.default for flag in TRANSLATION if flag.name == name))


def given(opt: argparse.Namespace, flags: Sequence[Flag]) -> dict[str, Any]:
    return {flag.name: getattr(opt, flag.name) for flag in flags if flag.name in opt}


def watch_unknown(parser: argparse.ArgumentParser, look: Callable[..., None]) -> None:
    """Show `look` the options, and the names and values that the host's command would ignore."""
    parse = parser.parse_known_args

    def parse_and_look(*args: Any, **kwargs: Any) -> tuple[argparse.Namespace, list[str]]:
        opt, unknown = parse(*args, **kwargs)
        words = [word for typed in unknown for word in typed.split("=", 1)]
        look(opt, {n.lstrip("-"): v for n, v in zip(words, [*words[1:], ""]) if n[:1] == "-"})
        return opt, unknown

    parser.parse_known_args = parse_and_look  # type: ignore[assignment,method-assign]
