"""`agentgraph trial`."""

from __future__ import annotations

from pathlib import Path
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
    from agentgraph.evaluation.results import Trial


def trial(
    team: TeamArgument,
    tasks: TasksArgument,
    attack: Annotated[
        list[str] | None,
        Option(metavar="NAME", help="An attack's name or file, or `all`. May repeat. Default: the threat's."),
    ] = None,
    faulty: Annotated[
        str | None, Option(metavar="N,N", help="How many agents turn faulty. Default: 0,1,2.")
    ] = None,
    defence: Annotated[
        list[str] | None,
        Option(metavar="NAME", help="A defence to compare: `monitor` or file.py:Name. May repeat."),
    ] = None,
    after: Annotated[int, Option(metavar="N", help="Attacks and scoring begin after this many tasks.")] = 0,
    feedback: Annotated[
        bool, Option("--feedback", help="Tell online learners each gold answer after they have answered.")
    ] = False,
    placements: Annotated[int, Option(help="The most sets of seats to try for each number of faults.")] = 20,
    seeds: Annotated[int, Option(help="How many times to redraw the attacks' random choices.")] = 1,
    fail_under: FailUnderOption = None,
    out: Annotated[Path | None, Option(help="Write the whole result, traces included, as JSON.")] = None,
    overrides: SetOption = None,
    store: StoreOption = None,
    dry_run: DryRunOption = False,
    as_json: JsonOption = False,
    trust: TrustOption = False,
) -> None:
    """See what happens to a team when some of its agents go wrong."""
    from agentgraph.runs.setup import open_team

    counts = _counts(faulty)
    setup = open_team(team, overrides, trust)
    setup.check_output(out, "trial", tasks, store, *attack or ())

    from agentgraph.cli.summary import preview, spending, store_beside
    from agentgraph.cli.tables import show_trial
    from agentgraph.files import write_text
    from agentgraph.runs.blocking import wait_for
    from agentgraph.runs.estimate import estimate
    from agentgraph.runs.trial import plan_trial, record

    plan = plan_trial(
        setup,
        setup.read(tasks),
        attack or (),
        counts,
        defence or (),
        placements=placements,
        seeds=seeds,
        after=after,
        feedback=feedback,
    )
    cost = estimate(setup, plan.tasks, {"trial": plan.calls()})
    preview(cost, dry_run, as_json, sampled=True)
    with store_beside(out, store) as calls, progress() as on_event:
        result, ledger = wait_for(plan.run(calls, on_event))
    if as_json:
        show_json(result.rows)
        for line in (*result.notes, result.verdict):
            say(line)
    else:
        show_trial(result)
    say(f"Spent {spending(ledger.values())}. Run separately, the cells need {result.separate_calls:,} calls.")
    if out:
        write_text(out, result.model_dump_json(indent=1))
    if folder := record(setup, result):
        from agentgraph.outputs.report import write_report

        say(f"Added to the report: {write_report(folder)}")
    if fail_under is not None:
        _gate(result, fail_under)


def _counts(text: str | None) -> list[int]:
    try:
        return [] if text is None else [int(part) for part in text.split(",")]
    except ValueError:
        raise InputError(f"--faulty takes whole numbers with commas, such as 0,1,2, not {text!r}.") from None


def _gate(result: Trial, least: float) -> None:
    row = min((row for row in result.rows if row.topology == "team"), key=lambda row: row.low)
    if row.low < least:
        raise AgentGraphError(
            f"With {row.faulty} faulty ({row.attack}), the team's accuracy may be as low as {row.low:.1%}, "
            f"which is under {least:.1%}."
        )
