"""Accuracy against training calls: the planner, store-backed REINFORCE, and letting accurate agents vote.

Regret is the distance to the best graph known, which is searched for with the true rules on tasks that
neither train nor score. Each run's curve gives its graph at every smaller budget.
"""

import asyncio
import json
import random
import time
from argparse import ArgumentParser
from collections.abc import Sequence
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
from teams import TEAMS, Panel, World, add_panel_option

from agentgraph.graph.distribution import GraphDistribution
from agentgraph.graph.program import Program
from agentgraph.graph.programs import ProgramSpace
from agentgraph.graph.topology import Topology
from agentgraph.llm.budget import Budget
from agentgraph.llm.caller import Caller
from agentgraph.llm.embeddings import embed
from agentgraph.llm.settings import Caps
from agentgraph.tasks.task import Task
from agentgraph.team.evaluator import Evaluator
from agentgraph.team.team import Team
from agentgraph.training import reinforce
from agentgraph.training.findings import Findings
from agentgraph.training.planner import train as planner
from agentgraph.training.planner.search import climb
from agentgraph.training.problem import Problem, Trained
from agentgraph.training.proposal import supervise
from agentgraph.training.settings import TrainSettings

POOL, HELD_OUT = 1000, 4000
SEARCH, SCORE = slice(HELD_OUT // 2), slice(HELD_OUT // 2, None)
CLIMBS = 4  # each tries only some of the moves
MARKS = [round(75 * 2 ** (step / 2)) for step in range(21)]


async def accurate_vote(problem: Problem) -> Trained:
    """Scores every agent alone. Those within three quarters of the best vote."""
    evaluator, space = problem.evaluator, problem.space
    judged = Evaluator(Team(evaluator.team.members), problem.budget)
    totals, findings = dict.fromkeys(space.nodes, 0.0), Findings()
    for task in problem.tasks[: problem.budget.calls_left // len(totals)]:
        outcomes = await judged.run([judged.rollout(space.voting([name]), task) for name in totals], "train")
        totals = {
            name: total + outcome.score
            for (name, total), outcome in zip(totals.items(), outcomes, strict=True)
        }
        topology = space.voting(
            name for name, total in totals.items() if total >= 0.75 * max(totals.values())
        )
        findings.curve.append(problem.checkpoint(topology, 0))
    return Trained(GraphDistribution.around(space, topology), topology, evaluator.team, findings)


TRAINERS = {
    "planner": planner.train,
    "reinforce": partial(supervise, reinforce.propose),
    "vote": accurate_vote,
}


async def run(
    world: World, tasks: Sequence[Task], trainer: str, seed: int, calls: int, **settings: object
) -> Trained:
    team = world.team(seed)
    async with Caller(world.models) as caller:
        budget = Budget(caller, Caps(calls=calls))
        problem = Problem(
            Evaluator(team, budget), budget, team.space(), tasks, TrainSettings(**settings), embed
        )
        return await TRAINERS[trainer](problem)


def best_known(world: World, hint: list[str]) -> Topology:
    space = world.team(0).space()

    def value(topology: Topology) -> float:
        return world.accuracy(topology, SEARCH) - 0.002 * len(topology)

    ranked = sorted(space.nodes, key=lambda name: -value(space.voting([name])))
    starts = [space.voting(ranked[:count]) for count in range(1, len(ranked))] + [Topology.of(hint)] * bool(
        hint
    )
    best, draw = Program(max(starts, key=value)), random.Random(0)
    for _ in range(CLIMBS):
        best = climb(
            ProgramSpace(space), best, lambda tried: np.array([value(p.topology) for p in tried]), draw
        )
    return best.topology


def curve(world: World, trained: Trained, ceiling: float, calls: int) -> list[dict]:
    """At each mark, the last graph chosen within it."""
    rows, regret = [], {}
    for mark in (mark for mark in MARKS if mark <= calls):
        if reached := [point for point in trained.findings.curve if point.calls <= mark]:
            graph = Topology.of(reached[-1].edges)
            if graph not in regret:
                regret[graph] = 100 * (ceiling - world.accuracy(graph, SCORE))
            tokens = reached[-1].tokens * mark / max(reached[-1].calls, 1)
            rows.append({"calls": mark, "tokens": tokens, "regret": regret[graph], "best": 100 * ceiling})
    return rows


def needed(means: pd.DataFrame, regret: float) -> str:
    """Where mean regret comes within this for good, interpolated on a log scale."""
    worse = np.flatnonzero(means.regret.to_numpy() > regret)
    if len(worse) and worse[-1] == len(means) - 1:
        return f"over {means.index[-1]:,} calls"
    around = means.iloc[worse[-1] : worse[-1] + 2][::-1] if len(worse) else means.iloc[:1]
    calls, tokens = (
        np.exp(np.interp(regret, around.regret, np.log(x))) for x in (around.index, around.tokens)
    )
    return f"{calls:,.0f} calls, {tokens:,.0f} tokens"


def plot(table: pd.DataFrame, path: Path) -> None:
    from matplotlib.figure import Figure

    axes = (figure := Figure(figsize=(6.4, 3.8), layout="constrained")).subplots()
    for trainer, rows in table.groupby("trainer"):
        by_seed = (
            rows.assign(accuracy=rows.best - rows.regret).groupby(["calls", "seed"]).accuracy.mean().unstack()
        )
        axes.plot(by_seed.mean(axis=1), label=trainer)
        axes.fill_between(by_seed.index, by_seed.min(axis=1), by_seed.max(axis=1), alpha=0.15)
    axes.axhline(
        table.groupby("team").best.first().mean(), color="grey", linestyle=":", label="best graph known"
    )
    axes.set(xscale="log", xlabel="training calls", ylabel="held-out accuracy (%), mean over teams")
    axes.legend(frameon=False)
    figure.savefig(path, dpi=130)


def main() -> None:
    parser = ArgumentParser(description=__doc__)
    add_panel_option(parser)
    parser.add_argument("--teams", nargs="+", default=list(TEAMS), choices=TEAMS)
    parser.add_argument(
        "--budgets", type=json.loads, default={"planner": 2400, "vote": 2400, "reinforce": 38400}
    )
    parser.add_argument("--seeds", type=int, nargs="+", default=[0, 1, 2])
    parser.add_argument("--split", type=int, default=0)
    parser.add_argument("--plot", type=Path)
    options = parser.parse_args()
    panel, rows = Panel(options.panel), []
    shuffled = random.Random(options.split).sample(panel.tasks, len(panel.tasks))
    for name in options.teams:
        rules, hint = TEAMS[name]
        world = World(rules, panel, shuffled[:HELD_OUT])
        ceiling = world.accuracy(best := best_known(world, hint), SCORE)
        print(f"{name}: {100 * ceiling:.1f}% with {best}", flush=True)
        for trainer, calls in options.budgets.items():
            for seed in options.seeds:
                pool, started = random.Random(seed).sample(shuffled[HELD_OUT:], POOL), time.process_time()
                trained = asyncio.run(run(world, pool, trainer, seed, calls, select="random"))
                label = {
                    "team": name,
                    "trainer": trainer,
                    "seed": seed,
                    "seconds": time.process_time() - started,
                }
                rows += [label | row for row in curve(world, trained, ceiling, calls)]
                print(
                    f"  {trainer} {seed}: regret {rows[-1]['regret']:.1f} with {trained.topology}"[:160],
                    flush=True,
                )
    table = pd.DataFrame(rows)
    shown = table[table.calls.isin(MARKS[2::2])]
    print(shown.pivot_table("regret", ["trainer", "team"], "calls", sort=False).round(1).to_string(na_rep=""))
    print(shown.pivot_table("regret", "trainer", "calls").round(1).to_string(na_rep=""))
    print(table.pivot_table("seconds", "team", "trainer", sort=False).round(1).to_string())
    complete = table[table.groupby(["trainer", "calls"]).team.transform("nunique") == len(options.teams)]
    for trainer, runs in complete.groupby("trainer"):
        means = runs.groupby("calls")[["regret", "tokens"]].mean()
        print(f"{trainer}: within 5 points at {needed(means, 5)}; within 2 at {needed(means, 2)}")
    if options.plot:
        plot(complete, options.plot)


if __name__ == "__main__":
    main()
