"""Results go to standard output and everything else to standard error. No text is read as markup."""

import json
import os
import re
import sys
from collections.abc import Iterator
from contextlib import contextmanager, redirect_stdout
from contextvars import ContextVar
from typing import TYPE_CHECKING, Any, TextIO

import typer

from agentgraph.events import Callback, Event

if TYPE_CHECKING:  # rich is slow to import, and a message does without it
    from rich.console import Console, RenderableType

_CONTROLS = re.compile("[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069\ud800-\udfff]")
_stdout: ContextVar[TextIO] = ContextVar("stdout")


def stdout() -> TextIO:
    return _stdout.get(sys.stdout)


@contextmanager
def results_only() -> Iterator[None]:
    """What the user's functions and their libraries print goes to standard error. Results use `stdout()`."""
    token = _stdout.set(sys.stdout)
    try:
        with redirect_stdout(sys.stderr):
            yield
    finally:
        _stdout.reset(token)


def plain(text: object) -> str:
    """Without the characters that a terminal would obey instead of showing."""
    return _CONTROLS.sub("\ufffd", str(text).replace("\r\n", "\n"))


def show(result: "RenderableType" = "") -> None:
    """Writes a line or a rich table to standard output."""
    if isinstance(result, str):
        return typer.echo(plain(result), stdout())
    from rich.segment import Segments

    out = _console(stdout())
    return out.print(Segments(part._replace(text=plain(part.text)) for part in out.render(result)))


def show_json(result: Any) -> None:
    """Writes one line of JSON, from plain data, dataclasses or pydantic models."""
    from pydantic_core import to_jsonable_python

    print(json.dumps(to_jsonable_python(result, inf_nan_mode="null")), file=stdout(), flush=True)


def say(message: object, colour: str | None = None) -> None:
    """Writes a message to standard error."""
    typer.secho(plain(message), sys.stderr, fg=None if os.environ.get("NO_COLOR") else colour)


def _console(file: TextIO) -> "Console":
    from rich.console import Console

    return Console(file=file, markup=False, emoji=False, highlight=False)


@contextmanager
def progress() -> Iterator[Callback]:
    """A callback that draws a bar per phase, or writes a line per tenth where there is no terminal."""
    if not sys.stderr.isatty():
        yield _Log()
        return
    from rich.progress import BarColumn, Progress, TaskID, TextColumn, TimeElapsedColumn

    name, detail = (
        TextColumn(text, markup=False) for text in ("{task.description}", "{task.fields[detail]}")
    )
    bars: dict[str, TaskID] = {}
    with Progress(name, BarColumn(), detail, TimeElapsedColumn(), console=_console(sys.stderr)) as view:

        def draw(event: Event) -> None:
            if event.phase not in bars:
                bars[event.phase] = view.add_task(event.phase, detail="")
            view.update(bars[event.phase], completed=event.done, total=event.total, detail=_detail(event))

        yield draw


def _detail(event: Event) -> str:
    count = f"{event.done:,.0f}" + (f"/{event.total:,.0f}" if event.total else "")
    metrics = [f"{v:,.0f} {k}" if v >= 100 else f"{v:.3g} {k}" for k, v in event.metrics.items() if v]
    return ", ".join([f"{count} {event.unit}", *metrics])


class _Log:
    def __init__(self) -> None:
        self.reached: dict[str, int] = {}

    def __call__(self, event: Event) -> None:
        step = int(10 * event.done / event.total) if event.total else int(event.done).bit_length() - 10
        if step > self.reached.get(event.phase, 0):
            self.reached[event.phase] = step
            say(f"{event.phase}: {_detail(event)}")
