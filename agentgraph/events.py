"""The one callback protocol behind progress bars and users' own trackers."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field


@dataclass(frozen=True, slots=True)
class Event:
    """Progress within a phase: `embed`, `select`, `train`, `evaluate`, `trial` or `predict`."""

    phase: str
    done: float
    total: float | None = None
    unit: str = "calls"
    metrics: Mapping[str, float] = field(default_factory=dict)


Callback = Callable[[Event], None]


def ignore(event: Event) -> None:
    """The callback for when nobody is watching."""
