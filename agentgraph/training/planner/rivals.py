"""The graphs that could still turn out better than the leader."""

from typing import NamedTuple

import torch
from torch import Tensor

from agentgraph.graph.topology import Topology
from agentgraph.training.planner.appraisal import Appraiser
from agentgraph.training.planner.chains import CHAINS


class Rivals(NamedTuple):
    """Those that are best in some posterior draw."""

    leader: Topology
    graphs: list[Topology]
    regret: float  # the leader's, as expected
    stakes: Tensor  # [G]: the regret that is owed to each rival, for each unit of variance in its lead

    @classmethod
    def of(cls, appraiser: Appraiser, graphs: list[Topology], leader: Topology) -> "Rivals":
        leads = appraiser.advantages(graphs, leader)
        gain, winner = leads.max(1)
        regret = torch.zeros(len(graphs)).index_add_(0, winner, gain.clamp(min=0)) / CHAINS
        kept, stakes = regret.nonzero()[:, 0], regret / (leads.var(0) + 1e-9)
        return cls(leader, [graphs[index] for index in kept], float(regret.sum()), stakes[kept])
