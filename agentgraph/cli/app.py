"""The `agentgraph` command."""

import sys
from importlib import import_module

import typer

from agentgraph.cli.console import say
from agentgraph.errors import AgentGraphError

# Each command is the function of that name in the module of that name, unless it says otherwise.
COMMANDS: dict[str, list[str]] = {
    "Learn a graph": ["train", "select", "tasks"],
    "Use a team": [
        "predict",
        "ask",
        "eval:evaluate",
    ],
    "Combine recorded outputs": ["gate", "ensemble", "crowd"],
}


def build() -> typer.Typer:
    app = typer.Typer(no_args_is_help=True, add_completion=False, pretty_exceptions_enable=False)
    app.callback(help="Learn who should talk to whom in a team of LLM agents.")(lambda: None)
    for panel, commands in COMMANDS.items():
        for command in commands:
            name, _, function = command.partition(":")
            module = import_module(f"agentgraph.cli.{name}")
            app.command(name, rich_help_panel=panel)(getattr(module, function or name))
    return app


def main() -> None:
    try:
        build()()
    except AgentGraphError as error:
        say(f"Error: {error}", "red")
        sys.exit(error.exit_status)
