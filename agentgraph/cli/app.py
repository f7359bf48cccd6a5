"""The `agentgraph` command."""

import sys
from collections.abc import Sequence
from importlib import import_module
from typing import Annotated

import typer

from agentgraph.cli.console import results_only, say, show
from agentgraph.errors import AgentGraphError

INTERRUPTED = 130

# A command is the function of its name in the module of its name, or else `name:[module.]function`.
COMMANDS: dict[str, list[str]] = {
    "Get started": ["init", "list:catalog.catalog"],
    "Learn a graph": ["train", "select", "tasks"],
    "Use a team": ["predict", "ask", "eval:evaluate", "trial"],
    "Understand and ship": ["report", "serve", "export"],
    "Combine recorded outputs": ["gate", "ensemble", "crowd"],
}


def build() -> typer.Typer:
    app = typer.Typer(no_args_is_help=True, add_completion=False, pretty_exceptions_enable=False)
    app.callback()(_root)
    for panel, commands in COMMANDS.items():
        for command in commands:
            name, _, function = command.partition(":")
            module, _, function = (function or name).rpartition(".")
            work = getattr(import_module(f"agentgraph.cli.{module or name}"), function)
            app.command(name, rich_help_panel=panel)(results_only()(work))
    return app


def _version(wanted: bool) -> None:
    if wanted:
        from importlib.metadata import version

        show(version("agentgraph-optimizer"))
        raise typer.Exit


def _root(
    version: Annotated[
        bool, typer.Option("--version", metavar="", callback=_version, help="Show the version.")
    ] = False,
) -> None:
    """Learn who should talk to whom in a team of LLM agents."""


def main(arguments: Sequence[str] | None = None) -> None:
    """Exits with 0 when done, 1 after a failure, 2 on bad input and 130 when interrupted."""
    try:
        build()(arguments, prog_name="agentgraph")
    except AgentGraphError as error:
        say(f"Error: {error}", "red")
        sys.exit(error.exit_status)
    except SystemExit as stop:
        if stop.code == INTERRUPTED:
            say("Interrupted. The same command goes on from the calls in its run folder or store.")
        raise
