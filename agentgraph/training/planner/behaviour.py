"""The behaviour model: ability, listening and motifs, each fitted given the others."""

from collections.abc import Sequence
from functools import cached_property

import numpy as np
import torch
from torch import Tensor

from agentgraph.graph.program import Program
from agentgraph.seeds import derive, rng
from agentgraph.training.planner.ability import AbilityModel, Indirect
from agentgraph.training.planner.listening import Inboxes, ListeningModel
from agentgraph.training.planner.motifs import LIFTS, Evidence, MotifPosterior
from agentgraph.training.planner.observations import RIGHT, Observations, Response, repeats
from agentgraph.training.planner.priors import PRIORS

SWEEPS, STEPS = 4, 60  # of the ability and the listening chains, which go on from where they were
MOST_RESPONSES = 1200  # that the chains learn from. Motifs learn from all
OVERLAP = 0.25  # the share of the calls on a task that test the same motif
SHIFTS = torch.linspace(0, 12, 97)  # of log-odds, among which each lift's is looked up


class Behaviour:
    """It describes the agents with the choices of one program, which is the latest that it was fitted to."""

    def __init__(self, observations: Observations) -> None:
        self.observations, self.roster, team = observations, observations.roster, observations.team
        self.generator = torch.Generator().manual_seed(derive("behaviour", team.seed))
        self.ability = AbilityModel(len(self.roster), self.generator)
        self.listening = ListeningModel(self.roster, self.generator)
        self.program = Program()
        self.weights = torch.empty(0)  # [T]: how much of the pool each task fitted so far stands for
        self.solo = torch.empty(0, len(self.roster), dtype=torch.long)
        self.peaks = self.shifts = torch.empty(0)  # [respondents, L]: accuracy under a lift, and its log-odds
        self.accuracy = torch.empty(0)  # [respondents], alone
        self.coverage = 0.0  # the share of tasks that any of the five best gets right

    @cached_property
    def motifs(self) -> dict[str, MotifPosterior]:
        team, space, listeners = self.observations.team, self.observations.space, self.roster.listeners
        chance, draw = min(0.5, PRIORS.motifs / len(listeners)), rng("motifs", team.seed)
        found = {name: MotifPosterior(team, space, name, chance, draw) for name in listeners}
        return {name: posterior for name, posterior in found.items() if posterior.motifs}

    def update(self, program: Program) -> None:
        """One round of Gibbs sampling over the three parts."""
        seen, first = self.observations, not len(self.weights)
        indirect = None if first else self._indirect(self._sample(self._read()))
        self.program, self.solo, self.weights = program, seen.solo_table(program), seen.sampler.weights()
        self.ability.update(self.solo, seen.options(), self.weights, SWEEPS * (1 + 3 * first), indirect)
        self._calibrate()
        if read := self._sample(self._read()):
            inboxes = Inboxes(read, self.solo, self.ability)
            self.listening.update(inboxes, self._discounts(read), *self._explained(read), STEPS)
            self.update_motifs()

    def update_motifs(self) -> None:
        """Quick enough to follow every few calls."""
        if not (read := self._read()):
            return
        evidence = self.expect(read)
        right, weights = (
            np.array([r.answer == RIGHT for r in read], float),
            self._discounts(read, OVERLAP).numpy(),
        )
        for name, rows in self._by_listener(read).items():
            self.motifs[name].update(subset(evidence, rows), right[rows], weights[rows])

    def expect(self, responses: Sequence[Response]) -> Evidence:
        """The chances of a right answer with and without a motif."""
        inboxes = self._inboxes(responses)
        chances = _doubted(inboxes.chance(self.listening.manner.pick(inboxes.who)))
        odds = inboxes.knows.mean(0).logit(1e-4)[:, None] + self.shifts[inboxes.who]
        links = [response.links for response in responses]
        return Evidence(links, chances.mean(0).numpy(), _doubted(odds.sigmoid()).numpy())

    def checks(self, responses: Sequence[Response]) -> np.ndarray:
        """How much its checking adds to the chance of a right answer [chains, R]."""
        inboxes = self._inboxes(responses)
        manner = self.listening.manner.pick(inboxes.who)
        return (
            inboxes.chance(manner) - inboxes.chance(manner._replace(checking=0 * manner.checking))
        ).numpy()

    def _inboxes(self, responses: Sequence[Response]) -> Inboxes:
        """For the chance that each is right."""
        return Inboxes([response._replace(answer=RIGHT) for response in responses], self.solo, self.ability)

    def _calibrate(self) -> None:
        """A lift removes a share of the errors on the whole pool, and least of them on the hardest tasks."""
        tasks, shares = torch.arange(len(self.weights)), self.weights / self.weights.sum()
        everyone = torch.arange(len(self.roster))
        knows = torch.stack([self.ability.knows(who.expand(len(tasks)), tasks).mean(0) for who in everyone])
        curves = (knows.logit(1e-4)[:, None] + SHIFTS[:, None]).sigmoid() @ shares
        self.accuracy = curves[:, 0]
        best = knows[self.accuracy.argsort(descending=True, stable=True)[:5]]
        self.coverage = float((1 - (1 - best).prod(0)) @ shares)
        # What it is told matters more than how it does alone, so any able member starts level with the best.
        start = (2 * self.accuracy).clamp(max=self.accuracy.max())[:, None]
        self.peaks = start + (1 - start) * torch.tensor(LIFTS).float()
        self.shifts = SHIFTS[torch.searchsorted(curves, self.peaks).clamp(max=len(SHIFTS) - 1)]

    def _read(self) -> list[Response]:
        """The responses to an inbox, on the tasks fitted so far."""
        return [
            r for r in self.observations.responses(self.program) if r.links and r.task < len(self.weights)
        ]

    def _sample(self, responses: list[Response]) -> list[Response]:
        return responses[:: len(responses) // MOST_RESPONSES + 1]

    def _discounts(self, responses: Sequence[Response], overlap: float = 1) -> Tensor:
        """What a listener knows of a task is the same in every call on it, so repeats prove less."""
        counts, redraw = repeats(responses), self.listening.manner.redraw.mean(0).tolist()
        return torch.tensor(
            [(1 + overlap * (counts[r[:2]] - 1)) ** (0.7 * redraw[r.who] - 0.7) for r in responses]
        )

    def _by_listener(self, responses: Sequence[Response]) -> dict[str, np.ndarray]:
        """An attack that a seat is only sometimes under would hide its motif, so those turns are left out."""
        who = np.array([response.who for response in responses])
        usual = {name: int(self.roster.seated[name].mode().values) for name in self.motifs}
        return {name: np.flatnonzero(who == own) for name, own in usual.items() if own in who}

    def _explained(self, responses: Sequence[Response]) -> tuple[Tensor, Tensor]:
        evidence, explained = self.expect(responses), np.zeros((2, len(responses)), dtype=np.float32)
        for name, rows in self._by_listener(responses).items():
            explained[:, rows] = self.motifs[name].explained(subset(evidence, rows))
        return torch.from_numpy(explained[0]), torch.from_numpy(explained[1])

    def _indirect(self, responses: list[Response]) -> Indirect | None:
        """An agent that answers afresh shows its ability in every call, not only alone."""
        redraw = self.listening.manner.redraw.mean(0).tolist()
        if not (responses := [response for response in responses if redraw[response.who] > 0.25]):
            return None
        inboxes = self._inboxes(responses)
        manner, (share, lifted) = self.listening.manner.pick(inboxes.who), self._explained(responses)
        low, high = (_doubted(inboxes.chance(manner, knows)).lerp(lifted, share) for knows in (0.0, 1.0))
        right = torch.tensor([response.answer == RIGHT for response in responses])
        return Indirect(inboxes.who, inboxes.task, low.where(right, 1 - low), (high - low) * (2 * right - 1))


def subset(evidence: Evidence, rows: np.ndarray) -> Evidence:
    return Evidence([evidence.links[row] for row in rows], evidence.expected[rows], evidence.lifted[rows])


def _doubted(chance: Tensor) -> Tensor:
    return PRIORS.surprise / 2 + (1 - PRIORS.surprise) * chance
