"""`agentgraph export`."""

from pathlib import Path
from typing import Annotated

from typer import Option

from agentgraph.cli.console import say, show_json, stdout
from agentgraph.cli.options import JsonOption, SetOption, TeamArgument, TrustOption


def export(
    team: TeamArgument,
    format: Annotated[
        str | None, Option(help="json, graphml, mermaid, svg or langgraph. Default: by --out, or json.")
    ] = None,
    out: Annotated[Path | None, Option(help="Write to this file instead of standard output.")] = None,
    fixed: Annotated[
        bool, Option("--fixed", metavar="", help="Of a graph per task, take the best fixed one.")
    ] = False,
    overrides: SetOption = None,
    as_json: JsonOption = False,
    trust: TrustOption = False,
) -> None:
    """Write a team's graph for another tool."""
    from agentgraph.files import write_text
    from agentgraph.outputs.export import formats as exporting
    from agentgraph.runs.folder import NAMES, Run
    from agentgraph.runs.setup import open_team
    from agentgraph.runs.written import check_replaceable, sealed

    opened = open_team(team, overrides, trust) if overrides else exporting.opened(team)
    by_suffix = {suffix: name for name, suffix in exporting.FORMATS.items()}
    format = format or by_suffix.get(out.suffix.lower() if out else "", "json")
    text = exporting.export(opened, format, fixed=fixed, trust=trust)
    if out is None:
        if as_json and format.lower() != "json":
            return show_json({"format": format, "text": text})
        return print(text, end="", file=stdout())
    if isinstance(opened, Run):
        check_replaceable(out, "export", *(opened.path / name for name in NAMES))
    else:
        opened.check_output(out, "export")
    write_text(out, sealed(text) if format.lower() == "langgraph" else text)
    return show_json({"format": format, "out": out}) if as_json else say(f"Wrote {out}")
