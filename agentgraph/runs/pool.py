"""The tasks that a config trains on and tests on, and what a trainer is given."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, field
from hashlib import sha256
from pathlib import Path
from typing import TYPE_CHECKING

from agentgraph.config.training import build_selector, build_trainer
from agentgraph.errors import InputError
from agentgraph.events import Callback, Event
from agentgraph.llm.budget import Budget
from agentgraph.runs.setup import Setup, Tasks
from agentgraph.selection.settings import is_ranking_file
from agentgraph.tasks.read import format_of, make_tasks, read_tasks, read_together
from agentgraph.tasks.split import fingerprint, folds, holdout, overlap, shuffled
from agentgraph.tasks.tables import read_table
from agentgraph.tasks.task import Task
from agentgraph.tasks.text import fold
from agentgraph.team.agent import Agent
from agentgraph.team.scoring import ModelScorer

if TYPE_CHECKING:
    import numpy as np

    from agentgraph.training.problem import Problem

PROBE_SHARE = 0.1  # of the budget, at most
HOLDOUT = 0.3
FEW_LABELS, FOLDS = 100, 5  # up to so many, a holdout would be too small to tell anything


@dataclass(frozen=True)
class Pool:
    """No training task occurs among the test tasks. `ranking` comes from a file that `select` wrote.

    `folds` divide the training tasks, where these are cross-validated in the place of a test.
    `unlabelled` are the training file's other questions, which can show only cost and agreement.
    """

    train: list[Task]
    test: list[Task]
    ranking: list[Task] | None = None
    notes: list[str] = field(default_factory=list)
    folds: list[list[Task]] = field(default_factory=list)
    unlabelled: list[Task] = field(default_factory=list)

    @property
    def evaluated(self) -> list[Task]:
        return self.train if self.folds else self.test

    def digests(self) -> dict[str, str]:
        """Of the tasks as read, so that saving a file in another format changes nothing."""
        parts = {"tasks.train": self.train, "tasks.test": self.test, "train.select": self.ranking}
        parts["unlabelled"] = self.unlabelled
        return {key: _digest(tasks) for key, tasks in parts.items() if tasks}


def load_pool(setup: Setup, train: Tasks | None = None, test: Tasks | None = None) -> Pool:
    """Tasks that are passed in take the place of the config's."""
    settings, notes = setup.config.tasks, []
    for build in (build_trainer, build_selector):  # a mistake must show before anything is paid
        build(setup.config, setup.source)
    if train is None and (train := settings.train) is None:
        with setup.source.at("tasks", "train"):
            raise InputError(
                "There are no tasks to train on. Add a line such as `tasks: {train: train.jsonl}`."
            )
    pool, held = _read(setup, train, settings.test if test is None else test)
    pool, unlabelled = _by_label(setup, pool)
    pool = everything = setup.gradable(pool)
    parts = []
    if held is None and settings.holdout is None and len(pool) <= FEW_LABELS:
        held, parts = [], folds(pool, FOLDS, setup.config.seed)
    elif held is None:
        pool, held = holdout(
            pool, HOLDOUT if settings.holdout is None else settings.holdout, setup.config.seed
        )
    elif shared := set(map(fingerprint, overlap(pool, held))):
        pool = [task for task in pool if fingerprint(task) not in shared]
        if not pool:
            raise InputError("Every training task is also a test task. Remove tasks.test to hold some out.")
        notes.append(
            f"Training leaves out {len(everything) - len(pool):,} of its tasks, which are also test tasks."
        )
    held = setup.gradable(held) if settings.holdout != 0 else []
    select = setup.config.train.select
    ranking = _read_ranking(Path(str(select)), pool, everything) if is_ranking_file(select) else None
    if unlabelled:
        notes.append(
            f"{len(unlabelled):,} of the {len(everything) + len(unlabelled):,} training tasks have no "
            "answer, so they count only towards cost and agreement."
        )
        known = set(map(fingerprint, [*everything, *held]))
        unlabelled = shuffled(
            [task for task in unlabelled if fingerprint(task) not in known], setup.config.seed
        )
    return Pool(pool, held, ranking, notes, parts, unlabelled)


