"""`agentgraph eval`."""

from collections.abc import Iterator
from typing import TYPE_CHECKING, Annotated

from typer import Option

from agentgraph.cli.console import progress, say, show_json
from agentgraph.cli.options import (
    DryRunOption,
    FailUnderOption,
    JsonOption,
    SetOption,
    StoreOption,
    TasksArgument,
    TeamArgument,
    TrustOption,
)
from agentgraph.errors import AgentGraphError, InputError

if TYPE_CHECKING:
    from agentgraph.evaluation.results import Row


def evaluate(
    team: TeamArgument,
    tasks: TasksArgument,
    fail_under: FailUnderOption = None,
    max_usd: Annotated[
        float | None,
        Option(metavar="USD", help="Exit with 1 if the team's mean cost per task is above this."),
    ] = None,
    overrides: SetOption = None,
    store: StoreOption = None,
    dry_run: DryRunOption = False,
    as_json: JsonOption = False,
    trust: TrustOption = False,
) -> None:
    """Measure accuracy, its interval and cost, beside the baselines."""
    from agentgraph.runs.setup import open_team

    if max_usd is not None and not max_usd >= 0:
        raise InputError(f"--max-usd is dollars per task, such as 0.002, not {max_usd:g}.")
    setup = open_team(team, overrides, trust)

    from agentgraph.cli.summary import preview, spending
    from agentgraph.cli.tables import show_evaluation
    from agentgraph.runs import evaluate as workflow
    from agentgraph.runs.blocking import wait_for
    from agentgraph.runs.estimate import estimate

    read = setup.read(tasks)
    cost = estimate(setup, read, {"evaluate": workflow.planned_calls(setup, read)})
    preview(cost, dry_run, as_json, sampled=True)
    with progress() as on_event:
        evaluation, ledger = wait_for(workflow.evaluate(setup, read, store, on_event))
    if as_json:
        show_json(evaluation.model_dump(exclude={"transcripts"}))
    else:
        show_evaluation(evaluation)
    say(f"Spent {spending(ledger.values())}.")
    if misses := list(_misses(evaluation.team, fail_under, max_usd)):
        raise AgentGraphError(" ".join(misses))


def _misses(team: "Row", least: float | None, most: float | None) -> Iterator[str]:
    """A cost that is unknown never passes."""
    if least is not None and team.low < least:
        yield f"The team's accuracy may be as low as {team.low:.1%}, which is under {least:.1%}."
    if most is None:
        return
    if team.usd is None:
        seats = ", ".join(name for name, seat in team.seats.items() if seat.usd is None)
        yield f"--max-usd cannot be checked, as the cost of {seats} is unknown. Give each model a `price`."
    elif team.usd > most * (1 + 1e-9):
        yield f"The team costs ${team.usd:.3g} per task, which is over ${most:g}."
