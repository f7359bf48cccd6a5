"""What a defence is given, and the hooks through which it acts."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

from agentgraph.events import Alarm
from agentgraph.graph.topology import Edge
from agentgraph.tasks.task import Task
from agentgraph.team.node import Turn
from agentgraph.team.team import Team

if TYPE_CHECKING:
    from agentgraph.defence.records import Record


@dataclass(frozen=True)
class Briefing:
    """`seated` are the members that the team's graph calls. `normal` is what training saw, if anything."""

    team: Team
    seated: frozenset[str]
    normal: Sequence[Record] = ()
    embedding: str | None = None  # the config's model for texts


@dataclass(frozen=True)
class Plan:
    """How to answer one task. Probes and rehearsals are shown to the defence, and never reach the answer."""

    without: frozenset[str] = field(default_factory=frozenset)  # members left out of the answer
    probes: frozenset[str] = field(default_factory=frozenset)  # members to hear alone
    rehearse: str | None = None  # one of those left out, to be tried in its old place


class Defence:
    """The base of every defence. Each hook is optional, and none is shown a running task's gold answer.

    Only `observe` may change the defence, as the others can be called for a task more than once.
    A config's further keys arrive as keywords of `__init__`.
    """

    def __init__(self, briefing: Briefing) -> None:
        self.briefing = briefing

    def plan(self, task: Task, step: int) -> Plan:
        """Before a task, whose place in the stream is `step`."""
        return Plan()

    def drop(self, task: Task, turns: Sequence[Turn]) -> Iterable[Edge]:
        """Between rounds, and between the turns of one: the edges to cut before the next are taken."""
        return ()

    def observe(self, record: Record, step: int) -> Iterable[Alarm]:
        """After a task. Returns the alarms that it raised."""
        return ()

    def suspicion(self) -> Mapping[str, float]:
        """The chance that each member is faulty. An adaptive attack is told this."""
        return {}

    def state(self) -> dict[str, Any]:
        """All that `observe` has changed, as JSON."""
        return {}

    def restore(self, state: dict[str, Any]) -> None:
        """Takes up that state, when newly made from the same briefing."""
