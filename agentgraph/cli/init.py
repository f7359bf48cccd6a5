"""`agentgraph init`."""

import shlex
from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from agentgraph.cli.console import say, show, show_json
from agentgraph.cli.options import JsonOption


def init(
    folder: Annotated[Path, Argument(metavar="DIR", help="Where to write the project.")] = Path(),
    template: Annotated[str, Option(help="`team` for a team of agents, `app` for a LangGraph app.")] = "team",
    as_json: JsonOption = False,
) -> None:
    """Write a starter project that trains offline in seconds."""
    from agentgraph.outputs.project import write_project

    files = write_project(folder, template)
    if as_json:
        show_json({"files": files})
    else:
        show("\n".join(map(str, files)))
    enter = "" if folder == Path() else f"  cd {shlex.quote(str(folder))}\n"
    enter += "  pip install langgraph langchain-openai\n" * (template == "app")
    say(
        f"\nNext:\n{enter}  agentgraph train team.yaml --out run\n"
        '  agentgraph ask run "What is 17 times 3?"\n\n'
        "The model is a simulated stand-in. team.yaml shows the one line to change for a real one."
    )
