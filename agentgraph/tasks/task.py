"""One question for a team, and what counts as answering it."""

from collections.abc import Awaitable, Callable, Mapping
from dataclasses import dataclass, field, fields, replace
from typing import Any, Literal

KindName = Literal["choice", "label", "number", "probability", "text", "json", "free"]


@dataclass(frozen=True, slots=True)
class Task:
    """`answer` is the gold answer: a capital letter for a choice, a plain numeral, or text as written."""

    question: str
    id: str = ""
    context: str | None = None
    choices: tuple[str, ...] = ()
    answer: str | None = None
    subject: str | None = None
    kind: KindName = "text"
    labels: tuple[str, ...] = ()
    extra: Mapping[str, Any] = field(default_factory=dict, hash=False)  # other columns, for scorers
    accepted: tuple[str, ...] = ()  # further answers that are as right as `answer`
    schema: str | None = None  # the JSON Schema of a json answer, as JSON
    cased: tuple[str, ...] = ()  # texts, in lower case, whose case matters: "co" beside gold CO and Co

    def __repr__(self) -> str:
        """It names stored calls, so the fields after `extra` appear only where they are used."""
        values = [(item.name, getattr(self, item.name)) for item in fields(self)]
        shown = values[:9] + [pair for pair in values[9:] if pair[1]]
        return f"Task({', '.join(f'{name}={value!r}' for name, value in shown)})"

    def blind(self) -> "Task":
        """The task as agents may see it."""
        return replace(self, answer=None, extra={}, accepted=())


Scorer = Callable[[Task, str], float | Awaitable[float]]
"""Grades an answer from 0 to 1. Abstentions score 0 and never reach it."""
