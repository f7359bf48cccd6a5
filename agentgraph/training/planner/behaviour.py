"""The behaviour model: ability, listening and motifs, each fitted given the others."""

from collections import defaultdict
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from agentgraph.graph.program import Program
from agentgraph.seeds import derive, rng
from agentgraph.training.planner.ability import AbilityModel, Indirect
from agentgraph.training.planner.listening import Inboxes, ListeningModel
from agentgraph.training.planner.motifs import LIFTS, Evidence, Motif, MotifPosterior
from agentgraph.training.planner.observations import RIGHT, UNSEEN, Observations, Response, repeats
from agentgraph.training.planner.priors import PRIORS

SWEEPS, STEPS = 4, 60  # of the ability and the listening chains, which go on from where they were
MOST_RESPONSES = 1200  # that the chains learn from. Motifs learn from all
OVERLAP = 0.25  # the share of the calls on a task that test the same motif
SHIFTS = torch.linspace(0, 12, 97)  # of log-odds, among which each lift's is looked up
ESTABLISHED = 0.8  # the chance of a motif at which the search goes on from it


class Lifts(NamedTuple):
    """Each is [L]."""

    peaks: Tensor  # the listener's accuracy under each lift
    shifts: Tensor  # what that adds to its log-odds on any task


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
        self.accuracy = torch.empty(0)  # [respondents], alone
        self.peers = self.coverage = torch.zeros(())  # the four best: how often each is right, and any
        self.odds = torch.empty(0)  # [respondents, T]: the log-odds of a right answer alone
        self._curves = torch.empty(0)  # [respondents, SHIFTS]: the accuracy under each shift
        self.anchors: defaultdict[MotifPosterior, dict[int, float]] = defaultdict(dict)  # p₀ by task
        roles = {(agent.role.prompt, agent.role.render) for agent in team.agents.values()}
        alike = len(roles) == 1 and all(agent.role.prompt for agent in team.agents.values())
        expected = PRIORS.motifs * (PRIORS.interchangeable if alike else 1)
        self._draw, chance = rng("motifs", team.seed), min(0.5, expected / len(self.roster.graded))
        # For each listener, a posterior over motifs, and one more for each motif that is established.
        self.layers = {name: self._layer(name, chance, frozenset()) for name in self.roster.graded}

    @property
    def motifs(self) -> list[MotifPosterior]:
        return [layer for layers in self.layers.values() for layer in layers]

    def update(self, program: Program) -> None:
        """One round of Gibbs sampling over the three parts."""
        seen, first = self.observations, not len(self.weights)
        indirect = None if first else self._indirect(self._read())
        self.program, self.solo, self.weights = program, seen.solo_table(program), seen.sampler.weights()
        dollars = torch.tensor(
            [seen.objective.turn(program, node).usd for node, _ in self.roster.respondents]
        )
        if dollars.all():
            self.ability.dearness = dollars.log() - dollars.log().mean()
        self.ability.update(self.solo, seen.options(), self.weights, SWEEPS * (1 + 3 * first), indirect)
        self._calibrate()
        self.update_reading(list(self.layers), STEPS)

    def update_reading(self, listeners: Sequence[str], steps: int = STEPS // 3) -> None:
        """Everyone's manner, and these listeners' motifs. It is quick enough to follow every few calls."""
        if read := self._read():
            inboxes = Inboxes(read, self.solo, self.ability)
            self.listening.update(inboxes, self._discounts(read), *self._explained(read), steps)
            self._update_motifs(listeners)

    def _update_motifs(self, listeners: Sequence[str]) -> None:
        """An attack that a seat is only sometimes under would hide its motif, so those turns are left out."""
        fitted = self._fitted()
        for name in listeners:
            layers, own = self.layers[name], [r for r in fitted if r.who == self.roster.usual[name]]
            for depth, layer in enumerate(layers):
                if not (responses := self._anchor(layer, own) if layer.root else own):
                    break
                weights = self._discounts(responses, OVERLAP * (not layer.root)).numpy()
                for above in layers[depth + 1 :]:
                    weights = weights * (1 - above.explained(self.expect(responses, above))[0])
                right = np.array([response.answer == RIGHT for response in responses], float)
                layer.update(self.expect(responses, layer), right, weights)
                ((mass, motif),) = layer.likeliest(1)
                if depth + 1 < len(layers) and layers[depth + 1].root != motif:
                    del layers[depth + 1 :]
                if depth + 1 == len(layers) and mass > ESTABLISHED:
                    layers += self._layer(name, PRIORS.further_motif, motif)

    def lifts(self, layer: MotifPosterior) -> Lifts:
        """A lift removes a share of the errors on the whole pool, and least of them on the hardest tasks."""
        who, below = self.roster.usual[layer.listener], self._below(layer)
        # What it is told matters more than how it does alone, so any able member starts level with the best.
        start = (2 * self.accuracy[who]).clamp(max=self.accuracy.max())
        if below:
            chances = torch.tensor(below[-1].posterior.sum((0, 1))).float() + 1e-9
            start = self.lifts(below[-1]).peaks @ chances / chances.sum()
        peaks = start + (1 - start) * torch.tensor(LIFTS).float()
        return Lifts(peaks, SHIFTS[torch.searchsorted(self._curves[who], peaks).clamp(max=len(SHIFTS) - 1)])

    def expect(self, responses: Sequence[Response], layer: MotifPosterior) -> Evidence:
        """The chances of a right answer with and without one of the layer's motifs."""
        links = [response.links for response in responses]
        if not layer.root:
            inboxes = self._inboxes(responses)
            alone = _doubted(inboxes.chance(self.listening.manner.pick(inboxes.who))).mean(0)
            odds = self.odds[inboxes.who, inboxes.task, None] + self.lifts(layer).shifts
            return Evidence(links, alone.numpy(), _doubted(odds.sigmoid()).numpy())
        below = self._below(layer)[-1]
        share, lifted = below.explained(evidence := self.expect(responses, below))
        expected = evidence.expected + share * (lifted - evidence.expected)
        rooted = np.array([layer.root <= own for own in links])
        anchors = np.array([self.anchors[layer].get(response.task, np.nan) for response in responses])
        expected = np.where(rooted & ~np.isnan(anchors), anchors, expected)
        mended = expected[:, None] + (1 - expected[:, None]) * LIFTS
        return Evidence(links, expected, np.where(rooted[:, None], mended, _doubted(self.lifts(layer).peaks)))

    def checks(self, responses: Sequence[Response]) -> np.ndarray:
        """How much its checking adds to the chance of a right answer [chains, R]."""
        inboxes = self._inboxes(responses)
        manner = self.listening.manner.pick(inboxes.who)
        unchecked = manner._replace(checking=0 * manner.checking)
        return (inboxes.chance(manner) - inboxes.chance(unchecked)).numpy()

    def _anchor(self, layer: MotifPosterior, responses: Sequence[Response]) -> list[Response]:
        """Learns how far a task's plainest outcome under the root foretells its others. Returns the rest.

        A step that fails on a task often fails there again, so a motif that mends it stands out at once.
        """
        rooted = [response for response in responses if layer.root <= response.links]
        first = {response.task: response for response in sorted(rooted, key=lambda r: len(r.links))[::-1]}
        if later := [response for response in rooted if response is not first[response.task]]:
            began = np.array([first[response.task].answer == RIGHT for response in later])
            unexplained = 1 - layer.explained(self.expect(later, layer))[0]
            right = np.array([response.answer == RIGHT for response in later])
            rates = [
                (unexplained @ (right & (began == start)) + 0.2 + 1.6 * start)
                / (unexplained @ (began == start) + 2)
                for start in (0, 1)
            ]
            self.anchors[layer] = {task: rates[response.answer == RIGHT] for task, response in first.items()}
        return later + [
            response for response in responses if response.links and not layer.root <= response.links
        ]

    def _layer(self, name: str, chance: float, root: Motif) -> list[MotifPosterior]:
        """None where the space leaves no link to add."""
        layer = MotifPosterior(self.observations.problem, name, chance, self._draw, root)
        return [layer] if layer.motifs else []

    def _below(self, layer: MotifPosterior) -> list[MotifPosterior]:
        layers = self.layers[layer.listener]
        return layers[: layers.index(layer)]

    def _inboxes(self, responses: Sequence[Response]) -> Inboxes:
        """For the chance that each is right. An answer alone is not predicted from itself."""
        inboxes = Inboxes(
            [response._replace(answer=RIGHT) for response in responses], self.solo, self.ability
        )
        inboxes.own = inboxes.own.where(torch.tensor([bool(r.links) for r in responses]), UNSEEN)
        return inboxes

    def _calibrate(self) -> None:
        tasks, shares = torch.arange(len(self.weights)), self.weights / self.weights.sum()
        everyone = torch.arange(len(self.roster))
        knows = torch.stack([self.ability.knows(who.expand(len(tasks)), tasks).mean(0) for who in everyone])
        self.odds = knows.logit(1e-4)
        self._curves = (self.odds[:, None] + SHIFTS[:, None]).sigmoid() @ shares
        self.accuracy = self._curves[:, 0]
        best = knows[self.accuracy.argsort(descending=True, stable=True)[:4]]
        self.peers, self.coverage = best.mean(0) @ shares, (1 - (1 - best).prod(0)) @ shares

    def _fitted(self) -> list[Response]:
        """The responses on the tasks fitted so far."""
        return [r for r in self.observations.responses(self.program) if r.task < len(self.weights)]

    def _read(self) -> list[Response]:
        """A sample of those that answered an inbox."""
        read = [response for response in self._fitted() if response.links]
        return read[:: len(read) // MOST_RESPONSES + 1]

    def _discounts(self, responses: Sequence[Response], overlap: float = 1) -> Tensor:
        """What a listener knows of a task is the same in every call on it, so repeats prove less."""
        counts, powers = repeats(responses), (0.8 * self.listening.manner.freshness - 0.8).tolist()
        return torch.tensor([(1 + overlap * max(counts[r[:2]] - 1, 0)) ** powers[r.who] for r in responses])

    def _explained(self, responses: Sequence[Response]) -> tuple[Tensor, Tensor]:
        """The share of each response that motifs decide, and its chance of being right if they do."""
        shares, rights = np.zeros((2, len(responses)), dtype=np.float32)
        who = np.array([response.who for response in responses])
        for layer in self.motifs:
            if len(rows := np.flatnonzero(who == self.roster.usual[layer.listener])):
                share, lifted = layer.explained(self.expect([responses[row] for row in rows.tolist()], layer))
                shares[rows] += share * (1 - shares[rows])
                rights[rows] += share * (lifted - rights[rows])
        return torch.from_numpy(shares), torch.from_numpy(rights / (shares + 1e-9))

    def _indirect(self, responses: list[Response]) -> Indirect | None:
        """An agent that answers afresh shows its ability in every call, not only alone."""
        freshness = self.listening.manner.freshness.tolist()
        if not (responses := [response for response in responses if freshness[response.who] > 0.25]):
            return None
        inboxes = self._inboxes(responses)
        manner, (share, lifted) = self.listening.manner.pick(inboxes.who), self._explained(responses)
        low, high = (_doubted(inboxes.chance(manner, knows)).lerp(lifted, share) for knows in (0.0, 1.0))
        right = torch.tensor([response.answer == RIGHT for response in responses])
        return Indirect(inboxes.who, inboxes.task, low.where(right, 1 - low), (high - low) * (2 * right - 1))


def _doubted(chance: Tensor) -> Tensor:
    return PRIORS.surprise / 2 + (1 - PRIORS.surprise) * chance
