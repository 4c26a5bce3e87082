"""Every option of ours as a typed field. The flags and the manual's tables are made from these.

A checkpoint stores the model's and the training's fields. One that lacks a field implies its
`older` value, so a new option is one field here and needs no migration.
"""

from __future__ import annotations

import argparse
import math
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, fields, replace
from typing import Any, Callable, Literal, NamedTuple, TypeVar

from onmt_lmm.errors import InputError
from onmt_lmm.text.units import SourceUnits
from onmt_lmm.text.words import Split, stored_split

LMM = ("lmm",)
WORD_LEVEL = (*LMM, "hierarchical")
OUR_DECODERS = (*WORD_LEVEL, "stacked_gru")

# The host gives a step the weight 9 / (step + 10) in the average, until that falls to this.
AVERAGE_DECAY = 1e-4
# The rate where a config names none, and the paper's.
ADAM_RATE, PAPER_RATE = 0.001, 0.0004
# With too little cost on the lemma, nothing needs features that never see the word.
PATTERN_KL, KUMA_KL = 0.001, 0.005

_Config = TypeVar("_Config", "ModelConfig", "TrainingConfig", "SearchConfig", "TextConfig")


class Option(NamedTuple):
    default: Any
    values: Callable[[str], Any] | Sequence[str] | None  # a parser or the choices; None has no flag
    help: str
    paper: Any  # the default under `-lmm_preset paper`
    older: Any  # what a checkpoint from before this option implies
    families: tuple[str, ...] | None  # the decoders that it applies to, if not all


def option(
    default: Any,
    values: Callable[[str], Any] | Sequence[str] | None,
    help: str,
    families: tuple[str, ...] | None = None,
    *,
    paper: Any = ...,
    older: Any = ...,
) -> Any:
    paper, older = (default if value is ... else value for value in (paper, older))
    described = Option(default, values, help, paper, older, families)
    return field(default=default, metadata={"option": described})


def number(kind: type, least: float, most: float = math.inf) -> Callable[[str], Any]:
    def parse(text: str) -> Any:
        value = kind(text)
        if not (least <= value <= most and math.isfinite(value)):
            limits = f"at least {least}" if most == math.inf else f"from {least} to {most}"
            raise argparse.ArgumentTypeError(f"must be {limits}, not {text}")
        return value

    parse.__name__ = kind.__name__  # argparse names it in "invalid int value".
    return parse


def switch(text: str) -> bool:
    if text.lower() not in ("0", "1", "false", "true"):
        raise argparse.ArgumentTypeError(f"must be true or false, not {text}")
    return text.lower() in ("1", "true")


SIZE, COUNT, WEIGHT, SHARE = number(int, 1), number(int, 0), number(float, 0), number(float, 0, 1)


def shares(text: str) -> list[float]:
    """Reads a list such as `1 0 1`, `1,0,1` or `[1, 0, 1]`."""
    return [SHARE(value) for value in re.findall(r"[^\s,\[\]]+", text)]


