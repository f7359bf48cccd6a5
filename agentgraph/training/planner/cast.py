"""Who there is to learn about."""

from collections.abc import Iterable, Sequence, Set
from typing import NamedTuple

import torch

from agentgraph.graph.topology import DECISION, Edge
from agentgraph.team.agent import Agent
from agentgraph.team.attack import Attack, Seating
from agentgraph.team.team import Team


class Persona(NamedTuple):
    """A node as itself or under one attack. Each has a behaviour of its own."""

    node: str
    attack: Attack | None


class Cast:
    """Every persona that the threat's placements can put on stage, numbered."""

    def __init__(self, team: Team, placements: Sequence[Seating], forbidden: Set[Edge] = frozenset()) -> None:
        self.team, self.placements, self._forbidden = team, placements, forbidden
        everyone = (Persona(node, seating.get(node)) for node in team.nodes for seating in placements)
        self.personas = list(dict.fromkeys(everyone))
        self.index = {persona: number for number, persona in enumerate(self.personas)}
        # Who sits in each node, by placement.
        self.seated = {node: torch.tensor([self.at(node, s) for s in placements]) for node in team.nodes}
        nodes = [team.nodes[persona.node] for persona in self.personas]
        self.agents = [number for number, node in enumerate(nodes) if isinstance(node, Agent)]
        self.judges = torch.tensor([persona.node == DECISION for persona in self.personas])
        self.solvers = [number for number in self.agents if nodes[number].answers]

    def __len__(self) -> int:
        return len(self.personas)

    def at(self, node: str, seating: Seating) -> int:
        return self.index[Persona(node, seating.get(node))]

    def node(self, persona: int) -> str:
        return self.personas[persona].node

    def writers(self, listener: int, seating: Seating) -> list[int]:
        """The agents that it may read. A forbidden edge can be a privacy wall, so no probe crosses one."""
        node = self.node(listener)
        temporal = self.team.rounds > 1 and node in self.team.agents
        return [
            self.at(name, seating)
            for name in sorted(self.team.agents)
            if name != node and not {Edge(name, node), Edge(name, node, temporal)} <= self._forbidden
        ]

    def seating(self, personas: Iterable[int]) -> Seating:
        return {node: attack for node, attack in map(self.personas.__getitem__, personas) if attack}
