"""`agentgraph eval`."""

from agentgraph.cli.console import progress, say, show_json
from agentgraph.cli.options import (
    DryRunOption,
    JsonOption,
    SetOption,
    StoreOption,
    TasksArgument,
    TeamArgument,
    TrustOption,
)


def evaluate(
    team: TeamArgument,
    tasks: TasksArgument,
    overrides: SetOption = None,
    store: StoreOption = None,
    dry_run: DryRunOption = False,
    as_json: JsonOption = False,
    trust: TrustOption = False,
) -> None:
    """Measure accuracy, its interval and cost, beside the baselines."""
    from agentgraph.runs.setup import open_team

    setup = open_team(team, overrides, trust)

    from agentgraph.cli.summary import preview, resumable, spending
    from agentgraph.cli.tables import show_evaluation
    from agentgraph.runs import evaluate as workflow
    from agentgraph.runs.blocking import wait_for
    from agentgraph.runs.estimate import estimate

    read = setup.read(tasks)
    cost = estimate(setup, read, {"evaluate": workflow.planned_calls(setup, read)})
    preview(cost, dry_run, as_json)
    with resumable(store, bool(cost.exceeds)) as calls, progress() as on_event:
        evaluation, ledger = wait_for(workflow.evaluate(setup, read, calls, on_event))
    if as_json:
        show_json(evaluation.model_dump(exclude={"transcripts"}))
    else:
        show_evaluation(evaluation)
    say(f"Spent {spending(ledger.values())}.")
