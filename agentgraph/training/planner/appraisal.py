"""What a graph is worth, under each posterior draw."""

import torch
from torch import Tensor

from agentgraph.graph.topology import DECISION, Topology
from agentgraph.team.agent import Agent
from agentgraph.team.executor import reads
from agentgraph.training.planner.audit import Audit, talk
from agentgraph.training.planner.chains import CHAINS
from agentgraph.training.planner.evidence import Evidence
from agentgraph.training.planner.simulator import Simulator
from agentgraph.training.problem import Problem

EDGE_DOUBT = 0.001  # accuracy that each modelled edge must earn, since a search exploits a model's flaws
NEAR_WORST = 0.02  # a placement this close to the worst may be the worst, so it counts too


class Appraiser:
    """Utility is accuracy, corrected by real rollouts, less the cost of tokens."""

    def __init__(self, problem: Problem, evidence: Evidence, simulator: Simulator, audit: Audit) -> None:
        self.problem, self.simulator, self.audit = problem, simulator, audit
        self.team = problem.evaluator.team
        self._tokens = {name: evidence.tokens(name) for name in self.team.nodes}
        everyone = sum(turn for turn, _ in self._tokens.values())
        self._price = problem.settings.cost_weight / (everyone or 1)
        self._halves: dict[Topology, Tensor] = {}
        self._utility: dict[Topology, float] = {}

    def scores(self, topology: Topology, variant: Simulator | None = None) -> Tensor:
        """[chains, Q], weighted so that their mean is the objective. A variant has the same placements."""
        scores = (variant or self.simulator).scores(topology)
        if self.problem.objective == "mean":
            return scores
        count = len(self.problem.evaluator.placements)
        by_placement = self.simulator.scores(topology).view(-1, count).mean(0)
        return scores * count * (-by_placement / NEAR_WORST).softmax(0)[self.simulator.cases.placements]

    def halves(self, topology: Topology) -> Tensor:
        """Accuracy [2, chains] on two separate halves of the cases. Their gap is simulation noise."""
        if topology not in self._halves:
            accuracy = self.scores(topology).view(CHAINS, 2, -1).mean(2).T
            self._halves[topology] = accuracy + self.audit.correction(topology)
        return self._halves[topology]

    def accuracy(self, topology: Topology) -> Tensor:
        """[chains]"""
        return self.halves(topology).mean(0)

    def tokens(self, topology: Topology) -> float:
        """Per task."""
        return sum(
            self._tokens[name][0] + sum(self._tokens[sender][1] for sender, _ in read)
            for (name, _), read in reads(topology, self.team.rounds).items()
            if isinstance(self.team.nodes[name], Agent)
        )

    def ventures(self, topology: Topology) -> int:
        """How many edges lead to a reader other than the decision, which reads in every graph."""
        return sum(edge.receiver != DECISION for edge in talk(self.team, topology))

    def penalty(self, topology: Topology) -> float:
        return self._price * self.tokens(topology) + EDGE_DOUBT * self.ventures(topology)

    def utility(self, topology: Topology) -> float:
        if topology not in self._utility:
            self._utility[topology] = float(self.halves(topology).mean()) - self.penalty(topology)
        return self._utility[topology]

    def advantages(self, graphs: list[Topology], over: Topology) -> Tensor:
        """Each graph's lead in utility [chains, G], with the simulation's own noise shrunk away."""
        leads = torch.stack([self.halves(graph) - self.penalty(graph) for graph in graphs], dim=-1)
        leads = leads - (self.halves(over) - self.penalty(over))[..., None]
        mean = leads.mean((0, 1))
        first, second = leads - mean
        spread = (first + second) / 2
        reliability = (first * second).mean(0) / (spread.square().mean(0) + 1e-12)
        return mean + spread * reliability.clamp(0, 1).sqrt()

    def persona_accuracy(self, personas: list[int]) -> Tensor:
        """Solo accuracy [chains, personas]."""
        return torch.stack([self.simulator.persona_accuracy(who) for who in personas], dim=1)

    def solo_accuracy(self) -> dict[str, Tensor]:
        """[chains] for each member that answers."""
        agents = self.team.agents.items()
        return {name: self.simulator.solo_scores(name).mean(1) for name, agent in agents if agent.answers}
