"""`agentgraph export`."""

import sys
from pathlib import Path
from typing import Annotated

from typer import Option

from agentgraph.cli.console import say
from agentgraph.cli.options import TeamArgument, TrustOption


def export(
    team: TeamArgument,
    format: Annotated[
        str | None, Option(help="json, graphml, mermaid, svg or langgraph. Default: by --out, or json.")
    ] = None,
    out: Annotated[Path | None, Option(help="Write to this file instead of standard output.")] = None,
    fixed: Annotated[bool, Option("--fixed", help="Of a graph per task, take the best fixed one.")] = False,
    trust: TrustOption = False,
) -> None:
    """Write a team's graph for another tool."""
    from agentgraph.outputs import export as exporting
    from agentgraph.runs.files import refuse_overwrite, write_text
    from agentgraph.runs.folder import NAMES, Run

    opened = exporting.opened(team)
    by_suffix = {suffix: name for name, suffix in exporting.FORMATS.items()}
    format = format or by_suffix.get(out.suffix.lower() if out else "", "json")
    text = exporting.export(opened, format, fixed=fixed, trust=trust)
    if out is None:
        sys.stdout.write(text)
        return
    if isinstance(opened, Run):
        refuse_overwrite(out, *(opened.path / name for name in NAMES))
    else:
        opened.check_output(out)
    write_text(out, text)
    say(f"Wrote {out}")
