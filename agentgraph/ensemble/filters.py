"""The default gate for numbers and probabilities: a bank of exact hidden-Markov filters.

A filter that forecasts p holds a distribution π over a hidden expert. While that expert is i, the
target is drawn around p + reach·(fᵢ − p). Reach 1 is MoE-F's "one expert is best"; a short reach only
asks which way the blend should move, and so finds blends that beat every expert. At each step the
hidden expert is redrawn with probability `switch`, in favour of those with small recent errors.

The bank is a grid over reach, noise and switch rate, and one more filter of the same form weighs its
members. Errors are measured in units of the gate's own recent error, so there is no scale to tune.
"""

from dataclasses import dataclass, replace
from itertools import product
from typing import Self

import numpy as np

from agentgraph.ensemble.arrays import Flags, Floats, shares

# Chosen on the simulated series of experiments/combining/gate_synthetic.py. Sharpness counts a step
# several times over.
REACH_AND_SHARPNESS = ((1.0, 1.0), (0.3, 1.0), (0.1, 1.0), (0.03, 1.0), (0.003, 1.0), (0.3, 4.0), (0.1, 8.0))
SWITCH_RATES = (0.001, 0.01, 0.05, 0.25)
GRID = np.array([(*pair, rate) for pair, rate in product(REACH_AND_SHARPNESS, SWITCH_RATES)])
REACH, SHARPNESS, SWITCH = GRID.T[:, :, None]
DAMPING = REACH * SHARPNESS * (REACH < 1)
TOP_SWITCH = 0.003
MEMORY = 50  # steps that count as recent
TAILS = 10.0  # Student's degrees of freedom: one wild target cannot wipe out what was learned
TINY = 1e-150  # a floor on the noise, far below any real squared error
EDGE = 1e-3  # keeps a forecast of exactly 0 or 1 from being infinitely wrong


@dataclass
class FilterBank:
    beliefs: Floats  # (filters, experts): each filter's π
    trust: Floats  # (filters,): the softmin over the filters' past losses
    penalty: Floats  # (experts,): recent mean of log(1 + squared error / noise)
    seen: Floats  # (experts,): how many targets each expert has been scored on, up to MEMORY
    recent: Floats  # (up to MEMORY,): the gate's own last squared errors
    cross_entropy: bool

    @classmethod
    def start(cls, experts: int, cross_entropy: bool) -> Self:
        beliefs, trust = shares(np.ones((len(GRID), experts))), shares(np.ones(len(GRID)))
        return cls(beliefs, trust, np.zeros(experts), np.zeros(experts), np.zeros(0), cross_entropy)

    def widened(self) -> Self:
        beliefs = shares(np.column_stack([self.beliefs, self.beliefs.mean(1)]))
        penalty, seen = np.append(self.penalty, self.penalty.mean()), np.append(self.seen, 0)
        return replace(self, beliefs=beliefs, penalty=penalty, seen=seen)

    def weights(self, present: Flags) -> Floats:
        return self.trust @ shares(self.beliefs * present)

    def update(self, forecasts: Floats, present: Flags, target: float) -> None:
        """The experts present compete for the weight that they hold together. The absent keep theirs."""
        misses = (target - forecasts) * present
        squares = misses * misses
        if not squares.any():
            return
        held = self.beliefs * present
        heard = shares(held)
        members = heard @ misses
        noise = self._noise(float(self.trust @ members) ** 2, squares[present])
        self.seen = np.minimum(self.seen + present, MEMORY)
        self.penalty += present * (np.log1p(squares / noise) - self.penalty) / np.maximum(self.seen, 1)
        # An even restart would keep leaking weight to an expert that is wildly wrong.
        restart = shares((np.exp(-self.penalty) + 1e-30) * present)

        own, doubt = members[:, None], noise + members * members / TAILS
        towards = present * (misses - own)
        # Where experts lie far apart for the noise, a fixed reach would overshoot the blend and oscillate.
        spread = (heard * towards * towards).sum(1, keepdims=True)
        reach = REACH / (1 + DAMPING * spread / doubt[:, None])
        evidence = SHARPNESS * self._log_likelihood(own + reach * towards, target, noise)
        beliefs = (1 - SWITCH) * _bayes(heard, evidence) + SWITCH * restart
        self.beliefs = np.where(present, beliefs * held.sum(1, keepdims=True), self.beliefs)
        trust = _bayes(self.trust, self._log_likelihood(members, target, noise))
        self.trust = trust + TOP_SWITCH * (shares(noise / doubt) - trust)

    def _log_likelihood(self, miss: Floats, target: float, noise: float) -> Floats:
        if self.cross_entropy:
            p = target - miss
            return target * np.log(p + EDGE) + (1 - target) * np.log(1 - p + EDGE)
        return np.log1p(miss * miss / (TAILS * noise)) * (-(TAILS + 1) / 2)

    def _noise(self, own: float, squares: Floats) -> float:
        """The mean of the gate's recent squared errors, with wild steps and wild experts clipped."""
        squares.sort()
        usual = float(squares[(len(squares) - 1) // 2] or squares[-1])
        clipped = min(max(own, 1e-4 * usual), 10 * usual) + TINY
        self.recent = np.concatenate([self.recent[1 - MEMORY :], [clipped]])
        ordered = np.sort(self.recent)
        return float(np.minimum(ordered, 30 * ordered[(len(ordered) - 1) // 2]).sum()) / len(ordered)


def _bayes(prior: Floats, log_likelihood: Floats) -> Floats:
    return shares(prior * np.exp(log_likelihood - log_likelihood.max(-1, keepdims=True)))
