"""What the user asks of `onmt_lmm train`."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Optional

from onmt_lmm.compare.systems import MANAGED, Options
from onmt_lmm.errors import InputError


@dataclass(frozen=True)
class Limit:
    """How long a whole run is, over all its calls. The first to be reached ends it."""

    minutes: Optional[float] = None
    steps: Optional[int] = None


@dataclass(frozen=True)
class Request:
    data: Sequence[Path]
    languages: tuple[str, str]
    out: Path
    limit: Limit = Limit()
    mono: Sequence[Path] = ()
    base: Optional[Path] = None  # the model to fine-tune
    mix: Sequence[Path] = ()
    train_options: Options = field(default_factory=dict)
    dry_run: bool = False
    announce: Callable[[str], None] = print  # the plan

    def __post_init__(self) -> None:
        if self.mix and not self.base:
            raise InputError("-mix is for -from. To train on several corpora, give all to -data.")
        for name in self.train_options:
            if name in ("train_steps", "train_minutes"):
                raise InputError(f"-train_options cannot set {name}: give -steps or -minutes")
            if MANAGED.fullmatch(name) and name != "seed":
                raise InputError(f"-train_options cannot set {name}: train does")

    def reversed(self) -> "Request":
        """For a new model of the other direction, which options for fine-tuning would not suit."""
        options, (source, target) = {} if self.base else self.train_options, self.languages
        return replace(self, languages=(target, source), base=None, mix=(), train_options=options)

    @property
    def inputs(self) -> list[Path]:
        return [*self.data, *self.mix, *self.mono, *filter(None, [self.base])]
