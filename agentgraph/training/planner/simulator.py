"""Runs any graph on imagined tasks, under every posterior draw at once."""

from copy import copy
from typing import NamedTuple, Self

import torch
from torch import Tensor

from agentgraph.graph.topology import Topology
from agentgraph.team.agent import Agent
from agentgraph.team.executor import Slot, reads
from agentgraph.team.vote import Delegate
from agentgraph.training.planner.chains import CHAINS
from agentgraph.training.planner.evidence import NONE, RIGHT, UNSEEN, Evidence
from agentgraph.training.planner.reaction import Inboxes, Traits, agreement, react
from agentgraph.training.planner.solo import SoloModel

MEMORY = 2**25  # simulated answers kept for reuse


class Cases(NamedTuple):
    """Q tasks for each chain."""

    tasks: Tensor  # [chains, Q]: the recorded task that each is modelled on
    placements: Tensor  # [Q]
    recorded: Tensor  # [chains, 1]: whether solo answers are the recorded ones, where there are any
    shares: Tensor  # [chains, T]: the chances with which the recorded tasks were picked


class _Actor(NamedTuple):
    """One agent across the cases. Its luck is its own in every graph, so graphs compare closely."""

    traits: Traits
    own: Tensor
    odds: Tensor
    honesty: Tensor
    stray: Tensor
    luck: Tensor


class _Said(NamedTuple):
    node: str
    answers: Tensor
    informed: bool
    expected: Tensor | None = None  # a listener's score without the noise of its luck


class Simulator:
    def __init__(
        self,
        evidence: Evidence,
        solo_model: SoloModel,
        traits: Traits,
        cases: Cases,
        generator: torch.Generator,
    ):
        self.cast, self.cases, self._solo = evidence.cast, cases, solo_model
        self.team = self.cast.team
        self._credit = evidence.credit_table()
        self._rows = cases.tasks * self._credit.shape[1]
        self._seated = {
            node: who[:1] if len(who.unique()) == 1 else who[cases.placements]
            for node, who in self.cast.seated.items()
        }
        self._table, options = evidence.solo_table(), evidence.options()[cases.tasks]
        solo, rarity = solo_model.traits, solo_model.rarity[cases.tasks]
        ease, lure = solo_model.ease.gather(1, cases.tasks), solo_model.lure.gather(1, cases.tasks)
        self._actors: dict[str, _Actor] = {}
        for name, node in self.team.nodes.items():
            if isinstance(node, Agent) and node.answers:
                who, dice = self._seated[name], torch.rand(8, *ease.shape, generator=generator)
                alone, seen = solo.pick(who), self._table[cases.tasks, who]
                odds = alone.odds(ease, rarity)
                imagined = alone.answer(odds, lure, options, dice)
                own = torch.where(cases.recorded & (seen != UNSEEN), seen, imagined)
                stray = alone.miss(lure, options, dice[4:])
                self._actors[name] = _Actor(traits.pick(who), own, odds, alone.honesty, stray, dice[7])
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
                self._said.append(self._speak(slot[0], inbox))
            turns[slot] = last = self._turns[key]
        said = self._said[last]
        return self._score(said.answers) if said.expected is None else said.expected

    def solo_scores(self, node: str) -> Tensor:
        return self._score(self._speak(node, []).answers)

    def persona_accuracy(self, who: int) -> Tensor:
        """Its expected solo score [chains], free of the noise that the simulated graphs share."""
        solo, tasks = self._solo, torch.arange(len(self._table))
        traits, seen = solo.traits.pick(torch.tensor([who])), self._table[:, who]
        knows = traits.knows(traits.odds(solo.ease, solo.rarity))
        imagined = knows + (1 - knows) * self._credit[tasks, solo.lure]
        scores = torch.where(self.cases.recorded & (seen != UNSEEN), self._credit[tasks, seen], imagined)
        return (scores * self.cases.shares).sum(1)

    def slopes(self, scores: Tensor, who: int) -> Tensor:
        """How fast each mean of these scores [G, chains · Q] rises with a persona's solo accuracy."""
        node = self.cast.node(who)
        actor, plays = self._actors[node], (self._seated[node] == who).float()
        luck = (plays * ((actor.own == RIGHT).float() - actor.honesty * actor.odds.sigmoid())).flatten()
        return plays.mean() * scores @ luck / (luck @ luck + 1e-9)

    def isolate(self, listener: str) -> Self:
        """The same cases for every chain, so that chains differ only in how this node listens."""
        cases = torch.arange(self.cases.tasks.shape[1])

        def shared(x: Tensor) -> Tensor:
            return x[..., cases % CHAINS, cases % x.shape[-1]].unsqueeze(-2)

        def spread(x: Tensor) -> Tensor:
            return shared(x).expand(x.shape[:-1] + cases.shape)

        twin = copy(self)
        twin._rows, twin._ties, twin._turns, twin._said = spread(self._rows), spread(self._ties), {}, []
        twin._actors = {
            name: _Actor(traits if name == listener else Traits(*map(shared, traits)), *map(spread, fate))
            for name, (traits, *fate) in self._actors.items()
        }
        return twin

    def _score(self, answers: Tensor) -> Tensor:
        return self._credit.take(self._rows + answers)

    def _speak(self, name: str, inbox: list[_Said]) -> _Said:
        node = self.team.nodes[name]
        if name in self._actors:
            return self._listen(name, inbox) if inbox else _Said(name, self._actors[name].own, False)
        if not inbox or not node.answers:
            return _Said(name, torch.full_like(self.cases.tasks, NONE), bool(inbox))
        if len(inbox) == 1 or isinstance(node, Delegate):
            return inbox[0]._replace(node=name, informed=True)
        return _Said(name, self._vote(name, torch.stack([turn.answers for turn in inbox])), True)

    def _vote(self, name: str, said: Tensor) -> Tensor:
        weights = (said != NONE).float()
        if name in self.team.learners:
            # A stand-in for any learner: a vote weighted by accuracy, as sharply as a fit would.
            weights *= (
                (said == RIGHT).float().mean((1, 2), keepdim=True).softmax(0).pow(4).mul(len(said) ** 4)
            )
        tally = self._ties.scatter_add(0, said, weights)
        return said.gather(0, tally.gather(0, said).max(0, keepdim=True).indices)[0]

    def _listen(self, name: str, inbox: list[_Said]) -> _Said:
        actor = self._actors[name]
        senders = torch.stack(torch.broadcast_tensors(*(self._seated[turn.node] for turn in inbox)))[:, None]
        said = torch.stack([turn.answers for turn in inbox])
        informed = torch.tensor([turn.informed for turn in inbox])[:, None, None]
        alike = (said == actor.stray).float()
        inboxes = Inboxes(
            senders, informed, said, agreement(said), alike, actor.own, actor.odds, actor.honesty
        )
        keeps, right, stray, copies = react(actor.traits, inboxes)
        chances = torch.cat([torch.stack([right, keeps, stray]), copies])
        answers = torch.cat([torch.stack([torch.full_like(actor.own, RIGHT), actor.own, actor.stray]), said])
        drawn = answers.gather(0, (chances[:-1].cumsum(0) < actor.luck).sum(0, keepdim=True))[0]
        return _Said(name, drawn, True, (chances * self._score(answers)).sum(0))
