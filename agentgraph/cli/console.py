"""Results go to standard output and everything else to standard error. No text is read as markup."""

import json
import re
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from pydantic_core import to_jsonable_python
from rich.console import Console, RenderableType
from rich.segment import Segments

from agentgraph.events import Callback, Event

out = Console(markup=False, emoji=False, highlight=False)
err = Console(markup=False, emoji=False, highlight=False, stderr=True)

_CONTROLS = re.compile("[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069\ud800-\udfff]")


def plain(text: object) -> str:
    """Without the characters that a terminal would obey instead of showing."""
    return _CONTROLS.sub("\ufffd", str(text).replace("\r\n", "\n"))


def show(result: RenderableType = "") -> None:
    """Writes a line or a rich table to standard output."""
    if isinstance(result, str):
        out.print(plain(result), soft_wrap=True)
    else:
        out.print(Segments(part._replace(text=plain(part.text)) for part in out.render(result)))


def show_json(result: Any) -> None:
    """Writes one line of JSON, from plain data, dataclasses or pydantic models."""
    print(json.dumps(to_jsonable_python(result, inf_nan_mode="null")))


def say(message: object, style: str | None = None) -> None:
    """Writes a message to standard error."""
    err.print(plain(message), style=style, soft_wrap=True)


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
    with Progress(name, BarColumn(), detail, TimeElapsedColumn(), console=err, redirect_stdout=False) as view:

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
