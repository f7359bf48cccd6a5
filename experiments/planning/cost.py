"""What training finds among real priced models, beside spreading the same dollars evenly.

Every answer, token count and price is a recorded one, from the folders that `build_panels.py` writes.

market: which of 20 to 44 models to ask, and when. A model's reply ignores what it reads. Lift is the points
        above the best mix of single models, chosen with hindsight, at 1/8 to 1 of the best model's cost.
seats:  which of nine models to put in each of two seats. Regret is the distance to the best pair.
"""

import asyncio
import time
from argparse import ArgumentParser
from collections.abc import Callable
from pathlib import Path

import numpy as np
import pandas as pd

from agentgraph.graph.program import Menu, Program
from agentgraph.graph.topology import Edge
from agentgraph.llm.budget import Budget
from agentgraph.llm.caller import Caller
from agentgraph.llm.embeddings import embed
from agentgraph.llm.model import Model
from agentgraph.llm.request import Reply, Request
from agentgraph.llm.settings import Caps, Price
from agentgraph.tasks.task import Task
from agentgraph.team.agent import Agent
from agentgraph.team.evaluator import Evaluator
from agentgraph.team.roles import Role
from agentgraph.team.scoring import Grader
from agentgraph.team.team import Team
from agentgraph.team.vote import Delegate
from agentgraph.training.frontier import pick
from agentgraph.training.planner.train import train
from agentgraph.training.problem import Problem, Trained
from agentgraph.training.settings import PerTask, TrainSettings

POOL, TEST, LONGEST = 320, 400, 2048
SHARES = (1 / 8, 1 / 4, 1 / 2, 1)
SEAT_CAP = 0.001  # dollars per task


class Recorded(Model):
    max_tokens = LONGEST

    def __init__(self, reply: Callable[[Request], Reply], prices: pd.Series) -> None:
        self.reply, self.price = reply, Price(input=prices.input, output=prices.output)

    def identity(self, request: Request) -> str:
        return request.task.id

    async def complete(self, request: Request) -> Reply:
        return self.reply(request)


async def trained(models, team, tasks, usd, grader, required=(), **settings) -> Trained:
    async with Caller(models) as caller:
        budget, space = Budget(caller, Caps(usd=usd)), team.space(required)
        evaluator = Evaluator(team, budget, grader)
        return await train(Problem(evaluator, budget, space, tasks, TrainSettings(**settings), embed))


async def played(
    models, team: Team, program: Program, tasks: list[Task], grader: Grader
) -> tuple[float, float]:
    """Its dollars and points per task."""
    async with Caller(models) as caller:
        evaluator = Evaluator(team.running(program), Budget(caller, Caps()), grader)
        outcomes = await evaluator.run([evaluator.rollout(program.topology, task) for task in tasks], "test")
    return np.mean([o.transcript.usd for o in outcomes]), 100 * np.mean([o.score for o in outcomes])


def mixed(points: np.ndarray, usd: float) -> float:
    """The best score at this cost from sharing the tasks between two of the (cost, score) points."""
    under, over = points[points[:, 0] <= usd], points[points[:, 0] > usd]
    blends = [a + (b - a) * (usd - c) / (d - c) for c, a in under for d, b in over]
    return max([*under[:, 1], *blends])


