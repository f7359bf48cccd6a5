"""Arguments and options that several commands share."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from agentgraph.errors import InputError


def _fraction(least: float | None) -> float | None:
    if least is not None and not 0 <= least <= 1:
        raise InputError(f"--fail-under is a fraction from 0 to 1, such as 0.6 for 60%, not {least:g}.")
    return least


ConfigArgument = Annotated[
    str, Argument(metavar="CONFIG", help="A config file, or the name of a bundled experiment.")
]
TeamArgument = Annotated[
    str, Argument(metavar="TEAM", help="A run folder (its learned graph) or a config (its topology).")
]
TasksArgument = Annotated[str, Argument(metavar="TASKS", help="A file or folder of tasks.")]

SetOption = Annotated[
    list[str] | None, Option("--set", metavar="KEY=VALUE", help="Override a config key. May repeat.")
]
JsonOption = Annotated[bool, Option("--json", metavar="", help="Write the result as JSON.")]
DryRunOption = Annotated[
    bool, Option("--dry-run", metavar="", help="Estimate calls, tokens and cost, then stop.")
]
StoreOption = Annotated[
    Path | None,
    Option("--store", help="Keep model calls in this file. Default: beside --out, or else in memory."),
]
FailUnderOption = Annotated[
    float | None,
    Option(
        metavar="FRACTION",
        callback=_fraction,
        help="Exit with 1 if a lower bound on the team's accuracy is below this.",
    ),
]
TrustOption = Annotated[
    bool,
    Option("--trust", metavar="", help="Let someone else's run folder run its Python and use your keys."),
]
