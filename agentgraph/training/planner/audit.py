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
        shares, gaps = torch.zeros(2, len(real), len(weights))
        for row, (topology, scores) in enumerate(real.items()):
            tasks = torch.tensor(list(scores))
            gaps[row, tasks] = torch.tensor(list(scores.values())) - model.scores(topology).mean(0)[tasks]
            shares[row, tasks] = weights[tasks] / weights[tasks].sum()
        kernel = torch.tensor([self._kernel(features) for features in self._audited]).view(
            len(real), len(real)
        )
        errors = (shares * gaps).sum(1)
        covariance = SCALES[:, None, None] ** 2 * kernel + _luck(shares, gaps, kernel)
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


def _luck(shares: Tensor, gaps: Tensor, kernel: Tensor) -> Tensor:
    """The sampling covariance [G, G] of the errors, from each task's share and gap [G, T].

    Similar graphs share calls, and so their luck on the tasks that both ran. They must not count as
    separate witnesses. How much they share is half seen in the gaps, and half presumed.
    """
    ran = shares > 0
    count = ran.sum(1, keepdim=True)
    gaps = ran * (gaps - (shares * gaps).sum(1, keepdim=True) * count / (count + 2))
    spread = ((gaps.square().sum(1, keepdim=True) + 1) / (count + 2)).sqrt()
    seen, presumed = shares * gaps, shares * spread
    return (seen @ seen.T + presumed @ presumed.T * (0.7 * kernel + 0.3 * torch.eye(len(kernel)))) / 2


def talk(team: Team, topology: Topology) -> list[Edge]:
    """The edges whose effect is modelled, as against those into a plain vote."""
    return [edge for edge in topology.edges if edge.receiver in team.readers]
