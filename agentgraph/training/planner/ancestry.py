"""All that lies upstream of a turn. Turns with one ancestry are one call, whatever graph they are in."""

from collections.abc import Iterable
from functools import lru_cache
from typing import NamedTuple

from agentgraph.graph.program import Program
from agentgraph.graph.space import GraphSpace
from agentgraph.graph.topology import DECISION, Edge, Topology
from agentgraph.team.executor import Slot, reads
from agentgraph.training.objective import choices_of

Link = tuple[str, str]
"""A sender and a reader, in any round."""


class Ancestry(NamedTuple):
    key: int  # equal for turns that make the same call on any task
    links: frozenset[Link]  # every optional edge that leads to it
    senders: tuple[Slot, ...]  # those whom it reads along optional edges


@lru_cache(maxsize=8192)
def ancestries(program: Program, rounds: int, required: frozenset[Edge]) -> dict[Slot, Ancestry]:
    """For each live turn, the decision's last."""
    found: dict[Slot, Ancestry] = {}
    for (name, round_), read in reads(program.topology, rounds).items():
        optional = tuple(slot for slot in read if Edge(slot[0], name, slot[1] < round_) not in required)
        links = frozenset((sender, name) for sender, _ in optional).union(*(found[s].links for s in read))
        key = hash((name, choices_of(program, name), *((found[slot].key, slot[1]) for slot in read)))
        found[name, round_] = Ancestry(key, links, optional)
    return found


def leading_to(space: GraphSpace, listener: str, links: Iterable[Link]) -> Topology:
    """The smallest graph that gives the listener these links, with it alone heard by the decision.

    A link that would close a cycle carries last round's message instead, where there are rounds.
    """
    inward, order, reached = sorted(links), list[Link](), [listener]
    for node in reached:  # nearest first, so that it is the far end of a cycle that waits a round
        nearest = [link for link in inward if link[1] == node]
        required = [edge.sender for edge in sorted(space.required) if edge.receiver == node]
        order += nearest
        reached += [
            name for name in dict.fromkeys([*(s for s, _ in nearest), *required]) if name not in reached
        ]
    spatial = space.required.union(Edge(*link) for link in order) - space.forbidden
    if len((whole := Topology(spatial)).order) < len(whole.nodes):
        spatial = space.conform(Edge(*link) for link in order).edges
    late = {Edge(*link, True) for link in order if space.rounds > 1 and Edge(*link) not in spatial}
    edges = spatial | (late - space.forbidden)
    if listener != DECISION:
        edges = frozenset({*(edge for edge in edges if edge.receiver != DECISION), Edge(listener, DECISION)})
    return Topology(edges).pruned(space.rounds)
