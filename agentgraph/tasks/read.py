"""Tasks from files, folders, Hugging Face datasets and Python objects."""

import json
import re
from array import array
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from itertools import chain
from pathlib import Path
from typing import Any

from agentgraph.errors import InputError
from agentgraph.tasks.gold import Gold
from agentgraph.tasks.hub import PREFIX, dataset_records
from agentgraph.tasks.layouts import known_columns
from agentgraph.tasks.records import Draft, from_record, from_task
from agentgraph.tasks.rows import SUFFIXES, Rows, suffix_of
from agentgraph.tasks.settings import TaskFormat
from agentgraph.tasks.task import Task
from agentgraph.tasks.text import as_text, find_column, fold, quote

INFERRED = TaskFormat()

_MMLU_COLUMNS = ("question", "A", "B", "C", "D", "answer")
_MMLU_NAME = re.compile(r"(.+)_(?:dev|val|test)\.csv", re.IGNORECASE)


def read_tasks(path: Path | str, format: TaskFormat = INFERRED) -> list[Task]:
    """The tasks in a file, in a folder of files, or in the dataset `hf:NAME[:CONFIG]:SPLIT`."""
    return read_together([path], format)[0]


def read_together(paths: Sequence[Path | str], format: TaskFormat = INFERRED) -> list[list[Task]]:
    """Reads training and test files as one, so that they get the same kind and the same labels."""
    groups = [list(_drafts(path, format)) for path in paths]
    shared = Gold((draft for drafts in groups for draft in drafts if not draft.choices), format)
    return [_finish(drafts, format, shared) for drafts in groups]


def iter_tasks(path: Path | str, format: TaskFormat = INFERRED) -> Iterator[Task]:
    """The same tasks as `read_tasks`, one at a time. The whole file is checked before this returns."""
    gold = Gold(_drafts(path, format), format)
    _check_ids(map(gold.task, _drafts(path, format)), lambda: _drafts(path, format))
    return map(gold.task, _drafts(path, format))


def make_tasks(
    records: Iterable[Mapping[str, Any] | Task | str], format: TaskFormat = INFERRED
) -> list[Task]:
    """Tasks from questions, records or a DataFrame, read by the same rules as a file's."""
    if isinstance(records, str | Mapping | Task):
        records = [records]
    elif hasattr(records, "notna") and hasattr(records, "columns"):
        records = records.astype(object).where(records.notna(), None).to_dict("records")  # type: ignore[attr-defined]
    drafts = []
    for number, record in enumerate(records, 1):
        where = f"Task {number}"
        if isinstance(record, Task):
            draft = from_task(record, where)
        elif isinstance(record, str):
            draft = from_record({"question": record}, where, INFERRED.columns)
        elif isinstance(record, Mapping):
            plain = {str(k): v.tolist() if hasattr(v, "tolist") else v for k, v in record.items()}
            draft = from_record(plain, where, format.columns)
        else:
            raise InputError(f"{where} is {quote(record)}. Give a question, a mapping of fields or a Task.")
        draft.id = draft.id or f"task-{number}"
        drafts.append(draft)
    return _finish(drafts, format, Gold((draft for draft in drafts if not draft.choices), format))


def format_of(tasks: Iterable[Task], format: TaskFormat = INFERRED) -> TaskFormat:
    """`format` with these tasks' kind, labels and schema, for reading tasks that have no answers."""
    settled = {name: getattr(format, name) for name in TaskFormat.model_fields}
    if task := next((task for task in tasks if not task.choices), None):
        settled |= {"kind": task.kind, "labels": task.labels}
        settled["answer_schema"] = json.loads(task.schema) if task.schema else None
    return TaskFormat(**settled)


def _finish(drafts: list[Draft], format: TaskFormat, shared: Gold) -> list[Task]:
    own = Gold((draft for draft in drafts if draft.choices), format)  # each file counts options its own way
    tasks = [(own if draft.choices else shared).task(draft) for draft in drafts]
    _check_ids(tasks, lambda: drafts)
    return tasks


def _check_ids(tasks: Iterable[Task], drafts: Callable[[], Iterable[Draft]]) -> None:
    """Keeps eight bytes a task, and reads the drafts again only to name a repeat."""
    import numpy as np

    hashes = np.sort(array("q", (hash(task.id) for task in tasks)))
    if not (suspects := set(hashes[1:][hashes[1:] == hashes[:-1]].tolist())):
        return
    seen: dict[str, str] = {}
    for draft in drafts():
        if hash(draft.id) in suspects:
            if draft.id in seen:
                raise InputError(
                    f"{draft.where}: the id {quote(draft.id)} is already used by {seen[draft.id]}. "
                    "Give each task its own id, or remove the id column."
                )
            seen[draft.id] = draft.where


def _drafts(source: Path | str, format: TaskFormat) -> Iterator[Draft]:
    if str(source).startswith(PREFIX):
        drafts = _dataset_drafts(str(source), format)
    else:
        drafts = chain.from_iterable(_file_drafts(file, format) for file in _files(Path(source).expanduser()))
    subjects: dict[str, str] = {}
    draft = None
    for draft in drafts:
        if draft.subject:
            draft.subject = subjects.setdefault(fold(draft.subject), draft.subject)
        yield draft
    if draft is None:
        raise InputError(f"{source} holds no tasks.")


def _files(path: Path) -> list[Path]:
    if not path.is_dir():
        return [path]
    entries = sorted(entry for entry in path.iterdir() if not entry.name.startswith((".", "~$")))
    files = [file for file in entries if suffix_of(file) in SUFFIXES and suffix_of(file) != ".txt"]
    splits = {split for file in files for split in re.findall(r"(?<![a-z])(train|test)\b", file.name.lower())}
    if len(splits) > 1:
        raise InputError(f"{path} holds both training and test files. Name one of them.")
    if not files and (folders := [str(entry) for entry in entries if entry.is_dir()]):
        raise InputError(f"{path} holds folders, not task files. Name one of: {', '.join(folders[:10])}.")
    return files


def _file_drafts(path: Path, format: TaskFormat) -> Iterator[Draft]:
    mapped = [[named] if isinstance(named, str) else named or () for _, named in format.columns]
    expected = [*chain.from_iterable(mapped), *known_columns()]

    def mmlu(row: Sequence[Any]) -> Sequence[str] | None:
        """MMLU has no header: a question, four options and a letter."""
        cells = [as_text(cell).strip() for cell in row]
        if len(cells) != 6 or cells[5] not in ("A", "B", "C", "D"):
            return None
        is_header = cells[2:] == ["A", "B", "C", "D"] or find_column(cells[:1], expected)
        return None if is_header else _MMLU_COLUMNS

    rows = Rows(path, expected, mmlu)
    stem = Path(path.name.removesuffix(".gz")).stem
    named = _MMLU_NAME.fullmatch(path.name)
    for number, (line, record) in enumerate(rows, 1):
        draft = from_record(record, rows.where(line), format.columns)
        draft.id, draft.doubtful = draft.id or f"{stem}-{number}", rows.doubtful
        if named and tuple(record) == _MMLU_COLUMNS:
            draft.subject = named[1]
        yield draft


def _dataset_drafts(source: str, format: TaskFormat) -> Iterator[Draft]:
    for number, record in enumerate(dataset_records(source), 1):
        draft = from_record(record, f"{source}, row {number}", format.columns)
        draft.id = draft.id or f"{source.partition('[')[0].rpartition(':')[2]}-{number}"
        yield draft
