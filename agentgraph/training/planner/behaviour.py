"""The behaviour model: all that the evidence says about a team, and simulators drawn from it."""

from collections.abc import Sequence

import torch
from torch import Tensor

from agentgraph.training.planner.chains import CHAINS
from agentgraph.training.planner.evidence import Evidence
from agentgraph.training.planner.listening import ListeningModel
from agentgraph.training.planner.simulator import Cases, Simulator
from agentgraph.training.planner.solo import SoloModel

MODEL_WORTH = 700  # recorded tasks that count as much as the latent-trait model
GRADED_MODEL_WORTH = 50  # under partial credit, since the model cannot tell whose misses are nearer


class Behaviour:
    def __init__(self, evidence: Evidence, seed: int) -> None:
        self.evidence = evidence
        self.generator = torch.Generator().manual_seed(seed)
        self.solo = SoloModel(len(evidence.cast), self.generator)
        self.listening = ListeningModel(evidence.cast, self.solo, self.generator)
        self.weights = torch.empty(0)  # [T]: how much of the pool each recorded task stands for

    def update(self, weights: Tensor) -> None:
        """Catches up with the evidence. The chains go on from where they were, so few steps are needed."""
        evidence, first = self.evidence, not len(self.weights)
        self.weights = weights
        self.solo.update(evidence.solo_table(), evidence.options(), weights, effort=3 if first else 1)
        self.listening.update(evidence, steps=max(50, min(120, 20_000 // (1 + len(evidence.hearings)))))

    def imagine(self, size: int, wary: bool) -> Simulator:
        """About `size` new tasks for each chain, shared evenly among the placements.

        They are a Bayesian bootstrap of the recorded tasks. Some chains answer them by the latent-trait
        model, which smooths a small sample. The rest, more as tasks accrue, keep the recorded answers.
        """
        count, placements = len(self.weights), len(self.evidence.cast.placements)
        size = placements * max(2, 2 * round(size / placements / 2))
        effective = self.weights.sum() ** 2 / self.weights.square().sum()
        worth = GRADED_MODEL_WORTH if self.evidence.partial_credit else MODEL_WORTH
        recorded = (torch.arange(CHAINS)[:, None] + 0.5) / CHAINS < effective / (effective + worth)
        bootstrap = torch.empty(CHAINS, count).exponential_(generator=self.generator)
        shares = self.weights * bootstrap
        shares /= shares.sum(1, keepdim=True)
        tasks = torch.multinomial(shares, size, replacement=True, generator=self.generator)
        return self._simulator(Cases(tasks, torch.arange(size) % placements, recorded, shares), wary)

    def revisit(self, placements: Sequence[int]) -> Simulator:
        """Each recorded task as it is, under the placement given for it."""
        tasks = torch.arange(len(self.weights)).expand(CHAINS, -1)
        recorded = torch.ones(CHAINS, 1, dtype=torch.bool)
        return self._simulator(
            Cases(tasks, torch.tensor(placements), recorded, self.weights / self.weights.sum())
        )

    def _simulator(self, cases: Cases, wary: bool = True) -> Simulator:
        traits = self.listening.traits.proven(self.evidence.cast.judges) if wary else self.listening.traits
        return Simulator(self.evidence, self.solo, traits, cases, self.generator)
