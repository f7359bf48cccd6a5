"""Finds the programs that might be best, without making a call."""

import random
from collections.abc import Callable, Iterator, Sequence

import numpy as np

from agentgraph.graph.program import Program
from agentgraph.graph.programs import ProgramSpace
from agentgraph.graph.topology import DECISION, Edge, Topology
from agentgraph.training.objective import talk
from agentgraph.training.planner.ancestry import leading_to
from agentgraph.training.planner.behaviour import Behaviour
from agentgraph.training.planner.posterior import Posterior

MOST_MOVES, PASSES = 36, 3  # of a climb
NEAR = 0.05  # to the best, or no climb is worth starting
WIDEST = 8  # senders in a sketched inbox
LIKELY, LONG_SHOTS = 20, 24
MOTIFS = 6  # the likeliest, which are sketched
MOST_CHOICES = 300  # programs that differ only on their menus

Utility = Callable[[Sequence[Program]], np.ndarray]


def climb(space: ProgramSpace, start: Program, utility: Utility, draw: random.Random) -> Program:
    """Tries many moves, then makes the promising ones in turn for as long as each still helps."""
    best, top = start, utility([start])[0]
    for _ in range(PASSES):
        before = best
        tried = [
            (m, graph)
            for m in _nearest(space, best.topology, draw)
            for graph in space.moved(best.topology, [m])
        ]
        values = utility([best.along(graph) for _, graph in tried]) if tried else np.zeros(0)
        for index in np.argsort(-values, kind="stable")[: int(np.sum(values > top))]:
            for graph in space.moved(best.topology, [tried[index][0]]):
                if (value := utility([best.along(graph)])[0]) > top + 0.001 * (
                    len(graph) >= len(best.topology)
                ):
                    best, top = best.along(graph), value
        if best == before:
            break
    return best


def candidates(
    space: ProgramSpace, posterior: Posterior, kept: Sequence[Program], draw: random.Random
) -> list[Program]:
    """Those kept, those that lead on average, and those that lead far in some draw. `kept[0]` leads now."""
    leader = kept[0].along(kept[0].topology)
    sketched = _sketches(space, posterior.simulator.behaviour) if posterior.simulator else ()
    programs = list(dict.fromkeys([leader, *(leader.along(g) for g in sketched if g.senders(DECISION))]))
    ranked = [programs[index] for index in np.argsort(posterior.utility(programs), kind="stable")]
    # Votes and conversations lie on separate hills, so climb from the best of each.
    starts = {conversation(posterior, program): program for program in ranked}
    top = posterior.utility(ranked[-1:])[0]
    hills = [start for start in (*starts.values(), leader) if posterior.utility([start])[0] > top - NEAR]
    peaks = [climb(space, start, posterior.utility, draw) for start in dict.fromkeys(hills)]
    best = peaks[int(posterior.utility(peaks).argmax())]
    near = space.moved(best.topology, _nearest(space, best.topology, draw))
    tried = [program for program in posterior.observations.scores if not program.escalation]
    programs = list(dict.fromkeys([best, *programs, *map(best.along, near), *tried]))
    utility, draws = posterior.utility(programs), posterior.draws(programs) - posterior.penalties(programs)
    hopes = ((draws - draws[:, :1]).clip(min=0) ** 2).mean(0)
    chosen = [*np.argsort(-utility, kind="stable")[:LIKELY], *np.argsort(-hopes, kind="stable")[:LONG_SHOTS]]
    plain = [starts[False]] if False in starts else []
    alone = [program for program in programs if len(program.topology) == 1]
    found = [*kept, *peaks, *plain, *(programs[index] for index in chosen), *alone]
    found += _rechosen(space, [best, *tried], draw)
    return [program for program in dict.fromkeys(found) if program.topology.senders(DECISION)]


def conversation(posterior: Posterior, program: Program) -> bool:
    """Whether any member reads another that it need not."""
    seen = posterior.observations
    optional = set(talk(seen.team, program)) - seen.space.required
    return any(edge.receiver in seen.team.agents for edge in optional)


def _nearest(space: ProgramSpace, topology: Topology, draw: random.Random) -> list[list[Edge]]:
    """Some of the moves: first those that remove an edge or add one into a node that already reads."""
    readers, moves = {edge.receiver for edge in topology.edges}, space.moves(topology)
    draw.shuffle(moves)
    return sorted(moves, key=lambda move: len(move) > 1 or move[0].receiver not in readers)[:MOST_MOVES]


def _rechosen(space: ProgramSpace, starts: Sequence[Program], draw: random.Random) -> list[Program]:
    """Outwards from the first start, one menu at a time: every combination, where there are few enough."""
    if not space.menus:
        return []
    found = dict.fromkeys([starts[0], *space.rechosen(starts[0]), *starts[-MOST_CHOICES // 2 :]])
    wider = list(dict.fromkeys(other for program in found for other in space.rechosen(program)))
    return list(dict.fromkeys([*found, *draw.sample(wider, len(wider))]))[: max(MOST_CHOICES, len(found))]


def _sketches(space: ProgramSpace, behaviour: Behaviour) -> Iterator[Topology]:
    """Graphs that would be best if some plausible story held, though no small step leads to them."""
    roster, team, through = behaviour.roster, behaviour.roster.team, space.funnel
    accuracy = {n: float(behaviour.accuracy[who].mean()) for n, who in roster.seated.items() if n != DECISION}
    ranked = sorted(accuracy, key=lambda name: -accuracy[name])
    able = [name for name in ranked if accuracy[name] >= 0.4 * accuracy[ranked[0]]]
    combiners = [name for name in team.names if name not in team.agents]
    checking = behaviour.listening.manner.checking.mean(0)
    checkers = sorted(ranked, key=lambda name: -checking[roster.seated[name]].mean())

    yield from (through(ranked[:count]) for count in range(len(ranked) + 1) if count < 12 or count % 2)
    yield from (through([name]) for name in ranked)
    for name in (*checkers[:WIDEST], *combiners):
        peers = [peer for peer in able if peer != name]
        yield from (through(peers[:count], name) for count in (2, 4, WIDEST))
        if len(roster.placements) > 1:  # a listener in a vote, which survives a fault in its own seat
            yield from (
                space.graphs.conform([*through(peers[:4], name), *through(peers[:k])]) for k in (2, 4)
            )
    likely = [
        (mass, own.listener, motif) for own in behaviour.motifs for mass, motif in own.likeliest(MOTIFS)
    ]
    for _, name, motif in sorted(likely, key=lambda entry: -entry[0])[:MOTIFS]:
        graph = leading_to(space.graphs, name, motif).without(*[DECISION] * (name != DECISION))
        yield space.graphs.trim(space.graphs.conform([*graph, *through([], name)]))
