"""Fitting examples as the tables that the ensemble methods take."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from statistics import fmean
from typing import Self

import numpy as np

from agentgraph.ensemble.arrays import Flags
from agentgraph.ensemble.voting import heaviest
from agentgraph.llm.request import Inbox
from agentgraph.tasks.kinds import kind_of
from agentgraph.tasks.task import Task
from agentgraph.team.node import Example
from agentgraph.team.vote import break_tie


def marked(task: Task, answers: Sequence[str | None]) -> list[str | None]:
    """One spelling for each answer, and the gold answer's own for all that score as right."""
    kind = kind_of(task)
    unified = kind.unify(task, answers)
    if task.answer is None or task.kind in ("free", "probability"):
        return unified
    right = {answer for answer in set(unified) if kind.score(task, answer) == 1}
    return [task.answer if answer in right else answer for answer in unified]


def marked_by_sender(task: Task, inbox: Inbox) -> dict[str, str | None]:
    answers = marked(task, [message.answer for message in inbox])
    return {message.sender: answer for message, answer in zip(inbox, answers, strict=True)}


def weighted_vote(
    task: Task, answers: Sequence[str | None], weights: Sequence[float], seed: int
) -> str | None:
    return kind_of(task).combine(task, answers, lambda cast: break_tie(heaviest(cast, weights), task, seed))


def weights_of(senders: Sequence[str], learned: Mapping[str, float]) -> list[float]:
    """A sender that was never heard in fitting has the average weight."""
    average = fmean(learned.values()) if learned else 1.0
    return [learned.get(sender, average) for sender in senders]


@dataclass(frozen=True)
class Heard:
    """A row per labelled example in which anyone spoke, and a column per sender."""

    tasks: list[Task]
    senders: list[str]
    answers: list[list[str | None]]
    texts: list[list[str | None]]

    @classmethod
    def of(cls, examples: Sequence[Example]) -> Self:
        usable = [(task, inbox) for task, inbox in examples if task.answer is not None and inbox]
        senders = sorted({message.sender for _, inbox in usable for message in inbox})
        answers = [list(map(marked_by_sender(task, inbox).get, senders)) for task, inbox in usable]
        texts = [list(map({m.sender: m.text for m in inbox}.get, senders)) for _, inbox in usable]
        return cls([task for task, _ in usable], senders, answers, texts)

    @property
    def asked(self) -> Flags:
        return np.array([[text is not None for text in row] for row in self.texts])
