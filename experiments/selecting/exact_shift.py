"""How well each selector ranks tasks by the exact posterior shift, enumerated over a four-agent team."""

from collections import Counter
from itertools import combinations, compress, permutations, product

import numpy as np
import pandas as pd
import torch
from scipy.special import rel_entr
from scipy.stats import spearmanr
from world import MODELS, World, options, overlap

from agentgraph.graph.distribution import GraphDistribution
from agentgraph.graph.space import GraphSpace
from agentgraph.graph.topology import DECISION, Edge, Topology
from agentgraph.selection.settings import NOISE
from agentgraph.selection.utilities import utilities

TASKS = 50


def prior(space: GraphSpace) -> Counter[Topology]:
    """The odds of each mode under standard normal parameters: any order, and a fair coin for each edge."""
    nodes, odds = space.nodes, Counter()
    for order in permutations(nodes):
        edges = [Edge(a, b) for a, b in combinations([*order, DECISION], 2)]
        for coins in product((0, 1), repeat=len(edges)):
            graph = Topology(frozenset(compress(edges, coins)))
            heard = [graph] if graph.senders(DECISION) else [graph.toggled(Edge(n, DECISION)) for n in nodes]
            for each in heard:
                odds[each] += 1 / len(heard)
    return odds


def shifts(world: World, tasks: list) -> dict[str, np.ndarray]:
    """KL(posterior ‖ prior) after seeing y = 1: over whole graphs, and summed over the edges' marginals."""
    odds = prior(world.space)
    before = np.array(list(odds.values())) / odds.total()
    scores = world.scores([world.space.trim(graph) for graph in odds], tasks)
    after = before * np.exp(-((1 - scores) ** 2) / (2 * NOISE))
    after /= after.sum(1, keepdims=True)
    has = np.array([[edge in graph.edges for edge in world.space.free] for graph in odds])
    p, q = after @ has, before @ has
    return {
        "graphs": rel_entr(after, before).sum(1),
        "edges": (rel_entr(p, q) + rel_entr(1 - p, 1 - q)).sum(1),
    }


def main() -> None:
    args = options(__doc__, seeds=20)
    world = World(args.panel, attacked=False, models=MODELS[:4])
    graph = GraphDistribution(world.space)
    # Tasks on which all graphs agree have no shift by any measure, and would flatter every selector.
    solo = world.scores([world.space.voting([name]) for name in world.space.nodes], world.pool)
    tasks = list(compress(world.pool, solo.std(1) > 0))[:TASKS]
    exact, rows = shifts(world, tasks), []
    for count, seed in product((8, 32, 256), range(args.seeds)):
        size = len(graph.logits) + len(graph.scores)
        particles = torch.randn(count, size, generator=torch.Generator().manual_seed(seed))
        scores = world.scores(graph.modes(particles), tasks)
        for selector in ("eki", "variance", "gradient", "fisher"):
            worth = utilities(selector, particles, scores).numpy()
            row = {"selector": selector, "particles": count}
            for name, truth in exact.items():
                row |= {
                    f"Spearman, {name}": spearmanr(worth, truth)[0],
                    f"top 10, {name}": overlap(worth, truth),
                }
            rows.append(row)
    print(pd.DataFrame(rows).groupby(["selector", "particles"], sort=False).mean().round(2).to_string())


if __name__ == "__main__":
    main()
