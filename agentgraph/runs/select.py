"""The `select` workflow: the training pool, most informative first."""

from dataclasses import dataclass
from pathlib import Path

from agentgraph.errors import InputError
from agentgraph.events import Callback, ignore
from agentgraph.llm.budget import Budget
from agentgraph.runs.budgets import training_budget
from agentgraph.runs.estimate import CostEstimate, estimate
from agentgraph.runs.pool import Pool, pose_problem
from agentgraph.runs.setup import Setup
from agentgraph.selection.settings import PASSIVE


@dataclass(frozen=True, slots=True)
class RankedTask:
    """A line of a ranking file. `utility` is None for a task that was neither scored nor guessed."""

    id: str
    utility: float | None
    why: str
    question: str


def estimate_selection(setup: Setup, pool: Pool) -> CostEstimate:
    size = 0 if setup.config.train.select in PASSIVE else training_budget(setup, evaluated=False)
    return estimate(setup, pool.train, {"select": size})


async def select(
    setup: Setup, pool: Pool, store: Path | str | None = None, on_event: Callback = ignore
) -> list[RankedTask]:
    """Spends up to the whole training budget. Held-out tasks are never ranked."""
    if pool.ranking is not None:
        raise InputError(
            "train.select names a ranking file. Choose a selector, as in --set train.select=eki."
        )
    async with setup.calling(store) as caller:
        budget = Budget(caller, training_budget(setup, evaluated=False), on_event)
        probe = setup.config.train.select not in PASSIVE
        problem = await pose_problem(setup, pool, budget, on_event, probe)
        from agentgraph.training.ranking import rank

        ranked = await rank(problem, share=1)
    return [RankedTask(task.id, utility, why, task.question) for task, utility, why in ranked]
