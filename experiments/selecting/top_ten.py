"""How many of EKI's ten best tasks out of 50 survive a change of ensemble size or of iterations."""

import numpy as np
import torch
from world import World, options, overlap

from agentgraph.graph.distribution import GraphDistribution
from agentgraph.selection.eki import divergence, update
from agentgraph.selection.pool import representatives
from agentgraph.selection.settings import NOISE
from agentgraph.selection.utilities import utilities

SIZES, LARGEST = (4, 8, 20, 64, 256, 1024), 4096
ITERATIONS, MOST = (1, 2, 3), 5


def worth(world: World, tasks: list, count: int, seed: int, iterations: int = 1) -> np.ndarray:
    graph = GraphDistribution(world.space)
    generator = torch.Generator().manual_seed(seed)
    prior = torch.randn(count, len(graph.logits) + len(graph.scores), generator=generator).double()
    if iterations == 1:
        return utilities("eki", prior, world.scores(graph.modes(prior), tasks)).numpy()
    particles = prior.expand(len(tasks), -1, -1)
    for _ in range(iterations):
        scores = [
            world.scores(graph.modes(own), [task])[0] for task, own in zip(tasks, particles, strict=True)
        ]
        particles = update(particles, torch.tensor(np.array(scores)), NOISE * iterations)
    return divergence(particles, prior).numpy()


def main() -> None:
    args = options(__doc__, seeds=10)
    world, seeds = World(args.panel, attacked=True), range(args.seeds)
    tasks = [world.pool[i] for i in representatives(world.embed(tuple(t.question for t in world.pool)), 50)]
    reference = worth(world, tasks, LARGEST, args.seeds)
    for count in SIZES:
        shared = [overlap(worth(world, tasks, count, seed), reference) for seed in seeds]
        print(f"{count} particles against {LARGEST}: {np.mean(shared):.1f} (sd {np.std(shared):.1f})")
    finals = [worth(world, tasks, 20, seed, MOST) for seed in seeds]
    for iterations in (*ITERATIONS, MOST):
        found = finals if iterations == MOST else [worth(world, tasks, 20, s, iterations) for s in seeds]
        last, best = (
            np.mean(list(map(overlap, found, finals))),
            np.mean([overlap(f, reference) for f in found]),
        )
        print(
            f"20 particles, {iterations} iterations: {last:.1f} against {MOST}, {best:.1f} against {LARGEST}"
        )


if __name__ == "__main__":
    main()
