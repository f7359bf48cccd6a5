"""One way to answer the test tasks."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING

from agentgraph.graph.topology import Topology
from agentgraph.team.team import Team

if TYPE_CHECKING:
    from agentgraph.defence.guard import Guard


@dataclass(frozen=True)
class Candidate:
    """A team, and its graph for each task.

    With several `repeats` the graph holds one agent, which answers once for each and goes by its majority.
    """

    name: str
    team: Team
    topologies: tuple[Topology, ...]
    repeats: tuple[int, ...] = (0,)
    note: str = ""
    guard: Callable[[Team], Guard] | None = None  # puts a copy of the team under a fresh defence

    @cached_property
    def graphs(self) -> dict[Topology, Topology]:
        """Each distinct graph, and the part of it that messages travel along."""
        return {graph: graph.pruned(self.team.rounds) for graph in dict.fromkeys(self.topologies)}

    @cached_property
    def speakers(self) -> frozenset[str]:
        if self.guard:  # which may call on the bench
            return frozenset(self.team.names)
        return frozenset(node for graph in self.graphs.values() for node in graph.nodes)

    @property
    def edges(self) -> list[str] | None:
        first, *others = set(self.graphs.values())
        return None if others else [str(edge) for edge in first]
