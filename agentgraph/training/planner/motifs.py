"""Which conversation, if any, makes a listener better. It assumes nothing about what agents say.

A motif is a few links upstream of a listener. Under the hypothesis that motif h lifts it,

    P(right) = (1 − w) · p₀ + w · q        w = [h ⊆ ancestry] · a^(further messages) · b^(further links)

p₀ is what the listening model expects, and q is the listener's ability with a share of its errors removed.
Every call tests all the motifs in its ancestry at once, and the posterior over them is exact. An offset to
the log-odds of p₀ is summed out, so that neither can an able listener pass for a lifted one, nor the reverse.
Once a motif is established it becomes the root of a further posterior, over the motifs that add to it.
Those start as its extensions, and may then shed links of the root.

Shapes: H motifs, D dilutions (a, b), L lifts, K offsets, R responses.
"""

import random
from collections.abc import Iterable, Iterator, Sequence
from math import factorial, perm, prod
from typing import NamedTuple

import numpy as np
from scipy.special import expit, logit

from agentgraph.graph.topology import DECISION, Edge
from agentgraph.training.planner.ancestry import Link
from agentgraph.training.planner.priors import PRIORS
from agentgraph.training.problem import Problem

Motif = frozenset[Link]

MOST = (1000, 1000, 600, 150, 60, 30)  # motifs of 1, 2, … links that are listed before any call
SURPRISING = 0.8  # the chance against a success at which its whole ancestry is listed
GROWN = 3  # the likeliest motifs, whose neighbours are listed after each batch
OFFSETS = np.linspace(-1.6, 0.8, 7)
OFFSET_PRIOR = (1 + (OFFSETS / PRIORS.offset) ** 2 / 3) ** -2  # Student's t
LIFTS, LIFT_PRIOR = np.array(PRIORS.lifts).T
PER_MESSAGE, PER_LINK, DILUTION_PRIOR = np.array(PRIORS.dilutions).T


class Evidence(NamedTuple):
    """R responses of one listener, or probes that it has yet to be given."""

    links: Sequence[Motif]
    expected: np.ndarray  # [R]: p₀
    lifted: np.ndarray  # [R, L]: q


