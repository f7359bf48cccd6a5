"""Every call so far, as an observation of how one persona answered one inbox.

Answers are coded per task: NONE for an abstention, RIGHT, and the wrong ones from WRONG upwards in the
order in which they first appeared. What is learned on one task therefore carries over to all.
"""

from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from statistics import fmean
from typing import NamedTuple

import torch
from torch import Tensor

from agentgraph.llm.request import Inbox
from agentgraph.tasks.kinds import kind_of
from agentgraph.tasks.task import Task
from agentgraph.team.agent import CHARACTERS_PER_TOKEN
from agentgraph.team.attack import Seating
from agentgraph.team.node import Turn
from agentgraph.training.planner.cast import Cast

UNSEEN, NONE, RIGHT, WRONG = -1, 0, 1, 2
OPEN_OPTIONS = 26  # answers told apart where a task lists no options, or more than this


class Hearing(NamedTuple):
    """A persona with an inbox: who wrote, and what each of them answered."""

    listener: int
    task: int
    senders: tuple[int, ...] = ()
    said: tuple[int, ...] = ()
    informed: tuple[bool, ...] = ()  # whether each sender had read anyone
    primer: int | None = None  # for a hearing yet to happen: whom the other senders are to read first
    guess: int = NONE  # and what its listener might say alone, if it has not been asked


@dataclass
class Record:
    """All that has been said on one task."""

    task: Task
    codes: dict[str, int] = field(default_factory=dict)
    credit: dict[int, float] = field(default_factory=dict)  # by code, where the user has a scorer
    solo: dict[int, int] = field(default_factory=dict)  # by persona
    failed: set[int] = field(default_factory=set)  # personas whose solo call failed

    @property
    def options(self) -> int:
        return max(2, min(len(kind_of(self.task).options(self.task)) or OPEN_OPTIONS, OPEN_OPTIONS))

    def code(self, answer: str | None) -> int:
        if answer is None:
            return NONE
        if answer not in self.codes:
            wrong = sum(code >= WRONG for code in self.codes.values())
            right = kind_of(self.task).score(self.task, answer) == 1
            self.codes[answer] = RIGHT if right else WRONG + wrong % (self.options - 1)
        return self.codes[answer]


class Evidence:
    def __init__(self, cast: Cast) -> None:
        self.cast = cast
        self.records: list[Record] = []
        self.hearings: list[Hearing] = []
        self.answers: list[int] = []  # what each hearing's listener then said
        self.heard: Counter[tuple[int, int]] = Counter()  # hearings by listener and task
        self.screened: Counter[int] = Counter()
        self.relayed = 0  # tasks on which relayed messages have been tried
        self._numbers: dict[str, int] = {}
        self._seen: set[tuple[int, int, Inbox]] = set()
        self._solo_turns: defaultdict[int, list[Turn]] = defaultdict(list)

    @property
    def size(self) -> int:
        return len(self._seen)

    def open(self, task: Task) -> None:
        self._numbers[task.id] = len(self.records)
        self.records.append(Record(task))

    def note(self, task: Task, turns: Iterable[Turn], seating: Seating) -> None:
        number = self._numbers[task.id]
        record = self.records[number]
        readers = set()
        for turn in turns:
            if turn.inbox:
                readers.add((turn.message.sender, turn.message.round))
            persona = self.cast.at(turn.message.sender, seating)
            if persona not in self.cast.agents or (persona, number, turn.inbox) in self._seen:
                continue
            self._seen.add((persona, number, turn.inbox))
            answer = record.code(turn.message.answer)
            if not turn.inbox:
                record.solo[persona] = answer
                self._solo_turns[persona].append(turn)
                if turn.failed:
                    record.failed.add(persona)
            elif persona in self.cast.solvers and all(m.sender in self.cast.seated for m in turn.inbox):
                senders = tuple(self.cast.at(message.sender, seating) for message in turn.inbox)
                said = tuple(record.code(message.answer) for message in turn.inbox)
                informed = tuple((message.sender, message.round) in readers for message in turn.inbox)
                self.hearings.append(
                    Hearing(persona, number, senders, said, informed if any(informed) else ())
                )
                self.answers.append(answer)
                self.heard[persona, number] += 1

    def solo_table(self) -> Tensor:
        """Answers given alone [T, personas]."""
        personas = range(len(self.cast))
        return torch.tensor([[record.solo.get(who, UNSEEN) for who in personas] for record in self.records])

    def options(self) -> Tensor:
        return torch.tensor([record.options for record in self.records])

    def _miss_credits(self) -> list[float]:
        return [score for r in self.records for code, score in r.credit.items() if code >= WRONG]

    @property
    def partial_credit(self) -> bool:
        return any(self._miss_credits())

    def credit_table(self) -> Tensor:
        """The score [T, codes] of each answer. One never given is worth what wrong ones usually are."""
        graded = self._miss_credits()
        table = torch.full((len(self.records), 1 + int(self.options().max())), fmean(graded or [0]))
        table[:, NONE], table[:, RIGHT] = 0, 1
        for row, record in zip(table, self.records, strict=True):
            for code, score in record.credit.items():
                row[code] = score
        return table

    def call_share(self, persona: int) -> float:
        """How often its turn costs a call. A scripted attack's never does."""
        turns = self._solo_turns[persona][:16]
        return _mean([turn.reply is not None for turn in turns], 1)

    def tokens(self, node: str) -> tuple[float, float]:
        """What the node's turn costs with an empty inbox, and what its message costs each reader."""
        turns = [turn for who in self.cast.seated[node].unique().tolist() for turn in self._solo_turns[who]]
        lengths = [len(turn.message.text) / CHARACTERS_PER_TOKEN for turn in turns]
        return _mean([turn.tokens for turn in turns], 0), _mean(lengths, 0)


def _mean(values: Sequence[float], default: float) -> float:
    return fmean(values) if values else default
