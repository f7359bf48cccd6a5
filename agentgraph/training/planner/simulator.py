"""Runs any graph on imagined tasks, under every posterior draw at once."""

from typing import NamedTuple, Self

import numpy as np
import torch
from torch import Tensor

from agentgraph.graph.program import Program
from agentgraph.graph.topology import Topology
from agentgraph.team.executor import Slot, reads
from agentgraph.training.objective import placement_weights
from agentgraph.training.planner.ancestry import Ancestry
from agentgraph.training.planner.behaviour import Behaviour
from agentgraph.training.planner.listening import Manner
from agentgraph.training.planner.mcmc import CHAINS
from agentgraph.training.planner.motifs import MotifPosterior
from agentgraph.training.planner.observations import NONE, RIGHT, UNSEEN
from agentgraph.training.planner.priors import PRIORS

MEMORY = 2**24  # simulated answers kept for reuse


class Cases(NamedTuple):
    """Q tasks for each chain."""

    tasks: Tensor  # [chains, Q]: the recorded task that each is modelled on
    placements: Tensor  # [Q]
    recorded: Tensor  # [chains, 1]: whether solo answers are the recorded ones, where there are any


class Simulated(NamedTuple):
    """One agent across the cases [chains, Q]. Its luck is the same in every graph, to pair them."""

    who: Tensor
    manner: Manner
    knows: Tensor
    own: Tensor  # its answer alone
    miss: Tensor  # and a wrong one that it could give afresh
    luck: Tensor  # [5, chains, Q]


class Drawn(NamedTuple):
    """Each chain's draw from a posterior over motifs."""

    layer: MotifPosterior
    rows: np.ndarray  # [chains]: a motif, or −1 for none
    dilutions: np.ndarray  # [chains]
    lifted: Tensor  # [chains, Q]: the answers that it leads to


