"""Does choosing tasks by EKI save calls? The planner with `select: eki` against `select: random`.

`--easy` mixes in tasks from a second recording that nearly every model gets right, each seat being played
there by one of that recording's best models. Those tasks cannot tell graphs apart.
"""

import asyncio
import random
from argparse import ArgumentParser
from pathlib import Path

import numpy as np
import pandas as pd
from calls import HELD_OUT, POOL, curve, run
from teams import Panel, World, add_panel_option, followers

from agentgraph.graph.topology import Topology

SEATS = 4


def main() -> None:
    parser = ArgumentParser(description=__doc__)
    add_panel_option(parser)
    parser.add_argument("--easy", type=Path, help="such a folder for GSM8K, made from WildEval/ZeroEval")
    parser.add_argument("--share", type=float, default=0.75, help="of the pool, for the easy tasks")
    parser.add_argument("--calls", type=int, default=1200)
    parser.add_argument("--seeds", type=int, default=20)
    options = parser.parse_args()
    panel, easy = Panel(options.panel), []
    hard = random.Random(0).sample(panel.tasks, len(panel.tasks))
    if options.easy:
        other = Panel(options.easy, kind="number")
        easy = random.Random(0).sample(other.tasks, int(options.share * POOL))
        panel.gold |= other.gold
    pool, rows = [*easy, *hard[HELD_OUT : HELD_OUT + POOL - len(easy)]], []
    for seed in range(options.seeds):
        ranks = random.Random(seed).sample(range(16), SEATS)
        if easy:
            seats = dict(zip(ranks, range(SEATS), strict=True))
            panel.answers |= {
                id: {rank: row[seat] for rank, seat in seats.items()} for id, row in other.answers.items()
            }
        world = World(followers(*ranks), panel, hard[:HELD_OUT])
        names = np.array(list(world.models))
        votes = [names[[bool(bits >> k & 1) for k in range(SEATS)]] for bits in range(1, 2**SEATS)]
        best = max(
            world.accuracy(
                Topology.of((name, "decision") for name in map(str, vote)), slice(HELD_OUT // 2, None)
            )
            for vote in votes
        )
        for select in ("eki", "random"):
            trained = asyncio.run(run(world, pool, "planner", seed, options.calls, select=select))
            drawn = [task.id for task in trained.findings.chosen_tasks]
            hard_share = 1 - len(set(drawn) & {task.id for task in easy}) / len(drawn)
            label = {"select": select, "seed": seed, "hard share": hard_share}
            rows += [label | row for row in curve(world, trained, best, options.calls)]
    table = pd.DataFrame(rows)
    regret = table.pivot_table("regret", ["select", "seed"], "calls")
    lead = regret.loc["random"] - regret.loc["eki"]
    print("Regret on the hard tasks, in points, by training calls")
    print(regret.groupby("select").mean().round(2).to_string())
    print(
        "EKI's lead and its standard error:",
        *(f"{m:+.2f}±{e:.2f}" for m, e in zip(lead.mean(), lead.sem(), strict=True)),
    )
    print(table.groupby("select")["hard share"].mean().round(2).to_string())
    # Regret falls as a power of the calls. One slope is fitted to both curves, and their gap gives the saving.
    means = np.log(regret.groupby("select").mean().loc[:, 150:].clip(lower=0.01))
    slope = np.polyfit(np.log(means.columns.to_numpy(float)), means.mean().to_numpy(), 1)[0]
    print(
        f"Calls saved at equal regret: {1 - np.exp((means.loc['random'] - means.loc['eki']).mean() / slope):.0%}"
    )


if __name__ == "__main__":
    main()
