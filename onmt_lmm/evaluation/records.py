"""What goes into an evaluation and what comes out, with its JSON form."""

from __future__ import annotations

import statistics
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, Literal, Protocol

from pydantic import TypeAdapter

from onmt_lmm.errors import refuse_later_format

FORMAT = 1
ALPHA = 0.05  # A difference is significant if its p-value is below this.
Group = Literal["quality", "vocabulary", "rare", "frequency", "copying"]  # One table shows each.


class SentenceScore(Protocol):
    """A model's score of one reference sentence, as `onmt_lmm.api.Score` gives it."""

    @property
    def log_prob(self) -> float: ...

    @property
    def unknown(self) -> int: ...


@dataclass(frozen=True)
class Run:
    """One trained model's translations, and optionally its scores of the references."""

    hypotheses: Sequence[str]
    scores: Sequence[SentenceScore | None] | None = None  # from `score_references`
    outside: Mapping[str, Sequence[float]] = field(default_factory=dict)  # by the metric's name


@dataclass(frozen=True)
class System:
    name: str
    runs: Sequence[Run]  # one for each training seed


@dataclass(frozen=True)
class Measure:
    """The description of a score, which is stored with it."""

    key: str
    label: str
    group: Group
    signature: str  # how the figure was made
    better: Literal["higher", "lower"] | None = "higher"
    support: int | None = None  # how many reference words or sentences it rests on
    decimals: int = 2


@dataclass(frozen=True)
class Estimate:
    value: float  # the mean of `runs`
    runs: tuple[float, ...]
    low: float | None  # the 95% confidence interval
    high: float | None
    p_values: Mapping[str, float]  # two-sided, against each other system by name

    @property
    def spread(self) -> float | None:
        """The standard deviation over training seeds, given more than one."""
        return statistics.stdev(self.runs) if len(self.runs) > 1 else None


@dataclass(frozen=True)
class SystemResult:
    name: str
    scores: Mapping[str, Estimate]  # by `Measure.key`; absent where the measure is undefined


@dataclass(frozen=True)
class Evaluation:
    sentences: int
    significance: str  # how the intervals and p-values were made
    measures: tuple[Measure, ...]
    systems: tuple[SystemResult, ...]

    def to_json(self) -> dict[str, Any]:
        """Returns plain data for `json.dump`."""
        return {"format": FORMAT, **TypeAdapter(Evaluation).dump_python(self)}

    @classmethod
    def from_json(cls, data: Mapping[str, Any]) -> Evaluation:
        refuse_later_format("the evaluation", data.get("format", FORMAT), FORMAT)
        return TypeAdapter(cls).validate_python(data)
