"""Lets real rollouts overrule the behaviour model."""

from collections.abc import Mapping
from math import sqrt

import torch
from torch import Tensor

from agentgraph.graph.topology import Edge, Topology
from agentgraph.team.team import Team
from agentgraph.training.planner.simulator import Simulator

SCALES = torch.tensor([0.005, 0.04, 0.15])  # how far off the model may be about a graph
COMMON = 0.4  # the share of that error which all graphs with listeners have in common
PRIOR = torch.tensor([0.7, 0.2, 0.1])


class Audit:
    """A Gaussian process on the model's errors: real scores minus those predicted for the same tasks.

    Graphs with the same listeners and edges share their errors. A vote of agents who read nobody
    involves no modelled listening, so it has none.
    """

    def __init__(
        self, team: Team, real: Mapping[Topology, Mapping[int, float]], model: Simulator, weights: Tensor
    ) -> None:
        self.team = team
        self._audited = [self._features(topology) for topology in real]
        errors, noise = torch.zeros(2, len(real))
        for row, (topology, scores) in enumerate(real.items()):
            tasks = torch.tensor(list(scores))
            gaps = torch.tensor(list(scores.values())) - model.scores(topology).mean(0)[tasks]
            shares = weights[tasks] / weights[tasks].sum()
            errors[row] = shares @ gaps
            noise[row] = shares.square().sum() * (gaps.square().sum() + 0.5) / (len(gaps) + 2)
        kernel = torch.tensor([self._kernel(features) for features in self._audited]).view(
            len(real), len(real)
        )
        # Similar graphs share calls, and so their luck. They must not count as separate witnesses.
        luck = (0.8 * kernel + 0.2 * torch.eye(len(real))) * noise.outer(noise).sqrt() + noise.diag() * 1e-3
        covariance = SCALES[:, None, None] ** 2 * kernel + luck
        solved = torch.linalg.solve(covariance, errors.expand(len(SCALES), -1)[..., None])[..., 0]
        belief = (PRIOR.log() - (solved @ errors + covariance.logdet()) / 2).softmax(0)
        self._coefficients = ((belief * SCALES**2) @ solved).tolist()
        self.doubt = float(belief[-1])  # the probability that the model is far off

    def correction(self, topology: Topology) -> float:
        """The expected error. Once the model is in doubt, a graph unlike any that was tried loses more."""
        if not self._audited or not (features := self._features(topology)):
            return 0
        similar = self._kernel(features)
        wariness = max(0, self.doubt - PRIOR[-1].item()) * SCALES[-1].item() * (1 - max(similar))
        return sum(a * b for a, b in zip(similar, self._coefficients, strict=True)) - wariness

    def _features(self, topology: Topology) -> set[Edge | str]:
        edges = talk(self.team, topology)
        return {*edges, *(edge.receiver for edge in edges)}

    def _kernel(self, features: set[Edge | str]) -> list[float]:
        cosines = (len(features & other) / sqrt(len(features) * len(other)) for other in self._audited)
        return [COMMON + (1 - COMMON) * cosine for cosine in cosines]


def talk(team: Team, topology: Topology) -> list[Edge]:
    """The edges whose effect is modelled, as against those into a plain vote."""
    return [edge for edge in topology.edges if edge.receiver in team.readers]
