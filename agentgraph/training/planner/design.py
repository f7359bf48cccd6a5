"""Spends the next calls where they could change the chosen graph."""

import heapq
import random
from collections.abc import Iterator
from itertools import chain, compress, takewhile
from typing import NamedTuple

from agentgraph.training.planner.appraisal import Appraiser
from agentgraph.training.planner.behaviour import Behaviour
from agentgraph.training.planner.evidence import Hearing
from agentgraph.training.planner.hearings import cost, proposals, screening
from agentgraph.training.planner.offers import CHEAPEST, Offer, hearing_offers, solo_offers
from agentgraph.training.planner.rivals import Rivals

PROMISING = 0.8  # of the best agent's accuracy, in some chain


class Plan(NamedTuple):
    solos: list[int]  # a persona for each further task that it should answer alone
    hearings: list[Hearing]


def plan(
    behaviour: Behaviour, appraiser: Appraiser, rivals: Rivals, calls: float, pool: int, draw: random.Random
) -> Plan:
    """What every agent is due, then the calls that should remove most regret, from so many tasks."""
    evidence, solvers = behaviour.evidence, behaviour.evidence.cast.solvers
    accuracy = appraiser.persona_accuracy(solvers)
    promising = list(compress(solvers, accuracy.amax(0) >= PROMISING * accuracy.mean(0).max()))
    proposed = proposals(evidence, behaviour.solo.likeliest().tolist(), draw)
    due, hearings = screening(evidence, proposed, promising, pool)
    calls -= sum(map(evidence.call_share, due))
    calls -= sum(cost(evidence, hearing._replace(informed=())) for hearing in hearings)

    taken = {hearing[:2] for hearing in hearings}
    proposed = [hearing for hearing in proposed if hearing[:2] not in taken]
    room = {who: pool - sum(who in record.solo for record in evidence.records) for who in solvers}
    offers = heapq.merge(
        *solo_offers(evidence, appraiser, rivals, room),
        *hearing_offers(behaviour, appraiser, rivals, proposed),
        key=lambda offer: -offer.value,
    )
    # Once the model sees no use in any call, only a behaviour that it does not expect could matter.
    at_random = (Offer(0, max(cost(evidence, h), CHEAPEST), h) for h in draw.sample(proposed, len(proposed)))
    solos = []
    for _, price, call in chain(takewhile(lambda offer: offer.value > 0, offers), at_random):
        if calls <= 0:
            break
        if isinstance(call, int):
            solos.append(call)
        elif call[:2] in taken:
            continue
        else:
            hearings.append(call)
            taken.add(call[:2])
        calls -= price
    return Plan([*due, *_paired(solos, room)], hearings)


def _paired(solos: list[int], room: dict[int, int]) -> Iterator[int]:
    """An answer to a task that nobody else has tried compares with nothing, so the runner-up goes first."""
    room = dict(room)
    for who in solos:
        runner_up = min(room.keys() - {who}, key=room.__getitem__, default=who)
        chosen = runner_up if room[who] < room[runner_up] else who
        room[chosen] -= 1
        yield chosen
