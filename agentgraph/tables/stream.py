"""Reads a table for `gate`: which columns are experts, and whether they give numbers or labels."""

import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import islice, pairwise
from pathlib import Path
from typing import Any, Literal

import numpy as np
from numpy.typing import NDArray

from agentgraph.ensemble.arrays import Floats
from agentgraph.ensemble.moef import Kind
from agentgraph.errors import InputError
from agentgraph.tables.cells import outcome, outcomes, probabilities
from agentgraph.tasks import numerals
from agentgraph.tasks.tables import MISSING, Table, read_table
from agentgraph.tasks.text import as_text, column_key, fold, quote

NaMeaning = Literal["missing", "label"]
MOST_CLASSES = 10  # whole numbers with no more distinct values than this are class labels
SAMPLE = 1000

_INDEX_NAME = re.compile(
    r"(unnamed:?\d+|index|idx|id|row(id|no|number)?|no|#|step|time(step|stamp)?|date(time)?|period"
    r"|notes?|remarks?|comments?)"
)
_CLOCK_NAME = re.compile(r"t|n|year|quarter|month|week|day|hour")
_MONTH = r"(?:jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*\.?"
_DATE = re.compile(
    r"\d{4}-(\d\d|q\d|w\d\d)\b|\d{1,4}([-/.])\d\d?\2\d{1,4}\b|\d\d?:\d\d|"
    rf"([a-z]+,? )?(\d\d?(st|nd|rd|th)?[ -])?{_MONTH}[ ,-]+\d",
    re.IGNORECASE,
)


@dataclass
class Stream:
    table: Table
    target: str
    experts: list[str]
    kind: Kind
    rows: NDArray[Any]
    targets: NDArray[Any]
    notes: list[str]


def read_stream(
    path: Path, target: str, ignore: Sequence[str] = (), kind: Kind | None = None, na: NaMeaning | None = None
) -> Stream:
    table = read_table(path, expected=[target, *filter(None, ",".join(ignore).split(","))])
    target = table.column(target)
    listed = (part for item in ignore for part in ([item] if table.find(item) else item.split(",")))
    set_aside = {target, *(table.column(name) for name in listed if name.strip())}
    others = [name for name in table.columns if name not in set_aside]
    experts = [name for name in others if not _is_index(table, name, target)]
    if not experts:
        raise InputError(
            f"{path} has no expert columns: only the target, dates, row numbers and ignored ones."
        )
    notes = [
        f"The column {name!r} describes the rows, so it is no expert."
        for name in others
        if name not in experts
    ]
    if backwards := next(
        (name for name in table.columns if name not in experts and _newest_first(table, name)), None
    ):
        notes.append(f"The column {backwards!r} runs newest first, but the gate reads the rows from the top.")

    kind = kind or _infer_kind(table, target, experts)
    if kind == "label":
        columns = _labels(table, [target, *experts], na)
        return Stream(table, target, experts, kind, columns[:, 1:], columns[:, 0], notes)
    for name in experts:
        if _sample(table, name) and not table.is_numeric(name):
            raise _no_expert(table, name, "holds text, not forecasts")
    if kind == "probability":
        return Stream(
            table, target, experts, kind, probabilities(table, experts), outcomes(table, target), notes
        )
    return Stream(table, target, experts, kind, _numbers(table, experts), table.numbers(target), notes)


def _sample(table: Table, name: str) -> list[str]:
    cells = (as_text(cell).strip() for cell in table.cells(name))
    return list(islice((cell for cell in cells if cell.lower() not in MISSING), SAMPLE))


def _numbers(table: Table, names: Sequence[str]) -> Floats:
    return np.column_stack([table.numbers(name) for name in names])


def _is_index(table: Table, name: str, target: str) -> bool:
    cells = _sample(table, name)
    if _INDEX_NAME.fullmatch(column_key(name)):
        return True
    if _dated(cells):
        return not _dated(_sample(table, target))
    steps = _steps(cells)
    if _CLOCK_NAME.fullmatch(column_key(name)):
        return steps is not None and min(steps, default=0) >= 0 and len(set(cells)) > 1
    counts = (
        name == table.columns[0] and len(cells) >= 5 and steps == {1} and numerals.parse(cells[0]) in (0, 1)
    )
    return counts and all(_steps(_sample(table, other)) != {1} for other in table.columns[1:])


def _dated(cells: Sequence[str]) -> bool:
    return 2 * sum(bool(_DATE.match(cell)) and not numerals.is_number(cell) for cell in cells) > len(cells)