def _by_label(setup: Setup, tasks: list[Task]) -> tuple[list[Task], list[Task]]:
    """Those that can be scored, and the rest. Judges, tests and a file with no answers need no label."""
    labelled = [task for task in tasks if task.answer is not None]
    if not labelled or setup.config.scorer == "tests" or isinstance(setup.scorer, ModelScorer):
        return tasks, []
    return labelled, [task for task in tasks if task.answer is None]


async def pose_problem(
    setup: Setup, pool: Pool, budget: Budget, on_event: Callback, probe: bool = True
) -> Problem:
    evaluator = setup.evaluator(budget)
    if probe:
        opening = shuffled(pool.train, setup.config.seed)[0]
        await _probe(setup, opening, budget)  # trainers start with this task, so they reuse these calls
    from agentgraph.training.problem import Problem

    def embed(texts: Sequence[str]) -> np.ndarray:
        on_event(Event("embed", 0, len(texts), "texts"))
        vectors = setup.embed(texts)
        on_event(Event("embed", len(texts), len(texts), "texts"))
        return vectors

    return Problem(
        evaluator=evaluator,
        budget=budget,
        space=setup.space,
        tasks=pool.train,
        settings=setup.config.train,
        embed=embed,
        incumbent=setup.incumbent,
        objective=setup.config.threat.objective,
        caps=setup.config.max_per_task,
        within=setup.config.within_points,
        ranking=pool.ranking,
        on_event=on_event,
        unlabelled=pool.unlabelled,
        selector=build_selector(setup.config, setup.source),
    )


async def _probe(setup: Setup, task: Task, budget: Budget) -> None:
    """One call to each served model, so that a bad key shows before torch loads and the pool is embedded."""
    served = {name for name, entry in setup.config.models.items() if entry.provider == "openai"}
    agents = [node for node in setup.team.nodes.values() if isinstance(node, Agent) and node.model in served]
    first = list({agent.model: agent for agent in reversed(agents)}.values())[::-1]
    affordable = first[: int(PROBE_SHARE * budget.calls_left)]
    await budget.run_all([agent.act(task.blind(), (), 0) for agent in affordable], "train")


def _read(setup: Setup, train: Tasks, test: Tasks | None) -> tuple[list[Task], list[Task] | None]:
    format = setup.config.tasks
    if isinstance(train, str | Path) and isinstance(test, str | Path):
        pool, held = read_together([train, test], format)
        return pool, held
    pool = read_tasks(train, format) if isinstance(train, str | Path) else make_tasks(train, format)
    if not pool:
        raise InputError("There are no tasks to train on. Pass at least one.")
    if test is None:
        return pool, None
    settled = format_of(pool, format)
    return pool, read_tasks(test, settled) if isinstance(test, str | Path) else make_tasks(test, settled)


def _read_ranking(path: Path, pool: Sequence[Task], everything: Sequence[Task]) -> list[Task]:
    """A ranked task that is now held out is passed over, so a ranking from another seed leaks nothing."""
    table = read_table(path, expected=["id"])
    known, usable = {task.id: task for task in everything}, {task.id for task in pool}
    questions = table.labels("question") if table.find("question") else [None] * len(table)
    ranked = {}
    for row, (id_, question) in enumerate(zip(table.labels(table.column("id")), questions, strict=True)):
        task = known.get(id_ or "")
        if task is None or (question and fold(question) != fold(task.question)):
            raise InputError(
                f"{table.where(row)}: the training tasks have no such task (id {id_!r}). "
                "Run `agentgraph select` again on these tasks."
            )
        if task.id in usable:
            ranked[task.id] = task
    if not ranked:
        raise InputError(f"{path} ranks none of the training tasks. Run `agentgraph select` again.")
    return list(ranked.values())


def _digest(tasks: Sequence[Task]) -> str:
    hashed = sha256()
    for task in tasks:
        hashed.update(ascii(task).encode())
    return hashed.hexdigest()
