"""What a run remembers of its validations, and the learning rate that follows from them."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import asdict, dataclass, field, fields
from typing import Any, Callable


@dataclass(frozen=True)
class Validation:
    """A point on a learning curve. Checkpoints and a comparison's results store it."""

    step: int
    seconds: float  # of training so far, validation excluded
    nats_per_sentence: float  # compares across unit types, as `perplexity` does not
    perplexity: float
    chrf: float | None  # with a beam of 1; None where checkpoints are chosen by perplexity
    learning_rate: float

    @classmethod
    def restored(cls, stored: Mapping[str, Any]) -> Validation:
        return cls(*(stored[each.name] for each in fields(cls)))

    def merit(self, criterion: str) -> tuple[float, float]:
        """Higher is better. Perplexity breaks a tie in chrF."""
        return (self.chrf or 0.0) if criterion == "chrf" else 0.0, -self.perplexity


@dataclass
class Progress:
    """Saved in each checkpoint, so that `-train_from` goes on where the run stood."""

    validations: list[Validation] = field(default_factory=list)
    seconds: float = 0.0
    rate_scale: float = 1.0
    pairs: int = 0  # trained on

    def add(self, validation: Validation, plateau_decay: float | None) -> None:
        last = self.validations[-1] if self.validations else None
        if plateau_decay and last and validation.perplexity >= last.perplexity:
            self.rate_scale *= plateau_decay
        self.validations.append(validation)

    def stored(self) -> dict[str, Any]:
        return asdict(self)

    @classmethod
    def restored(cls, stored: dict[str, Any]) -> Progress:
        return cls(**{**stored, "validations": [*map(Validation.restored, stored["validations"])]})


def rate_factor(
    stock: Callable[[int], float] | None, progress: Progress, linear_share: float | None, steps: int
) -> Callable[[int], float]:
    """The host's factor on the learning rate at each step, times both of ours."""

    def factor(step: int) -> float:
        linear = min(1.0, max(0, steps - step + 1) / (linear_share * steps)) if linear_share else 1
        return (stock(step) if stock else 1.0) * linear * progress.rate_scale

    return factor
