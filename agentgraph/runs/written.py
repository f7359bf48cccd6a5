"""Knows each command's output by its content, so that a command replaces only its own kind of file."""

import csv
import json
import re
from collections.abc import Callable
from pathlib import Path

from agentgraph.errors import InputError
from agentgraph.files import PLOT_MARK, digest, refuse_overwrite

HEAD = 2**16  # bytes in which a file shows what it is
SEAL = "# agentgraph export replaces this file only while it is unedited: "


def check_replaceable(out: Path | None, kind: str, *inputs: object) -> None:
    """Refuses an output that is one of the inputs, or that holds anything but this kind of output."""
    if out is None:
        return
    refuse_overwrite(out, *inputs)
    if out.is_dir():
        raise InputError(f"{out} is a folder. Name a file to write.")
    try:
        if not out.is_file() or not out.stat().st_size or KINDS[kind](out):
            return
    except (OSError, ValueError, RecursionError, csv.Error):
        pass
    raise InputError(
        f"{out} exists, and is not what `agentgraph {kind}` wrote. It was left as it is. "
        "Name another file, or delete that one."
    )


def sealed(code: str) -> str:
    """People go on to edit exported code, and their edits must not be replaced."""
    return f"{code}\n\n{SEAL}{digest(code.encode())[:12]}\n"


def _head(path: Path) -> str:
    with path.open("rb") as file:
        return file.read(HEAD).decode("latin-1")


def _records(first: list[str], allowed: Callable[[list[str]], bool]) -> Callable[[Path], bool]:
    """JSON Lines, spelled as they are written here, whose keys after the first few are allowed."""

    def ours(line: str) -> bool:
        keys = list(record) if isinstance(record := json.loads(line), dict) else []
        fitting = keys[: len(first)] == first and allowed(keys[len(first) :])
        return fitting and isinstance(record["id"], str) and json.dumps(record) == line.rstrip("\n")

    def recognise(path: Path) -> bool:
        with path.open(encoding="utf-8") as file:
            return _head(path).startswith('{"id": ') and all(map(ours, file))

    return recognise


def _object(*keys: str) -> Callable[[Path], bool]:
    return lambda path: _head(path).startswith("{") and json.loads(path.read_bytes()).keys() >= set(keys)


def _is_prediction(keys: list[str]) -> bool:
    from agentgraph.runs.predict import Prediction

    return set(keys) <= {*Prediction.__dataclass_fields__, "finish_reason"}


def _is_export(path: Path) -> bool:
    head = _head(path)
    if head.startswith('"""'):
        text = path.read_text(encoding="utf-8")
        return sealed(text.rpartition(f"\n\n{SEAL}")[0]) == text
    if head.startswith(("{", "<?xml")):
        text = path.read_text(encoding="utf-8")
        return all(f'"{word}"' in text for word in ("directed", "rounds", "role", "decision"))
    return bool(re.match(r'flowchart LR\n    n0\["|<svg [^>]*class="topology"', head))


def _is_gated(path: Path) -> bool:
    header = next(csv.reader(_head(path).splitlines()))
    weights = header[header.index("prediction") + 1 :]
    return bool(weights) and all(name.startswith("weight_") for name in weights)


KINDS: dict[str, Callable[[Path], bool]] = {
    "predict": (_predictions := _records(["id", "answer"], _is_prediction)),
    "ensemble": _predictions,
    "select": _records(["id", "utility", "why", "question"], lambda keys: not keys),
    "serve --log": _records(["id"], lambda keys: "predicted" in keys),
    "trial": _object("verdict", "rows", "weaknesses", "traces"),
    "report": lambda path: "agentgraph report</title>" in _head(path),
    "export": _is_export,
    "gate": _is_gated,
    "gate --save": _object("experts", "gate", "opening"),
    "--plot": lambda path: PLOT_MARK.encode() in path.read_bytes(),
}
