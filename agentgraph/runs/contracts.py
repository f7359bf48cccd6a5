"""The contract tests for trainers and selectors, which `agentgraph.testing` offers. They need a whole run."""

import asyncio
from collections.abc import Awaitable, Callable, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from agentgraph.config.training import Reference
from agentgraph.errors import AgentGraphError
from agentgraph.events import ignore
from agentgraph.llm.budget import Budget
from agentgraph.llm.request import Inbox
from agentgraph.llm.settings import Caps
from agentgraph.runs.blocking import wait_for
from agentgraph.runs.learn import learn
from agentgraph.runs.pool import load_pool, pose_problem
from agentgraph.runs.setup import Setup, open_config
from agentgraph.seeds import rng
from agentgraph.tasks.task import Task

PATIENCE = 120  # seconds


def check_trainer(trainer: Reference) -> None:
    """It ends with any budget, proposes a graph of the space, and repeats its calls and its result."""

    async def outcome(setup: Setup, problem: Any) -> object:
        return (await learn(setup, problem)).team.program

    _check("trainer", {"method": trainer, "select": "random"}, outcome)


def check_selector(selector: Reference) -> None:
    """It ends with any budget, gives every task a finite number, and repeats its calls and its result."""
    from agentgraph.training.ranking import rank

    _check("selector", {"select": selector}, lambda _, problem: rank(problem))


def _check(kind: str, train: dict[str, Any], work: Callable[[Setup, Any], Awaitable[object]]) -> None:
    async def attempt(calls: int) -> object:
        setup = open_config({"team": _TEAM, "edges": {"forbid": ["cy -> ada"]}, "train": train})
        pool = load_pool(setup, [{"question": f"{n} + 1", "answer": n + 1} for n in range(40)])
        async with setup.calling() as caller:
            budget = Budget(caller, Caps(calls=calls))
            problem = replace(await pose_problem(setup, pool, budget, ignore), embed=_embed)
            return await asyncio.wait_for(work(setup, problem), PATIENCE), list(budget.paid)

    try:
        _, first, second = (wait_for(attempt(calls)) for calls in (0, 120, 120))
    except TimeoutError:
        raise AssertionError(f"Contract broken: a {kind} must end when its budget does.") from None
    except AgentGraphError as error:
        raise AssertionError(f"Contract broken: {error}") from error
    if first != second:
        raise AssertionError(
            f"Contract broken: a {kind} must keep no state, and draw only from problem.seed."
        )


def _adder(name: str, skill: float) -> dict[str, Any]:
    async def add(task: Task, inbox: Inbox) -> str:
        return str(int(task.question.split()[0]) + (rng(name, task.question).random() < skill))

    return {"name": name, "function": add}


def _embed(texts: Sequence[str]) -> np.ndarray:
    return np.array([[rng(text, axis).random() for axis in range(8)] for text in texts])


_TEAM = [_adder("ada", 0.9), _adder("bo", 0.6), _adder("cy", 0.2)]
