"""Fitting examples as the tables that the ensemble methods take."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from statistics import fmean
from typing import Self

import numpy as np

from agentgraph.ensemble.arrays import Flags
from agentgraph.llm.request import Inbox
from agentgraph.tasks.kinds import kind_of
from agentgraph.tasks.task import Task
from agentgraph.team.node import Example
from agentgraph.team.vote import ballots


def answers_by_sender(task: Task, inbox: Inbox) -> dict[str, str | None]:
    return {message.sender: answer for message, answer in zip(inbox, ballots(task, inbox), strict=True)}


def marked(task: Task, inbox: Inbox) -> dict[str, str | None]:
    """The senders' answers, with every spelling that scores as right replaced by the gold answer."""
    if task.kind in ("free", "probability"):
        return answers_by_sender(task, inbox)
    return {
        sender: task.answer if answer is not None and kind_of(task).score(task, answer) == 1 else answer
        for sender, answer in answers_by_sender(task, inbox).items()
    }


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
        answers = [list(map(marked(task, inbox).get, senders)) for task, inbox in usable]
        texts = [list(map({m.sender: m.text for m in inbox}.get, senders)) for _, inbox in usable]
        return cls([task for task, _ in usable], senders, answers, texts)

    @property
    def asked(self) -> Flags:
        return np.array([[text is not None for text in row] for row in self.texts])
