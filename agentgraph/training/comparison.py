"""Paired real rollouts: whether a challenger replaces the user's graph, and what each part is worth."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from statistics import fmean
from typing import Any, NamedTuple

import numpy as np

from agentgraph.graph.program import Program
from agentgraph.stats import Difference, interval, paired
from agentgraph.tasks.kinds import kind_of
from agentgraph.tasks.split import shuffled
from agentgraph.tasks.task import Task
from agentgraph.team.evaluator import Outcome
from agentgraph.team.executor import play
from agentgraph.team.scoring import Grader
from agentgraph.team.team import Team
from agentgraph.training.findings import FrontierPoint
from agentgraph.training.frontier import excess
from agentgraph.training.problem import Problem

HELD_SHARE, MOST_HELD = 0.3, 400  # of the tasks, which select no program and so can judge one
MOST_SHARE = 0.3  # of the budget, for the duel
CONFIDENCE = 1.65  # standard errors: an equal graph replaces the user's one time in twenty
TOLERABLE = 0.04  # the loss that must be ruled out for a program that costs under CHEAPER of the user's
CHEAPER = 0.85
CLEARLY_OVER = 1.25  # times a cap, which the noise of a few tasks would not explain
MOST_UNLABELLED = 300
FIRST_BATCH = 4  # tasks. Later batches grow with those done, so that the budget ends on few unfinished ones


def hold_back(problem: Problem) -> tuple[list[Task], list[Task]]:
    """Tasks to train on, and where the user has a graph, a random sample of others for the duel."""
    count = 0 if problem.incumbent is None else min(int(HELD_SHARE * len(problem.tasks)), MOST_HELD)
    held = shuffled(problem.tasks, problem.evaluator.team.seed)[::-1][:count]
    kept = set(held)
    return [task for task in problem.tasks if task not in kept], held


def duel_share(gain: float, each: float) -> float:
    """The share of the budget that should show this gain, at `each` for a task."""
    gain = max(gain, 0) + TOLERABLE
    return min((3.5**2 * min(gain + 0.2, 1 - gain**2) / gain**2 + 8) * each, MOST_SHARE)


async def side_by_side(
    problem: Problem,
    teams: Sequence[Team],
    tasks: Sequence[Task],
    until: float = 1,
    seats: Sequence[int] = (),
) -> list[list[Outcome]]:
    """Each task's outcomes, one for each team's program, for as many tasks as the budget covers in full.

    It stops once the share `until` is spent. `seats` fixes each team's placement under the threat.
    """
    evaluator, rows = problem.evaluator, list[list[Outcome]]()
    while len(rows) < len(tasks) and (not rows or problem.budget_share <= until):
        batch = tasks[len(rows) :][: FIRST_BATCH + len(rows) // 8]
        work = []
        for task in batch:
            for index, team in enumerate(teams):
                rollout = evaluator.rollout(team.program.topology, task)
                work.append(
                    play(
                        team,
                        replace(rollout, seating=evaluator.placements[seats[index]]) if seats else rollout,
                    )
                )
        outcomes = await evaluator.score(work, "train")
        for start in range(0, len(outcomes), len(teams)):
            if len(row := [o for o in outcomes[start : start + len(teams)] if o]) < len(teams):
                return rows
            rows.append(row)
    return rows


async def unscored(problem: Problem, teams: Sequence[Team], until: float = 1) -> list[list[Outcome]]:
    """The same on tasks with no label, whose outcomes show only answers and costs."""
    blind = replace(problem, evaluator=replace(problem.evaluator, grader=Grader(lambda task, answer: 0)))
    return await side_by_side(blind, teams, problem.unlabelled[:MOST_UNLABELLED], until)


def costs(outcomes: Sequence[Outcome]) -> dict[str, Any]:
    """Per task, as a `FrontierPoint` has them."""
    told = [outcome.transcript for outcome in outcomes]
    dollars = [
        turn.reply.usd for transcript in told for turn in transcript.turns if turn.reply and turn.tokens
    ]
    return {
        "tokens": fmean(transcript.tokens for transcript in told),
        "usd": None if None in dollars else sum(filter(None, dollars)) / len(told),
        "seconds": float(np.quantile([transcript.seconds for transcript in told], 0.95)),
    }


class Duel(NamedTuple):
    won: bool
    note: str


async def duel(
    problem: Problem,
    challenger: Team,
    own: Team,
    tasks: Sequence[Task],
    until: float = 1,
    seats: Sequence[int] = (),
) -> Duel:
    """On tasks that did not select it, the challenger must be better, or much cheaper and hardly worse.

    It can lose no more than the share of tasks on which the two disagree, and that needs no label.
    """
    rows = await side_by_side(problem, [challenger, own], tasks, until, seats)
    if not rows:
        return Duel(False, "Your own graph is kept: too few calls or tasks were left to test a challenger.")
    gap = paired(*([row[side].score for row in rows] for side in (0, 1)))
    new, old = (FrontierPoint(edges=[], accuracy=gap, **costs(side)) for side in zip(*rows, strict=True))
    priced = bool(old.usd) and new.usd is not None
    ratio = new.cost / old.cost if priced else new.tokens / old.tokens if old.tokens else 1
    cheaper = problem.settings.cost_weight > 0 and ratio < CHEAPER
    won = (gap.low + gap.high) / 2 - CONFIDENCE * (gap.high - gap.low) / (2 * 1.96) > -TOLERABLE * cheaper
    evidence = (
        f"on {gap.n:,} paired tasks that did not select it, the challenger scored "
        f"{100 * gap.value:+.1f} points ({100 * gap.low:+.1f} to {100 * gap.high:+.1f}), "
        f"at {ratio:.0%} of the {'dollars' if priced else 'tokens'}."
    )
    over = [excess(point, problem.caps) for point in (new, old)]
    if min(over) <= 1 and max(over) > CLEARLY_OVER:
        won, evidence = over[0] <= 1, f"{evidence} Only one of the two is within max_per_task."
    elif cheaper and not won and gap.value > -TOLERABLE and not seats and problem.unlabelled:
        differ = [_differ(*row) for row in (*rows, *await unscored(problem, [challenger, own], until))]
        won = interval(differ).high < TOLERABLE
        evidence += f" Counting unlabelled tasks, their answers differ on {sum(differ):,} of {len(differ):,}."
    return Duel(won, f"{'The trained graph replaces yours' if won else 'Your own graph is kept'}: {evidence}")


def _differ(first: Outcome, second: Outcome) -> bool:
    task = first.transcript.task
    return not kind_of(task).same(task, first.transcript.answer, second.transcript.answer)


async def ablate(
    problem: Problem, team: Team, parts: Mapping[str, Program], tasks: Sequence[Task], weights: np.ndarray
) -> dict[str, Difference]:
    """The score that the team loses without each part, on these weighted tasks, while the budget lasts."""
    programs = list(dict.fromkeys(parts.values()))
    rows = await side_by_side(problem, [team, *map(team.running, programs)], tasks)
    if len(rows) < FIRST_BATCH:
        return {}
    shares = weights[: len(rows), None] / weights[: len(rows)].mean()
    scores = shares * np.array([[outcome.score for outcome in row] for row in rows])
    return {
        name: paired(scores[:, 0], scores[:, 1 + programs.index(program)]) for name, program in parts.items()
    }
