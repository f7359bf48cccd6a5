"""Spends the next calls where they could change the chosen graph.

The chains are an ensemble, and the behaviour model is a free forward map from each of them to the outcome
of a call not yet made. One Kalman update then says how far that call would move each rival graph's lead.
"""

import random
from collections.abc import Iterator
from typing import NamedTuple

import torch
from torch import Tensor

from agentgraph.graph.topology import DECISION, Topology
from agentgraph.training.planner.appraisal import Appraiser
from agentgraph.training.planner.behaviour import Behaviour
from agentgraph.training.planner.chains import CHAINS
from agentgraph.training.planner.evidence import RIGHT, Hearing
from agentgraph.training.planner.hearings import cost, proposals, screening

NOISE_FLOOR = 0.03
CHEAPEST = 0.1  # calls, as counted for a scripted attack


class Plan(NamedTuple):
    solos: list[int]  # a persona for each further task that it should answer alone
    hearings: list[Hearing]


class Rivals(NamedTuple):
    """The graphs that beat the leader in some posterior draw."""

    leader: Topology
    graphs: list[Topology]
    leads: Tensor  # [chains, G]
    regret: Tensor  # [G]: the leader's expected regret, by the graph that it would lose to

    @classmethod
    def of(cls, appraiser: Appraiser, graphs: list[Topology], leader: Topology) -> "Rivals":
        leads = appraiser.advantages(graphs, leader)
        gain, winner = leads.max(1)
        regret = torch.zeros(len(graphs)).index_add_(0, winner, gain.clamp(min=0)) / CHAINS
        kept = regret.nonzero()[:, 0]
        return cls(leader, [graphs[index] for index in kept], leads[:, kept], regret[kept])


def plan(
    behaviour: Behaviour, appraiser: Appraiser, rivals: Rivals, calls: float, pool: int, draw: random.Random
) -> Plan:
    """The calls that should remove the most regret, from a pool of this many tasks."""
    evidence, cast = behaviour.evidence, behaviour.evidence.cast
    hearings = proposals(evidence, draw)
    due, screened = screening(evidence, hearings, pool)
    taken = {hearing[:2] for hearing in screened}
    hearings = [hearing for hearing in hearings if hearing[:2] not in taken]
    calls -= sum(cost(evidence, hearing._replace(informed=())) for hearing in screened) + sum(
        map(evidence.call_share, due)
    )
    solo, listeners = len(cast.solvers), [hearing.listener for hearing in hearings]

    accuracy = appraiser.persona_accuracy(cast.solvers)
    # Solo answers pair up on the same tasks, so what they measure is a lead over the others.
    level = accuracy @ accuracy.mean(0) / (accuracy.mean(0).sum() + 1e-9)
    outcomes, noise = accuracy - level[:, None], 0.6 * (accuracy * (1 - accuracy)).mean(0)
    if hearings:
        chance = behaviour.listening.chance(torch.tensor(RIGHT), hearings, evidence)
        outcomes = torch.cat([outcomes, chance], dim=1)
        noise = torch.cat([noise, (chance * (1 - chance)).mean(0)])

    # A call can only tell about graphs that use its agent that way. Other correlations are chance.
    pairs = [Topology(graph.edges | rivals.leader.edges) for graph in rivals.graphs]
    speaks = torch.tensor(
        [[node in pair.nodes or node == DECISION for pair in pairs] for node, _ in cast.personas]
    )
    reads = torch.tensor(
        [[any(e.receiver == node for e in pair.edges) for pair in pairs] for node, _ in cast.personas]
    )
    stakes = (
        torch.cat([speaks[cast.solvers], reads[listeners]])
        * rivals.regret
        / ((rivals.leads - rivals.leads.mean(0)).square().mean(0) + 1e-9)
    )

    costs = [*map(evidence.call_share, cast.solvers), *(cost(evidence, hearing) for hearing in hearings)]
    room = [pool - sum(who in record.solo for record in evidence.records) for who in cast.solvers]
    options = _Options(outcomes, noise + NOISE_FLOOR, stakes, torch.tensor(costs).clamp(min=CHEAPEST))
    picks = _pick(options, rivals.leads, torch.tensor(room + [1] * len(hearings)), calls)
    solos = [cast.solvers[index] for index in _paired([i for i in picks if i < solo], room)]
    # A second hearing on one task shows that the listener is short of tasks, so it gets another instead.
    chosen: dict[tuple[int, int], Hearing] = {}
    for hearing in (hearings[i - solo] for i in picks if i >= solo):
        if hearing[:2] in chosen:
            solos.append(hearing.listener)
        chosen.setdefault(hearing[:2], hearing)
    return Plan(due + solos, screened + list(chosen.values()))


def _paired(solos: list[int], room: list[int]) -> Iterator[int]:
    """An answer to a task that nobody else has tried compares with nothing, so the runner-up goes first."""
    room = list(room)
    for index in solos:
        runner_up = min(set(range(len(room))) - {index}, key=room.__getitem__, default=index)
        chosen = runner_up if room[index] < room[runner_up] else index
        room[chosen] -= 1
        yield chosen


class _Options(NamedTuple):
    """E calls that could be made."""

    outcomes: Tensor  # [chains, E]: the chance of a right answer
    noise: Tensor  # [E]: the variance of one answer about that
    stakes: Tensor  # [E, G]: regret removed for each unit of a rival's variance explained
    costs: Tensor  # [E]


def _pick(options: _Options, leads: Tensor, room: Tensor, calls: float) -> list[int]:
    """Greedily, conditioning the ensemble on each pick so that the batch does not ask one thing twice."""
    outcomes, noise, stakes, costs = options
    outcomes, leads = ((x - x.mean(0)) / CHAINS**0.5 for x in (outcomes, leads))
    picks: list[int] = []
    while calls > 0 and room.any():
        variance = outcomes.square().sum(0)
        by_chance = variance.outer(leads.square().sum(0)) / CHAINS
        explained = ((outcomes.T @ leads).square() - 0.9 * by_chance).clamp(min=0)
        value = (explained * stakes).sum(1) / (variance + noise) / costs
        best = int(torch.where(room > 0, value, -1).argmax())
        picks.append(best)
        room[best] -= 1
        calls -= float(costs[best])
        # The square-root Kalman update, which needs no outcome.
        seen, total = outcomes[:, best].clone(), variance[best] + noise[best]
        gain = seen / (total + (total * noise[best]).sqrt())
        outcomes, leads = (x - gain.outer(seen @ x) for x in (outcomes, leads))
    return picks
