"""The `--plot` option of `gate`, `ensemble` and `crowd`."""

from pathlib import Path
from typing import Annotated

from typer import Option

from agentgraph.errors import InputError


def _picture(path: Path | None) -> Path | None:
    if path and path.suffix.lower() not in (".png", ".svg", ".pdf"):
        raise InputError(f"--plot {path} must end in .png, .svg or .pdf.")
    if path:
        from agentgraph.runs.written import check_replaceable

        check_replaceable(path, "--plot")
    return path


PlotOption = Annotated[
    Path | None, Option(metavar="FILE", callback=_picture, help="Draw the result: .png, .svg or .pdf.")
]
SeedOption = Annotated[int, Option(min=0, help="Seeds the few random choices, such as ties.")]
