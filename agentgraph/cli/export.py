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
    from agentgraph.runs import folder
    from agentgraph.runs.files import refuse_overwrite, write_text

    by_suffix = {suffix: name for name, suffix in exporting.FORMATS.items()}
    format = format or by_suffix.get(out.suffix.lower() if out else "", "json")
    text = exporting.export(team, format, fixed=fixed, trust=trust)
    if out is None:
        sys.stdout.write(text)
        return
    refuse_overwrite(out, team, *(Path(team) / name for name in folder.NAMES))
    write_text(out, text)
    say(f"Wrote {out}")
