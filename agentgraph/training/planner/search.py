"""Looks for the best graph in the simulator."""

import random
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence

from agentgraph.graph.space import GraphSpace
from agentgraph.graph.topology import DECISION, Edge, Topology
from agentgraph.team.team import Team
from agentgraph.team.vote import Spokesman
from agentgraph.training.planner.appraisal import Appraiser
from agentgraph.training.planner.cast import Cast
from agentgraph.training.planner.listening import Traits

MOST_MOVES = 60  # tried in one pass of a climb
MOST_PASSES = 4
LEAST_GAIN = 0.001
WIDEST = 8  # senders in a sketched inbox


def sketches(appraiser: Appraiser, cast: Cast, traits: Traits) -> list[Topology]:
    """Graphs that would be best if some plausible story held, though no small step leads to them."""
    team, space = appraiser.team, appraiser.problem.space
    accuracy = {name: float(draws.mean()) for name, draws in appraiser.solo_accuracy().items()}
    ranked = sorted(accuracy, key=lambda name: -accuracy[name])
    able = [name for name in ranked if accuracy[name] >= 0.4 * accuracy[ranked[0]]]
    quiet = [name for name in team.agents if name not in accuracy]
    combiners = [name for name in team.names if name not in team.agents]

    def through(senders: Sequence[str], *path: str) -> Topology:
        return funnel(team, space, senders, *path)

    graphs = [through(ranked[:count]) for count in range(1, len(ranked) + 1) if count < 12 or count % 2]
    graphs += [through([name]) for name in ranked[:WIDEST]]
    graphs += [through([*able[:WIDEST], *quiet])]
    for name in (*ranked, *combiners):
        peers = [peer for peer in able if peer != name]
        graphs += [through(peers[:count], name) for count in (2, 4, WIDEST)]
        for source in _likely_sources(cast, traits, name):
            graphs += [through([source], name)]
        graphs += [through(peers[:WIDEST], combiner, name) for combiner in combiners if combiner != name]
    graphs += [through(able, combiner) for combiner in combiners]
    return list(dict.fromkeys(graph for graph in graphs if graph.senders(DECISION)))


def funnel(team: Team, space: GraphSpace, senders: Sequence[str], *path: str) -> Topology:
    """The senders all write to the first node of the path, which leads on to the decision."""
    speaker = [team.decision.speaker] if isinstance(team.decision, Spokesman) else []
    stops = list(dict.fromkeys([*path, *speaker, DECISION]))
    edges = [Edge(sender, stops[0]) for sender in senders if sender != stops[0]]
    return space.trim(space.conform([*map(Edge, stops, stops[1:]), *edges]))


def _likely_sources(cast: Cast, traits: Traits, listener: str) -> list[str]:
    who = cast.seated[listener].unique()
    helpers = traits.sources[..., who][traits.lifts[..., who] > 0].tolist()
    counts = Counter(node for node in map(cast.node, helpers) if node != listener)
    return [node for node, _ in counts.most_common(3)]


def moves(space: GraphSpace, topology: Topology) -> list[list[Edge]]:
    """Small changes, each a list of edges to toggle."""
    live = {node for node, _ in topology.live(space.rounds)} | {DECISION}
    single = [[edge] for edge in space.free if edge.receiver in live]
    idle = [node for node in space.nodes if node not in live]
    swaps = [[edge, edge._replace(sender=node)] for edge in topology for node in idle]
    drops = [[edge for edge in topology if edge.sender == node] for node in sorted(topology.nodes)]
    return [*single, *(move for move in drops if len(move) > 1), *swaps]


def changed(space: GraphSpace, topology: Topology, changes: Iterable[list[Edge]]) -> Iterator[Topology]:
    """The valid graphs among those that these moves lead to."""
    for move in changes:
        graph = topology.toggled(*move)
        if graph.senders(DECISION) and space.allows(graph):
            yield space.trim(graph)


def climb(
    space: GraphSpace, start: Topology, utility: Callable[[Topology], float], draw: random.Random
) -> Topology:
    """Tries many moves, then makes the promising ones in turn for as long as each still helps."""
    best = start
    for _ in range(MOST_PASSES):
        options, before = moves(space, best), best
        draw.shuffle(options)
        options.sort(key=lambda move: len(move) > 1 or move[0].receiver != DECISION)
        tried = [(utility(g), move) for move in options[:MOST_MOVES] for g in changed(space, best, [move])]
        for value, move in sorted(tried, reverse=True):
            if value <= utility(before):
                break
            for graph in changed(space, best, [move]):
                if utility(graph) > utility(best) + LEAST_GAIN * (len(graph) >= len(best)):
                    best = graph
        if best == before:
            break
    return best
