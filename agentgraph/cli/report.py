"""`agentgraph report`."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from agentgraph.cli.console import show, show_json
from agentgraph.cli.options import JsonOption


def report(
    run: Annotated[Path, Argument(metavar="RUN", help="A run folder.")],
    out: Annotated[Path | None, Option(help="Write here instead of RUN/report.html.")] = None,
    as_json: JsonOption = False,
) -> None:
    """Write a run's HTML report again, and print its path."""
    from agentgraph.outputs.report import write_report
    from agentgraph.runs.folder import NAMES, REPORT
    from agentgraph.runs.written import check_replaceable

    if out:
        check_replaceable(out, "report", *(run / name for name in NAMES if name != REPORT))
    written = write_report(run, out)
    return show_json({"report": written}) if as_json else show(str(written))
