"""Finds a task's fields in one record, whatever the record calls them."""

import ast
import json
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import lru_cache
from typing import Any, NamedTuple

from agentgraph.errors import InputError
from agentgraph.tasks.kinds import LETTERS
from agentgraph.tasks.settings import Columns
from agentgraph.tasks.task import KindName, Task
from agentgraph.tasks.text import as_text, column_key, find_column, list_columns, quote, tidy

NAMES = {
    "question": ("question", "query", "prompt", "problem", "input", "text"),
    "id": ("id", "task_id", "question_id"),
    "context": ("context", "passage"),
    "choices": ("choices", "options"),
    "answer": ("answer", "gold", "answer_key", "correct_answer", "label", "target", "outcome"),
    "subject": ("subject", "category", "topic"),
}
MAX_LISTED = 100_000  # characters in a cell that lists options

_OPTION_PREFIXES = ("", "option ", "choice ", "answer ")
# GSM8K: a worked solution, then its result.
_WORKED = re.compile(r"^#### *(-?[\d,]*\.?\d+)\s*\Z", re.MULTILINE)
_BROKEN = re.compile(r"#(?:N/A|DIV/0!|REF!|VALUE!|NAME\?|NUM!|NULL!)")


@dataclass(slots=True)
class Draft:
    """A task whose answer is still as written, since reading it can take the whole file."""

    where: str
    question: str
    id: str
    context: str | None
    choices: tuple[str, ...]
    answer: str | None
    subject: str | None
    extra: Mapping[str, Any]
    kind: KindName | None = None
    labels: tuple[str, ...] = ()
    exact: bool = False  # the answer was stored as a number, so its decimal mark is a point
    classifies: bool = False  # its answer column is called `label`
    doubtful: str = ""  # see Rows


class _Layout(NamedTuple):
    fields: list[str | None]  # the column of each of NAMES
    options: list[str]
    others: list[str]
    classifies: bool


def from_task(task: Task, where: str) -> Draft:
    """A task made by hand. Its kind is open if it was left at the default and has no id."""
    fields = {name: getattr(task, name) for name in NAMES}
    draft = from_record(fields, where, Columns())
    draft.extra, draft.labels, draft.exact = task.extra, tuple(task.labels), True
    draft.kind = "label" if task.labels else None if task.kind == "text" and not task.id else task.kind
    return draft


def from_record(record: Mapping[str, Any], where: str, columns: Columns) -> Draft:
    try:
        found, option_columns, others, classifies = _layout(tuple(record), columns)
        question, id_, context, listed, gold, subject = [name and record[name] for name in found]
        if not (question := _scalar(question, "question")).strip():
            raise InputError("the question is empty. Fill it in or delete the row.")
        choices, keys = _options([record[name] for name in option_columns] if option_columns else listed)
        answer = tidy(_scalar(gold, "answer"))
        if _BROKEN.fullmatch(answer):
            raise InputError(f"the answer is the spreadsheet error {answer}. Fix its formula.")
    except InputError as error:
        raise InputError(f"{where}: {error}") from None
    extra = {name: record[name] for name in others}
    exact = not isinstance(gold, str)
    if answer in keys:
        answer = LETTERS[keys.index(answer)]
    elif "####" in answer and not choices and (result := _WORKED.search(answer)):
        extra["solution"], answer, exact = gold, result[1].replace(",", ""), True
    kind: KindName | None = "free" if "test" in extra and "entry_point" in extra else None
    passage = _joined(context)
    return Draft(
        where, question, tidy(id_), passage if passage.strip() else None, choices, answer or None,
        tidy(subject) or None, extra, kind, exact=exact, classifies=classifies,
    )  # fmt: skip


@lru_cache(maxsize=256)
def _layout(names: tuple[str, ...], columns: Columns) -> _Layout:
    def named(column: str) -> str:
        if (name := find_column(names, [column])) is None:
            raise InputError(f"there is no column {column!r}. {list_columns(names)}")
        return name

    options = list(map(named, columns.choices)) if isinstance(columns.choices, tuple) else []
    given = {field: column for field, column in columns if isinstance(column, str)}
    # A file of tasks to predict has no answers, and may still be read with the training file's columns.
    found = {
        field: named(column) if field in ("question", "choices", "context") else find_column(names, [column])
        for field, column in given.items()
    }
    for field, aliases in NAMES.items():
        if field not in found:
            free = [name for name in names if name not in found.values() and name not in options]
            found[field] = find_column(free, aliases)
    if found["question"] is None:
        raise InputError(
            f"there is no question column. {list_columns(names)} Name one in tasks.columns.question."
        )
    free = [name for name in names if name not in found.values()]
    if not options and found["choices"] is None:
        options = _option_columns(free)
    others = [name for name in free if name not in options]
    return _Layout([found[field] for field in NAMES], options, others, column_key(found["answer"]) == "label")


def _option_columns(names: Sequence[str]) -> list[str]:
    """A, B, C, or option_a, option_b, or choice1, choice2."""
    numbers = [str(number) for number in range(len(LETTERS) + 1)]
    for prefix in _OPTION_PREFIXES:
        for marks in (LETTERS, numbers, numbers[1:]) if prefix else (LETTERS,):
            found = [find_column(names, [prefix + mark]) for mark in marks]
            run = list(filter(None, found[: found.index(None)] if None in found else found))
            if len(run) > 1:
                return run
    return []


def _scalar(cell: Any, field: str) -> str:
    if isinstance(cell, (list, tuple, dict, bytes)):
        raise InputError(f"the {field} must be one text or number, not {quote(cell)}.")
    return as_text(cell)


def _joined(context: Any) -> str:
    return "\n\n".join(map(as_text, context)) if isinstance(context, list | tuple) else as_text(context)


def _options(cell: Any) -> tuple[tuple[str, ...], list[str]]:
    """The options, and the keys by which the record itself refers to them, if it has any."""
    keys: Sequence[Any] = ()
    if isinstance(cell, str):
        cell = _split(cell.strip())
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
    options = [_scalar(option, "option") for option in cell]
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
    return tuple(options), [tidy(key) or "?" for key in keys[: len(options)]]


def _split(text: str) -> Any:
    """A cell's options: a JSON or Python list, or text with one option a line or between | or ; marks."""
    if text.startswith(("[", "{")) and len(text) <= MAX_LISTED:
        for parse in (json.loads, ast.literal_eval):
            try:
                return parse(text)
            except (ValueError, SyntaxError, TypeError, RecursionError, MemoryError):
                continue
    separator = next((mark for mark in "\n|;" if mark in text), None)
    return [option.strip() for option in text.split(separator)] if separator else text
