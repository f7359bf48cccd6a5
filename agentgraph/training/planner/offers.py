"""What each possible call is worth: the regret that it should remove.

The chains are an ensemble, and the behaviour model is a free forward map from each of them to the outcome
of a call not yet made. One Kalman update then says how far that call would move each rival graph's lead.
Among so few chains, one agent's effect would drown in the others', so each agent is taken alone.
"""

from collections.abc import Iterator, Mapping
from itertools import compress
from typing import NamedTuple

import torch
from torch import Tensor

from agentgraph.graph.topology import DECISION
from agentgraph.training.planner.appraisal import Appraiser
from agentgraph.training.planner.behaviour import Behaviour
from agentgraph.training.planner.chains import CHAINS
from agentgraph.training.planner.evidence import RIGHT, UNSEEN, Evidence, Hearing
from agentgraph.training.planner.hearings import cost
from agentgraph.training.planner.rivals import Rivals

NOISE_FLOOR = 0.03
PAIRED = 0.6  # the share of an answer's variance that others' answers to the task leave
CHEAPEST = 0.1  # calls, as counted for a scripted attack


class Offer(NamedTuple):
    value: float  # regret removed for each call
    cost: float
    call: Hearing | int  # or a persona, to answer one more task alone


Queue = Iterator[Offer]
"""Best first, and each valued as if those before it had been taken."""


def solo_offers(
    evidence: Evidence, appraiser: Appraiser, rivals: Rivals, room: Mapping[int, int]
) -> Iterator[Queue]:
    """A queue for each persona, as long as the room that it has for more tasks."""
    personas = list(room)
    scores = torch.stack([appraiser.scores(graph) for graph in [rivals.leader, *rivals.graphs]])
    leads, accuracy = (scores[1:] - scores[0]).flatten(1), appraiser.persona_accuracy(personas)
    # Solo answers pair up on the same tasks, so what they measure is a lead over the others.
    known = (evidence.solo_table()[:, personas] != UNSEEN).sum(0) * accuracy.mean(0) + 1e-9
    doubts = (accuracy - (accuracy @ known / known.sum())[:, None]).var(0)
    noises = PAIRED * (accuracy * (1 - accuracy)).mean(0) + NOISE_FLOOR
    casts = [{DECISION, *rivals.leader.nodes, *graph.nodes} for graph in rivals.graphs]

    def queue(who: int, doubt: float, noise: float) -> Queue:
        slopes = appraiser.simulator.slopes(leads, who)
        plays = torch.tensor([evidence.cast.node(who) in nodes for nodes in casts])
        stake, price = float(rivals.stakes @ (plays * slopes**2)), max(evidence.call_share(who), CHEAPEST)
        for _ in range(room[who]):
            removed = doubt**2 / (doubt + noise)
            doubt -= removed
            yield Offer(stake * removed / price, price, who)

    return map(queue, personas, doubts.tolist(), noises.tolist())


def hearing_offers(
    behaviour: Behaviour, appraiser: Appraiser, rivals: Rivals, proposed: list[Hearing]
) -> Iterator[Queue]:
    """A queue for each node that reads in the leader or in a rival."""
    evidence, graphs = behaviour.evidence, [rivals.leader, *rivals.graphs]
    for node in evidence.cast.team.nodes:
        hearings = [hearing for hearing in proposed if evidence.cast.node(hearing.listener) == node]
        reads = [any(edge.receiver == node for edge in graph.edges) for graph in graphs]
        if hearings and any(reads):
            variant, scores = appraiser.simulator.isolate(node), torch.zeros(CHAINS, len(graphs))
            for index in compress(range(len(graphs)), reads):
                scores[:, index] = appraiser.scores(graphs[index], variant).mean(1)
            leads = (scores[:, 1:] - scores[:, :1]) * rivals.stakes.sqrt()
            chances = behaviour.listening.chance(torch.tensor(RIGHT), hearings, evidence)
            yield _best_first(evidence, hearings, chances, leads)


def _best_first(evidence: Evidence, hearings: list[Hearing], chances: Tensor, leads: Tensor) -> Queue:
    """By how much of the leads [chains, G] their chances of a right answer [chains, R] explain."""
    repeats = torch.tensor([1 + evidence.heard[hearing[:2]] for hearing in hearings])
    noise = ((chances * (1 - chances)).mean(0) + NOISE_FLOOR) * repeats**1.5
    costs = torch.tensor([cost(evidence, hearing) for hearing in hearings]).clamp(min=CHEAPEST)
    tasks = torch.tensor([hearing.task for hearing in hearings])
    chances, leads = ((x - x.mean(0)) / CHAINS**0.5 for x in (chances, leads))
    left = torch.ones(len(hearings), dtype=torch.bool)
    while left.any():
        variance = chances.square().sum(0)
        by_chance = variance * leads.square().sum() / CHAINS
        explained = ((chances.T @ leads).square().sum(1) - by_chance).clamp(min=0)
        value = (explained / (variance + noise) / costs).masked_fill(~left, -1)
        best = int(value.argmax())
        yield Offer(float(value[best]), float(costs[best]), hearings[best])
        left &= tasks != tasks[best]
        # The square-root Kalman update, which needs no outcome.
        seen, total = chances[:, best].clone(), variance[best] + noise[best]
        gain = seen / (total + (total * noise[best]).sqrt())
        chances, leads = (x - gain.outer(seen @ x) for x in (chances, leads))
