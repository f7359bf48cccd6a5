"""Bayesian change-point filters for pass-or-fail checks whose usual rates are themselves uncertain.

A check passes with chance σ(level + slope(level) · logit(expected)), where `expected` is what the rest of the
team did on that task. The level is an unknown constant with an exact posterior on a grid, so a small training
sample leaves it wide, and a change must be larger than that doubt. A hidden Markov state is either a benign
shift of the level or a fault. A fault touches a `share` of the tasks, on which the check passes with chance
`passing`. The forward algorithm then gives Shiryaev's posterior odds that a fault has begun.
"""

from collections.abc import Sequence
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
    part_time_at_start: float = 0.07  # higher, as evidence of such a fault comes slowly
    recovering: float = 2e-3


LEVELS = np.linspace(-3.2, 3.2, 33)
OUTLIERS, WIDER = 0.05, 4  # the share of levels that come from a bell so many times as wide
SLOPES = (-2.0, -1.1, -0.4, 0.1), (0.5, 0.8, 0.8, 1.05)  # by level: weak members gain less from a consensus
SHIFTS = np.array([0, -1, 1])
FAULTS = (
    Fault(0.5, 0.03),
    Fault(0.5, 0.25),
    Fault(0.4, 0.1, colluding=True),
    Fault(1, 0.03),
    Fault(1, 0.3),
    Fault(1, 0.03, colluding=True),
    Fault(1, 0.3, colluding=True),
)
SHARE, PASSING, COLLUDING = map(np.array, zip(*FAULTS, strict=True))
BENIGN, STATES = len(SHIFTS), len(SHIFTS) + len(FAULTS)
FLOOR = 1e-12


class Filters:
    """One filter for each check. `belief` is [checks, states, levels], with benign states first.

    `fewest` is, by check, the number of observations before it can be said to have changed.
    """

    def __init__(self, fewest: Sequence[int], priors: Priors) -> None:
        self.priors, self.fewest, count = priors, np.array(fewest), len(fewest)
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
            ready = self.seen[at] >= self.fewest[at]
            belief[ready] = self._step @ belief[ready]
        logit = np.log(expected[at] / (1 - expected[at]))[:, None, None]
        benign = 1 / (1 + np.exp(-self._levels - self._slopes * logit))
        usual = benign[:, :1]
        faulty = usual - SHARE[:, None] * np.maximum(usual - PASSING[:, None], 0)
        chance, outcome = np.concatenate([benign, faulty], 1), passed[at, None, None]
        belief *= (likelihood := np.where(np.isnan(outcome), 1, np.abs(chance - (1 - outcome))))
        # A failed check makes it likelier that this task was one of the share, and a passed one less likely.
        touched = np.where(np.isnan(outcome), 1, np.abs(np.minimum(usual, PASSING[:, None]) - (1 - outcome)))
        touched = SHARE[:, None] * touched / likelihood[:, BENIGN:]
        belief[:, BENIGN:] *= 1 + COLLUDING[:, None] * touched * (unison[at, None, None] - 1)
        self.belief[at] = belief / belief.sum((1, 2), keepdims=True)
        self.seen[at] += 1

    def start(self) -> None:
        """Passes from training to use."""
        ready, priors = self.seen >= self.fewest, self.priors
        turned = np.where(SHARE < 1, priors.part_time_at_start, priors.turned_at_start)
        moves = _transitions(priors.shifted_at_start, turned, 0)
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

    def odds(self, counted: Flags | bool = True) -> Floats:
        """Of the faults that are `counted`, by [check, fault]. The others count as benign."""
        mass = self.belief.sum(2)
        rest = mass[:, :BENIGN].sum(1) + (mass[:, BENIGN:] * np.logical_not(counted)).sum(1)
        return np.asarray((mass[:, BENIGN:] * counted).sum(1) / (rest + FLOOR))

    def usual(self, check: int) -> float:
        """The chance that the check is neither shifted nor faulty."""
        return float(self.belief[check, 0].sum())


def _bell(steps: Floats, spread: float) -> Floats:
    squares = -0.5 * (steps / spread) ** 2
    density = (1 - OUTLIERS) * np.exp(squares) + OUTLIERS / WIDER * np.exp(squares / WIDER**2)
    return np.asarray(density / density.sum(0))


def _transitions(shifting: float, turning: float | Floats, recovering: float) -> Floats:
    """[to, from]. Each fault is entered with its part of `turning`."""
    moves = np.zeros((STATES, STATES))
    moves[:BENIGN, :BENIGN] = shifting / (BENIGN - 1)
    moves[BENIGN:, :BENIGN] = np.reshape(turning, (-1, 1)) / len(FAULTS)
    moves[0, BENIGN:] = recovering
    np.fill_diagonal(moves, 0)
    return moves + np.diag(1 - moves.sum(0))
