"""One question for a team, and what counts as answering it."""

from collections.abc import Awaitable, Callable, Mapping
from dataclasses import dataclass, field, replace
from typing import Any, Literal

KindName = Literal["choice", "label", "number", "probability", "text", "free"]


@dataclass(frozen=True, slots=True)
class Task:
    """`answer` is the gold answer in its kind's canonical form, such as a capital letter for a choice."""

    question: str
    id: str = ""
    context: str | None = None
    choices: tuple[str, ...] = ()
    answer: str | None = None
    subject: str | None = None
    kind: KindName = "text"
    labels: tuple[str, ...] = ()
    extra: Mapping[str, Any] = field(default_factory=dict, hash=False)  # other columns, for scorers

    def blind(self) -> "Task":
        """The task as agents may see it."""
        return replace(self, answer=None, extra={})


Scorer = Callable[[Task, str], float | Awaitable[float]]
"""Grades an answer from 0 to 1. Abstentions score 0 and never reach it."""
