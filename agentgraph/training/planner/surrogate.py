"""Lets real rollouts overrule the simulator: a Gaussian process over programs, on what it got wrong.

    score(p, t) − simulated(p, t) = f(p) + b(t) + ε        b ~ N(0, τ²)        ε ~ N(0, σ² · alike)
    cov f = s² · (edges and readers in common) + c² · (options in common) + a constant

The task effect b pairs the programs that ran on the same task. Where nothing is simulated, f is the score.
"""

from collections.abc import Callable, Hashable, Mapping, Sequence
from itertools import product

import numpy as np

from agentgraph.graph.program import Menu, Program
from agentgraph.training.planner.priors import PRIORS

COMMON = 0.3  # the share of the simulator's error that all conversations have in common
SHARED_LUCK = 0.7  # programs with parts in common share calls, and so their luck on a task
INTERACTION = 0.2  # the share of an option's variance that depends on the other options

Features = Callable[[Program], set[Hashable]]


class ProgramSurrogate:
    """`doubted` gives the parts of a program that the simulator may be wrong about. A plain vote has none.

    `reach` scales that error, from 0 to 1.
    """

    def __init__(
        self,
        residuals: Mapping[Program, Mapping[int, float]],
        weights: np.ndarray,
        doubted: Features,
        reach: Callable[[Program], float],
        menus: Sequence[Menu],
        anchored: bool,
    ) -> None:
        """`weights` are the tasks'. Unless it is `anchored`, the simulator may be off about all programs."""
        self._doubted, self._menus, level = doubted, menus, 0 if anchored else 0.3
        self._reach, self._means = reach, dict[Program, float]()
        self._tried = [program for program, gaps in residuals.items() if gaps]
        parts, identity = self._parts(self._tried, self._tried), np.eye(len(self._tried))
        shared, sizes, others = _overlap(self._tried, self._tried, lambda p: doubted(p) | self._options(p))
        alike = SHARED_LUCK * shared / np.sqrt((sizes * others).clip(min=1)) * (1 - identity) + identity
        precision, pull, self.noise = _likelihood([residuals[p] for p in self._tried], weights, alike)
        fits = []
        for (edges, p), (options, q) in product(
            PRIORS.edge_errors, PRIORS.choice_effects[: 1 + 9 * len(menus)]
        ):
            scales = np.array([edges, options, level]) ** 2
            kernel = np.tensordot(scales, parts, 1)
            inverse = np.linalg.inv(identity + precision @ kernel)
            evidence = (pull @ kernel @ inverse @ pull + np.linalg.slogdet(inverse)[1]) / 2
            fits.append((evidence + np.log(p * q), scales))
        belief = np.exp(np.array([fit[0] for fit in fits]) - max(fit[0] for fit in fits))
        self._scales = belief @ np.array([fit[1] for fit in fits]) / belief.sum()
        inverse = np.linalg.inv(identity + precision @ np.tensordot(self._scales, parts, 1))
        self._coefficients, self._shrinkage = inverse @ pull, inverse @ precision

    @property
    def error(self) -> float:
        """The simulator's typical error about a conversation."""
        return float(np.sqrt(self._scales[0]))

    def mean(self, programs: Sequence[Program]) -> np.ndarray:
        if new := [program for program in programs if program not in self._means]:
            self._means.update(zip(new, self._kernel(new, self._tried) @ self._coefficients, strict=True))
        return np.array([self._means[program] for program in programs])

    def covariance(self, programs: Sequence[Program]) -> np.ndarray:
        cross = self._kernel(programs, self._tried)
        return np.asarray(self._kernel(programs, programs) - cross @ self._shrinkage @ cross.T)

    def _options(self, program: Program) -> set[Hashable]:
        return {(m[:2], program.option(m)) for m in self._menus if m.member in program.topology.nodes}

    def _kernel(self, first: Sequence[Program], second: Sequence[Program]) -> np.ndarray:
        return np.asarray(np.tensordot(self._scales, self._parts(first, second), 1))

    def _parts(self, first: Sequence[Program], second: Sequence[Program]) -> np.ndarray:
        """[3, first, second]"""
        shared, sizes, others = _overlap(first, second, self._doubted)
        edges = COMMON * (sizes * others > 0) + (1 - COMMON) * shared / np.sqrt((sizes * others).clip(min=1))
        edges *= np.outer(list(map(self._reach, first)), list(map(self._reach, second)))
        shared, sizes, others = _overlap(first, second, self._options)
        alike = 0.3 ** ((sizes + others) / 2 - shared)
        return np.stack([edges, shared + INTERACTION * alike * bool(self._menus), np.ones_like(edges)])


def _overlap(first: Sequence[Program], second: Sequence[Program], features: Features) -> list[np.ndarray]:
    """How many features each pair shares [first, second], and how many each has."""
    sets, columns = [features(program) for program in (*first, *second)], dict[Hashable, int]()
    places = [[columns.setdefault(feature, len(columns)) for feature in own] for own in sets]
    table = np.zeros((len(sets), len(columns)))
    for row, own in zip(table, places, strict=True):
        row[own] = 1
    left, right = table[: len(first)], table[len(first) :]
    return [left @ right.T, left.sum(1)[:, None], right.sum(1)[None]]


def _likelihood(
    rows: Sequence[Mapping[int, float]], weights: np.ndarray, alike: np.ndarray
) -> tuple[np.ndarray, np.ndarray, float]:
    """log p(data | f) = pull · f − f · precision · f / 2, with b and ε summed out. Also the noise."""
    ran, values = np.zeros((2, len(weights), len(rows)))
    for program, gaps in enumerate(rows):
        ran[list(gaps), program], values[list(gaps), program] = 1, list(gaps.values())
    counts, overall = ran.sum(1), values.sum() / max(ran.sum(), 1)
    centred = ran * (values - (values.sum(0) + 2 * overall) / (ran.sum(0) + 2))
    # By moments: two programs' gap on a task has the variance 2σ²(1 − alike), and each alone σ² + τ².
    total = ((centred**2).sum() + 0.5) / (ran.sum() + 3)
    squares = (centred**2).T @ ran - centred.T @ centred
    noise = min((squares.sum() + 3 * total) / ((ran.T @ ran * (1 - alike)).sum() + 4), 1.5 * total)
    common = max(total - noise, noise / 10)

    # Weighted tasks hold as much information as their effective number.
    shares = weights * (counts > 0)
    shares = shares * shares.sum() / ((shares**2).sum() or 1)
    precision, pull = np.zeros((len(rows), len(rows))), np.zeros(len(rows))
    for pattern in np.unique(ran[counts > 0], axis=0):
        tasks, own = (ran == pattern).all(1), np.flatnonzero(pattern)
        inverse = np.linalg.inv(common + noise * alike[np.ix_(own, own)])
        precision[np.ix_(own, own)] += shares[tasks].sum() * inverse
        pull[own] += inverse @ (shares[tasks] @ values[tasks][:, own])
    return precision, pull, float(noise + common / 4)
