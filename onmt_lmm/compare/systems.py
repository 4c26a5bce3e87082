"""The systems on offer, and the `onmt_train` options that make each one."""

from __future__ import annotations

import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass

from onmt_lmm.compare.settings import Options, System, Training
from onmt_lmm.compare.sizing import Sizes
from onmt_lmm.errors import InputError
from onmt_lmm.host.settings import AVERAGE_DECAY


@dataclass(frozen=True)
class Kind:
    description: str
    options: Options
    cost: float = 1  # roughly how long a step takes: the costliest runs start first
    # Output units for each source subword. The host's 1.25 is ample only in words.
    length_ratio: float = 3


_GRU = {"encoder_type": "brnn", "rnn_type": "GRU", "layers": 1}
_FLAT = {**_GRU, "decoder_type": "stacked_gru"}
_TRANSFORMER = {
    "encoder_type": "transformer",
    "decoder_type": "transformer",
    "tgt_units": "token",
    "layers": 3,
    "heads": 4,
    "position_encoding": True,
    "self_attn_type": "scaled-dot",
    "param_init": 0,
    "param_init_glorot": True,
}
KINDS = {
    "bpe": Kind("stacked GRU over BPE subwords", {**_FLAT, "tgt_units": "token"}),
    "char": Kind("stacked GRU over characters", {**_FLAT, "tgt_units": "char"}, cost=1.7),
    "hierarchical": Kind(
        "word GRU and speller", {**_GRU, "decoder_type": "hierarchical"}, length_ratio=1.25
    ),
    "lmm": Kind("Latent Morphology Model", {**_GRU, "decoder_type": "lmm"}, length_ratio=1.25),
    "transformer": Kind("Transformer over BPE subwords", _TRANSFORMER),
}

# The rows of the compositional input poster beside plain BPE: -src_units and -src_compose.
SOURCES = {
    "char": ("char", "none"),
    "trigram": ("trigram", "none"),
    "lmvr": ("token", "none"),
    "trigram-bpe": ("trigram", "token"),
    "trigram-lmvr": ("trigram", "token"),
    "trigram-word": ("trigram", "word"),
    "bpe-word": ("token", "word"),
    "lmvr-word": ("token", "word"),
}

# A comparison finds its files and shares out its devices through these.
_MANAGED = re.compile(
    r"config|data|seed|save_model|save_format|train_from|best_checkpoint|gpu_ranks|world_size"
)
# These have a flag of `compare`, so that the results state them truly.
_FLAGGED = re.compile(
    r"hidden_size|word_vec_size|batch_size|train_steps|learning_rate|dropout|lmm_preset"
)


def check_name(name: str) -> str:
    """A name of the user's becomes a file's name."""
    if not re.fullmatch(r"\w[\w.+-]*", name, re.ASCII):
        raise InputError(f"{name!r} cannot be a name: use letters, digits and . _ + -")
    return name


def variant(name: str, definition: object) -> System:
    """A system from `{system: KIND, merges: N, OPTION: VALUE, ...}`."""
    if not isinstance(definition, Mapping) or str(definition.get("system")) not in KINDS:
        raise InputError(f"the variant {name} needs `system:` with one of {', '.join(KINDS)}")
    options = dict(definition)
    kind, merges = options.pop("system"), options.pop("merges", None)
    if merges is not None and not (isinstance(merges, int) and merges > 0):
        raise InputError(f"the variant {name}: merges is {merges!r}, not a whole number above 0")
    if merges and {**KINDS[kind].options, **options}.get("tgt_units") != "token":
        raise InputError(f"the variant {name} has merges, but its target is not in subwords")
    _refuse(options, _MANAGED, f"the variant {name} cannot set {{}}: compare does")
    return System(check_name(name), kind, options, merges)


def bpe_variants(sweep: Sequence[int], dropout: float | None) -> list[System]:
    systems = [System(f"bpe-{merges}", "bpe", {}, merges) for merges in sweep]
    if dropout:
        systems.append(System("bpe-dropout", "bpe", {"tgt_subword_alpha": dropout}))
    return systems


def with_source(kind: str, source: str) -> System:
    options = dict(zip(("src_units", "src_compose"), SOURCES[source]))
    return System(f"{kind}+{source}", kind, options, source=source)


def uses_lmvr(system: System) -> bool:
    return "lmvr" in (system.source or "")


def check_shared(options: Options) -> Options:
    _refuse(options, _MANAGED, "-train_options cannot set {}: compare does")
    _refuse(options, _FLAGGED, "-train_options cannot set {}: see --help for compare's own flag")
    return options


def _refuse(names: Iterable[str], pattern: re.Pattern[str], message: str) -> None:
    if refused := ", ".join(filter(pattern.fullmatch, names)):
        raise InputError(message.replace("{}", refused))


def describe(system: System) -> str:
    own = {"merges": system.merges, **system.options} if system.merges else system.options
    own = {"source in": "LMVR morphs", **own} if uses_lmvr(system) else own
    return ", ".join([KINDS[system.kind].description, *(f"{k} {v}" for k, v in own.items())])


def model_options(kind: str, width: int, training: Training) -> Options:
    options = {**KINDS[kind].options, "hidden_size": width, "word_vec_size": width}
    if kind == "transformer":
        averaged = {"average_decay": AVERAGE_DECAY} if training.preset == "default" else {}
        return {**options, "transformer_ff": 4 * width, **averaged}
    if kind == "lmm":  # at the paper's sizes, these would take most of a narrow model's parameters
        options |= {"lmm_lemma_size": min(150, width), "lmm_mlp_size": min(256, width)}
    return {**options, "lmm_preset": training.preset}


def budget_options(sizes: Sizes, training: Training) -> Options:
    """The same sentences, steps and schedule for every system."""
    linear = {"adam_beta2": 0.98, "linear_decay": 0.5}
    return {
        "batch_size": sizes.batch_size,
        "bucket_size": 100 * sizes.batch_size,
        "train_steps": sizes.steps,
        "dropout": [sizes.dropout],
        "optim": "adam",
        "learning_rate": sizes.learning_rate,
        **(linear if training.schedule == "linear" else {"plateau_decay": 0.8}),
        "start_decay_steps": 10**9,  # the host's own decay never starts
        "valid_steps": sizes.valid_steps,
        "best_checkpoint": training.best_checkpoint,
        "save_checkpoint_steps": sizes.valid_steps,
        "keep_checkpoint": 1,
        "report_every": min(50, sizes.valid_steps),
    }
