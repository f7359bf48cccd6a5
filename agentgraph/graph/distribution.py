"""A learnable distribution over the graphs of a space."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterable, Sequence
from itertools import compress
from typing import TYPE_CHECKING, NamedTuple, Self

import torch
from torch import Tensor, nn
from torch.nn.functional import binary_cross_entropy_with_logits

from agentgraph.errors import InputError
from agentgraph.graph.space import GraphSpace
from agentgraph.graph.topology import DECISION, Edge, Topology

if TYPE_CHECKING:
    import networkx as nx

SURE = 4.0  # the logit of a choice that is made 98% of the time


class Draws(NamedTuple):
    """S sampled graphs over N nodes and D free edges."""

    places: Tensor  # [S, N]: each node's place in the speaking order
    edges: Tensor  # [S, D]: whether each free edge is there


class GraphDistribution(nn.Module):
    """Draws a Plackett–Luce speaking order, then each free edge that follows that order.

    A node can be drawn once all its required senders have been. So every draw is acyclic and within
    the space, and no node is favoured by its name or seat.
    `logits` [D] follows `space.free`, and `scores` [N] follows `space.nodes`: high scores speak early.
    """

    _ends: Tensor  # [2, D]: each free edge's sender and receiver
    _waits: Tensor  # [N, N]: whether a receiver requires a sender

    def __init__(self, space: GraphSpace) -> None:
        super().__init__()
        self.space = space
        self.logits = nn.Parameter(torch.zeros(len(space.free)))
        self.scores = nn.Parameter(torch.zeros(len(space.nodes)))
        seat = {node: index for index, node in enumerate(space.nodes)}
        # An edge that no order rules out is listed as leading from a node to itself.
        ends = [(seat[e.sender], seat[e.receiver]) if _spatial(e) else (0, 0) for e in space.free]
        self.register_buffer("_ends", torch.tensor(ends, dtype=torch.long).reshape(-1, 2).T, persistent=False)
        self.register_buffer("_waits", torch.zeros(len(seat), len(seat), dtype=torch.bool), persistent=False)
        for edge in filter(_spatial, space.required):
            self._waits[seat[edge.receiver], seat[edge.sender]] = True

    @classmethod
    def around(cls, space: GraphSpace, topology: Topology, confidence: float = SURE) -> Self:
        """A distribution whose mode is this graph, and whose logits are ±`confidence`."""
        space.check_edges(topology.edges)
        if not space.allows(topology):
            raise InputError(f"{topology} lacks a required edge, or has a forbidden one or a cycle.")
        graph = cls(space)
        place = {node: index for index, node in enumerate(topology.order)}
        signs = [1 if edge in topology.edges else -1 for edge in space.free]
        graph.logits.data = confidence * torch.tensor(signs).float()
        places = [place.get(node, len(place)) for node in space.nodes]
        graph.scores.data = -confidence * torch.tensor(places).float()
        return graph

    @classmethod
    def matching(cls, space: GraphSpace, draws: Sequence[Topology], mode: Topology) -> Self:
        """Each edge is as frequent as in the draws, or at about even odds where they contradict the mode."""
        graph, counts = cls.around(space, mode), Counter(edge for draw in draws for edge in draw.edges)
        chances = torch.tensor([(counts[edge] + 0.5) / (len(draws) + 1) for edge in space.free])
        signs = graph.logits.data.sign()
        graph.logits.data = signs * (signs * chances.logit()).clamp(min=0.01)
        return graph

    @classmethod
    def from_networkx(cls, graph: nx.DiGraph[str], space: GraphSpace | None = None) -> Self:
        """Around that graph. The space defaults to its nodes, with two rounds if an edge is temporal."""
        topology = Topology.from_networkx(graph)
        nodes = tuple(str(node) for node in graph if node != DECISION)
        return cls.around(space or GraphSpace(nodes, 1 + any(edge.temporal for edge in topology)), topology)

    def to_networkx(self) -> nx.MultiDiGraph[str]:
        """The mode, with every node of the space."""
        return self.mode().to_networkx(self.space.nodes)

    @torch.no_grad()
    def sample(self, count: int = 1, generator: torch.Generator | None = None) -> Draws:
        """`count` graphs. The noise is float32 from the CPU, so a seed gives the same on any device."""
        size, device = len(self.scores), self.scores.device
        gumbel = -torch.empty(size, count, size, device="cpu").exponential_(generator=generator).log()
        coins = torch.rand(count, len(self.logits), generator=generator, device="cpu")
        places = self._places(self.scores + gumbel.to(device))
        heads = coins.to(device) < self.logits.float().sigmoid()
        return Draws(places, heads & self._follow(places))

    def log_prob(self, draws: Draws) -> Tensor:
        """The exact log-probability [S] of each order with its edges."""
        places, edges = draws
        steps = torch.arange(places.shape[1], device=places.device)[:, None]
        ready = (self._waits * (places[:, None] + 1)).amax(2)  # the first step at which each could be drawn
        eligible = (ready[:, None] <= steps) & (steps <= places[:, None])
        order = self.scores.sum() - self.scores.where(eligible, -torch.inf).logsumexp(2).sum(1)
        logits = self.logits.expand_as(edges)
        coins = -binary_cross_entropy_with_logits(logits, edges.to(logits.dtype), reduction="none")
        follow = self._follow(places)
        possible = (ready <= places).all(1) & (follow | ~edges).all(1)
        return (order + (coins * follow).sum(1)).where(possible, -torch.inf)

    def topologies(self, draws: Draws) -> list[Topology]:
        """The draws as graphs that a team can run."""
        free, required = self.space.free, self.space.required
        return [Topology(required.union(compress(free, row))) for row in draws.edges.tolist()]

    def mode(self) -> Topology:
        """The order by score, and the edges along it that are more likely than not."""
        return self.modes(torch.cat([self.logits, self.scores])[None])[0]

    @torch.no_grad()
    def modes(self, parameters: Tensor) -> list[Topology]:
        """The mode under each row [S, D + N] of logits and scores. The decision always hears someone."""
        logits, scores = parameters.split([len(self.logits), len(self.scores)], 1)
        places = self._places(scores.expand(len(self.scores), -1, -1))
        edges = (logits > 0) & self._follow(places)
        votes = [edge.receiver == DECISION for edge in self.space.free]
        if any(votes) and not _heard(self.space.required):
            likeliest = logits.where(edges.new_tensor(votes), -torch.inf).argmax(1, keepdim=True)
            edges.scatter_(1, likeliest, True)
        return self.topologies(Draws(places, edges))

    def _places(self, keys: Tensor) -> Tensor:
        """Gives each place to the eligible node with the highest key [place, S, N]."""
        places = torch.full(keys.shape[1:], -1, device=keys.device)
        for place, key in enumerate(keys):
            left = places < 0
            eligible = left & ~(self._waits & left[:, None]).any(2)
            places.scatter_(1, key.where(eligible, -torch.inf).argmax(1, keepdim=True), place)
        return places

    def _follow(self, places: Tensor) -> Tensor:
        """Which free edges [S, D] each order allows."""
        return places[:, self._ends[0]] <= places[:, self._ends[1]]


def _spatial(edge: Edge) -> bool:
    return not edge.temporal and edge.receiver != DECISION


def _heard(edges: Iterable[Edge]) -> bool:
    return any(edge.receiver == DECISION for edge in edges)
