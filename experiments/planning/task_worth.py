"""Does choosing tasks by EKI save calls? The planner with `select: eki` against `select: random`.

Each seed seats four recorded models and draws its own MMLU-Pro tasks. `--easy` fills two thirds of the pool
from a second recording, in which its four best models take the seats, with the tasks that at least 80% of
its other models get right.
"""

import asyncio
import random
from argparse import ArgumentParser, Namespace
from concurrent.futures import ProcessPoolExecutor
from functools import cache, partial
from itertools import combinations
from pathlib import Path

import numpy as np
import pandas as pd
import torch
from calls import POOL, SCORE, curve, run
from teams import Panel, World, add_panel_option, followers

from agentgraph.tasks.task import Task

SEATS, HARD_TEST = 4, 3000


def easy_tasks(panel: Panel) -> list[Task]:
    return [
        task
        for task in panel.tasks
        if np.mean([a == task.answer for a in panel.answers[task.id][SEATS:]]) >= 0.8
    ]


@cache
def pools(panel_folder: Path, easy_folder: Path | None) -> tuple[Panel, list[Task], list[Task], dict]:
    """The panel, its tasks shuffled, the easy tasks and the answers to those."""
    panel, other = Panel(panel_folder), easy_folder and Panel(easy_folder, kind="number")
    hard = random.Random(0).sample(panel.tasks, len(panel.tasks))
    return panel, hard, easy_tasks(other)[: 2 * POOL // 3] if other else [], other.answers if other else {}


def trial(options: Namespace, seed: int) -> list[dict]:
    """Both selectors' curves, for this seed's team and pool."""
    panel, hard, easy, answers = pools(options.panel, options.easy)
    ranks = random.Random(seed).sample(range(16), SEATS)
    for task in easy:
        panel.gold[task.id] = task.answer
        panel.answers[task.id] = dict(zip(ranks, answers[task.id], strict=False))
    pool = [*easy, *random.Random(seed).sample(hard[HARD_TEST:], POOL - len(easy))]
    # There are too few easy tasks to hold any out. Regret is over those of the pool and unseen hard ones.
    test = [*hard[: SCORE.start], *hard[:HARD_TEST], *easy * (HARD_TEST // (POOL - len(easy)))]
    world, rows = World(followers(*ranks), panel, test), []
    space = world.team(seed).space()
    votes = [space.voting(names) for size in range(SEATS) for names in combinations(space.nodes, size + 1)]
    best = max(world.accuracy(vote, SCORE) for vote in votes)
    for select in ("eki", "random"):
        trained = asyncio.run(run(world, pool, "planner", seed, options.calls, select=select, cost_weight=0))
        drawn = {task.id for task in trained.findings.chosen_tasks}
        label = {"select": select, "seed": seed, "easy": len(drawn & {t.id for t in easy}) / len(drawn)}
        rows += [label | row for row in curve(world, trained, best, options.calls)]
    return rows


def main() -> None:
    parser = ArgumentParser(description=__doc__)
    add_panel_option(parser)
    parser.add_argument("--easy", type=Path, help="such a folder for GSM8K, made from WildEval/ZeroEval")
    parser.add_argument("--calls", type=int, default=850)
    parser.add_argument("--seeds", type=int, default=30)
    parser.add_argument("--first-seed", type=int, default=1000)
    parser.add_argument("--jobs", type=int, default=2)
    parser.add_argument("--save", type=Path, help="a CSV file for every run's curve")
    options = parser.parse_args()
    seeds = range(options.first_seed, options.first_seed + options.seeds)
    with ProcessPoolExecutor(options.jobs, initializer=torch.set_num_threads, initargs=(1,)) as workers:
        table = pd.DataFrame(row for rows in workers.map(partial(trial, options), seeds) for row in rows)
    if options.save:
        table.to_csv(options.save, index=False)
    report(table)


def report(table: pd.DataFrame) -> None:
    regret = table.pivot_table("regret", ["select", "seed"], "calls").loc[:, 150:]
    eki, plain = regret.loc["eki"], regret.loc["random"]
    lead = plain - eki
    summary = {
        "eki": eki.mean(),
        "random": plain.mean(),
        "lead": lead.mean(),
        "its standard error": lead.sem(),
    }
    print("Regret in points", pd.DataFrame(summary).T.round(2), sep="\n")
    print("Share of easy tasks drawn:", table.groupby("select").easy.mean().round(2).to_dict())

    def saving(seeds: np.ndarray) -> float:
        """Regret falls as a power of the calls. One slope fits both curves, and their gap is the saving."""
        first, second = (np.log(runs.loc[seeds].mean().clip(lower=0.01)) for runs in (eki, plain))
        slope = np.polyfit(np.log(regret.columns.to_numpy(float)), (first + second) / 2, 1)[0]
        return 1 - np.exp((second - first).mean() / min(slope, -0.1))

    resampled = [saving(seeds) for seeds in np.random.default_rng(0).choice(eki.index, (500, len(eki)))]
    low, high = np.quantile(resampled, [0.025, 0.975])
    print(f"Calls saved at equal regret: {saving(eki.index):.0%} ({low:.0%} to {high:.0%})")


if __name__ == "__main__":
    main()
