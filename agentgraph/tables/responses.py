"""Reads models' recorded answers for `ensemble`, into the form that the tasks' gold answers have."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from fractions import Fraction
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from agentgraph.ensemble.arrays import Flags
from agentgraph.errors import InputError
from agentgraph.tables.cells import required
from agentgraph.tasks import numerals
from agentgraph.tasks.kinds import LETTERS, kind_of
from agentgraph.tasks.settings import TaskFormat
from agentgraph.tasks.tables import MISSING, Table, read_table
from agentgraph.tasks.task import Task
from agentgraph.tasks.text import as_text, fold, quote
from agentgraph.team.combiners.heard import marked

MOST_MODELS = 1000


@dataclass(frozen=True)
class Responses:
    """A row per task and a column per model. `asked` is False where the file has no such response."""

    models: list[str]
    answers: NDArray[Any]
    asked: Flags
    texts: NDArray[Any] | None
    notes: list[str]


def read_responses(path: Path, tasks: Sequence[Task], format: TaskFormat, texts: bool = True) -> Responses:
    table = read_table(path, expected=["task_id", "model", "answer", "text"])
    ids, names = (
        required(table, table.column("task_id", "question_id", "id")),
        required(table, "model", fold=True),
    )
    models = sorted(set(names))
    if len(models) > MOST_MODELS:
        raise InputError(f"{path} names {len(models):,} models, over the limit of {MOST_MODELS:,}.")
    row_of, column_of = (
        {name: at for at, name in enumerate(keys)} for keys in ([t.id for t in tasks], models)
    )
    rows = np.array([row_of.get(id_, -1) for id_ in ids])
    lines = np.flatnonzero(rows >= 0)
    notes = _strays(table, ids, rows, tasks)

    cells = table.labels("answer")
    posed = [
        (tasks[row], cells[line]) for row, line in zip(rows[lines].tolist(), lines.tolist(), strict=True)
    ]
    reader = _Reader(table, posed, format)
    read = np.array([reader.read(task, cell) for task, cell in posed], dtype=object)
    unread = [line for line in lines[np.equal(read, None)].tolist() if fold(cells[line] or "") not in MISSING]  # type: ignore[call-overload]
    if unread:
        example = f"{table.where(unread[0])}: {quote(cells[unread[0]])} is no answer to its task"
        if 2 * len(unread) > len(lines):
            raise InputError(
                f"{example}, and nor are most others. Write them as the tasks' own answers are written."
            )
        notes.append(f"{example}. {len(unread):,} such response(s) count as abstentions.")

    shape = len(tasks), len(models)
    at = rows[lines], np.array([column_of[name] for name in names])[lines]
    answers, asked, replies = np.full(shape, None), np.zeros(shape, bool), None
    answers[at], asked[at] = read, True
    for index in np.flatnonzero(answers[at] != read).tolist():
        line, task = int(lines[index]), posed[index][0]
        if kind_of(task).same(task, answers[at[0][index], at[1][index]], read[index]):
            continue
        raise InputError(
            f"{table.where(line)}: {names[line]} answers the task {quote(ids[line])} again, differently. "
            "Keep one response, or name each sample as a model of its own."
        )
    for row, task in enumerate(tasks):
        if task.accepted or task.kind in ("text", "number", "json"):
            answers[row] = marked(task, answers[row].tolist())
    if texts and table.find("text"):
        replies = np.full(shape, None)
        replies[at] = np.array([as_text(cell) for cell in table.cells("text")], dtype=object)[lines]
    return Responses(models, answers, asked, replies, notes)


def _strays(table: Table, ids: Sequence[str], rows: NDArray[Any], tasks: Sequence[Task]) -> list[str]:
    """Responses to other tasks are fine. Beside tasks with no response, they mean that the ids differ."""
    strays, silent = np.flatnonzero(rows < 0), np.setdiff1d(np.arange(len(tasks)), rows)
    if strays.size and silent.size:
        raise InputError(
            f"{table.where(strays[0])}: no task has the id {quote(ids[strays[0]])}, and the task "
            f"{quote(tasks[silent[0]].id)} has no response. Write the ids the same way in both files."
        )
    if strays.size:
        return [f"{strays.size:,} response(s) are to tasks that are not in the task file."]
    return (
        [f"{silent.size:,} task(s) have no response, such as {quote(tasks[silent[0]].id)}."]
        if silent.size
        else []
    )


class _Reader:
    """A cell holds the answer itself, an option's letter, text or position, or a sentence that gives it."""

    def __init__(self, table: Table, posed: Sequence[tuple[Task, str | None]], format: TaskFormat) -> None:
        self._known: dict[tuple[Any, ...], str | None] = {}
        self._graded = any(task.answer is not None for task, _ in posed) or format.kind is not None
        self._spelling: dict[str, str] = {}
        self._base = _index_base(table, posed) if format.index_base is None else format.index_base
        marks = numerals.MarkEvidence()
        if not format.decimal:
            typed = {cell for cell in table.cells("answer") if isinstance(cell, str)}
            for cell in dict.fromkeys(
                cell for task, cell in posed if task.kind == "number" and cell in typed
            ):
                marks.add(cell or "", str(table.path), table.source.doubtful)
        self._mark: numerals.Mark = (
            "," if format.decimal == "comma" else marks.mark("Set tasks.decimal to point or comma.")
        )

    def read(self, task: Task, cell: str | None) -> str | None:
        if cell is None:
            return None
        if len(cell) == 1 and cell in LETTERS[: len(task.choices)]:
            return cell
        key = cell, task.kind, task.choices
        if key not in self._known:
            self._known[key] = self._parse(task, cell)
        return self._known[key]

    def _parse(self, task: Task, cell: str) -> str | None:
        if task.choices:
            if self._base is not None and (position := _position(cell)) is not None:
                return (
                    LETTERS[position - self._base] if 0 <= position - self._base < len(task.choices) else None
                )
            return kind_of(task).extract(task, cell) or kind_of(task).extract(task, f"The answer is {cell}")
        if cell in task.labels:
            return cell
        if label := {fold(label): label for label in task.labels}.get(fold(cell)):
            return label
        if fold(cell) in MISSING:
            return None
        if task.kind == "number":
            value = numerals.parse(cell, self._mark, percent=1)
            return kind_of(task).extract(task, cell) if value is None else numerals.spell(Fraction(value))
        if task.kind == "json":
            return kind_of(task).extract(task, cell)
        if task.kind == "text" and self._graded:
            return kind_of(task).extract(task, cell) or cell
        # The gold answers may not show every label, and a file without any shows no kind at all.
        found = kind_of(task).extract(task, cell) if task.kind == "label" else None
        return found or self._spelling.setdefault(fold(cell), cell)


def _position(cell: str) -> int | None:
    return int(match[1]) if (match := re.fullmatch(r"([0-9]{1,2})(?:\.0+)?", cell)) else None


def _index_base(table: Table, posed: Sequence[tuple[Task, str | None]]) -> int | None:
    """Where options are given by position, the number of the first."""
    given = ((task, cell) for task, cell in posed if task.choices and cell and cell.lower() not in MISSING)
    numbered: list[tuple[Task, int]] = []
    for task, cell in given:
        if (position := _position(cell)) is None:
            return None
        numbered.append((task, position))
    if all(str(position) in task.choices for task, position in numbered):
        return None
    bases = [base for base in (0, 1) if all(0 <= at - base < len(task.choices) for task, at in numbered)]
    if len(bases) != 1:
        raise InputError(
            f"{table.path} numbers the options, but from 0 or from 1? Set tasks.index_base, or write letters."
        )
    return bases[0]
