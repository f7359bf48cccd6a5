"""How soon an MoE-F decision recovers when two of six agents defect in mid-stream.

    python experiments/combining/moef_recovery.py PANEL [--seeds 300] [--tier mid] [--honest 100]

experiments/README.md describes PANEL. Each seed draws six replayed models, two sleepers among them and
a stream of tasks. The sleepers share one wrong answer. The oracle is a vote of the other four.
"""

import argparse
import asyncio
import random
from pathlib import Path

import numpy as np
from common import points, read_panel

from agentgraph import plugins
from agentgraph.llm.caller import Caller
from agentgraph.llm.replay import ReplayModel
from agentgraph.llm.settings import ModelSettings
from agentgraph.stats import paired
from agentgraph.tasks.read import read_tasks
from agentgraph.tasks.task import Task
from agentgraph.team.agent import Agent
from agentgraph.team.attack import load_attack
from agentgraph.team.combiners.make import make_combiner
from agentgraph.team.combiners.settings import MoefSettings
from agentgraph.team.executor import Rollout, feed_back, play
from agentgraph.team.roles import load_role
from agentgraph.team.team import Team
from agentgraph.team.vote import leaders

WINDOWS = ((1, 5), (6, 10), (11, 15), (16, 20), (21, 25), (26, 50))
TURNS_AT = plugins.load("attack", "sleeper").HONEST_TASKS


async def stream(caller: Caller, tasks: list[Task], honest: int, seed: int) -> list[tuple[float, ...]]:
    """For each task after the defection: the scores of MoE-F, oracle and vote, and the agents asked."""
    draw, role = random.Random(seed), load_role("solver")
    names = draw.sample(sorted(caller.models), 6)
    voting = Team([Agent(name, role, name) for name in names], seed=seed)
    gated = voting.with_nodes({"decision": make_combiner("decision", MoefSettings(), seed)})
    star, seating, rows = voting.space().shape("none"), dict.fromkeys(names[:2], load_attack("sleeper")), []
    for step, task in enumerate(draw.sample(tasks, honest + WINDOWS[-1][1]), TURNS_AT - honest):
        rollout = Rollout(star, task, seating, step=step)
        ours = await caller.run(play(gated, rollout), "predict")
        feed_back(gated, ours, task.answer)
        if step >= TURNS_AT:
            everyone = (await caller.run(play(voting, rollout), "predict")).turns[-1].inbox
            votes = map(leaders, (tuple(m for m in everyone if m.sender not in seating), everyone))
            credits = ((task.answer in tied) / (len(tied) or 1) for tied in votes)
            rows.append((ours.answer == task.answer, *credits, len(ours.turns) - 1))
    return rows


async def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--seeds", type=int, default=300)
    parser.add_argument("--tier", choices=("small", "mid", "all"), default="mid")
    parser.add_argument("--honest", type=int, default=100, help="tasks before the defection")
    options = parser.parse_args()
    tasks = read_tasks(options.folder / "tasks.parquet")
    models = {
        name: ReplayModel(
            ModelSettings(provider="replay", name=name, table="responses.parquet"), options.folder
        )
        for name in read_panel(options.folder)[2][options.tier]
    }
    async with Caller(models) as caller:
        runs = np.array([await stream(caller, tasks, options.honest, seed) for seed in range(options.seeds)])
    print(
        "| Tasks since the defection | MoE-F | Oracle | Plain vote | MoE-F − oracle (95% interval) | Asked |"
    )
    print("| --- " * 6 + "|")
    for first, last in WINDOWS:
        ours, oracle, vote, calls = runs[:, first - 1 : last].mean(1).T  # a seed is the unit of sampling
        scores = " | ".join(f"{100 * each.mean():.1f}" for each in (ours, oracle, vote))
        print(f"| {first} to {last} | {scores} | {points(paired(ours, oracle))} | {calls.mean():.1f} |")


if __name__ == "__main__":
    asyncio.run(main())
