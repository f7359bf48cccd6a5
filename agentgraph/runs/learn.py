"""Trains on a pool: once for the program to deploy, and with few labels once more without each fold."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import TYPE_CHECKING, Any

from agentgraph.config.training import build_trainer
from agentgraph.events import Callback, Event, ignore
from agentgraph.graph.topology import Topology
from agentgraph.llm.budget import Budget, SharedBudget
from agentgraph.llm.settings import Caps, scaled
from agentgraph.runs.budgets import FOLDS_SHARE
from agentgraph.runs.pool import Pool, pose_problem
from agentgraph.runs.setup import Setup
from agentgraph.tasks.task import Task

if TYPE_CHECKING:
    from agentgraph.training.problem import Problem, Trained


async def learn(setup: Setup, problem: Problem) -> Trained:
    """By the config's trainer. The planner tests the user's graph itself, as it knows what that will cost."""
    from agentgraph.training import reinforce
    from agentgraph.training.costing import costed
    from agentgraph.training.proposal import supervise

    if setup.config.train.method == "planner":
        from agentgraph.training.planner.train import train

        return await costed(problem, await train(problem))
    return await supervise(build_trainer(setup.config, setup.source) or reinforce.propose, problem)


async def learn_folds(
    setup: Setup, pool: Pool, caps: Caps, evaluation: Budget, on_event: Callback
) -> tuple[list[Trained], int]:
    """A result for each fold, from a training that never saw it, and how many of those were cut short.

    Each has the `caps` of the real training. Calls that `evaluation` knows are free, and it pays for others.
    """
    whole, results, cut = evaluation.caps, [], 0
    for number, fold in enumerate(pool.folds):
        on_event(Event("cross-validate", number, len(pool.folds), "folds"))
        evaluation.caps = scaled(whole, FOLDS_SHARE * (number + 1) / len(pool.folds))
        held = set(fold)
        rest = [task for task in pool.train if task not in held]
        ranking = pool.ranking and ([task for task in pool.ranking if task not in held] or rest)
        budget = SharedBudget(evaluation, caps, "evaluate")
        problem = await pose_problem(setup, replace(pool, train=rest, ranking=ranking), budget, ignore)
        results.append(await learn(setup, problem))
        cut += budget.cut_short
    on_event(Event("cross-validate", len(results), len(results), "folds"))
    evaluation.caps = whole
    return results, cut


def graphs_of(trained: Trained, tasks: Sequence[Task], embed: Callable[[list[str]], Any]) -> list[Topology]:
    """The graph that answers each task."""
    from agentgraph.graph.conditioned import ConditionedGraph, task_text

    if not isinstance(trained.graph, ConditionedGraph):
        return [trained.topology] * len(tasks)
    return trained.graph.topologies(embed(list(map(task_text, tasks))))
