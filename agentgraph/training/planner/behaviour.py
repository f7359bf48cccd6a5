"""The behaviour model: all that the evidence says about a team, and simulators drawn from it."""

from collections.abc import Sequence

import torch
from torch import Tensor

from agentgraph.training.planner.chains import CHAINS
from agentgraph.training.planner.evidence import Evidence
from agentgraph.training.planner.listening import ListeningModel
from agentgraph.training.planner.simulator import Cases, Simulator
from agentgraph.training.planner.solo import SoloModel

MODEL_WORTH = 120  # recorded tasks that count as much as the latent-trait model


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
        self.solo.update(evidence.solo_table(), evidence.options(), effort=3 if first else 1)
        self.listening.update(evidence, steps=max(50, min(120, 20_000 // (1 + len(evidence.hearings)))))

    def imagine(self, size: int, wary: bool) -> Simulator:
        """About `size` new tasks for each chain, shared evenly among the placements.

        Some chains take solo answers from the latent-trait model, which smooths a small sample. The rest,
        more as tasks accrue, take a Bayesian bootstrap of the recorded ones, which assumes nothing.
        """
        count, placements = len(self.weights), len(self.evidence.cast.placements)
        size = placements * max(2, 2 * round(size / placements / 2))
        effective = self.weights.sum() ** 2 / self.weights.square().sum()
        recorded = (torch.arange(CHAINS)[:, None] + 0.5) / CHAINS < effective / (effective + MODEL_WORTH)
        bootstrap = torch.empty(CHAINS, count).exponential_(generator=self.generator)
        shares = self.weights * torch.where(recorded, bootstrap, 1)
        tasks = torch.multinomial(shares, size, replacement=True, generator=self.generator)
        return self._simulator(Cases(tasks, torch.arange(size) % placements, recorded), wary)

    def revisit(self, placements: Sequence[int]) -> Simulator:
        """Each recorded task as it is, under the placement given for it."""
        tasks = torch.arange(len(self.weights)).expand(CHAINS, -1)
        return self._simulator(
            Cases(tasks, torch.tensor(placements), torch.ones(CHAINS, 1, dtype=torch.bool))
        )

    def _simulator(self, cases: Cases, wary: bool = True) -> Simulator:
        traits = self.listening.traits.proven(self.evidence.cast.judges) if wary else self.listening.traits
        return Simulator(self.evidence, self.solo, traits, cases, self.generator)
