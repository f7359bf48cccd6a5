"""The default gate for labels: an exact hidden-Markov filter over each expert's chance of being right.

A vote among the reliable experts beats following the single best one, so each expert has its own
filter. Its hidden state is a reliability and the rate at which that reliability is redrawn. A softmin
over past losses then mixes several ways of turning reliabilities into a vote: near-equal voices suit
independent experts, and following the leader suits a pool that copies each other's mistakes.
"""

from dataclasses import dataclass, replace
from itertools import product
from typing import Self

import numpy as np

from agentgraph.ensemble.arrays import Flags, Floats, shares

LEVELS = np.array([0.02, 0.15, 0.3, 0.42, 0.54, 0.65, 0.75, 0.84, 0.92, 0.98])
ODDS = LEVELS / (1 - LEVELS)
MARGIN = 0.1  # log-odds that an expert must be worth to have any voice
SWITCH_RATES = np.array([1e-4, 3e-3, 0.02])[:, None]
PRIOR = shares(np.where(LEVELS < 0.1, 3.0, 1.0))  # an expert that fails often fails altogether
POWER, TEMPERATURE = np.array(list(product((0.5, 1.0, 2.0, 6.0), (1.0, 2.0, 4.0, 8.0)))).T[:, :, None]
TOP_SWITCH = 0.002
MOST_CLASSES = 4  # wrong answers bunch together, however many are possible
DRIFT = 1e-4  # how often an expert's switch rate itself is redrawn
HARD = 0.25  # when every expert is wrong the task is mostly to blame, so the step counts this much
LIKELIHOOD = np.stack([np.ones_like(LEVELS), 1 - LEVELS, LEVELS, (1 - LEVELS) ** HARD])[:, None, :]


@dataclass
class ReliabilityFilters:
    beliefs: Floats  # (experts, switch rates, levels)
    trust: Floats  # (ways of voting,)
    voices: Floats  # (ways of voting, experts): each way's weights, unscaled
    cross_entropy: bool

    @classmethod
    def start(cls, experts: int, cross_entropy: bool) -> Self:
        beliefs = np.tile(PRIOR / len(SWITCH_RATES), (experts, len(SWITCH_RATES), 1))
        return cls(beliefs, shares(np.ones(len(POWER))), np.ones((len(POWER), experts)), cross_entropy)

    def widened(self) -> Self:
        beliefs = np.vstack([self.beliefs, self.start(1, self.cross_entropy).beliefs])
        return replace(self, beliefs=beliefs, voices=np.column_stack([self.voices, self.voices.mean(1)]))

    def weights(self, present: Flags) -> Floats:
        """An expert no better than chance has no weight, unless only such experts are present."""
        weights = self.trust @ shares(self.voices * present)
        return shares(weights if weights.any() else present.astype(float))

    def update(self, votes: Floats, present: Flags, classes: int) -> None:
        """`votes` is (experts, candidates), one-hot, with the true label in column 0."""
        right = votes[:, 0] > 0
        if right.any():
            self._score_voices(shares(self.voices * present) @ votes)
        outcome = present * (1 + right if right.any() else 3)
        beliefs = self.beliefs * LIKELIHOOD[outcome]
        beliefs /= beliefs.sum((1, 2), keepdims=True)
        by_rate = beliefs.sum(2, keepdims=True)
        beliefs += SWITCH_RATES * (by_rate * PRIOR - beliefs)
        levels = beliefs.sum(1, keepdims=True)
        self.beliefs = beliefs + DRIFT * (levels / len(SWITCH_RATES) - beliefs)

        # Averaging the optimal voting weight over the posterior keeps an expert in until it is surely bad.
        optimal = np.log(np.maximum(ODDS * (min(classes, MOST_CLASSES) - 1), 1))
        self.voices = np.maximum(levels[:, 0] @ optimal - MARGIN, 0) ** POWER

    def _score_voices(self, support: Floats) -> None:
        chances = shares(np.exp(TEMPERATURE * support))
        if self.cross_entropy:
            likelihood = chances[:, 0]
        else:
            likelihood = np.exp(2 * chances[:, 0] - (chances * chances).sum(1))  # exp(1 − Brier score)
        trust = shares(self.trust * likelihood)
        self.trust = trust + TOP_SWITCH * (1 / len(trust) - trust)