class MotifPosterior:
    def __init__(self, problem: Problem, listener: str, chance: float, draw: random.Random, root: Motif):
        """`chance` is the prior probability that the listener has any motif that extends the `root`."""
        self.listener, self.root, self._chance, self._draw = listener, root, chance, draw
        team, space = problem.evaluator.team, problem.space
        self._drawn = {edge[:2] for edge in problem.incumbent or ()}
        self._quiet = {name for name, agent in team.agents.items() if not agent.answers}
        self._agents, self._rounds = len(team.agents), space.rounds
        self._required = {edge[:2] for edge in space.required if not edge.temporal}
        self._senders: dict[str, list[str]] = {}
        for sender, reader in dict.fromkeys(edge[:2] for edge in space.free):
            if sender in team.agents and (reader in team.agents or reader == listener == DECISION):
                self._senders.setdefault(reader, []).append(sender)
        self._late = {edge[:2] for edge in space.free if Edge(*edge[:2], True) == edge}
        self._columns: dict[Link, int] = {}
        self.motifs: list[Motif] = []
        self._known: set[Motif] = set()
        self._table = np.zeros((0, 0), dtype=np.float32)  # [H, links]
        self._sizes = np.zeros((0, 2))  # [H]: messages to the listener, and links
        self.prior = np.zeros(0)
        level = [root]
        for most in (round(most * min(1, 8 / self._agents)) for most in MOST):
            parents = draw.sample(level, min(len(level), most // 4))
            level = list(dict.fromkeys(larger for motif in parents for larger in self._larger(motif)))
            self._add(level := draw.sample(level, min(len(level), most)))
        self.posterior = self._joint_prior()  # [H, D, L]. What it lacks of 1 is the chance of no motif
        self._offsets, self._null_offset = np.zeros(self.posterior.shape, np.float32), 0.0  # their means

    def update(self, seen: Evidence, right: np.ndarray, weights: np.ndarray) -> None:
        """Exact odds, after listing the neighbours of the likeliest motifs and any surprising success."""
        likeliest = [motif for mass, motif in self.likeliest(GROWN) if mass > 0.02]
        surprises = [
            links for links, gap in zip(seen.links, right - seen.expected, strict=True) if gap > SURPRISING
        ]
        self._add([*surprises[-GROWN:], *(m for motif in likeliest for m in self._around(motif))])

        sign, base, weights = (x[:, None, None, None] for x in (2 * right - 1, 1 - right, weights))
        expected = expit(logit(seen.expected)[:, None, None, None] + OFFSETS)
        room, null = seen.lifted[:, None, :, None] - expected, weights * np.log(base + sign * expected)
        evidence = np.zeros((len(self.motifs), len(DILUTION_PRIOR), len(LIFTS), len(OFFSETS)), np.float32)
        for rows, holds, strength in self._classes(seen.links):
            ratio = weights * np.log(base + sign * (expected + strength[..., None, None] * room)) - null
            evidence[rows] = np.tensordot(holds, ratio.astype(np.float32), (0, 0))
        none = null.sum((0, 1, 2)) + np.log(OFFSET_PRIOR)
        evidence += none - none.max()
        top, prior = max(evidence.max(initial=0), 0), self._joint_prior()
        likelihood, without = np.exp(evidence - top) + 1e-30, np.exp(none - none.max())
        odds = prior * (marginal := likelihood.sum(-1))
        self.posterior = odds / (odds.sum() + (1 - prior.sum()) * without.sum() * np.exp(-top))
        self._offsets = likelihood @ OFFSETS.astype(np.float32) / marginal
        self._null_offset = float(without @ OFFSETS / without.sum())

    def likeliest(self, count: int) -> list[tuple[float, Motif]]:
        mass = self.posterior.sum((1, 2))
        return [(mass[h], self.motifs[h]) for h in np.argsort(-mass, kind="stable")[:count]]

    def explained(self, seen: Evidence) -> tuple[np.ndarray, np.ndarray]:
        """For each response, the posterior mean of w, and that of q where a motif decides it."""
        share = np.zeros_like(seen.lifted)
        for rows, holds, strength in self._classes(seen.links):
            mass = (holds @ self.posterior[rows].reshape(len(rows), -1)).reshape(*strength.shape, -1)
            share += (mass * strength[..., None]).sum(1)
        return share.sum(1), (share * seen.lifted).sum(1) / (share.sum(1) + 1e-12)

    def information(self, probes: Evidence, rows: np.ndarray) -> np.ndarray:
        """KL(outcome under each hypothesis ‖ the expected outcome) [R, rows, D, L].

        Where its motif does not hold, a probe is a control: it tells a lifted listener from an able one.
        """
        strength = self.strength(probes.links, rows).astype(np.float32)[..., None]
        odds, mass = logit(probes.expected).astype(np.float32)[:, None, None, None], self.posterior[rows]

        def mean(chances: np.ndarray) -> np.ndarray:
            rest = (1 - mass.sum()) * expit(odds + self._null_offset)
            return np.asarray(
                (chances * mass.astype(np.float32)).sum((1, 2, 3), keepdims=True) + rest, np.float32
            )

        alone = expit(odds + self._offsets[rows])
        lifted = alone + strength * (probes.lifted.astype(np.float32)[:, None, None] - alone)
        return divergence(lifted, np.where(strength > 0, mean(lifted), mean(alone)))

    def strength(self, ancestries: Sequence[Motif], rows: np.ndarray) -> np.ndarray:
        """w [R, rows, D]"""
        holds, sizes = self._holds(ancestries, rows), self._measure(ancestries)
        return np.asarray(holds[..., None] * _diluted(sizes[:, None] - self._sizes[rows]))

    @property
    def untried(self) -> float:
        """The share of the listed motifs' prior mass that the calls have not made ten times less likely."""
        mass, prior = self.posterior.sum((1, 2)), self.prior
        return float(prior[mass > prior / 10].sum() / (prior.sum() or 1))

    def _classes(self, ancestries: Sequence[Motif]) -> Iterator[tuple[np.ndarray, np.ndarray, np.ndarray]]:
        """Motifs of one size share their w [R, D] wherever they hold [R, rows], so a product sums them."""
        holds, sizes = self._holds(ancestries, np.arange(len(self.motifs))), self._measure(ancestries)
        for size in np.unique(self._sizes, axis=0):
            rows = np.flatnonzero((self._sizes == size).all(1))
            yield rows, holds[:, rows], _diluted(sizes - size)

    def _holds(self, ancestries: Sequence[Motif], rows: np.ndarray) -> np.ndarray:
        present = np.zeros((len(ancestries), len(self._columns)), dtype=np.float32)
        for row, links in zip(present, ancestries, strict=True):
            row[[self._columns[link] for link in links if link in self._columns]] = 1
        return np.asarray(present @ self._table[rows].T == self._sizes[rows, 1], dtype=np.float32)

    def _measure(self, motifs: Sequence[Motif]) -> np.ndarray:
        sizes = [(sum(reader == self.listener for _, reader in links), len(links)) for links in motifs]
        return np.array(sizes, dtype=float).reshape(-1, 2)

    def _joint_prior(self) -> np.ndarray:
        scale = min(1, self._chance / (self.prior.sum() or 1))
        crowded = (self._sizes[:, 1:] - len(self.root) > 1) & (PER_MESSAGE < 1)
        dilutions = DILUTION_PRIOR * PRIORS.crowded_odds**crowded
        dilutions /= dilutions.sum(1, keepdims=True)
        return np.asarray(scale * self.prior[:, None, None] * dilutions[..., None] * LIFT_PRIOR)

    def _add(self, motifs: Iterable[Motif]) -> None:
        new = [
            motif for motif in dict.fromkeys(motifs) if not motif <= self.root and motif not in self._known
        ]
        for link in sorted({link for motif in new for link in motif}):
            self._columns.setdefault(link, len(self._columns))
        rows = np.zeros((len(new), len(self._columns)), dtype=np.float32)
        for row, motif in zip(rows, new, strict=True):
            row[[self._columns[link] for link in motif]] = 1
        wider = np.pad(self._table, ((0, 0), (0, rows.shape[1] - self._table.shape[1])))
        self._table, self._sizes = np.vstack([wider, rows]), np.vstack([self._sizes, self._measure(new)])
        self.prior = np.concatenate(
            [self.prior, [self._chance * self._plausibility(motif - self.root) for motif in new]]
        )
        self.motifs += new
        self._known.update(new)

    def _plausibility(self, motif: Motif) -> float:
        """Its shape's mass, shared among the ways to cast that shape."""
        masses, others = PRIORS.motif_sizes, self._agents - (self.listener != DECISION)
        mass = masses[min(len(motif), len(masses)) - 1] * 0.2 ** max(len(motif) - len(masses), 0)
        cast = {sender for sender, _ in motif} - {self.listener}
        direct = sum(sender in cast for sender, reader in motif if reader == self.listener)
        usual = 1 + (PRIORS.quiet_odds - 1) * len(self._quiet) / max(others, 1)
        odds = prod(sorted((PRIORS.quiet_odds if name in self._quiet else 1) / usual for name in cast))
        odds *= PRIORS.drawn_odds ** len(motif & self._drawn)
        alike = factorial(direct) if direct == len(motif) else 1
        return mass * odds * alike / max(perm(others, len(cast)), others, 1)

    def _around(self, motif: Motif) -> list[Motif]:
        smaller = [self._attached(motif - {link}) for link in sorted(motif)]
        larger = list(self._larger(motif))
        return [*smaller, *self._draw.sample(larger, min(len(larger), MOST[-1]))]

    def _larger(self, motif: Motif) -> Iterator[Motif]:
        """With one more link. Only the smallest motifs may come back to a member in a later round."""
        links = motif | self._required
        for reader in upstream(links, self.listener):
            for sender in self._senders.get(reader, ()):
                link, circular = (sender, reader), reader in upstream(links, sender)
                replies = link in self._late and len(motif) < 1 + (sender != reader)
                if link not in links and (replies or not circular):
                    yield motif | {link}

    def _attached(self, motif: Motif) -> Motif:
        reached = upstream(motif | self._required, self.listener)
        return frozenset(link for link in motif if link[1] in reached)


def upstream(links: Motif, node: str) -> list[str]:
    """The node, and all whose messages can reach it."""
    reached = [node]
    for reader in reached:
        reached += sorted(sender for sender, to in links if to == reader and sender not in reached)
    return reached


def _diluted(further: np.ndarray) -> np.ndarray:
    further = further.clip(min=0)
    return np.asarray(PER_MESSAGE ** further[..., :1] * PER_LINK ** further[..., 1:])


def divergence(p: np.ndarray, q: np.ndarray) -> np.ndarray:
    """KL between two coins."""
    return np.asarray(p * np.log(p / q) + (1 - p) * np.log((1 - p) / (1 - q)))
