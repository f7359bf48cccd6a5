"""The user's files in a run folder: what is copied, and what a copy lacks."""

import logging
import os
import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from agentgraph.config.mistakes import Place
from agentgraph.config.references import references
from agentgraph.config.schema import Config
from agentgraph.errors import InputError
from agentgraph.neighbours import neighbours
from agentgraph.runs.credentials import withheld_lines, withhold
from agentgraph.runs.folder import Run

log = logging.getLogger("agentgraph")

FILE_NAME = re.compile(rb"""["']([\w./ -]{1,200}\.\w{1,8})["']""")


def belongings(file: Path) -> dict[str, Path]:
    """A file and the neighbours that it imports, by their paths from its folder."""
    home = file.resolve().parent
    imported = {source.relative_to(home).as_posix(): source for source in neighbours(file).values()}
    return imported | {file.name: file}


def shareable(file: Path) -> bytes:
    """What the file's copy holds."""
    return withhold(file.read_bytes(), code=file.suffix.lower() == ".py")


def gaps(file: Path) -> Iterator[str]:
    """Notes on what a moved run will lack of this file."""
    shown = os.path.relpath(file)
    if lines := withheld_lines(shareable(file)):
        yield (
            f"{shown} spells out a secret on line {lines[0]}, which its copy in the run leaves out. The run "
            "works here, and not once it is moved. Read the secret from os.environ instead."
        )
    named = FILE_NAME.findall(file.read_bytes()) if file.suffix.lower() == ".py" else []
    data = [name for name in map(os.fsdecode, dict.fromkeys(named)) if (file.parent / name).is_file()]
    if data:
        yield f"{shown} names {', '.join(data)}, and data files are not copied. Take them along with the run."


def secret_place(data: Any, place: Place = ()) -> Place | None:
    """The first key of a resolved config whose value is a secret, or holds one."""
    if isinstance(data, dict | list | tuple):
        items = data.items() if isinstance(data, dict) else enumerate(data)
        return next(filter(None, (secret_place(value, (*place, key)) for key, value in items)), None)
    line = f'{place[-1]}: "{data}"'.encode(errors="replace")
    return place if isinstance(data, str) and withhold(line) != line else None


def check_copies(run: Run, config: Config) -> None:
    """Of the copies in use, refuses one that lacks a secret, and tells of one that is stale."""
    for found in references(config.resolved()):
        if found.use != "part" or not found.path.is_file():
            continue
        key = ".".join(map(str, found.place))
        for copy in belongings(found.path).values():
            name = Path(os.path.relpath(copy.resolve(), run.path.resolve())).as_posix()
            if name not in run.manifest.origins:
                continue
            if lines := withheld_lines(copy.read_bytes()):
                raise InputError(
                    f"{os.path.relpath(copy)}, line {lines[0]}: a secret was left out of this copy, and the "
                    "original has moved or changed. Mend that line, or name your own file with "
                    f"--set {key}=FILE."
                )
            original = Path(os.path.normpath(run.path / run.manifest.origins[name]))
            if original.is_file() and not is_copy(copy, original):
                log.warning(
                    "%s has changed since %s was trained, and the run uses its own copy. To use the new "
                    "one, train again or name it with --set %s=FILE.",
                    *(original, run.path, key),
                )


def is_copy(copy: Path, original: Path) -> bool:
    return (content := copy.read_bytes()) == original.read_bytes() or content == shareable(original)
