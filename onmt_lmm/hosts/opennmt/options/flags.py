"""Our flags in the host's parsers, and a note of what the user typed.

No flag of ours has a default in a parser, so a run that gives none keeps the host's own namespace.
"""

from __future__ import annotations

import argparse
import difflib
import weakref
from argparse import ArgumentParser, Namespace
from functools import cache
from typing import Any, Callable, NamedTuple

from onmt import opts
from onmt.utils.parse import ArgumentParser as HostParser

from onmt_lmm import config
from onmt_lmm.errors import Refusal

TRAINING = config.flags(config.ModelConfig, config.TrainingConfig)
TRANSLATION = config.flags(config.SearchConfig, config.TextConfig)


class _Typed(NamedTuple):
    names: frozenset[str] = frozenset()  # on the command line or in the config
    unknown: tuple[tuple[str, str], ...] = ()  # names and values that the command ignores


# By the identity of each parsed namespace, which cannot hold this and stay a stock one.
_typed: dict[int, _Typed] = {}


def _remember(opt: Namespace, typed: _Typed) -> Namespace:
    _typed[id(opt)] = typed
    weakref.finalize(opt, _typed.pop, id(opt), None)
    return opt


def add(parser: ArgumentParser, flags: dict[str, config.Option]) -> None:
    group = parser.add_argument_group("onmt-lmm")
    for name, flag in flags.items():
        values: dict[str, Any] = {"type" if callable(flag.values) else "choices": flag.values}
        group.add_argument(
            f"--{name}",
            f"-{name}",
            default=argparse.SUPPRESS,
            nargs="+" if flag.values is config.shares else None,
            action="append" if name == "lexicon" else "store",
            help=flag.help + ("" if flag.default is None else f" (default: {flag.default})"),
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
            action.help = f"{action.help} onmt-lmm adds [{'|'.join(config.OUR_DECODERS)}]."
        elif action.dest == "optim":
            action.choices = [*(action.choices or ()), "muon"]
        elif action.dest == "src_vocab":  # A checkpoint of ours may bring its own.
            action.required = False
    watch(parser)


def watch(parser: Any) -> None:
    """Makes the parser note what is typed, and refuse a misspelt flag of ours."""
    convert, parse, names = parser._get_values, parser.parse_known_args, set()

    def convert_and_note(action: argparse.Action, texts: list[str]) -> Any:
        names.add(action.dest)
        return convert(action, texts)

    def parse_and_note(*args: Any, **kwargs: Any) -> tuple[Namespace, list[str]]:
        names.clear()
        opt, rest = parse(*args, **kwargs)
        words = [word for typed in rest for word in typed.split("=", 1)]
        unknown = {n.lstrip("-"): v for n, v in zip(words, [*words[1:], ""]) if n[:1] == "-"}
        for name in unknown.keys() - {*TRAINING, *TRANSLATION}:
            if name.lower().startswith("lmm"):
                (nearest,) = difflib.get_close_matches(
                    name.lower(), [*TRAINING, *TRANSLATION], 1, 0
                )
                raise Refusal(f"there is no option -{name}. The nearest is -{nearest}.")
        return _remember(opt, _Typed(frozenset(names), (*unknown.items(),))), rest

    parser._get_values, parser.parse_known_args = convert_and_note, parse_and_note


@cache
def _actions(add_options: Callable[[HostParser], None]) -> dict[str, argparse.Action]:
    parser = HostParser()
    add_options(parser)
    return {a.dest: a for a in parser._actions if a.default != argparse.SUPPRESS}


def _defaults(add_options: Callable[[HostParser], None]) -> dict[str, Any]:
    return {name: action.default for name, action in _actions(add_options).items()}


def training_choices(name: str) -> list[Any]:
    return [*(_actions(opts.train_opts)[name].choices or ())]


def pathless_names() -> set[str]:
    """The host's options of training that are numbers, switches or choices, and so name no file."""
    actions = _actions(opts.train_opts).items()
    return {name for name, a in actions if a.type in (int, float) or a.choices or a.nargs == 0}


def training_defaults() -> Namespace:
    return Namespace(**_defaults(opts.train_opts))


def translation_defaults() -> Namespace:
    return Namespace(**_defaults(opts.translate_opts))


def architecture_names() -> set[str]:
    """The host's options that shape a model."""
    of_a_run = "model_dtype freeze_encoder freeze_decoder loss_scale apex_opt_level use_ckpting"
    names = _defaults(opts.model_opts).keys() - {*of_a_run.split(), "update_vocab"}
    return {name for name in names if not name.startswith(("lm_prior", "lambda_"))}


def differs(opt: Namespace, defaults: Namespace, name: str) -> bool:
    """The host parses some text options in place, so a value is also compared as text."""
    value, default = getattr(opt, name), getattr(defaults, name)
    return default not in (value, repr(value))


def given(opt: Namespace, defaults: Namespace) -> dict[str, Any]:
    """The host's options that were typed, whatever their value, or that a program has changed."""
    typed = _typed.get(id(opt), _Typed()).names
    names = (name for name in vars(defaults) if name in opt)
    return {n: getattr(opt, n) for n in names if n in typed or differs(opt, defaults, n)}


def ours(opt: Namespace, flags: dict[str, config.Option]) -> dict[str, Any]:
    """The values of those of our flags that were given."""
    return {name: getattr(opt, name) for name in flags if name in opt}


def ignored(opt: Namespace) -> dict[str, str]:
    """What was typed that the command has no option for."""
    return dict(_typed.get(id(opt), _Typed()).unknown)


def changed(opt: Namespace, **values: Any) -> Namespace:
    """A copy of the options in which these values count as typed too."""
    typed = _typed.get(id(opt), _Typed())
    copy = Namespace(**{**vars(opt), **values})
    return _remember(copy, typed._replace(names=typed.names.union(values)))