# fmt: off
@dataclass(frozen=True)
class ModelConfig:
    """What shapes a model, so that `-train_from` cannot change it."""

    family: str = ""  # one of `OUR_DECODERS`, which a subclass inherits; or empty
    protect_words: bool = option(
        True, None, "Placeholders and words with zero-width joiners stay whole.", older=False)
    tgt_units: str = option(
        "token", ("token", "char"), "What a flat decoder emits, the stock RNN and Transformer too.")
    src_units: str = option("token", ("token", "char", "trigram"), "The source's smallest unit.")
    src_compose: str = option(
        "none", ("none", "token", "word"), "What a bi-GRU composes those units into.")
    lmm_preset: str = option(
        "default", ("default", "paper"), "Our best model, or the one of the paper's equations. It "
        "only sets the defaults of the other options and of the learning rate.", OUR_DECODERS)
    lmm_backbone: str | None = option(
        None, ("gru", "transformer"), "The network that reads the words so far. By default it is a "
        "Transformer where the encoder is one.", WORD_LEVEL, paper="gru", older="gru")
    lmm_lemma_size: int = option(
        None, SIZE, "The size of the lemma vector. By default it is three quarters of the "
        "decoder's width.", LMM, paper=150)
    lmm_features: int = option(10, SIZE, "The number of inflectional features.", LMM)
    lmm_mlp_size: int = option(
        None, SIZE, "The perceptrons' hidden size. By default it is the decoder's width.", LMM,
        paper=256)
    lmm_speller_size: int = option(
        0, COUNT, "The greatest width of the speller and the composer, or 0 for that of the "
        "word level. It needs -lmm_attend_first.", WORD_LEVEL)
    lmm_paradigms: bool = option(
        True, switch, "Induce stems and affixes from the training text, and let a word's affix "
        "pick its component in a mixture of HardKumas. Otherwise there is the paper's one "
        "component, which never sees the word.", LMM, paper=False)
    lmm_fixed_bits: bool = option(
        False, None, "A class of affixes has fixed bits, not HardKuma features.", LMM, older=True)
    lmm_reanalyse: bool = option(
        True, switch, "Let training choose between a word's two best analyses.", LMM, paper=False,
        older=False)
    lmm_stems: float = option(
        0.03, SHARE, "The share of sentences that are also trained with no endings and all "
        "features 0.", LMM, paper=0.0)
    lmm_attend_first: bool = option(
        True, switch, "Attend before the latents, not after them. -lmm_paradigms, -lmm_heads and "
        "a Transformer backbone need it.", WORD_LEVEL, paper=False)
    lmm_heads: int = option(
        4, COUNT, "The heads of a second attention, or 0 for none.", WORD_LEVEL, paper=0)
    lmm_coverage: bool = option(
        True, switch, "Tell that attention what it has covered, and where it looked last.",
        WORD_LEVEL, paper=False, older=False)
    lmm_trie_size: int = option(
        None, COUNT, "The size of the output layer's row for each common beginning of a word, or 0 "
        "for no such lexicon. By default it is a sixth of the decoder's width, and at least 16.",
        WORD_LEVEL, paper=0, older=0)
    lmm_speller_attention: bool = option(
        True, switch, "Let the speller attend to the source at each symbol.", WORD_LEVEL,
        paper=False, older=False)
    lmm_copy: bool = option(
        True, switch, "Let the speller copy characters, placeholders and URLs from the source.",
        WORD_LEVEL, paper=False, older=False)
    lmm_dictionary: bool = option(
        True, switch, "Let it also copy the target words that the training text aligns with each "
        "source word. It needs -lmm_copy.", WORD_LEVEL, paper=False, older=False)
    lmm_memory: bool = option(
        True, switch, "Let the last 16 words push down the letters that would repeat them.",
        WORD_LEVEL, paper=False, older=False)
    lmm_lexical: bool = option(
        True, switch, "Add each source token's embedding to what attention reads.", OUR_DECODERS,
        paper=False)
    lmm_feed_speller: bool = option(
        True, switch, "Show the word's vector to every character step.", WORD_LEVEL, paper=False)
    lmm_norm: bool = option(
        True, switch, "Use LayerNorm, residual paths and scaled attention.", OUR_DECODERS)
    lmm_init: str = option(
        "torch", ("torch", "host"), "The decoder's initial values: torch's with a few of ours, or "
        "those of -param_init and -param_init_glorot.", OUR_DECODERS)

    def at_width(self, width: int) -> ModelConfig:
        """With the sizes that were left open, for a decoder of this width."""
        usual: dict[str, Any] = {
            "lmm_lemma_size": math.ceil(width * 3 / 4),
            "lmm_mlp_size": width,
            "lmm_trie_size": 8 * max(2, round(width / 48)),
        }
        return replace(self, **{k: v for k, v in usual.items() if getattr(self, k) is None})

    @property
    def by_word(self) -> bool:
        return self.family in WORD_LEVEL

    @property
    def spelled(self) -> bool:
        """Whether the target is written in characters."""
        return self.by_word or self.tgt_units == "char"

    @property
    def on_transformer(self) -> bool:
        return self.lmm_backbone == "transformer"

    @property
    def on_gru(self) -> bool:
        """Whether the decoder is one of ours that is built on a GRU."""
        return bool(self.family) and not self.on_transformer

    @property
    def torch_init(self) -> bool:
        return self.lmm_init == "torch"

    @property
    def split(self) -> Split:
        return stored_split(self.protect_words)

    @property
    def source(self) -> SourceUnits:
        return SourceUnits(self.src_units, self.src_compose, self.split)


