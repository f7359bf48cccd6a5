"""The `eval` workflow: a team's graph beside the baselines, on labelled tasks."""

from __future__ import annotations

from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING

from agentgraph.errors import LimitReached
from agentgraph.evaluation.allowance import Allowance
from agentgraph.evaluation.estimate import evaluation_calls
from agentgraph.evaluation.evaluate import Fold, evaluate_folds
from agentgraph.evaluation.evaluate import evaluate as compare
from agentgraph.evaluation.harness import Entry
from agentgraph.evaluation.results import Evaluation
from agentgraph.events import Callback, ignore
from agentgraph.graph.topology import Topology
from agentgraph.llm.budget import Budget
from agentgraph.llm.caller import Caller
from agentgraph.llm.ledger import Tally
from agentgraph.runs.budgets import evaluation_budget
from agentgraph.runs.folder import Run
from agentgraph.runs.learn import graphs_of, learn_folds
from agentgraph.runs.pool import Pool
from agentgraph.runs.records import Results, is_marked
from agentgraph.runs.setup import Setup, with_graph
from agentgraph.tasks.task import Task
from agentgraph.team.team import Team
from agentgraph.training.findings import Findings

if TYPE_CHECKING:
    from agentgraph.training.problem import Trained


def entry_of(setup: Setup, tasks: Sequence[Task], findings: Findings | None = None) -> Entry:
    """The team as it enters a comparison. Training's view of the agents picks the baselines' best ones."""
    findings = findings or (setup.run.findings if setup.run else Findings())
    graphs = setup.graphs(tasks) if setup.conditioned else setup.topology
    incumbent = _incumbent(setup) if setup.run else None
    return Entry(graphs, setup.space, incumbent, _solo(setup.team, findings), setup.config.evaluate.baselines)


def _solo(team: Team, findings: Findings) -> dict[str, float]:
    return {name: found.value for name, found in findings.solo_accuracy.items() if name in team.agents}


def _incumbent(setup: Setup) -> Topology | None:
    """With menus, their first options are the user's own team even where no topology is set."""
    return setup.before if setup.team.menus else setup.incumbent


def planned_calls(setup: Setup, tasks: Sequence[Task], trained: bool = True) -> Counter[str]:
    """At most this many calls to each model. Before training, the graph could be any."""
    baselines = setup.config.evaluate.baselines
    entry = (
        entry_of(setup, tasks) if trained else Entry(None, setup.space, _incumbent(setup), None, baselines)
    )
    return evaluation_calls(setup.evaluator(Caller(setup.models, limit=setup.limit())), tasks, entry)


async def evaluate_trained(
    setup: Setup, run: Run, pool: Pool, training: Budget, results: Results, on_event: Callback
) -> None:
    """Adds the evaluation to a training's results, within a budget in which training's calls are free."""
    caps, cap = evaluation_budget(setup, training.spent)
    budget, cut = training.followed_by(caps), 0
    runner = Allowance(training.caller, budget)
    if pool.folds:
        learned, cut = await learn_folds(setup, pool, training.caps, budget, on_event)
        folds = [
            _fold(setup, trained, tasks, runner) for trained, tasks in zip(learned, pool.folds, strict=True)
        ]
    else:
        setup = with_graph(setup, run)
        folds = [Fold(setup.evaluator(runner), pool.test, entry_of(setup, pool.test, results.findings))]
    try:
        results.evaluation = await evaluate_folds(folds, on_event, cap)
    except LimitReached:
        results.notes.append(f"The graph was not evaluated: there was no room within {cap}.")
    if cut and results.evaluation:
        results.evaluation.notes.append(
            f"To stay within {cap}, training ended early in {cut} of the {len(folds)} folds, "
            "so the team may be better than it scores here."
        )


def _fold(setup: Setup, trained: Trained, tasks: Sequence[Task], runner: Allowance) -> Fold:
    """The baselines too are built from what was learned without these tasks, such as the menus' choices."""
    team = trained.team.running(replace(trained.team.program, topology=trained.topology))
    graphs = graphs_of(trained, tasks, setup.embed) if setup.config.train.conditioned else trained.topology
    entry = Entry(
        graphs, setup.space, _incumbent(setup), _solo(team, trained.findings), setup.config.evaluate.baselines
    )
    return Fold(replace(setup.evaluator(runner), team=team), tasks, entry)


async def evaluate(
    setup: Setup, tasks: Sequence[Task], store: Path | str | None = None, on_event: Callback = ignore
) -> tuple[Evaluation, dict[str, Tally]]:
    """The evaluation, on as many tasks as the limit pays for, and what it really cost."""
    async with setup.calling(store) as caller:
        evaluation = await compare(
            setup.evaluator(Allowance(caller)), tasks, entry_of(setup, tasks), on_event
        )
    evaluation.notes[:0] = leak_notes(setup, tasks)
    return evaluation, caller.ledger


def leak_notes(setup: Setup, tasks: Sequence[Task]) -> list[str]:
    """A warning, if a run is about to be scored on tasks that it could train on."""
    known = setup.run.training_tasks if setup.run else set()
    seen = sum(is_marked(task, known) for task in tasks)
    return [f"{seen:,} of these tasks were in the run's training pool, which flatters it."] if seen else []
