"""Outcomes and probabilities as people write them, and cells that a spreadsheet will not run."""

import csv
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any, cast

import numpy as np

from agentgraph.ensemble.arrays import Floats
from agentgraph.errors import InputError
from agentgraph.files import replacing
from agentgraph.tasks import numerals
from agentgraph.tasks.tables import MISSING, Table
from agentgraph.tasks.text import as_text, fold, quote

_OUTCOMES = {
    **dict.fromkeys(("yes", "y", "true", "t"), 1.0),
    **dict.fromkeys(("no", "n", "false", "f"), 0.0),
    **dict.fromkeys((*MISSING, "annulled", "ambiguous", "unresolved"), np.nan),
}


def required(table: Table, column: str, fold: bool = False) -> list[str]:
    """A column of names or ids, which no row may leave empty."""
    cells = table.labels(column, fold)
    if None in cells:
        raise InputError(
            f"{table.where(cells.index(None))} has no {column!r}. Fill it in, or delete the row."
        )
    return cast(list[str], cells)


def outcome(cell: str | None) -> float | None:
    """1, 0, NaN for a question that has not resolved, or None for anything else."""
    text = fold(cell or "")
    if text in _OUTCOMES:
        return _OUTCOMES[text]
    value = numerals.parse(text.replace(",", "."))
    return float(value) if value is not None and value in (0, 1) else None


def outcomes(table: Table, column: str) -> Floats:
    cells = table.labels(column)
    read = {cell: outcome(cell) for cell in dict.fromkeys(cells)}
    for cell, value in read.items():
        if value is None:
            raise InputError(
                f"{table.where(cells.index(cell))}: {quote(cell)} under {column!r} is not an outcome. "
                "Write 1 or 0, yes or no, or nothing if it is still open."
            )
    return np.array([read[cell] for cell in cells])


def probabilities(table: Table, columns: Sequence[str], forecaster: Sequence[int] | None = None) -> Floats:
    """(rows, columns) fractions. Bare percentages, such as 45, are accepted if all forecasters use them.

    Each column is one forecaster, unless `forecaster` numbers them by row.
    """
    values = np.column_stack([table.numbers(column) for column in columns])
    who = np.broadcast_to(np.arange(len(columns)) if forecaster is None else np.c_[forecaster], values.shape)
    large, fractional = values > 1, (values > 0) & (values < 1)
    if (
        large.sum() > 4 * fractional.sum()
        and np.isin(who[fractional], who[large]).all()
        and not any("%" in as_text(cell) for column in columns for cell in table.cells(column))
    ):
        values = values / 100
    for row, at in np.argwhere((values < 0) | (values > 1))[:1].tolist():
        raise InputError(
            f"{table.where(row)}: {quote(table.cells(columns[at])[row])} under {columns[at]!r} is not "
            "a probability like the others. Write all of them from 0 to 1, or with a % sign."
        )
    return values


def write_csv(path: Path, header: Sequence[str], rows: Iterable[Sequence[Any]]) -> None:
    """Text cells must have been through `inert`."""
    with replacing(path) as draft, draft.open("w", encoding="utf-8", newline="") as file:
        writer = csv.writer(file)
        writer.writerow(map(inert, header))
        writer.writerows(rows)


def inert(cell: Any) -> str:
    """Text that a spreadsheet would run as a formula gets a leading apostrophe."""
    text = as_text(cell)
    start = text.lstrip()
    formula = start[:1] in ("=", "+", "-", "@") and len(start) > 1 and not numerals.is_number(start)
    return f"'{text}" if formula else text
