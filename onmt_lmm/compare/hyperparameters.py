"""Sizes and a training budget that suit a corpus, from 1,500 pairs to half a million."""

import math
from dataclasses import dataclass

from onmt_lmm.compare.experiment import Experiment
from onmt_lmm.compare.systems import Options
from onmt_lmm.config import PAPER_RATE

# The first tier that has room for the corpus's target words applies.
_TIERS: dict[float, dict] = {
    50_000: {"width": 128, "batch_size": 32, "dropout": 0.3},
    200_000: {"width": 192, "batch_size": 64, "dropout": 0.2},
    1_500_000: {"width": 256, "batch_size": 64, "dropout": 0.2},
    math.inf: {"width": 512, "batch_size": 128, "dropout": 0.2},
}
SUBWORD_DROPOUT = 0.1  # as in Provilkov et al. (2020)
_VALIDATIONS = 8  # in a run with a linear schedule
_TRAINED_PER_VALIDATED = 50  # sentences
_WARM_UP_SHARE, _LONGEST_WARM_UP = 0.2, 4000
# A Transformer's rate peaks at twice the shared one, since it stays there for a moment only. From
# this width it peaks at the shared rate: with more, it learns to ignore its source.
_WIDE = 192


@dataclass(frozen=True)
class Hyperparameters:
    merges: int
    width: int
    batch_size: int
    dropout: float
    learning_rate: float
    steps: int
    valid_steps: int
    dev_size: int


@dataclass(frozen=True)
class Terms:
    """How the systems meet. A folder of format 2 goes on as it began."""

    optim: str
    subword_dropout: float
    widen: bool  # Parameters are matched to the larger of BPE and the LMM, and not always to BPE.


def choose_terms(experiment: Experiment, folder_format: int) -> Terms:
    current, dropout = folder_format >= 3, experiment.subword_dropout
    if dropout is None:  # Neither paper had any.
        dropout = SUBWORD_DROPOUT if current and experiment.lmm_preset != "paper" else 0
    return Terms(optim=experiment.optim or "adam", subword_dropout=dropout, widen=current)


def choose_hyperparameters(experiment: Experiment, pairs: int, words: int) -> Hyperparameters:
    """Fills in what the user has left open, from the number of pairs and of target words."""
    fixed = next(tier for limit, tier in _TIERS.items() if words < limit) | dict(experiment.sizes)
    batch_size = min(pairs, fixed["batch_size"])
    epochs = fixed.get("epochs", min(30, max(10, round(30 * math.sqrt(8000 / words)))))
    steps = fixed.get("steps", math.ceil(epochs * pairs / batch_size))
    # The paper's schedule validates once an epoch.
    period = pairs / batch_size if experiment.schedule == "plateau" else steps / _VALIDATIONS
    valid_steps = min(steps, math.ceil(period))
    dev_size = max(100, valid_steps * batch_size // _TRAINED_PER_VALIDATED)
    # About 4,000 merges for a quarter of a million words, and the paper's 16,000 for four million.
    merges = min(16_000, int(float(f"{8 * math.sqrt(words):.2g}")))
    rate = 0.002 if fixed["width"] < 512 else 0.001
    rate = PAPER_RATE if experiment.lmm_preset == "paper" else rate
    chosen: dict = {"merges": merges, "learning_rate": rate, "dev_size": dev_size} | fixed
    chosen.pop("epochs", None)
    settled = {"batch_size": batch_size, "steps": steps, "valid_steps": valid_steps}
    return Hyperparameters(**chosen | settled)


def with_warm_up(options: Options) -> Options:
    """Puts a Transformer on the host's `noam` schedule: the rate rises to its peak, and then falls
    with the square root of the step. The shared schedule still multiplies it."""
    steps = min(_LONGEST_WARM_UP, math.ceil(_WARM_UP_SHARE * options["train_steps"]))
    steps = options.get("warmup_steps", steps)
    width = options["hidden_size"]
    peak = options["learning_rate"] * (2 if width < _WIDE else 1)
    rate = peak * math.sqrt(width * steps)  # The host divides it by this root.
    schedule = {"decay_method": "noam", "warmup_steps": steps, "learning_rate": round(rate, 6)}
    return {**options, **schedule}
