"""One fixed communication graph."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from functools import cached_property
from graphlib import CycleError, TopologicalSorter
from typing import TYPE_CHECKING

from agentgraph.errors import InputError
from agentgraph.graph.edge import DECISION, Edge

if TYPE_CHECKING:
    import networkx as nx

__all__ = ["DECISION", "Edge", "Topology"]


@dataclass(frozen=True)
class Topology:
    """A set of edges, acyclic within a round. The node named `decision` reads the last round."""

    edges: frozenset[Edge] = frozenset()

    def __post_init__(self) -> None:
        for edge in self.edges:
            if edge.sender == DECISION or (edge.temporal and edge.receiver == DECISION):
                raise InputError(f"The edge {edge} cannot exist: the decision is made once, at the end.")

    @classmethod
    def of(cls, edges: Iterable[str | Iterable[str | bool]]) -> Topology:
        topology = cls(frozenset(map(Edge.parse, edges)))
        if cycle := topology.cycle():
            path = " -> ".join(cycle)
            raise InputError(f"The edges {path} form a cycle. Make one temporal (~>) and add rounds.")
        return topology

    def __iter__(self) -> Iterator[Edge]:
        return iter(sorted(self.edges))

    def __len__(self) -> int:
        return len(self.edges)

    def __bool__(self) -> bool:
        return True

    def __str__(self) -> str:
        return ", ".join(map(str, self))

    def _repr_svg_(self) -> str:
        from agentgraph.graph.drawing import draw

        return draw(self)

    @cached_property
    def _incoming(self) -> dict[tuple[str, bool], tuple[str, ...]]:
        incoming: dict[tuple[str, bool], tuple[str, ...]] = {}
        for sender, receiver, temporal in self:
            incoming[receiver, temporal] = (*incoming.get((receiver, temporal), ()), sender)
        return incoming

    def senders(self, node: str, temporal: bool = False) -> tuple[str, ...]:
        return self._incoming.get((node, temporal), ())

    @cached_property
    def nodes(self) -> frozenset[str]:
        """Every node on an edge, apart from the decision."""
        return frozenset(node for edge in self.edges for node in edge[:2]) - {DECISION}

    def cycle(self) -> list[str]:
        """Some cycle within a round, if there is one."""
        if len(self.order) < len(self.nodes):
            try:
                TopologicalSorter({node: self.senders(node) for node in sorted(self.nodes)}).prepare()
            except CycleError as error:
                return list(error.args[1])
        return []

    @cached_property
    def order(self) -> tuple[str, ...]:
        """The nodes, each after its senders. Any on or after a cycle are left out."""
        order: list[str] = []
        waiting = set(self.nodes)
        while ready := sorted(node for node in waiting if waiting.isdisjoint(self.senders(node))):
            order += ready
            waiting.difference_update(ready)
        return tuple(order)

    def live(self, rounds: int) -> set[tuple[str, int]]:
        """The (node, round) turns that can reach the decision. No other turn is ever taken."""
        live: set[tuple[str, int]] = set()
        reached = [(sender, rounds - 1) for sender in self.senders(DECISION)]
        while reached:
            node, round_ = turn = reached.pop()
            if turn not in live:
                live.add(turn)
                reached += [(sender, round_) for sender in self.senders(node)]
                reached += [(sender, round_ - 1) for sender in self.senders(node, True) if round_]
        return live

    def pruned(self, rounds: int) -> Topology:
        """The same behaviour without the edges that no message travels along."""
        live = self.live(rounds)
        heard = {(node, False) for node, _ in live} | {(node, True) for node, round_ in live if round_}
        heard.add((DECISION, False))
        return Topology(frozenset(edge for edge in self.edges if (edge.receiver, edge.temporal) in heard))

    def without(self, *nodes: str) -> Topology:
        return Topology(frozenset(e for e in self.edges if e.sender not in nodes and e.receiver not in nodes))

    def toggled(self, *edges: Edge) -> Topology:
        """With each edge added if absent and removed if present. The result may hold a cycle."""
        return Topology(self.edges.symmetric_difference(edges))

    def to_networkx(self, nodes: Iterable[str] = ()) -> nx.MultiDiGraph[str]:
        """A multigraph, since two nodes can share both a spatial and a temporal edge."""
        import networkx as nx

        graph: nx.MultiDiGraph[str] = nx.MultiDiGraph()
        graph.add_nodes_from([*nodes, DECISION])
        graph.add_edges_from(
            (sender, receiver, {"temporal": temporal}) for sender, receiver, temporal in self
        )
        return graph

    @classmethod
    def from_networkx(cls, graph: nx.DiGraph[str]) -> Topology:
        if not graph.is_directed():
            raise InputError("A communication graph is directed. Pass a DiGraph or a MultiDiGraph.")
        return cls.of((str(a), str(b), bool(data.get("temporal"))) for a, b, data in graph.edges(data=True))
