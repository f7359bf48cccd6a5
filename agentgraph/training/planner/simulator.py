"""Runs any graph on imagined tasks, under every posterior draw at once."""

from typing import NamedTuple

import torch
from torch import Tensor

from agentgraph.graph.topology import Topology
from agentgraph.team.agent import Agent
from agentgraph.team.executor import Slot, reads
from agentgraph.team.vote import Spokesman
from agentgraph.training.planner.evidence import NONE, RIGHT, UNSEEN, Evidence
from agentgraph.training.planner.reaction import Inboxes, Traits, agreement, react
from agentgraph.training.planner.solo import SoloModel, answer_alone, any_wrong

MEMORY = 2**25  # simulated answers kept for reuse


class Cases(NamedTuple):
    """Q tasks for each chain."""

    tasks: Tensor  # [chains, Q]: the recorded task that each is modelled on
    placements: Tensor  # [Q]
    recorded: Tensor  # [chains, 1]: whether solo answers are the recorded ones, where there are any


class _Actor(NamedTuple):
    """One agent across the cases. Its luck is its own in every graph, so graphs compare closely."""

    own: Tensor
    odds: Tensor
    honesty: Tensor
    traits: Traits
    stray: Tensor
    luck: Tensor


class _Said(NamedTuple):
    node: str
    answers: Tensor
    informed: bool


class Simulator:
    def __init__(
        self,
        evidence: Evidence,
        solo_model: SoloModel,
        traits: Traits,
        cases: Cases,
        generator: torch.Generator,
    ):
        self.cast, self.cases = evidence.cast, cases
        self.team = self.cast.team
        self._credit = evidence.credit_table()
        self._seated = {
            node: who[:1] if len(who.unique()) == 1 else who[cases.placements]
            for node, who in self.cast.seated.items()
        }
        table, options = evidence.solo_table(), evidence.options()[cases.tasks]
        solo = solo_model.traits
        ease, lure = solo_model.ease.gather(1, cases.tasks), solo_model.lure.gather(1, cases.tasks)
        self._actors: dict[str, _Actor] = {}
        for name, node in self.team.nodes.items():
            if isinstance(node, Agent) and node.answers:
                who, dice = self._seated[name], torch.rand(6, *ease.shape, generator=generator)
                alone, seen = solo.pick(who), table[cases.tasks, who]
                imagined = answer_alone(alone, ease, lure, options, dice)
                own = torch.where(cases.recorded & (seen != UNSEEN), seen, imagined)
                stray = any_wrong(options, dice[4])
                self._actors[name] = _Actor(
                    own, alone.odds(ease), alone.honesty, traits.pick(who), stray, dice[5]
                )
        self._ties = 1e-3 * torch.rand(self._credit.shape[1], *ease.shape, generator=generator)
        # Graphs share turns as they share calls: a turn is named by its node and the turns that it reads.
        self._turns: dict[tuple[str, tuple[int, ...]], int] = {}
        self._said: list[_Said] = []

    def scores(self, topology: Topology) -> Tensor:
        """[chains, Q]"""
        if len(self._said) * self.cases.tasks.numel() > MEMORY:
            self._turns, self._said = {}, []
        turns: dict[Slot, int] = {}
        for slot, read in reads(topology, self.team.rounds).items():
            key = slot[0], tuple(turns[source] for source in read)
            if key not in self._turns:
                self._turns[key] = len(self._said)
                inbox = [self._said[turn] for turn in key[1]]
                self._said.append(_Said(slot[0], self._speak(slot[0], inbox), bool(inbox)))
            turns[slot] = last = self._turns[key]
        return self._score(self._said[last].answers)

    def solo_scores(self, node: str) -> Tensor:
        return self._score(self._speak(node, []))

    def _score(self, answers: Tensor) -> Tensor:
        return self._credit[self.cases.tasks, answers]

    def _speak(self, name: str, inbox: list[_Said]) -> Tensor:
        node = self.team.nodes[name]
        if name in self._actors:
            return self._listen(self._actors[name], inbox) if inbox else self._actors[name].own
        if not inbox or not node.answers:
            return torch.full_like(self.cases.tasks, NONE)
        said = torch.stack([answers for _, answers, _ in inbox])
        if len(inbox) == 1 or isinstance(node, Spokesman):
            return said[0]
        weights = (said != NONE).float()
        if name in self.team.learners:
            # A stand-in for any learner: a vote weighted by accuracy, as sharply as a fit would.
            weights *= (
                (said == RIGHT).float().mean((1, 2), keepdim=True).softmax(0).pow(4).mul(len(said) ** 4)
            )
        tally = self._ties.scatter_add(0, said, weights)
        return said.gather(0, tally.gather(0, said).max(0, keepdim=True).indices)[0]

    def _listen(self, actor: _Actor, inbox: list[_Said]) -> Tensor:
        senders = torch.stack(torch.broadcast_tensors(*(self._seated[name] for name, _, _ in inbox)))[:, None]
        said = torch.stack([answers for _, answers, _ in inbox])
        informed = torch.tensor([turn.informed for turn in inbox])[:, None, None]
        inboxes = Inboxes(senders, informed, said, agreement(said), actor.own, actor.odds, actor.honesty)
        keeps, right, stray, copies = react(actor.traits, inboxes)
        bounds = torch.cat([torch.stack([right, keeps, stray]), copies]).cumsum(0)
        answers = torch.cat([torch.stack([torch.full_like(actor.own, RIGHT), actor.own, actor.stray]), said])
        return answers.gather(0, (bounds[:-1] < actor.luck).sum(0, keepdim=True))[0]