def _steps(cells: Sequence[str]) -> set[int] | None:
    """The differences down a column of whole numbers."""
    values = [value for value in map(numerals.parse, cells) if value is not None and value == int(value)]
    return {int(after - before) for before, after in pairwise(values)} if len(values) == len(cells) else None


def _newest_first(table: Table, name: str) -> bool:
    days = [cell for cell in _sample(table, name) if re.match(r"\d{4}-\d\d", cell)]
    return len(set(days)) > 2 and days == sorted(days, reverse=True)


def _infer_kind(table: Table, target: str, experts: Sequence[str]) -> Kind:
    numeric = [name for name in experts if table.is_numeric(name)]
    answers = _sample(table, target)
    binary = all(outcome(cell) is not None for cell in set(table.labels(target)))
    if not numeric or (not binary and not table.is_numeric(target)):
        return "label"
    if 2 * len(numeric) < sum(bool(_sample(table, name)) for name in experts) and not table.is_numeric(
        target
    ):
        return "label"
    values = _numbers(table, numeric)
    values = values[~np.isnan(values)]
    classes = np.unique(values)
    if len(classes) <= min(MOST_CLASSES, len(values) / 3) and (classes % 1 == 0).all():
        known = outcomes(table, target) if binary else table.numbers(target)
        if answers and (np.isin(known, classes) | np.isnan(known)).mean() >= 0.9:
            return "label"
    percentages = answers and np.median(values) > 2 and values.max() <= 100
    return "probability" if binary and values.min() >= 0 and (values.max() <= 1 or percentages) else "number"


def _labels(table: Table, names: Sequence[str], na: NaMeaning | None) -> NDArray[Any]:
    """(rows, columns), the target first. Spellings of one label take the experts' commonest."""
    cells = np.array([table.labels(name) for name in names], dtype=object).T
    said, true = Counter(cells[:, 1:].ravel().tolist()), Counter(cells[:, 0].tolist())
    spellings = [cell for counts in (said, true) for cell, _ in counts.most_common() if cell]
    binary = len({_meaning(cell) for cell in spellings}) <= 8 and all(
        outcome(c) is not None for c in spellings
    )
    meaning = {
        cell: str(outcome(cell)) if binary and fold(cell) not in MISSING else _meaning(cell)
        for cell in spellings
    }
    usual = {meaning[cell]: cell for cell in reversed(spellings)}
    spelling = {None: None} | {cell: usual[meaning[cell]] for cell in spellings}
    cells = np.frompyfunc(spelling.get, 1, 1)(cells)

    for word in (usual[key] for key in sorted(MISSING & usual.keys())):
        if (na or _meaning_of_na(table, cells == word, word)) == "missing":
            cells[cells == word] = None
    seen = [set(column) - {None} for column in cells.T.tolist()]
    holders = Counter(label for labels in seen for label in labels)
    for name, labels in zip(names[1:], seen[1:], strict=True):
        if len(labels) > 4 and seen[0] and all(holders[label] == 1 for label in labels):
            raise _no_expert(table, name, "shares no label with any other")
    if seen[0] and len(table) >= 10 and all(holders[label] == 1 for label in seen[0]):
        raise InputError(
            f"{table.path}: no expert ever gives a label of the target {names[0]!r}, such as "
            f"{quote(min(seen[0]))}. Write the labels the same way in every column."
        )
    return cells


def _meaning(cell: str) -> str:
    """1, 1.0 and +1 are one class, but 01 is a code of its own."""
    value = None if re.match(r"0\d", cell) else numerals.parse(cell)
    return fold(cell) if value is None else str(float(value))


def _meaning_of_na(table: Table, found: NDArray[np.bool_], word: str) -> NaMeaning:
    """`NA` or `None` is a label if the experts say it when the target does."""
    target, experts = found[:, 0], found[:, 1:]
    if not (target.any() and experts.any()):
        return "missing"
    if target.all() or experts[target].mean() > max(0.25, 1.5 * experts[~target].mean()):
        return "label"
    raise InputError(
        f"{table.where(int(target.argmax()))}: {quote(word)} could be a label or a missing value. "
        "Pass --na label or --na missing."
    )


def _no_expert(table: Table, name: str, why: str) -> InputError:
    return InputError(
        f"{table.path}: the column {name!r} {why} (it starts with {quote(_sample(table, name)[0])}). "
        "If it is no expert, add it to --ignore."
    )
