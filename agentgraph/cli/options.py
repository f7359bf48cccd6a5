"""Arguments and options that several commands share."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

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
TrustOption = Annotated[
    bool,
    Option("--trust", metavar="", help="Let someone else's run folder run its Python and use your keys."),
]
