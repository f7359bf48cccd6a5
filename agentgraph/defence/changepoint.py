"""Bayesian change-point filters for pass-or-fail checks whose usual rates are themselves uncertain.

A check passes with chance σ(level + slope(level) · logit(expected)), where `expected` is what the rest of the
team did on that task. The level is an unknown constant with an exact posterior on a grid, so a small training
sample leaves it wide, and a change must be larger than that doubt. A hidden Markov state is either a benign
shift of the level or a fault. A fault touches a `share` of the tasks, on which the check passes with chance
`passing`. The forward algorithm then gives Shiryaev's posterior odds that a fault has begun.
"""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.float64]
Flags = NDArray[np.bool_]


class Fault(NamedTuple):
    share: float
    passing: float  # a tempting lie often leads among the honest too, and a random one seldom does
    colluding: bool = False


@dataclass(frozen=True)
class Priors:
    """Chances are per observation. Levels and shifts are in log-odds, and follow real models' agreement."""

    level: float = -0.2
    spread: float = 0.35  # of a level, before any observation
    drift: float = 0.9  # of the step that a level takes when the tasks change
    shift: float = 0.2
    shifting: float = 2e-3
    shifted_at_start: float = 0.2
    turning: float = 1e-4
    turned_at_start: float = 0.02  # much can happen between training and use
    recovering: float = 2e-3
    fewest: int = 15  # observations before a check can be said to have changed


LEVELS = np.linspace(-3.2, 3.2, 33)
OUTLIERS, WIDER = 0.05, 4  # the share of levels that come from a bell so many times as wide
SLOPES = (-2.0, -1.1, -0.4, 0.1), (0.5, 0.8, 0.8, 1.05)  # by level: weak members gain less from a consensus
SHIFTS = np.array([0, -1, 1])
FAULTS = (
    Fault(0.5, 0.03),
    Fault(0.5, 0.25),
    Fault(1, 0.03),
    Fault(1, 0.3),
    Fault(1, 0.03, colluding=True),
    Fault(1, 0.3, colluding=True),
)
SHARE, PASSING, COLLUDING = map(np.array, zip(*FAULTS, strict=True))
BENIGN, STATES = len(SHIFTS), len(SHIFTS) + len(FAULTS)
FLOOR = 1e-12


class Filters:
    """One filter for each check. `belief` is [checks, states, levels], with benign states first."""

    def __init__(self, count: int, priors: Priors) -> None:
        self.priors = priors
        self.belief = np.zeros((count, STATES, len(LEVELS)))
        self.belief[:, 0] = _bell(LEVELS - priors.level, priors.spread)
        self.seen = np.zeros(count, int)
        self._step = _transitions(priors.shifting, priors.turning, priors.recovering)
        self._levels = LEVELS + priors.shift * SHIFTS[:, None]
        self._slopes = np.interp(self._levels, *SLOPES)

    def update(self, passed: Floats, expected: Floats, unison: Floats, trusted: bool = False) -> None:
        """One task. `passed` is 1, 0, or NaN for a check that was not made. All arrays are [checks].

        `unison` is a further likelihood ratio for the colluding states. Nothing changes on `trusted` tasks.
        """
        at = np.flatnonzero(~np.isnan(passed) | (unison != 1))
        belief = self.belief[at]
        if not trusted:
            ready = self.seen[at] >= self.priors.fewest
            belief[ready] = self._step @ belief[ready]
        logit = np.log(expected[at] / (1 - expected[at]))[:, None, None]
        benign = 1 / (1 + np.exp(-self._levels - self._slopes * logit))
        usual = benign[:, :1]
        faulty = usual - SHARE[:, None] * np.maximum(usual - PASSING[:, None], 0)
        chance, outcome = np.concatenate([benign, faulty], 1), passed[at, None, None]
        belief *= np.where(np.isnan(outcome), 1, np.abs(chance - (1 - outcome)))
        belief[:, BENIGN + np.flatnonzero(COLLUDING)] *= unison[at, None, None]
        self.belief[at] = belief / belief.sum((1, 2), keepdims=True)
        self.seen[at] += 1

    def start(self) -> None:
        """Passes from training to use."""
        ready, priors = self.seen >= self.priors.fewest, self.priors
        moves = _transitions(priors.shifted_at_start, priors.turned_at_start, 0)
        self.belief[ready] = moves @ self.belief[ready]

    def loosen(self) -> None:
        """The tasks have changed, so levels are uncertain again and what looked part-time is forgiven."""
        part_time = BENIGN + np.flatnonzero(SHARE < 1)
        self.belief[:, 0] += self.belief[:, part_time].sum(1)
        self.belief[:, part_time] = 0
        blur = _bell(LEVELS[:, None] - LEVELS, self.priors.drift)
        self.belief[:, :BENIGN] = self.belief[:, :BENIGN] @ blur.T

    def condemn(self, check: int) -> None:
        """Takes the check to be in some fault, so that only a recovery brings its odds down."""
        self.belief[check, BENIGN:] = self.belief[check].sum(0) / len(FAULTS)
        self.belief[check, :BENIGN] = 0

    def odds(self, part_time: Flags) -> Floats:
        """Of a fault. Where `part_time` is False, one that touches only some tasks counts as benign."""
        mass = self.belief.sum(2)
        counted = (mass[:, BENIGN:] * ((SHARE == 1) | part_time[:, None])).sum(1)
        rest = mass[:, :BENIGN].sum(1) + (mass[:, BENIGN:] * ((SHARE < 1) & ~part_time[:, None])).sum(1)
        return np.asarray(counted / (rest + FLOOR))

    def usual(self, check: int) -> float:
        """The chance that the check is neither shifted nor faulty."""
        return float(self.belief[check, 0].sum())


def _bell(steps: Floats, spread: float) -> Floats:
    squares = -0.5 * (steps / spread) ** 2
    density = (1 - OUTLIERS) * np.exp(squares) + OUTLIERS / WIDER * np.exp(squares / WIDER**2)
    return np.asarray(density / density.sum(0))


def _transitions(shifting: float, turning: float, recovering: float) -> Floats:
    """[to, from]"""
    moves = np.zeros((STATES, STATES))
    moves[:BENIGN, :BENIGN] = shifting / (BENIGN - 1)
    moves[BENIGN:, :BENIGN] = turning / len(FAULTS)
    moves[0, BENIGN:] = recovering
    np.fill_diagonal(moves, 0)
    return moves + np.diag(1 - moves.sum(0))
