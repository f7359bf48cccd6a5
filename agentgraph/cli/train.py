"""`agentgraph train`."""

from pathlib import Path
from typing import Annotated

from typer import Option

from agentgraph.cli.console import progress, say, show, show_json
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

    from agentgraph.cli.summary import graph_table, preview, spending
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

    from agentgraph.cli.tables import show_evaluation
    from agentgraph.graph.program import Choice
    from agentgraph.outputs.report import write_report

    run = Run(out)
    report, results = write_report(out), run.results
    if as_json:
        brief = results.model_dump(exclude={"evaluation": {"transcripts"}})
        return show_json({"run": out, "report": report, **brief, "ledger": run.ledger})
    show(graph_table(setup.team.names, run.before, run.topology, setup.team.rounds))
    for choice in (Choice(*menu[:2], run.program.option(menu)) for menu in setup.team.menus):
        show(str(choice))
    for condition in setup.team.running(run.program).conditions:
        show(f"Calls {condition}.")
    if run.conditioned:
        show("Each task gets a graph of its own. This is the best fixed one.")
    show()
    suspects = [f"Suspect {suspect.agent}: {suspect.evidence}" for suspect in results.findings.suspects]
    for note in (*results.findings.notes, *suspects, *results.notes):
        show(note)
    if results.evaluation:
        show()
        show_evaluation(results.evaluation)
    show()
    show("Spent in this folder so far:" if run.ledger else "No call was made.")
    for phase, tally in run.ledger.items():
        show(f"  {phase}: {spending([tally])}")
    show(f"Report: {report}")
    return None
