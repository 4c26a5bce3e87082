"""The architectures on offer, and the systems that a user makes of them."""

from __future__ import annotations

import re
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

from onmt_lmm.errors import InputError

Options = Mapping[str, Any]  # of a stock command, as its config spells them


@dataclass(frozen=True)
class Architecture:
    description: str
    options: Options
    step_cost: float = 1  # the time of a training step, relative to BPE's

    @property
    def is_transformer(self) -> bool:
        return self.options["encoder_type"] == "transformer"

    @property
    def decoder(self) -> str:
        return self.options["decoder_type"]

    def at_width(self, width: int) -> dict[str, Any]:
        options = {**self.options, "hidden_size": width, "word_vec_size": width}
        if self.is_transformer:
            options["transformer_ff"] = 4 * width
        return options


_GRU = {"encoder_type": "brnn", "rnn_type": "GRU", "layers": 1}
_FLAT = {**_GRU, "decoder_type": "stacked_gru"}
_SPELLED = {**_FLAT, "tgt_units": "char"}
_TRANSFORMER = {
    "encoder_type": "transformer",
    "layers": 3,
    "heads": 4,
    "position_encoding": True,
    "transformer_init": "scaled",
    "param_init": 0,  # These two are for a variant with the host's initial values.
    "param_init_glorot": True,
}
_STOCK = {"decoder_type": "transformer", "tgt_units": "token", "self_attn_type": "scaled-dot"}
ARCHITECTURES = {
    "bpe": Architecture("stacked GRU over BPE subwords", {**_FLAT, "tgt_units": "token"}),
    "char": Architecture("stacked GRU over characters", _SPELLED, step_cost=1.7),
    "hierarchical": Architecture("word GRU and speller", {**_GRU, "decoder_type": "hierarchical"}),
    "lmm": Architecture("Latent Morphology Model", {**_GRU, "decoder_type": "lmm"}),
    "transformer": Architecture("Transformer over BPE subwords", {**_TRANSFORMER, **_STOCK}),
    "lmm-transformer": Architecture(
        "Latent Morphology Model on a Transformer",
        {**_TRANSFORMER, "decoder_type": "lmm", "lmm_backbone": "transformer"},
    ),
}

# The rows of the compositional input poster, beside plain BPE.
SOURCES = {
    "char": {"src_units": "char", "src_compose": "none"},
    "trigram": {"src_units": "trigram", "src_compose": "none"},
    "lmvr": {"src_units": "token", "src_compose": "none"},
    "trigram-bpe": {"src_units": "trigram", "src_compose": "token"},
    "trigram-lmvr": {"src_units": "trigram", "src_compose": "token"},
    "trigram-word": {"src_units": "trigram", "src_compose": "word"},
    "bpe-word": {"src_units": "token", "src_compose": "word"},
    "lmvr-word": {"src_units": "token", "src_compose": "word"},
}

# A comparison finds its files and shares out its devices through these options.
MANAGED = re.compile(
    r"config|data|seed|save_model|save_format|train_from|best_checkpoint|gpu_ranks|world_size"
)


@dataclass(frozen=True)
class SystemSpec:
    """One of `ARCHITECTURES`, with whatever sets this variant of it apart."""

    name: str
    architecture: str
    options: Options = field(default_factory=dict)
    merges: int | None = None  # of the target, if not the shared number
    source: str | None = None  # one of `SOURCES`, if not plain BPE

    @property
    def uses_lmvr(self) -> bool:
        return "lmvr" in (self.source or "")

    @property
    def description(self) -> str:
        parts = [ARCHITECTURES[self.architecture].description]
        parts += ["source in LMVR morphs"] if self.uses_lmvr else []
        parts += [f"merges {self.merges}"] if self.merges else []
        return ", ".join(parts + [f"{key} {value}" for key, value in self.options.items()])


def parse_variant(name: str, definition: object) -> SystemSpec:
    """Reads `{system: ARCHITECTURE, merges: N, OPTION: VALUE, ...}`."""
    options = dict(definition) if isinstance(definition, Mapping) else {}
    architecture, merges = str(options.pop("system", None)), options.pop("merges", None)
    if architecture not in ARCHITECTURES:
        choices = ", ".join(ARCHITECTURES)
        raise InputError(f"the variant {name} needs `system:` with one of {choices}")
    if merges is not None and not (isinstance(merges, int) and merges > 0):
        raise InputError(f"the variant {name}: merges is {merges!r}, not a whole number above 0")
    if merges and {**ARCHITECTURES[architecture].options, **options}.get("tgt_units") != "token":
        raise InputError(f"the variant {name} has merges, but its target is not in subwords")
    if managed := ", ".join(filter(MANAGED.fullmatch, options)):
        raise InputError(f"the variant {name} cannot set {managed}: compare does")
    return SystemSpec(name, architecture, options, merges=merges)
