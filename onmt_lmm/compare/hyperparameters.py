"""Sizes and a training budget that suit a corpus, from 1,500 pairs to half a million."""

import math
from dataclasses import asdict, dataclass

from onmt_lmm.compare.experiment import Experiment
from onmt_lmm.compare.systems import Options
from onmt_lmm.config import PAPER_RATE


@dataclass(frozen=True)
class Tier:
    width: int
    batch_size: int
    dropout: float


# By the fewest target words that each needs.
_TIERS = {
    0: Tier(width=128, batch_size=32, dropout=0.3),
    50_000: Tier(width=192, batch_size=64, dropout=0.2),
    200_000: Tier(width=256, batch_size=64, dropout=0.2),
    1_500_000: Tier(width=512, batch_size=128, dropout=0.2),
}
_WIDEST_ON_A_CPU = 256  # The next tier would take it days.
LINEAR_SCHEDULE = {"adam_beta2": 0.98, "linear_decay": 0.5}
NO_STOCK_DECAY = {"start_decay_steps": 10**9}
SUBWORD_DROPOUT = 0.1  # as in Provilkov et al. (2020)
VALIDATIONS = 8  # in a run with a linear schedule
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
    # Parameters are matched to the larger of BPE and the LMM, and not always to BPE. And the LMM's
    # sizes follow its width.
    widen: bool


def choose_terms(experiment: Experiment, folder_format: int) -> Terms:
    current, dropout = folder_format >= 3, experiment.subword_dropout
    aided = current and experiment.lmm_preset != "paper"  # Neither paper had these two aids.
    if dropout is None:
        dropout = SUBWORD_DROPOUT if aided else 0
    return Terms(experiment.optim or ("muon" if aided else "adam"), dropout, widen=current)


def tiers_for(words: int, gpu: bool) -> list[Tier]:
    """Those that the target words are enough for, and the device, from the smallest up."""
    enough = [tier for fewest, tier in _TIERS.items() if words >= fewest]
    return [tier for tier in enough if gpu or tier.width <= _WIDEST_ON_A_CPU]


def usual_epochs(words: int) -> int:
    return min(30, max(10, round(30 * math.sqrt(8000 / words))))


def usual_merges(words: int) -> int:
    """About 4,000 for a quarter of a million words, and the paper's 16,000 for four million."""
    return min(16_000, int(float(f"{8 * math.sqrt(words):.2g}")))


def usual_rate(width: int) -> float:
    return 0.002 if width < 512 else 0.001


def usual_dev_size(valid_steps: int, batch_size: int) -> int:
    return max(100, valid_steps * batch_size // _TRAINED_PER_VALIDATED)


def choose_hyperparameters(
    experiment: Experiment, pairs: int, words: int, gpu: bool
) -> Hyperparameters:
    """Fills in what the user has left open, from the number of pairs and of target words."""
    fixed = asdict(tiers_for(words, gpu)[-1]) | dict(experiment.sizes)
    batch_size = min(pairs, fixed["batch_size"])
    epochs = fixed.get("epochs", usual_epochs(words))
    steps = fixed.get("steps", math.ceil(epochs * pairs / batch_size))
    # The paper's schedule validates once an epoch.
    period = pairs / batch_size if experiment.schedule == "plateau" else steps / VALIDATIONS
    valid_steps = min(steps, math.ceil(period))
    dev_size, merges = usual_dev_size(valid_steps, batch_size), usual_merges(words)
    rate = PAPER_RATE if experiment.lmm_preset == "paper" else usual_rate(fixed["width"])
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
