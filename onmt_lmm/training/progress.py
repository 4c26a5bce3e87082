"""What a run remembers of its validations, and the learning rate that follows from them."""

from dataclasses import dataclass, field
from typing import Callable, Optional


@dataclass(frozen=True)
class Validation:
    """A point on a learning curve. Checkpoints and a comparison's results store it."""

    step: int
    seconds: float  # of training so far, validation excluded
    nats_per_sentence: float  # compares across unit types, as `perplexity` does not
    perplexity: float
    chrf: Optional[float]  # with a beam of 1; None where checkpoints are chosen by perplexity
    learning_rate: float
    accuracy: Optional[float] = None
    scheduled: bool = True  # False for an extra one at a run's last step, which steers nothing

    def merit(self, criterion: str) -> tuple[float, float]:
        """Higher is better. Perplexity breaks a tie in chrF."""
        return (self.chrf or 0.0) if criterion == "chrf" else 0.0, -self.perplexity


@dataclass
class Progress:
    """Saved in each checkpoint, so that `-train_from` goes on where the run stood."""

    validations: list[Validation] = field(default_factory=list)
    seconds: float = 0.0
    elapsed: float = 0.0  # `seconds`, with the time of starting and of validating
    rate_scale: float = 1.0
    pairs: int = 0  # trained on
    valid_checksum: Optional[int] = None  # of the corpus that the validations measured

    def validate_on(self, checksum: Optional[int]) -> None:
        """Forgets validations on another corpus, which new ones cannot be compared with."""
        if self.valid_checksum not in (None, checksum):
            self.validations = []
        self.valid_checksum = checksum

    def add(self, validation: Validation, plateau_decay: Optional[float]) -> None:
        last = next((each for each in reversed(self.validations) if each.scheduled), None)
        stalled = last and validation.scheduled and validation.perplexity >= last.perplexity
        if plateau_decay and stalled:
            self.rate_scale *= plateau_decay
        self.validations.append(validation)

    def time_left(self, minutes: Optional[float]) -> float:
        """The share of a limit that is still to come."""
        return max(0.0, 1 - self.elapsed / (60 * minutes)) if minutes else 1.0

    def same_run(self, other: "Progress") -> bool:
        """Whether both go back to the same first validation, whose time tells runs apart."""
        return bool(self.validations) and self.validations[:1] == other.validations[:1]


def rate_factor(
    stock: Optional[Callable[[int], float]],
    progress: Progress,
    linear_share: Optional[float],
    steps: int,
    minutes: Optional[float] = None,
) -> Callable[[int], float]:
    """The host's factor on the learning rate at each step, times both of ours."""

    def factor(step: int) -> float:
        linear = 1.0
        if linear_share:
            by_steps = max(0, steps - step + 1) / (linear_share * steps)
            linear = min(1.0, by_steps, progress.time_left(minutes) / linear_share)
        return (stock(step) if stock else 1.0) * linear * progress.rate_scale

    return factor
