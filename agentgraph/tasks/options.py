"""A record's options, however they are listed."""

import ast
import json
import re
from collections.abc import Sequence
from typing import Any

from agentgraph.errors import InputError
from agentgraph.tasks.kinds import LETTERS
from agentgraph.tasks.text import as_text, find_column, quote, tidy

MAX_LISTED = 100_000  # characters in a cell that lists options

_PREFIXES = ("", "option ", "choice ", "answer ", "ending ", "sol ", "op")
_LETTERED = re.compile(r"\s*(?:\(([A-Wa-w])\)|([A-Wa-w]) ?\)|([A-W])[.:](?=\s))\s*(?=\S)")


def option_columns(names: Sequence[str]) -> list[str]:
    """A, B, C, or option_a, option_b, or choice1, choice2."""
    numbers = [str(number) for number in range(len(LETTERS) + 1)]
    for prefix in _PREFIXES:
        for marks in (LETTERS, numbers, numbers[1:]) if prefix else (LETTERS,):
            found = [find_column(names, [prefix + mark]) for mark in marks]
            run = list(filter(None, found[: found.index(None)] if None in found else found))
            if len(run) > 1:
                return run
    return []


def scalar(cell: Any, field: str) -> str:
    if isinstance(cell, (list, tuple, dict, bytes)):
        raise InputError(f"the {field} must be one text or number, not {quote(cell)}.")
    return as_text(cell)


def read_options(cell: Any) -> tuple[tuple[str, ...], list[str]]:
    """The options, and the keys by which the record itself refers to them, if it has any."""
    keys: Sequence[Any] = ()
    if isinstance(cell, str):
        cell = split_cell(cell.strip())
    if isinstance(cell, dict):
        paired = isinstance(cell.get("text"), list) and isinstance(cell.get("label"), list)
        keys, cell = (
            (cell["label"], cell["text"]) if paired else (sorted(cell), [cell[k] for k in sorted(cell)])
        )
    if not isinstance(cell, list | tuple):
        if as_text(cell):
            raise InputError(f'the choices must be a list such as ["yes", "no"], not {quote(cell)}.')
        return (), []
    if cell and all(isinstance(option, dict) and "text" in option for option in cell):
        keys, cell = [option.get("label") for option in cell], [option["text"] for option in cell]
    options = [scalar(option, "option") for option in cell]
    while options and not options[-1].strip():
        options.pop()
    if not all(map(str.strip, options)):
        gap = [option.strip() for option in options].index("")
        raise InputError(f"option {gap + 1} is empty but a later one is not. Fill it in or close the gap.")
    if len(options) == 1 or len(options) > len(LETTERS):
        raise InputError(
            f"a task needs 2 to {len(LETTERS)} options, not {len(options)}. "
            'Write them as a list such as ["yes", "no"], or use tasks.labels for a long fixed set.'
        )
    marks = [_LETTERED.match(option) for option in options] if options and _LETTERED.match(options[0]) else []
    if marks and "".join(m[m.lastindex or 0].upper() if m else "?" for m in marks) == LETTERS[: len(options)]:
        bare = [option[mark.end() :] for option, mark in zip(options, marks, strict=True) if mark]
        return tuple(bare), [tidy(key) for key in keys or options]  # the prompt adds letters of its own
    return tuple(options), [tidy(key) or "?" for key in keys[: len(options)]]


def unpacked(cell: Any) -> Any:
    """The list or mapping that a table's cell holds as JSON or Python text, or else the cell."""
    if isinstance(cell, str) and cell.lstrip().startswith(("[", "{")) and len(cell) <= MAX_LISTED:
        for parse in (json.loads, ast.literal_eval):
            try:
                return parse(cell.strip())
            except (ValueError, SyntaxError, TypeError, RecursionError, MemoryError):
                continue
    return cell


def split_cell(text: str) -> Any:
    """A cell's options: a JSON or Python list, or text with one option a line or between | or ; marks."""
    if (listed := unpacked(text)) is not text:
        return listed
    separator = next((mark for mark in "\n|;" if mark in text), None)
    return [option.strip() for option in text.split(separator)] if separator else text