class Simulator:
    def __init__(self, behaviour: Behaviour, cases: Cases) -> None:
        self.behaviour, self.cases, self.observations = behaviour, cases, behaviour.observations
        self.team, ability, generator = self.observations.team, behaviour.ability, behaviour.generator
        traits, manner, tasks = ability.traits, behaviour.listening.manner, cases.tasks
        difficulty, distractor = ability.difficulty.gather(1, tasks), ability.distractor.gather(1, tasks)
        self.agents: dict[str, Simulated] = {}
        for name, seated in behaviour.roster.seated.items():
            who = seated[:1] if len(seated.unique()) == 1 else seated[cases.placements]
            dice, alone = torch.rand(12, *tasks.shape, generator=generator), traits.pick(who)
            knows, seen = alone.knows(difficulty, ability.rarity[tasks]), behaviour.solo[tasks, who]
            first, second = (alone.miss(distractor, ability.options[tasks], dice[k:]) for k in (0, 3))
            own = torch.where(
                cases.recorded & (seen != UNSEEN), seen, first.masked_fill(dice[6] < knows, RIGHT)
            )
            self.agents[name] = Simulated(who, manner.pick(who), knows, own, second, dice[7:])
        self._ties = 1e-3 * torch.rand(1 + int(ability.options.max()), *tasks.shape, generator=generator)
        self._motifs = {name: list(map(self._draw_motifs, own)) for name, own in behaviour.layers.items()}
        self._said: dict[int, Tensor] = {}  # graphs share turns as they share calls

    @classmethod
    def imagining(cls, behaviour: Behaviour, size: int) -> Self:
        """About `size` new tasks for each chain, shared evenly among the placements.

        They are a Bayesian bootstrap of the recorded tasks. Some chains answer them by the ability model,
        which smooths a small sample. The rest, more as tasks accrue, keep the recorded answers.
        """
        weights, placements = behaviour.weights, len(behaviour.roster.placements)
        size = placements * max(2, 2 * round(size / placements / 2))
        effective = weights.sum() ** 2 / weights.square().sum()
        recorded = (torch.arange(CHAINS)[:, None] + 0.5) / CHAINS < effective / (
            effective + PRIORS.model_tasks
        )
        shares = weights * torch.empty(CHAINS, len(weights)).exponential_(generator=behaviour.generator)
        tasks = torch.multinomial(shares, size, replacement=True, generator=behaviour.generator)
        return cls(behaviour, Cases(tasks, torch.arange(size) % placements, recorded))

    @classmethod
    def revisiting(cls, behaviour: Behaviour) -> Self:
        """Each recorded task as it is, under its own placement."""
        seen, count = behaviour.observations, len(behaviour.weights)
        placements = torch.tensor([seen.evaluator.placement(record.task) for record in seen.records[:count]])
        recorded = torch.ones(CHAINS, 1, dtype=torch.bool)
        return cls(behaviour, Cases(torch.arange(count).expand(CHAINS, -1), placements, recorded))

    def scores(self, topology: Topology) -> Tensor:
        """[chains, Q]"""
        if len(self._said) * self.cases.tasks.numel() > MEMORY:
            self._said.clear()
        upstream = self.observations.ancestries(Program(topology))
        for slot, read in reads(topology, self.team.rounds).items():
            if (key := upstream[slot].key) not in self._said:
                self._said[key] = self._speak(slot, read, upstream)
        return (self._said[key] == RIGHT).float()

    def objective(self, scores: Tensor) -> Tensor:
        """The scores [chains, Q] of imagined tasks, weighted so that their mean is the mean or worst case."""
        if (count := len(self.behaviour.roster.placements)) == 1:
            return scores
        weights = placement_weights(self.observations.problem, scores.view(-1, count).mean(0).numpy())
        return scores * torch.from_numpy(count * weights)[self.cases.placements]

    def _speak(self, slot: Slot, read: list[Slot], upstream: dict[Slot, Ancestry]) -> Tensor:
        name, ancestry = slot[0], upstream[slot]
        if name in self.agents:
            inbox = [self._said[upstream[sender].key] for sender in ancestry.senders]
            return self._listen(name, inbox, ancestry) if ancestry.links else self.agents[name].own
        if not read or name in self.observations.objective.agents:
            return torch.full_like(self.cases.tasks, NONE)
        said = torch.stack([self._said[upstream[sender].key] for sender in read])
        return said[0] if len(said) == 1 else self._vote(name, said)

    def _vote(self, name: str, said: Tensor) -> Tensor:
        if not self.observations.comparable:  # no two answers need agree, so one voter's is taken
            return said.gather(0, (self._ties[:1] * 1e3 * len(said)).long().clamp(max=len(said) - 1))[0]
        weights = (said != NONE).float()
        if name in self.team.learners:
            # A stand-in for any learner: a vote weighted by accuracy, as sharply as a fit would.
            accuracy = (said == RIGHT).float().mean((1, 2), keepdim=True)
            weights *= (len(said) * accuracy.softmax(0)) ** 4
        tally = self._ties.scatter_add(0, said, weights)
        return said.gather(0, tally.gather(0, said).max(0, keepdim=True).indices)[0]

    def _listen(self, name: str, inbox: list[Tensor], ancestry: Ancestry) -> Tensor:
        """The steps of the listening model, unless a motif decides the answer."""
        _, manner, knows, own, miss, luck = self.agents[name]
        answer = torch.where(luck[0] < manner.redraw, miss.masked_fill(luck[1] < knows, RIGHT), own)
        if inbox:
            said = torch.stack(inbox)
            votes = (said != NONE).float()
            against = (votes * (said != answer)).cumsum(0)
            gone = luck[2] < manner.yields(against[-1] / votes.sum(0).clamp(min=1))
            taken = said.gather(0, (against[:-1] <= luck[3] * against[-1]).sum(0, keepdim=True))[0]
            seen = (answer == RIGHT) | ((said == RIGHT).sum(0) > 0)
            answer = torch.where(gone, taken, answer).masked_fill(
                seen & (luck[4] < manner.checks(len(said))), RIGHT
            )
        for layer, rows, dilutions, lifted in self._motifs.get(name, ()):
            if any(layer.motifs[row] <= ancestry.links for row in set(rows.tolist()) - {-1}):
                strength = layer.strength([ancestry.links], rows.clip(min=0))[0]
                share = torch.from_numpy(strength[np.arange(CHAINS), dilutions] * (rows >= 0))[:, None]
                answer = torch.where(luck[3] < share, lifted, answer)
        return answer

    def _draw_motifs(self, layer: MotifPosterior) -> Drawn:
        behaviour, agent, posterior = self.behaviour, self.agents[layer.listener], layer.posterior
        ranks = torch.randperm(CHAINS, generator=behaviour.generator)
        ranks = ranks + torch.rand((), generator=behaviour.generator)
        drawn = np.searchsorted(posterior.cumsum(), ranks.numpy() / CHAINS)
        rows, dilutions, lifts = np.unravel_index(drawn.clip(max=posterior.size - 1), posterior.shape)
        usual = agent.who == behaviour.roster.usual[layer.listener]
        odds = (
            behaviour.odds[agent.who, self.cases.tasks] + usual * behaviour.lifts(layer).shifts[lifts, None]
        )
        lifted = agent.miss.masked_fill(agent.luck[1] < odds.sigmoid(), RIGHT)
        return Drawn(layer, np.where(drawn < posterior.size, rows, -1), dilutions, lifted)
