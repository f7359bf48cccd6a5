"""Inboxes that could be shown to an agent, to see what it makes of them."""

import random
from collections import Counter
from collections.abc import Iterator
from math import log2

from agentgraph.team.attack import Seating
from agentgraph.training.planner.cast import Cast
from agentgraph.training.planner.evidence import NONE, RIGHT, WRONG, Evidence, Hearing

MOST_HEARINGS = 2  # of one listener on one task, since more would mostly repeat them
WIDEST = 12
INBOX_SIZES = (1, 1, 2, 2, 2, 3, 4, 6, WIDEST, WIDEST)
FEWEST_PROPOSALS = 48  # for each listener
SCREENINGS = 3.2  # more hearings for each listener whenever the evidence doubles
RELAYS_FROM = 4.5  # doublings, after which agents are also shown what others say once they have read someone
RELAYED_TASKS, RELAYED_SHARE = 4, 0.15  # in each batch, and of proposals
CONTRADICTIONS = 6  # in each batch
SCREENED_TASKS = 3  # tasks that every agent answers alone, likewise
FULLY_SCREENED = 12  # agents. A larger team shares as much screening, or no calls would be left to rank it
EVEN_SHARE = 0.4  # of the promising agents' mean number of answers, which each of them is due


def proposals(evidence: Evidence, guesses: list[list[int]], draw: random.Random) -> list[Hearing]:
    """Random inboxes, most of them made of messages that are already paid for. The rest are guessed."""
    cast, hearings = evidence.cast, dict[Hearing, None]()
    count = FEWEST_PROPOSALS + evidence.size // (2 * len(cast.solvers))
    for listener in cast.solvers:
        node = cast.node(listener)
        seatings = [seating for seating in cast.placements if cast.at(node, seating) == listener]
        for number in (draw.choice(kind) for kind in _open_tasks(evidence, listener) for _ in range(count)):
            solo, seating = evidence.records[number].solo, draw.choice(seatings)
            peers = cast.writers(listener, seating)
            if draw.random() < 0.6:
                peers = [peer for peer in peers if peer in solo]
            senders = sorted(draw.sample(peers, min(draw.choice(INBOX_SIZES), len(peers))), key=cast.node)
            said = tuple(
                solo.get(who, guesses[number][who] if who in cast.solvers else NONE) for who in senders
            )
            hearing = Hearing(listener, number, tuple(senders), said)
            if listener not in solo:
                hearing = hearing._replace(guess=guesses[number][listener])
            if evidence.relayed and senders and draw.random() < RELAYED_SHARE:
                hearing = _primed(cast, hearing, draw.choice(peers), seating)
            hearings[hearing] = None
    made = set(evidence.hearings)
    return [hearing for hearing in hearings if hearing.senders and hearing not in made]


def _open_tasks(evidence: Evidence, listener: int) -> list[list[int]]:
    """Tasks that it has answered alone and may hear more of, and untried ones that another got right."""
    tried, untried = [], []
    for number, record in enumerate(evidence.records):
        if listener in record.solo:
            tried += [number] * (MOST_HEARINGS - evidence.heard[listener, number])
        elif RIGHT in record.solo.values():
            untried.append(number)
    return [numbers for numbers in (tried, untried) if numbers]


def cost(evidence: Evidence, hearing: Hearing) -> float:
    """In calls, with the solo answers of those who have yet to answer this task."""
    unheard = {hearing.listener, *hearing.senders} - evidence.records[hearing.task].solo.keys()
    return sum(map(evidence.call_share, (hearing.listener, *unheard))) + sum(hearing.informed)


def screening(
    evidence: Evidence, proposed: list[Hearing], promising: list[int], pool: int
) -> tuple[list[int], list[Hearing]]:
    """Solo answers and hearings that every agent is due, whatever the chains think of it.

    A rare talent is worth far more than these cost, and a few unlucky tasks can hide it from all chains.
    The hearings are on tasks that the listener got wrong. By turns they show it everyone, in case some
    message helps, and a short inbox with the right answer in it, in case it can check.
    """
    cast, records = evidence.cast, evidence.records
    doublings = log2(max(1, evidence.size / len(cast.solvers) / 4))
    depth = doublings * min(1, FULLY_SCREENED / len(cast.solvers))
    answered = Counter(who for record in records for who in record.solo)
    floor = min(pool, 6 + int(SCREENED_TASKS * depth))
    share = int(EVEN_SHARE * sum(answered[who] for who in promising) / len(promising))
    solos = [
        who for who in cast.solvers for _ in range(answered[who], max(floor, share * (who in promising)))
    ]

    def wide(hearing: Hearing) -> float:
        return len(hearing.senders) * (1 - hearing.said.count(RIGHT) / len(hearing.said) / 2)

    def short(hearing: Hearing) -> float:
        return (hearing.said.count(RIGHT) == 1) * {1: 0.5, 2: 1, 3: 0.7}.get(len(hearing.said), 0.3)

    chosen: list[Hearing] = []
    for who in cast.solvers:
        missed = {number for number, record in enumerate(records) if record.solo.get(who, RIGHT) != RIGHT}
        done = evidence.screened[who]
        options = [h for h in proposed if h.listener == who and h.task in missed and h.primer is None]
        for turn in range(done, int(SCREENINGS * depth)):
            promise = short if turn % 2 else wide
            if options:
                best = max(
                    options,
                    key=lambda h: promise(h) / (1 + evidence.heard[h[:2]]) / max(cost(evidence, h), 1),
                )
                options = [hearing for hearing in options if hearing.task != best.task]
                chosen.append(best)
    evidence.screened.update(hearing.listener for hearing in chosen)
    chosen += _contradictions(evidence, proposed)
    if doublings > RELAYS_FROM:
        last = min(evidence.relayed + RELAYED_TASKS, int(SCREENINGS * depth), len(records))
        chosen += [
            hearing for number in range(evidence.relayed, last) for hearing in _relays(evidence, number)
        ]
        evidence.relayed = last
    return solos, chosen


def _contradictions(evidence: Evidence, proposed: list[Hearing]) -> list[Hearing]:
    """A judge that is right, facing only wrong answers. Whether it holds is the sharpest test of checking."""
    cast, records = evidence.cast, evidence.records
    tested = {h[:2] for h in evidence.hearings if h.said and min(h.said) >= WRONG}
    found = {
        h[:2]: h
        for h in proposed
        if cast.judges[h.listener] and records[h.task].solo.get(h.listener) == RIGHT and h[:2] not in tested
        if min(h.said) >= WRONG and h.primer is None and cost(evidence, h) <= 1
    }
    return list(found.values())[:CONTRADICTIONS]


def _relays(evidence: Evidence, number: int) -> Iterator[Hearing]:
    """One agent writes to all the others, and each who was wrong alone then reads them all."""
    cast, solo = evidence.cast, evidence.records[number].solo
    seating = cast.placements[number % len(cast.placements)]
    staged = [cast.at(name, seating) for name in sorted(cast.team.agents)]
    primer = staged[number % len(staged)]
    for who in staged:
        senders = tuple(cast.writers(who, seating)[:WIDEST])
        if senders and who in cast.solvers and who != primer and solo.get(who, RIGHT) != RIGHT:
            yield _primed(cast, Hearing(who, number, senders), primer, seating)


def _primed(cast: Cast, hearing: Hearing, primer: int, seating: Seating) -> Hearing:
    informed = tuple(primer in cast.writers(who, seating) for who in hearing.senders)
    return hearing._replace(informed=informed, primer=primer)
