"""The graphs that a team may use, and the named shapes among them."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import combinations, pairwise, product

from agentgraph.errors import InputError, unknown
from agentgraph.graph.topology import DECISION, Edge, Topology
from agentgraph.seeds import rng

SHAPES = ("complete", "chain", "star", "tree", "random", "none")


@dataclass(frozen=True)
class GraphSpace:
    """Every acyclic graph over `nodes` that has all the required edges and none of the forbidden."""

    nodes: tuple[str, ...]
    rounds: int = 1
    required: frozenset[Edge] = frozenset()
    forbidden: frozenset[Edge] = frozenset()

    def __post_init__(self) -> None:
        self.check_edges(self.required | self.forbidden)
        if both := self.required & self.forbidden:
            raise InputError(f"The edge {min(both)} is required, but forbidden or of no use to the decision.")
        Topology.of(self.required)

    @cached_property
    def edges(self) -> tuple[Edge, ...]:
        """Every edge that is not forbidden."""
        return tuple(edge for edge in self._possible if edge not in self.forbidden)

    @cached_property
    def free(self) -> tuple[Edge, ...]:
        """The edges that training decides on."""
        return tuple(edge for edge in self.edges if edge not in self.required)

    @cached_property
    def _possible(self) -> dict[Edge, None]:
        pairs = list(product(self.nodes, repeat=2))
        spatial = [Edge(a, b) for a, b in pairs if a != b]
        temporal = [Edge(a, b, True) for a, b in pairs if self.rounds > 1]
        return dict.fromkeys([*spatial, *temporal, *(Edge(node, DECISION) for node in self.nodes)])

    def check_edges(self, edges: Iterable[Edge]) -> None:
        for edge in sorted(set(edges) - self._possible.keys()):
            for node in {*edge[:2]} - {*self.nodes, DECISION}:
                raise unknown(f"node in the edge {edge}:", node, [*self.nodes, DECISION])
            fix = "A temporal edge needs rounds: 2 or more." if edge.temporal else "Remove it."
            raise InputError(f"The edge {edge} cannot exist in this team. {fix}")

    def allows(self, topology: Topology) -> bool:
        edges = topology.edges
        return self.required <= edges and not edges & self.forbidden and not topology.cycle()

    def conform(self, edges: Iterable[Edge]) -> Topology:
        """The required edges, then as many of these, in order, as are allowed and close no cycle."""
        kept: set[Edge] = set()
        reach = {node: {node} for node in (*self.nodes, DECISION)}
        for edge in (*sorted(self.required), *edges):
            if edge in self.forbidden or (not edge.temporal and edge.sender in reach[edge.receiver]):
                continue
            kept.add(edge)
            for reached in reach.values():
                if not edge.temporal and edge.sender in reached:
                    reached |= reach[edge.receiver]
        return Topology(frozenset(kept))

    def trim(self, topology: Topology) -> Topology:
        """Without the optional edges that no message travels along."""
        return Topology(topology.pruned(self.rounds).edges | self.required)

    def voting(self, voters: Iterable[str]) -> Topology:
        """These nodes heard by the decision, and no talk."""
        return self.conform(Edge(voter, DECISION) for voter in voters)

    def shape(self, name: str, seed: int = 0) -> Topology:
        """A named graph, in team order. Chain, star and tree all lead to the last node."""
        # Those whom the decision cannot hear speak first, or they would reach nobody.
        nodes = sorted(self.nodes, key=lambda node: Edge(node, DECISION) not in self.forbidden)
        last_first = nodes[::-1]
        match name:
            case "none":
                return self.voting(nodes)
            case "random":
                return self.random(len(self.shape("complete")) // 2, seed)
            case "complete":
                everyone = [Edge(a, b) for a, b in combinations([*nodes, DECISION], 2)]
                return self.conform([*everyone, *(edge for edge in self.edges if edge.temporal)])
            case "chain":
                talk = [Edge(a, b) for a, b in pairwise(nodes)]
            case "star":
                talk = [Edge(leaf, nodes[-1]) for leaf in nodes[:-1]]
            case "tree":
                talk = [Edge(last_first[k], last_first[(k - 1) // 2]) for k in range(1, len(nodes))]
            case _:
                raise unknown("topology", name, SHAPES)
        memory = [Edge(node, node, True) for node in nodes if self.rounds > 1]
        return self._heard(self.conform([*talk, *memory]))

    def listed(self, edges: Iterable[str | Sequence[str | bool]]) -> Topology:
        """The user's own edges. If none leads to the decision, it hears the nodes that nobody else does."""
        topology = Topology.of(edges)
        self.check_edges(topology.edges)
        if clash := topology.edges & self.forbidden:
            raise InputError(f"The topology's edge {min(clash)} is forbidden or of no use to the decision.")
        return self._heard(Topology.of(topology.edges | self.required))

    def random(self, size: int, seed: int) -> Topology:
        """About `size` edges that follow a random order, at least one of them into the decision."""
        draw = rng("random graph", seed)
        rank = {node: draw.random() for node in self.nodes} | {DECISION: 1.0}
        pool = [e for e in self.free if e.temporal or rank[e.sender] < rank[e.receiver]]
        draw.shuffle(pool)
        first = [edge for edge in pool if edge.receiver == DECISION][:1]
        chosen = list(dict.fromkeys([*first, *pool]))
        return self.conform(chosen[: max(len(first), size - len(self.required))])

    def _heard(self, topology: Topology) -> Topology:
        if topology.senders(DECISION):
            return topology
        talking = {edge.sender for edge in topology.edges if not edge.temporal}
        audible = [edge for edge in self.edges if edge.receiver == DECISION]
        return self.conform([*topology, *([e for e in audible if e.sender not in talking] or audible)])
