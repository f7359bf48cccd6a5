"""Ranks a problem's tasks: a representative few, some of them scored by rollouts, the rest guessed."""

from collections.abc import Sequence
from dataclasses import replace
from math import isfinite, isnan
from typing import Any, NamedTuple

import numpy as np

from agentgraph.errors import InputError
from agentgraph.seeds import derive
from agentgraph.selection.pool import representatives
from agentgraph.selection.rollouts import RolloutUtility
from agentgraph.selection.thompson import Thompson
from agentgraph.tasks.split import shuffled
from agentgraph.tasks.task import Task
from agentgraph.training.findings import ChosenTask
from agentgraph.training.problem import Problem

FEWEST_CANDIDATES, MOST_CANDIDATES = 50, 2000
BATCH = 5  # tasks per Thompson round, or a tenth of all that will be scored


class Ranked(NamedTuple):
    task: Task
    utility: float | None
    why: str

    def chosen(self) -> ChosenTask:
        return ChosenTask(id=self.task.id, question=self.task.question, utility=self.utility, why=self.why)


async def rank(problem: Problem, share: float | None = None) -> list[Ranked]:
    """The pool, best first: the candidates by utility, then the other tasks in random order.

    Rollouts take about `share` of the budget, by default `train.selection.share`.
    """
    if problem.ranking is not None:
        offered = set(problem.tasks)  # the file may list tasks that are held back for the duel
        if listed := [task for task in problem.ranking if task in offered]:
            return [Ranked(task, None, "listed in the ranking file") for task in listed]
    selector, sizes, seed = problem.settings.select, problem.settings.selection, problem.seed
    pool = shuffled(problem.tasks, seed)[: sizes.pool]
    if problem.selector:
        with problem.spending(share or sizes.share):
            return _ranked(pool, await problem.selector(replace(problem, tasks=pool, selector=None)))
    ranked = {index: Ranked(task, None, "drawn at random") for index, task in enumerate(pool)}
    if selector == "random" or problem.ranking or not pool:
        return list(ranked.values())

    embeddings = problem.embed([task.question for task in pool])
    # As many candidates as the budget could later train on, at about three calls an agent.
    usable = problem.budget.calls_left // (3 * len(problem.space.nodes))
    count = sizes.candidates or max(min(usable, MOST_CANDIDATES), FEWEST_CANDIDATES, sizes.scored or 0)
    candidates = representatives(embeddings, count, derive("representatives", seed))
    best = [ranked.pop(index)._replace(why="representative of the pool") for index in candidates]
    if selector != "representative":
        best = await _search(problem, best, embeddings[candidates], share or sizes.share)
    return [*best, *ranked.values()]


def _ranked(tasks: Sequence[Task], utilities: Any) -> list[Ranked]:
    try:
        pairs = list(zip(tasks, map(float, utilities), strict=True))
    except (TypeError, ValueError):
        pairs = []
    if not pairs or not all(isfinite(utility) for _, utility in pairs):
        raise InputError(f"A selector must return a finite number for each of the {len(tasks):,} tasks.")
    return sorted(
        (Ranked(*pair, "the selector's utility") for pair in pairs), key=lambda r: -(r.utility or 0)
    )


async def _search(
    problem: Problem, candidates: Sequence[Ranked], points: np.ndarray, share: float
) -> list[Ranked]:
    """Scores Thompson batches until `scored` tasks are done or, where that is unset, the share is spent."""
    budget, sizes = problem.budget, problem.settings.selection
    utility = RolloutUtility(problem.evaluator, problem.space, str(problem.settings.select), sizes)
    search = Thompson(points, derive("thompson", problem.seed))
    start, cost = budget.spent.calls, float(utility.calls)
    while True:
        # Under a cap on tokens the number of calls is a guess, which every batch improves.
        affordable = (budget.calls_total - start) / cost
        goal = int(min(sizes.scored or max(share * affordable, 1), affordable))
        batch = max(BATCH, min(goal, len(candidates)) // 10)
        asked = search.ask(min(batch, goal - len(search.told)))
        if not asked:
            break
        worth = (await utility([candidates[index].task for index in asked])).tolist()
        paid = {index: value for index, value in zip(asked, worth, strict=True) if not isnan(value)}
        search.tell(list(paid), list(paid.values()))
        if len(paid) < len(asked):
            break
        cost = max((budget.spent.calls - start) / len(search.told), 1)
    if not search.told:
        return list(candidates)
    guesses = search.predict().clamp(min=0).tolist()
    measured = f"{utility.selector} utility from rollouts of {len(utility.particles)} graphs"
    ranked = [
        Ranked(task, search.told[index], measured)
        if index in search.told
        else Ranked(task, guesses[index], "utility guessed from similar tasks")
        for index, (task, _, _) in enumerate(candidates)
    ]
    return sorted(ranked, key=lambda entry: -(entry.utility or 0))
