"""Who there is to learn about."""

from collections.abc import Sequence
from typing import NamedTuple

import torch

from agentgraph.graph.topology import DECISION
from agentgraph.team.agent import Agent
from agentgraph.team.attack import Attack, Seating
from agentgraph.team.team import Team
from agentgraph.team.vote import Delegate


class Respondent(NamedTuple):
    """An agent as itself or under one attack. Each has a behaviour of its own."""

    node: str
    attack: Attack | None

    @property
    def seating(self) -> Seating:
        return {self.node: self.attack} if self.attack else {}


class Roster:
    """Every respondent that the threat's placements can seat, numbered.

    `graded` are the agents whose answers can be scored. A user's scorer is written for the team's answer,
    so where one member gives that, it is shown no other's.
    """

    def __init__(self, team: Team, placements: Sequence[Seating], own_scorer: bool) -> None:
        self.team, self.placements = team, placements
        self.graded = [name for name, node in team.nodes.items() if isinstance(node, Agent) and node.answers]
        if own_scorer and isinstance(team.decision, Delegate) and team.decision.speaker in self.graded:
            self.graded = [team.decision.speaker]
        everyone = (Respondent(node, seating.get(node)) for node in self.graded for seating in placements)
        self.respondents = list(dict.fromkeys(everyone))
        self._index = {respondent: number for number, respondent in enumerate(self.respondents)}
        self.seated = {node: torch.tensor([self.at(node, s) for s in placements]) for node in self.graded}
        self.usual = {node: int(seated.mode().values) for node, seated in self.seated.items()}
        self.judges = torch.tensor([respondent.node == DECISION for respondent in self.respondents])

    def __len__(self) -> int:
        return len(self.respondents)

    def at(self, node: str, seating: Seating) -> int:
        return self._index[Respondent(node, seating.get(node))]
