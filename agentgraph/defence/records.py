"""What members said on a task: all that a defence sees, in training and in use."""

from collections import defaultdict
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import NamedTuple, Self

from pydantic import TypeAdapter

from agentgraph.llm.request import Message
from agentgraph.seeds import derive
from agentgraph.tasks.task import Task
from agentgraph.team.node import Turn

LONGEST = 1500  # characters of a text that are kept, which is more than an embedding reads
SHRINKAGE = 4  # tasks' worth of the team's mean in each member's accuracy


class Remark(NamedTuple):
    message: Message
    read: tuple[str, ...] = ()  # whose messages it had read


@dataclass(frozen=True)
class Record:
    """`task` has no gold answer. Only training's records have `scores` and `usd`, of each member alone."""

    task: Task
    remarks: tuple[Remark, ...]
    mark: int = 0  # equal where the same task is asked again
    scores: Mapping[str, float] = field(default_factory=dict)
    usd: Mapping[str, float] = field(default_factory=dict)
    in_doubt: frozenset[str] = frozenset()  # members who, if heard at all, were called as others disagreed

    @classmethod
    def of(cls, task: Task, *conversations: Sequence[Turn]) -> Self:
        """A message that was altered on its way to a reader counts as it arrived."""
        remarks = []
        for turns in conversations:
            said = {turn.message for turn in turns}
            altered = {(m.sender, m.round): m for turn in turns for m in turn.inbox if m not in said}
            for turn in turns:
                message = altered.get((turn.message.sender, turn.message.round), turn.message)
                answer = message.answer and _brief(message.answer)
                short = replace(message, text=_brief(message.text), answer=answer)
                remarks.append(Remark(short, tuple(dict.fromkeys(m.sender for m in turn.inbox))))
        brief = replace(
            task.blind(),
            question=_brief(task.question),
            context=task.context and _brief(task.context),
            choices=tuple(map(_brief, task.choices)),
        )
        return cls(brief, tuple(dict.fromkeys(remarks)), derive(task.question, task.context, *task.choices))

    @cached_property
    def alone(self) -> dict[str, Message]:
        """What each member said before it had read anyone."""
        return {said.message.sender: said.message for said in reversed(self.remarks) if not said.read}

    @cached_property
    def last(self) -> dict[str, Remark]:
        """Each member's last word in the conversation, or else what it said alone."""
        return {said.message.sender: said for said in sorted(self.remarks, key=lambda said: bool(said.read))}


def _brief(text: str) -> str:
    """Without lone surrogates, which could not be saved."""
    return text[:LONGEST].encode(errors="replace").decode()


RECORDS = TypeAdapter(list[Record])


def witnessed(records: Iterable[Record], names: Collection[str]) -> int:
    """On how many tasks at least half were heard. One member's answer says nothing of how they agree."""
    return sum(2 * len(record.last.keys() & names) >= len(names) for record in records)


def accuracies(records: Iterable[Record], names: Iterable[str]) -> dict[str, tuple[float, float]]:
    """Each member's accuracy alone, shrunk towards the mean, and its standard error."""
    scores: defaultdict[str, list[float]] = defaultdict(list)
    for record in records:
        for name, score in record.scores.items():
            scores[name].append(score)
    mean = (sum(map(sum, scores.values())) + 0.5) / (sum(map(len, scores.values())) + 1)
    found = {}
    for name in names:
        count = len(scores[name]) + SHRINKAGE
        accuracy = (sum(scores[name]) + SHRINKAGE * mean) / count
        found[name] = accuracy, (accuracy * (1 - accuracy) / count) ** 0.5
    return found
