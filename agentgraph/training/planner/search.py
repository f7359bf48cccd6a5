"""Finds the graphs that might be best, in the simulator."""

import random
from collections import Counter
from collections.abc import Sequence
from functools import partial

import torch

from agentgraph.graph.topology import DECISION, Topology
from agentgraph.training.planner.appraisal import Appraiser
from agentgraph.training.planner.audit import talk
from agentgraph.training.planner.cast import Cast
from agentgraph.training.planner.moves import changed, climb, funnel, nearest
from agentgraph.training.planner.reaction import Traits, Trigger

WIDEST = 8  # senders in a sketched inbox
LIKELY, SHORTLIST = 16, 30


def candidates(
    appraiser: Appraiser, hopeful: Appraiser, traits: Traits, kept: Sequence[Topology], draw: random.Random
) -> list[Topology]:
    """The kept graphs, those that lead on average, and those that lead by far in some posterior draw."""
    team, space, utility = appraiser.team, appraiser.problem.space, appraiser.utility
    graphs = sorted(dict.fromkeys([*kept, *sketches(appraiser, traits)]), key=utility, reverse=True)
    # Votes and conversations lie on separate hills, so climb from the best of each.
    starts = {bool(talk(team, graph)): graph for graph in reversed(graphs)}
    peaks = [climb(space, start, utility, draw) for start in dict.fromkeys([*starts.values(), kept[0]])]
    best = max(peaks, key=utility)
    graphs = list(dict.fromkeys([*graphs, *changed(space, best, nearest(space, best, SHORTLIST // 2, draw))]))
    hopes = hopeful.advantages(graphs, best).clamp(min=0).square().mean(0)
    long_shots = [graphs[index] for index in hopes.argsort(descending=True, stable=True)[:SHORTLIST]]
    likely = sorted(graphs, key=utility, reverse=True)[:LIKELY]
    return list(dict.fromkeys([*kept, *peaks, *likely, *long_shots]))


def sketches(appraiser: Appraiser, traits: Traits) -> list[Topology]:
    """Graphs that would be best if some plausible story held, though no small step leads to them."""
    team, cast, space = appraiser.team, appraiser.simulator.cast, appraiser.problem.space
    through = partial(funnel, team, space)
    accuracy = {name: float(draws.mean()) for name, draws in appraiser.solo_accuracy().items()}
    ranked = sorted(accuracy, key=lambda name: -accuracy[name])
    able = [name for name in ranked if accuracy[name] >= 0.4 * accuracy[ranked[0]]]
    quiet = [name for name in team.agents if name not in accuracy]
    combiners = [name for name in team.names if name not in team.agents]

    graphs = [through(ranked[:count]) for count in range(1, len(ranked) + 1) if count < 12 or count % 2]
    graphs += [through([name]) for name in ranked[:WIDEST]]
    graphs += [through([*able[:WIDEST], *quiet]), *(through(able, combiner) for combiner in combiners)]
    for name in (*ranked, *combiners):
        peers = [peer for peer in able if peer != name]
        graphs += [through(peers[:count], name) for count in (1, 2, 4, WIDEST)]
        if len(cast.placements) > 1:  # a listener in a vote, which survives a fault in its own seat
            talking = through(peers[:4], name)
            graphs += [space.conform([*talking, *through(peers[:count])]) for count in (2, 4)]
        for sources, informed in _likely_sources(cast, traits, name):
            primer = [peer for peer in peers if peer not in sources][:1]
            graphs += [through(primer, *sources, name) if informed else through(sources, name)]
        graphs += [through(peers[:WIDEST], combiner, name) for combiner in combiners if combiner != name]
    return [graph for graph in graphs if graph.senders(DECISION)]


def _likely_sources(cast: Cast, traits: Traits, listener: str) -> list[tuple[tuple[str, ...], bool]]:
    """The senders most often thought to lift this listener, and whether they must have read someone."""
    who = cast.seated[listener].unique()
    effects = torch.stack([traits.triggers, traits.sources, traits.partners], dim=-1)[:, :, who]
    counts = Counter(
        (
            tuple(sorted({cast.node(source), cast.node(partner if trigger == Trigger.PAIR else source)})),
            trigger == Trigger.INFORMED_SOURCE,
        )
        for trigger, source, partner in effects[traits.lifts[..., who] > 0].tolist()
        if trigger < Trigger.SPLIT
    )
    return [story for story, _ in counts.most_common(3)]
