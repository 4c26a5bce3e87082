"""Writes the tables of our flags in docs/options.md, from `onmt_lmm.config`."""

import re
from collections.abc import Iterable
from pathlib import Path

from onmt_lmm import config

MANUAL = Path(__file__).parents[1] / "docs" / "options.md"
_TRAINING = config.flags(config.ModelConfig, config.TrainingConfig)
_TRANSLATION = config.flags(config.SearchConfig, config.TextConfig)
_USUAL = [
    "lmm_preset",
    "lmm_backbone",
    "linear_decay",
    "best_checkpoint",
    "train_minutes",
    "terms",
    "lexicon",
]
_ABLATIONS = [
    "lmm_dictionary",
    "lmm_hint_dropout",
    "lmm_speller_attention",
    "lmm_trie_size",
    "lmm_copy",
    "lmm_drills",
    "lmm_memory",
    "lmm_heads",
    "lmm_coverage",
    "lmm_paradigms",
    "lmm_reanalyse",
    "lmm_swap",
    "lmm_hide_swaps",
    "lmm_stems",
    "lmm_attend_first",
    "lmm_lexical",
    "lmm_feed_speller",
    "lmm_norm",
    "lmm_init",
    "lmm_average",
]
_HEADING = "| Flag | Default | Paper | Decoders | Meaning |\n|---|---|---|---|---|\n"


def _shown(*values: object) -> str:
    return ", ".join(f"`{str(value).lower()}`" for value in values if value is not None)


def _row(name: str) -> str:
    flag = (_TRAINING | _TRANSLATION)[name]
    meaning = re.sub(r"(?<![\w-])-[a-z]\w+", r"`\g<0>`", flag.help)
    if not callable(flag.values):
        meaning += f" One of {_shown(*flag.values or ())}."
    label = f"`-{name}`" + " †" * (name in config.flags(config.ModelConfig))
    paper = "" if flag.paper == flag.default else _shown(flag.paper)
    decoders = _shown(*flag.families or ()) or "any"
    return f"| {label} | {_shown(flag.default)} | {paper} | {decoders} | {meaning} |\n"


def _others(names: Iterable[str]) -> list[str]:
    return [name for name in names if name not in _USUAL + _ABLATIONS]


def updated(manual: str) -> str:
    """With its four tables of flags written anew."""
    groups = _USUAL, _others(_TRAINING), _others(_TRANSLATION), _ABLATIONS
    first, *between = re.split(re.escape(_HEADING) + r"(?:\|.*\n)*", manual)
    assert len(between) == len(groups)
    tables = (_HEADING + "".join(map(_row, names)) for names in groups)
    return first + "".join(map(str.__add__, tables, between))


if __name__ == "__main__":
    MANUAL.write_text(updated(MANUAL.read_text("utf-8")), "utf-8")
