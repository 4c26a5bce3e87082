"""A run's optimiser: which weights it moves, and what it takes over from a checkpoint."""

from __future__ import annotations

from argparse import Namespace
from typing import Any

from onmt.modules import Embeddings
from onmt.utils.optimizers import Optimizer
from torch import Tensor, nn
from torch.optim import Adam

from onmt_lmm.errors import InputError
from onmt_lmm.training.muon import Muon, can_fuse, hidden_matrices
from onmt_lmm.training.progress import rate_factor


def build_optimiser(opt: Namespace, model: nn.Module, stored: dict[str, Any] | None) -> Optimizer:
    """Freezes what `-freeze_encoder` and `-freeze_decoder` name, which the model must not have yet.

    `opt` holds those of the checkpoint's options that were not given again.
    """
    by_word = opt.onmt_lmm.model.by_word
    before = _trained(model, stored["opt"], by_word) if stored else []
    weights = _trained(model, opt, by_word)
    model.requires_grad_(False)
    for weight in weights:
        weight.requires_grad_()
    known = "adam" if opt.optim == "muon" else opt.optim  # to the host
    optim = Optimizer.from_opt(model, Namespace(**{**vars(opt), "optim": known}))
    settings = {"lr": opt.learning_rate, "betas": (opt.adam_beta1, opt.adam_beta2)}
    if opt.optim == "muon":
        optim._optimizer = Muon(weights, hidden_matrices(model, model.generator), **settings)
    elif opt.optim == "adam":
        optim._optimizer = Adam(weights, fused=can_fuse(weights[0].device), **settings)
    if stored and opt.reset_optim != "all":
        state = dict(stored["optim"])
        if opt.reset_optim == "states":
            del state["optimizer"]
        elif opt.optim != "fusedadam" or [*map(id, before)] != [*map(id, weights)]:
            state["optimizer"] = _carried_over(state["optimizer"], before, optim._optimizer)
        optim.load_state_dict(state)
    ours, stock = opt.onmt_lmm.training, optim._learning_rate_decay_fn
    optim._learning_rate_decay_fn = rate_factor(
        stock, opt.onmt_lmm.progress, ours.linear_decay, opt.train_steps, ours.train_minutes
    )
    return optim


def _trained(model: nn.Module, opt: Namespace, by_word: bool) -> list[Tensor]:
    """As in the host, a frozen encoder or decoder still trains its embeddings."""
    trained = {weight: weight.requires_grad for weight in model.parameters()}
    for name in ("decoder", "encoder"):  # A table that they share follows the encoder's option.
        embeddings = getattr(model.get_submodule(name), "embeddings", None)
        if isinstance(embeddings, Embeddings):
            frozen = getattr(opt, f"freeze_word_vecs_{name[:3]}", False)
            trained[embeddings.word_lut.weight] = not frozen
    for name in ("encoder", "decoder"):
        if getattr(opt, f"freeze_{name}", False):
            part = model.get_submodule(name)
            spells = by_word and name == "decoder"
            table = part.get_submodule("network.characters" if spells else "embeddings")
            trained |= dict.fromkeys(part.parameters(), False)
            trained |= dict.fromkeys(table.parameters(), True)
    return [weight for weight in trained if trained[weight]]


def _carried_over(stored: dict[str, Any], before: list[Tensor], optimiser: Any) -> dict[str, Any]:
    """The optimiser's own settings, with the stored state of each weight that it still trains.

    A state is stored under its weight's place among those that were trained, `before`.
    """
    if [len(group["params"]) for group in stored.get("param_groups", ())] != [len(before)]:
        raise InputError(
            "the checkpoint's optimiser has the state of other weights than this run trains. "
            "Add -reset_optim states or all."
        )
    states = {before[place]: state for place, state in stored["state"].items()}
    own, weights = optimiser.state_dict(), optimiser.param_groups[0]["params"]
    kept = {place: states[weight] for place, weight in enumerate(weights) if weight in states}
    return {**own, "state": own["state"] | kept}
