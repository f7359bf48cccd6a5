"""The plain vote."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from statistics import fmean

from agentgraph.graph.topology import DECISION
from agentgraph.llm.request import Inbox, Message
from agentgraph.llm.steps import Steps, done
from agentgraph.seeds import derive
from agentgraph.tasks.kinds import kind_of
from agentgraph.tasks.task import Task
from agentgraph.team.node import Turn


def ballots(task: Task, inbox: Inbox) -> list[str | None]:
    """Each message's answer, with one spelling for all that are the same vote."""
    return kind_of(task).unify(task, [message.answer for message in inbox])


def leaders(task: Task, inbox: Inbox) -> list[str]:
    """The answers with the most votes."""
    return _commonest(ballots(task, inbox))


def _commonest(cast: Sequence[str | None]) -> list[str]:
    tally = Counter(answer for answer in cast if answer is not None)
    most = max(tally.values(), default=0)
    return [answer for answer, votes in tally.items() if votes == most]


def break_tie(answers: list[str], task: Task, seed: int) -> str | None:
    """By seed and question, so that neither a seat nor an option's place is favoured."""
    if len(answers) < 2:
        return next(iter(answers), None)
    return min(
        answers, key=lambda answer: derive("tie", seed, task.question, kind_of(task).key(task, answer))
    )


def announce(name: str, role: str, task: Task, inbox: Inbox, answer: str | None) -> Turn:
    """The turn of a node that combines answers without calling a model."""
    text = "" if answer is None else kind_of(task).state(task, answer)
    return Turn(inbox, Message(name, text, answer, role))


@dataclass(frozen=True)
class Plurality:
    """The commonest answer, or value of each field, or the mean of probabilities."""

    name: str = DECISION
    seed: int = 0
    answers = True

    def act(self, task: Task, inbox: Inbox, repeat: int) -> Steps[Turn]:
        answers = [message.answer for message in inbox]
        answer = kind_of(task).combine(
            task, answers, lambda cast: break_tie(_commonest(cast), task, self.seed)
        )
        if task.kind == "probability" and answer is not None:
            answer = f"{fmean(float(m.answer) for m in inbox if m.answer is not None):.6g}"
        return done(announce(self.name, "vote", task, inbox, answer))


@dataclass(frozen=True)
class Delegate:
    """The decision that takes one named node's word."""

    speaker: str
    name: str = DECISION
    answers = True

    def act(self, task: Task, inbox: Inbox, repeat: int) -> Steps[Turn]:
        said = next((m for m in inbox if m.sender == self.speaker), Message(self.speaker, ""))
        return done(Turn(inbox, Message(self.name, said.text, said.answer, said.role)))
