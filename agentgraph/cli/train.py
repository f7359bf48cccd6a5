"""`agentgraph train`."""

from pathlib import Path
from typing import Annotated

from typer import Option

from agentgraph.cli.console import progress, say, show_json
from agentgraph.cli.options import ConfigArgument, DryRunOption, JsonOption, SetOption, TrustOption


def train(
    config: ConfigArgument,
    out: Annotated[Path, Option(metavar="RUN", help="The run folder. The same command again resumes it.")],
    overrides: SetOption = None,
    dry_run: DryRunOption = False,
    as_json: JsonOption = False,
    trust: TrustOption = False,
) -> None:
    """Select tasks, learn the graph, evaluate it on held-out tasks and write the report."""
    from agentgraph.runs.setup import open_config

    setup = open_config(config, overrides, trust)

    from agentgraph.cli.summary import preview
    from agentgraph.runs import train as workflow
    from agentgraph.runs.archive import check_usable
    from agentgraph.runs.blocking import wait_for
    from agentgraph.runs.folder import Run
    from agentgraph.runs.pool import load_pool

    check_usable(out)
    pool = load_pool(setup)
    tested = f"cross-validated in {len(pool.folds)} folds" if pool.folds else f"{len(pool.test):,} held out"
    others = f", and {len(pool.unlabelled):,} with no answer" if pool.unlabelled else ""
    say(f"{len(pool.train):,} tasks to train on, {tested}{others}.")
    preview(workflow.estimate_training(setup, pool), dry_run, as_json)
    with progress() as on_event:
        wait_for(workflow.train(setup, pool, out, on_event))

    from agentgraph.cli.trained import show_training
    from agentgraph.outputs.report import write_report

    run = Run(out)
    report, results = write_report(out), run.results
    if as_json:
        brief = results.model_dump(exclude={"evaluation": {"transcripts"}})
        return show_json({"run": out, "report": report, **brief, "ledger": run.ledger})
    return show_training(run)
