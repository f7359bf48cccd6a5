"""The `eval` workflow: a team's graph beside the baselines, on labelled tasks."""

from collections import Counter
from collections.abc import Sequence
from pathlib import Path

from agentgraph.errors import LimitReached
from agentgraph.evaluation.allowance import Allowance
from agentgraph.evaluation.estimate import evaluation_calls
from agentgraph.evaluation.evaluate import evaluate as compare
from agentgraph.evaluation.harness import Entry
from agentgraph.evaluation.results import Evaluation
from agentgraph.events import Callback, ignore
from agentgraph.graph.topology import Topology
from agentgraph.llm.caller import Caller
from agentgraph.llm.ledger import Spend, Tally
from agentgraph.runs.budgets import evaluation_budget
from agentgraph.runs.records import Results, is_marked
from agentgraph.runs.setup import Setup
from agentgraph.tasks.task import Task
from agentgraph.training.findings import Findings


def entry_of(setup: Setup, tasks: Sequence[Task], findings: Findings | None = None) -> Entry:
    """The team as it enters a comparison. Training's view of the agents picks the baselines' best ones."""
    findings = findings or (setup.run.findings if setup.run else Findings())
    solo = {name: found.value for name, found in findings.solo_accuracy.items() if name in setup.team.agents}
    graphs = setup.graphs(tasks) if setup.conditioned else setup.topology
    incumbent = _incumbent(setup) if setup.run else None
    return Entry(graphs, setup.space, incumbent, solo or None, setup.config.evaluate.baselines)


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
    setup: Setup, tasks: Sequence[Task], caller: Caller, results: Results, on_event: Callback
) -> None:
    """Adds the held-out evaluation to a training's results, within the evaluation's own budget."""
    budget, cap = evaluation_budget(setup, sum(results.spent.values(), Spend()))
    evaluator, entry = setup.evaluator(Allowance(caller, budget)), entry_of(setup, tasks, results.findings)
    try:
        results.evaluation = await compare(evaluator, tasks, entry, on_event, cap)
    except LimitReached:
        results.notes.append(f"The graph was not evaluated: there was no room within {cap}.")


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
