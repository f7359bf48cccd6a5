"""The one callback protocol behind progress bars and users' own trackers."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Literal

AlarmKind = Literal["ban", "release", "drift"]
VERBS = {"ban": "is banned", "release": "is let back", "drift": "the tasks have changed"}


@dataclass(frozen=True, slots=True)
class Alarm:
    """What a defence concluded after the task at `step`, counting from 0. A drift names no member."""

    kind: AlarmKind
    step: int
    member: str | None
    evidence: str
    chance: float | None = None  # of a fault, or of a drift

    def __str__(self) -> str:
        verdict = " ".join(filter(None, (self.member, VERBS.get(self.kind, self.kind))))
        return f"After task {self.step + 1:,}, {verdict}. {self.evidence}"


@dataclass(frozen=True, slots=True)
class Event:
    """Progress within a phase: `embed`, `select`, `train`, `evaluate`, `trial` or `predict`.

    One with an `alarm` tells of that, at the same point of progress.
    """

    phase: str
    done: float
    total: float | None = None
    unit: str = "calls"
    metrics: Mapping[str, float] = field(default_factory=dict)
    alarm: Alarm | None = None


Callback = Callable[[Event], None]


def ignore(event: Event) -> None:
    """The callback for when nobody is watching."""
