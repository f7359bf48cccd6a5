"""A graph per task against the best fixed graph, on teams with and without experts by subject.

Answers are recorded. The experts are invented: each gives a strong model's answer on a third of the
subjects, and a weak model's elsewhere.
"""

import time
from itertools import combinations, product

import numpy as np
import pandas as pd
from world import POOL, World, options

from agentgraph.graph.conditioned import ConditionedGraph
from agentgraph.llm.embeddings import embed

WEAK = ("Mistral-7B-v0.1", "Yi-6B", "gemma-7b")
STRONG = ("gemini-1.5-pro-002", "gemini-1.5-flash-002", "Meta-Llama-3.1-70B-Instruct")
GROUPS = (("math", "physics", "chemistry", "computer science"), ("biology", "health", "psychology", "other"))
TRAINING = 300


def main() -> None:
    args = options(__doc__.partition("\n")[0], seeds=5)
    strong, rows = World(args.panel, False, STRONG), []
    tasks = strong.pool + strong.test
    texts = {"subject": [task.subject for task in tasks], "question": [task.question for task in tasks]}
    experts = World(args.panel, False, WEAK)
    for task in tasks:
        group = next((index for index, subjects in enumerate(GROUPS) if task.subject in subjects), 2)
        experts.answers[WEAK[group], task.id] = strong.answers[STRONG[group], task.id]
    for (team, world), text in product({"experts": experts, "no experts": strong}.items(), texts):
        space, embeddings = world.space, embed(texts[text])
        graphs = [space.voting(voters) for size in (1, 2, 3) for voters in combinations(space.nodes, size)]
        scores = world.scores(graphs, tasks)
        for seed in range(args.seeds):
            seen, started = np.random.default_rng(seed).permutation(POOL)[:TRAINING], time.process_time()
            network = ConditionedGraph(space, embed(["Solve it."] * 3)).fit(
                embeddings[seen], graphs, scores[seen]
            )
            seconds = time.process_time() - started
            routed = [graphs.index(graph) for graph in network.topologies(embeddings[POOL:])]
            fixed, each = world.accuracy(network.fixed), 100 * scores[range(POOL, len(tasks)), routed].mean()
            rows.append({"team": team, "from": text, "best fixed": fixed, "routed": each, "fit, s": seconds})
    print(pd.DataFrame(rows).groupby(["team", "from"], sort=False).mean().round(1).to_string())


if __name__ == "__main__":
    main()