@dataclass(frozen=True)
class TrainingConfig:
    """What a resumed run keeps unless it is given again."""

    lmm_swap: float = option(
        0.1, SHARE, "The share of words in whose place another form of their stem is spelled too, "
        "from their lemma and its own features.", LMM, paper=0.0)
    lmm_hide_swaps: bool = option(
        True, switch, "Spell those forms as if the lexicon lacked them, so that the features win "
        "over it in a form that training never saw.", LMM, paper=False, older=False)
    lmm_hint_dropout: float = option(
        0.25, SHARE, "The share of words that training spells without the dictionary's hints.",
        WORD_LEVEL, paper=0.0, older=0.0)
    lmm_drills: float = option(
        0.02, SHARE, "The share of pairs that get a made-up number, placeholder, URL or letter on "
        "both sides, to teach -lmm_copy.", WORD_LEVEL, paper=0.0, older=0.0)
    lmm_rho: float = option(0.4, WEIGHT, "The penalty for each expected continuous feature.", LMM)
    lmm_rho_start: int | None = option(
        None, COUNT, "The last step without that penalty. By default it follows the learning "
        "rate's warm-up and the length of the run.", LMM)
    lmm_rho_ramp: int | None = option(
        None, COUNT, "The steps over which the penalty then rises. By default it follows the "
        "length of the run.", LMM)
    lmm_lemma_kl: float | None = option(
        None, WEIGHT, "The weight of the lemma's KL divergence to N(0, I). By default it is "
        f"{PATTERN_KL}, or {KUMA_KL} without -lmm_paradigms.", LMM, paper=0.0)
    lmm_average: bool = option(
        True, switch, f"Validate and save a moving average of the weights: -average_decay "
        f"{AVERAGE_DECAY}, unless that is given.", OUR_DECODERS, paper=False)
    transformer_init: str = option(
        "host", ("host", "scaled"), "The initial values of OpenNMT-py's Transformer encoder and "
        "decoder: those of -param_init and -param_init_glorot, or large embeddings under small "
        "layers, from which a subword Transformer learns much sooner.")
    cuda_graphs: bool = option(
        True, switch, "On a GPU, pad batches to a few shapes and replay each step from a CUDA "
        "graph. The gradient is the same.", WORD_LEVEL)
    encoder_from: str | None = option(
        None, str, "Start the encoder from that of this checkpoint, stock or ours.")
    plateau_decay: float | None = option(
        None, number(float, 0.01, 1), "Multiply the learning rate by this when validation "
        "perplexity has not fallen since the last validation. The paper has 0.8, once an epoch.")
    linear_decay: float | None = option(
        None, SHARE, "Lower the learning rate linearly to zero over this last share of "
        "-train_steps, or of -train_minutes if that is further on.")
    train_minutes: float | None = option(
        None, number(float, 0.001), "End the run after this long, unless -train_steps ends it "
        "first. The time before a -train_from counts, and the limit has to be given again.")
    best_checkpoint: str | None = option(
        None, ("ppl", "chrf"), "Keep the checkpoint with the best validation perplexity or chrF3.")


@dataclass(frozen=True)
class SearchConfig:
    """Our own options for search."""

    char_beam_size: int = option(
        2, SIZE, "The beam inside a word, for each prefix. A sentence's prefixes pool their beams.",
        WORD_LEVEL)
    beam_margin: float = option(
        3.0, WEIGHT, "Drop what falls this many nats behind its sentence's best, or with 0 "
        "nothing. Nothing is dropped under -n_best, -block_ngram_repeat or -coverage_penalty.",
        WORD_LEVEL)
    extra_repeats: int = option(
        2, COUNT, "How many more times a phrase may stand in a row than any does in the source. "
        "Inside a word that holds for its letters, past twelve.")
    cuda_graphs: bool = option(
        True, switch, "On a GPU, replay the steps of search from CUDA graphs.", WORD_LEVEL)
    lmm_fix_features: Sequence[float] | None = option(
        None, shares, "Give every word these features, also under -tgt: one value for all of "
        "them, such as 0, or one for each.", LMM)


@dataclass(frozen=True)
class TextConfig:
    """How the lines of a translation are read."""

    split_sentences: bool | None = option(
        None, switch, "Translate each sentence of a line alone. By default it does, unless a "
        "tenth of the training lines had several.")
    recase: bool = option(
        True, switch, "Translate capitals and title case as ordinary text, and write that case.")
    terms: str | None = option(  # From Python it may be a mapping too.
        None, str, "A file with a source term, a tab and its target lemma on each line.", LMM)
    lexicon: str | Sequence[str] | None = option(
        None, str, "A table of word forms for -terms, as UniMorph or CoNLL-U. Give it again for "
        "each other table, of either language.", LMM)
# fmt: on


def options(*configs: type) -> dict[str, Option]:
    every = (each for config in configs for each in fields(config))
    return {each.name: each.metadata["option"] for each in every if each.metadata}


def flags(*configs: type) -> dict[str, Option]:
    return {name: each for name, each in options(*configs).items() if each.values}


def refuse_inapplicable(config: type, family: str, given: Mapping[str, Any]) -> None:
    for name, each in flags(config).items():
        if name in given and each.families and family not in each.families:
            raise InputError(
                f"-{name} needs a model with -decoder_type {' or '.join(each.families)}."
            )


def build(
    config: type[_Config],
    family: str,
    values: Mapping[str, Any],
    otherwise: Literal["default", "paper", "older"] = "default",
) -> _Config:
    """A config from those of `values` that it has. An option for other decoders is 0 or empty."""
    chosen: dict[str, Any] = {"family": family} if config is ModelConfig else {}
    for name, each in options(config).items():
        applies = each.families is None or family in each.families
        empty = 0 if each.values in (SIZE, COUNT) else type(each.default)()
        chosen[name] = values.get(name, getattr(each, otherwise)) if applies else empty
    return config(**chosen)
