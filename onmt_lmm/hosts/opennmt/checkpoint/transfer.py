"""Weights from a checkpoint into a new model, whose vocabularies may be others."""

from __future__ import annotations

from typing import Any

import torch

from onmt_lmm.errors import InputError
from onmt_lmm.text.rare import digest

# The weights that have a row for each entry of a vocabulary.
_TABLES = {
    "encoder.embeddings.make_embedding.emb_luts.0.weight": "src",
    "decoder.embeddings.make_embedding.emb_luts.0.weight": "tgt",
    "decoder.network.characters.weight": "tgt",
    "generator.weight": "tgt",
    "generator.bias": "tgt",
}


def transfer(model: torch.nn.Module, vocabs: dict, stored: dict[str, Any], part: str = "") -> float:
    """Copies the weights whose names start with `part`. A new entry of a vocabulary keeps its
    initial values. Returns the share of the source's that were known."""
    old = {**stored["model"], **{f"generator.{k}": v for k, v in stored["generator"].items()}}
    rows = {}
    for side in ("src", "tgt"):
        known = {digest(token): row for row, token in enumerate(stored["vocab"][side])}
        tokens = enumerate(map(digest, vocabs[side].ids_to_tokens))
        rows[side] = {row: known[token] for row, token in tokens if token in known}
    weights = {name: value for name, value in model.state_dict().items() if name.startswith(part)}
    if odd := sorted(weights.keys() ^ {name for name in old if name.startswith(part)}):
        raise InputError(f"only one of the two has {odd[0]}")
    for name, weight in weights.items():
        moves = rows.get(_TABLES.get(name, ""))
        sizes = [[*each.shape[moves is not None :]] for each in (old[name], weight)]
        if sizes[0] != sizes[1]:
            raise InputError(f"{name} is {sizes[0]} there and {sizes[1]} here")
        if moves is None:
            weight.copy_(old[name])
        else:
            weight[[*moves]] = old[name][[*moves.values()]].to(weight)
    return len(rows["src"]) / len(vocabs["src"])
