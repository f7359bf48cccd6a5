"""Small changes to a graph, and a climb made of them."""

import random
from collections.abc import Callable, Iterable, Iterator, Sequence

from agentgraph.graph.space import GraphSpace
from agentgraph.graph.topology import DECISION, Edge, Topology
from agentgraph.team.team import Team
from agentgraph.team.vote import Delegate

MOST_MOVES = 60  # tried in one pass of a climb
MOST_PASSES = 4
LEAST_GAIN = 0.001  # for a move that makes the graph no smaller

Move = list[Edge]
"""Edges to toggle."""


def funnel(team: Team, space: GraphSpace, senders: Sequence[str], *path: str) -> Topology:
    """The senders all write to the first node of the path, which leads on to the decision."""
    speaker = [team.decision.speaker] if isinstance(team.decision, Delegate) else []
    stops = list(dict.fromkeys([*path, *speaker, DECISION]))
    edges = [Edge(sender, stops[0]) for sender in senders if sender != stops[0]]
    return space.trim(space.conform([*map(Edge, stops, stops[1:]), *edges]))


def moves(space: GraphSpace, topology: Topology) -> list[Move]:
    """One edge more or fewer, one node fewer, or an idle node in a sender's place."""
    live = {node for node, _ in topology.live(space.rounds)} | {DECISION}
    single = [[edge] for edge in space.free if edge.receiver in live]
    drops = [[edge for edge in topology if edge.sender == node] for node in sorted(topology.nodes)]
    idle = [node for node in space.nodes if node not in live]
    swaps = [
        [edge, edge._replace(sender=node)] for edge in topology for node in idle if node != edge.receiver
    ]
    return [*single, *(move for move in drops if len(move) > 1), *swaps]


def changed(space: GraphSpace, topology: Topology, changes: Iterable[Move]) -> Iterator[Topology]:
    """The valid graphs among those that these moves lead to."""
    for move in changes:
        graph = topology.toggled(*move)
        if graph.senders(DECISION) and space.allows(graph):
            yield space.trim(graph)


def nearest(space: GraphSpace, topology: Topology, count: int, draw: random.Random) -> list[Move]:
    """Some of the moves: first those that remove an edge or add one into a node that already reads."""
    readers = {edge.receiver for edge in topology.edges}
    options = moves(space, topology)
    draw.shuffle(options)
    return sorted(options, key=lambda move: len(move) > 1 or move[0].receiver not in readers)[:count]


def climb(
    space: GraphSpace, start: Topology, utility: Callable[[Topology], float], draw: random.Random
) -> Topology:
    """Tries many moves, then makes the promising ones in turn for as long as each still helps."""
    best = start
    for _ in range(MOST_PASSES):
        before, options = best, nearest(space, best, MOST_MOVES, draw)
        tried = [(utility(graph), move) for move in options for graph in changed(space, best, [move])]
        promising = [move for value, move in sorted(tried, reverse=True) if value > utility(before)]
        for move in promising:
            for graph in changed(space, best, [move]):
                if utility(graph) > utility(best) + LEAST_GAIN * (len(graph) >= len(best)):
                    best = graph
        if best == before:
            break
    return best
