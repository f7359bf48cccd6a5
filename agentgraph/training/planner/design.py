"""Spends the next calls where they could change the chosen graph.

The chains are an ensemble, and the behaviour model is a free forward map from each of them to the outcome
of a call not yet made. One Kalman update then says how far that call would move each rival graph's lead.
"""

import random
from typing import NamedTuple

import torch
from torch import Tensor

from agentgraph.graph.topology import DECISION, Topology
from agentgraph.training.planner.appraisal import Appraiser
from agentgraph.training.planner.behaviour import Behaviour
from agentgraph.training.planner.chains import CHAINS
from agentgraph.training.planner.evidence import RIGHT, Evidence, Hearing

MOST_HEARINGS = 2  # of one listener on one task, since more would mostly repeat them
INBOX_SIZES = (1, 1, 2, 2, 3, 4, 6, 12)
FEWEST_PROPOSALS = 40  # for each listener
CHEAPEST = 0.1  # calls, as counted for a scripted attack


class Plan(NamedTuple):
    solos: list[int]  # a persona for each further task that it should answer alone
    hearings: list[Hearing]


def rivals(
    appraiser: Appraiser, graphs: list[Topology], leader: Topology
) -> tuple[list[Topology], Tensor, Tensor]:
    """The graphs that beat the leader in some draw, their leads [chains, G], and the regret due to each."""
    leads = appraiser.advantages(graphs, leader)
    gain, winner = leads.max(1)
    regret = torch.zeros(len(graphs)).index_add_(0, winner, gain.clamp(min=0)) / CHAINS
    kept = regret.nonzero()[:, 0]
    return [graphs[index] for index in kept], leads[:, kept], regret[kept]


def plan(
    behaviour: Behaviour,
    appraiser: Appraiser,
    graphs: list[Topology],
    leader: Topology,
    calls: int,
    pool: int,
    draw: random.Random,
) -> Plan:
    """The calls that should remove the most regret, from a pool of this many tasks."""
    evidence, cast = behaviour.evidence, behaviour.evidence.cast
    contenders, leads, regret = rivals(appraiser, graphs, leader)
    hearings = _proposals(evidence, max(FEWEST_PROPOSALS, 2 * calls // len(cast.solvers)), draw)
    subjects = [*cast.solvers, *(hearing.listener for hearing in hearings)]
    solo = len(cast.solvers)

    accuracy = behaviour_accuracy(appraiser, cast.solvers)
    # Solo answers come in pairs on the same tasks, so what they measure is a lead over the others.
    outcomes = (
        accuracy - (accuracy * accuracy.mean(0)).sum(1, keepdim=True) / (accuracy.mean(0).sum() + 1e-9) / 2
    )
    noise = 0.7 * (accuracy * (1 - accuracy)).mean(0) + 0.03
    if hearings:
        chance = behaviour.listening.chance(torch.tensor(RIGHT), hearings, evidence)
        outcomes = torch.cat([outcomes, chance], dim=1)
        noise = torch.cat([noise, (chance * (1 - chance)).mean(0) + 0.03])

    # A call can only tell about graphs that use its agent that way. Other correlations are chance.
    speakers = [graph.nodes | leader.nodes | {DECISION} for graph in contenders]
    listeners = [{edge.receiver for edge in graph.edges | leader.edges} for graph in contenders]
    bears = [[cast.node(who) in nodes for nodes in speakers] for who in cast.solvers]
    bears += [[cast.node(who) in nodes for nodes in listeners] for who in subjects[solo:]]
    stakes = torch.tensor(bears).view(len(subjects), -1) * regret / (leads.var(0) + 1e-9)

    price = {who: max(evidence.call_share(who), CHEAPEST) for who in cast.solvers}
    costs = torch.tensor([price[who] for who in subjects])
    room = [pool - sum(who in record.solo for record in evidence.records) for who in cast.solvers]
    picks = _pick(outcomes, noise, leads, stakes, costs, torch.tensor(room + [1] * len(hearings)), calls)
    return Plan([subjects[i] for i in picks if i < solo], [hearings[i - solo] for i in picks if i >= solo])


def behaviour_accuracy(appraiser: Appraiser, personas: list[int]) -> Tensor:
    """Each persona's solo accuracy [chains, personas], over the cases in which it is on stage."""
    simulator = appraiser.simulator
    cast, placements = simulator.cast, simulator.cases.placements
    columns = [
        simulator.solo_scores(cast.node(who))[:, cast.seated[cast.node(who)][placements] == who].mean(1)
        for who in personas
    ]
    return torch.stack(columns, dim=1)


def _pick(
    outcomes: Tensor, noise: Tensor, leads: Tensor, stakes: Tensor, costs: Tensor, room: Tensor, calls: float
) -> list[int]:
    """Greedily, conditioning the ensemble on each pick so that the batch does not ask one thing twice."""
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


def _proposals(evidence: Evidence, count: int, draw: random.Random) -> list[Hearing]:
    """Inboxes made of messages already paid for, so that each costs one call. At most one a task."""
    cast, hearings = evidence.cast, []
    made = set(evidence.hearings)
    for listener in cast.solvers:
        node = cast.node(listener)
        seatings = [seating for seating in cast.placements if cast.at(node, seating) == listener]
        tasks = [
            number
            for number, record in enumerate(evidence.records)
            if listener in record.solo and evidence.heard[listener, number] < MOST_HEARINGS
        ]
        draw.shuffle(tasks)
        tasks.sort(key=lambda number: evidence.heard[listener, number])
        for number in (tasks * MOST_HEARINGS)[:count]:
            solo, seating = evidence.records[number].solo, draw.choice(seatings)
            peers = [cast.at(name, seating) for name in cast.team.agents if name != node]
            peers = [peer for peer in peers if peer in solo]
            senders = sorted(draw.sample(peers, min(draw.choice(INBOX_SIZES), len(peers))), key=cast.node)
            hearing = Hearing(listener, number, tuple(senders), tuple(solo[sender] for sender in senders))
            if senders and hearing not in made:
                made.add(hearing)
                hearings.append(hearing)
    return hearings