async def market(folder: Path, panel: str, rows: int, seed: int) -> dict:
    prices = pd.read_csv(folder / "prices.csv").query("panel == @panel").set_index("model")
    questions = pd.read_parquet(folder / "tasks.parquet").query("panel == @panel").question.tolist()
    replies = (
        pd.read_parquet(folder / "replies.parquet")
        .query("panel == @panel")
        .pivot(index="task", columns="model")
    )
    codes, written = replies["answer"].astype(int), replies["output_tokens"].astype(int).clip(upper=LONGEST)
    read = np.array([len(question) // 4 + 50 for question in questions])
    usd = (written * prices.output + np.outer(read, prices.input[written.columns])) / 1e6

    def model(name: str) -> Recorded:
        said, lengths = codes[name].tolist(), written[name].tolist()

        def reply(request: Request) -> Reply:
            task = int(request.task.id)
            text = f"The answer is {said[task]}." if said[task] >= 0 else "I cannot tell."
            return Reply(text, int(read[task]), lengths[task])

        return Recorded(reply, prices.loc[name])

    order = np.random.default_rng(seed).permutation(len(questions))
    pool, test = order[:POOL], order[POOL : POOL + TEST]
    seen, unseen = (
        [Task(questions[t], str(t), answer="0", kind="number") for t in part] for part in (pool, test)
    )
    models = {f"m{k}": model(name) for k, name in enumerate(codes.columns)}
    team, started = (
        Team([Agent(name, Role(prompt="Solve it."), name) for name in models], seed=seed),
        time.process_time(),
    )
    result = await trained(models, team, seen, rows * usd.sum(axis=1).mean(), Grader())
    seconds, frontier = time.process_time() - started, result.findings.frontier

    singles = np.stack([usd.loc[test].mean(), 100 * (codes.loc[test] == 0).mean()], 1)
    (best_cost, best_score), cheapest = singles[singles[:, 1].argmax()], singles[singles[:, 0].argmin()]
    caps = [share * best_cost for share in SHARES if share * best_cost > cheapest[0]]
    programs = [*(pick(frontier, PerTask(usd=cap)).program for cap in caps), result.team.program]
    programs.append(pick(frontier, PerTask(), within=1).program)
    *ours, default, thrifty = [await played(models, team, program, unseen, Grader()) for program in programs]
    sample = np.stack([usd.loc[pool[:rows]].mean(), (codes.loc[pool[:rows]] == 0).mean()], 1)
    rival = [singles[np.where(sample[:, 0] <= cap, sample[:, 1], -sample[:, 0]).argmax()] for cap in caps]

    def lift(points: list) -> float:
        return np.mean([mixed(np.array([cheapest, *points]), cap) - mixed(singles, cap) for cap in caps])

    return {
        "panel": panel,
        "lift": lift(ours),
        "lift of one model": lift(rival),
        "cost / cap": max(cost / cap for (cost, _), cap in zip(ours, caps, strict=True)),
        "thrifty − best model": thrifty[1] - best_score,
        "thrifty's cost / best's": thrifty[0] / best_cost,
        "default − best model": default[1] - best_score,
        "default's cost / best's": default[0] / best_cost,
        "seconds": seconds,
    }


async def seats(folder: Path, share: float, seed: int) -> dict:
    """As in the source study, a pair is chosen and scored on the same 200 tasks."""
    prices, runs = (
        pd.read_csv(folder / "prices.csv").set_index("model"),
        pd.read_parquet(folder / "runs.parquet"),
    )
    runs["usd"] = 0.0
    for seat in ("planner", "solver"):
        runs[f"{seat}_output"] = runs[f"{seat}_output"].clip(upper=LONGEST)
        for side in ("input", "output"):
            runs["usd"] += runs[f"{seat}_{side}"] * prices[side][runs[seat]].to_numpy() / 1e6
    cells = {(run.task, run.planner, run.solver): run for run in runs.itertuples()}

    def reply(request: Request) -> Reply:
        plan = request.inbox[0].text if request.inbox else None
        run = cells[int(request.task.id), plan or request.model, request.model]
        if plan:
            return Reply(str(run.score), run.solver_input, run.solver_output)
        return Reply(request.model, run.planner_input, run.planner_output)

    names = tuple(np.random.default_rng(seed).permutation(prices.index).tolist())
    members = [
        Agent(
            seat, Role(prompt=seat, answers=seat == "solver"), names[0], menus=(Menu(seat, "model", names),)
        )
        for seat in ("planner", "solver")
    ]
    team, budget = Team(members, Delegate("solver"), seed=seed), share * runs.usd.sum()
    tasks = [Task(f"Task {task}", str(task), kind="free") for task in sorted(set(runs.task))]
    models, grader = (
        {name: Recorded(reply, prices.loc[name]) for name in names},
        Grader(lambda _, said: float(said)),
    )
    result = await trained(
        models, team, tasks, budget, grader, [Edge("planner", "solver")], select="random", cost_weight=0
    )

    def means(table: pd.DataFrame) -> pd.DataFrame:
        return table.groupby(["planner", "solver"])[["score", "usd"]].mean()

    few = np.random.default_rng(seed).choice(len(tasks), round(share * len(tasks)), replace=False)
    pairs, sample, found = means(runs), means(runs[runs.task.isin(few)]), {"panel": "seats"}
    capped = pick(result.findings.frontier, PerTask(usd=SEAT_CAP)).program
    for label, cap, program in (("regret", 1, result.team.program), ("under the cap", SEAT_CAP, capped)):
        best = pairs.score[pairs.usd <= cap].max()
        found[label] = 100 * (best - pairs.score[tuple(map(program.option, team.menus))])
        found[f"{label}, evenly"] = 100 * (best - pairs.score[sample.score[sample.usd <= cap].idxmax()])
    return found


def main() -> None:
    parser = ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path, help="the market panel or the two_seats one")
    parser.add_argument("--panels", nargs="+", default=["gsm8k", "mmlu-pro", "crux", "math"])
    parser.add_argument(
        "--rows", type=int, default=50, help="market: the budget, in tasks put to every model"
    )
    parser.add_argument("--share", type=float, default=0.1, help="seats: the budget, of trying everything")
    parser.add_argument("--seeds", type=int, nargs="+", default=range(5))
    args = parser.parse_args()
    if (args.folder / "runs.parquet").exists():
        trials = (seats(args.folder, args.share, seed) for seed in args.seeds)
    else:
        trials = (market(args.folder, panel, args.rows, seed) for panel in args.panels for seed in args.seeds)
    table = pd.DataFrame(map(asyncio.run, trials)).set_index("panel")
    summary = pd.concat([table.groupby(level=0, sort=False).mean(), table.agg(["mean", "sem"])])
    print(summary.round(2).to_string())


if __name__ == "__main__":
    main()
