"""A whole table in memory, with its columns as written, as labels or as numbers."""

from collections import Counter
from collections.abc import Collection, Iterable
from dataclasses import dataclass
from itertools import islice
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from agentgraph.errors import InputError
from agentgraph.tasks import numerals, text
from agentgraph.tasks.rows import Rows

MAX_COLUMNS = 10_000
MISSING = frozenset({"", "na", "n/a", "#n/a", "nan", "null", "none", "-", "–", "—"})


@dataclass(frozen=True)
class Table:
    """Every method takes a column's name in any case or spacing."""

    source: Rows
    data: dict[str, list[Any]]
    lines: list[int]

    def __len__(self) -> int:
        return len(self.lines)

    @property
    def path(self) -> Path:
        return self.source.path

    @property
    def columns(self) -> list[str]:
        return list(self.data)

    def where(self, row: int) -> str:
        """The file and line of a row, counted from 0, for an error message."""
        return self.source.where(self.lines[row])

    def find(self, *names: str) -> str | None:
        """The first of these columns that the table has, spelled as it is there."""
        return text.find_column(self.data, names)

    def column(self, *names: str) -> str:
        if (found := self.find(*names)) is None:
            raise InputError(f"{self.path} has no column {names[0]!r}. {text.list_columns(self.data)}")
        return found

    def cells(self, name: str) -> list[Any]:
        return self.data[self.column(name)]

    def labels(self, name: str, fold: bool = False) -> list[str | None]:
        """Trimmed text, or None where empty. With `fold`, `Up` and `up.` take their commonest spelling."""
        cells = list(map(text.as_text, self.cells(name)))
        counts = Counter(cells)
        spelling = {cell: text.tidy(cell) for cell in counts}
        if fold:
            usual = {text.fold(cell): spelling[cell] for cell, _ in reversed(counts.most_common())}
            spelling = {cell: usual[text.fold(cell)] for cell in counts}
        return [spelling[cell] or None for cell in cells]

    def is_numeric(self, name: str) -> bool:
        """Whether most cells are numbers. `numbers` then names any cell that is not."""
        cells = (text.as_text(cell) for cell in self.cells(name))
        sample = list(islice((cell for cell in cells if cell.strip().lower() not in MISSING), 1000))
        return 2 * sum(map(numerals.is_number, sample)) > len(sample)

    def numbers(self, name: str) -> NDArray[np.float64]:
        """Finite numbers, with NaN where a cell is empty or says NA. A percentage becomes a fraction."""
        cells = self.cells(name)
        values = self._plain(cells)
        if values is None:
            values = self._written(self.column(name), cells)
        for row in np.flatnonzero(np.isinf(values))[:1]:
            raise self._not_number(name, int(row))
        return values

    def _plain(self, cells: list[Any]) -> NDArray[np.float64] | None:
        """The fast path, for a column that a program wrote."""
        try:
            values = np.array([np.nan if cell is None or cell == "" else float(cell) for cell in cells])
        except (TypeError, ValueError, OverflowError):
            return None
        if "." in self.source.doubtful:
            dotted = (cell for cell in cells if "." in (cell or ""))
            if all(numerals.parse(cell, ",") is not None for cell in dotted):
                return None  # 1.234 may be a thousand and more
        return values

    def _written(self, name: str, cells: list[Any]) -> NDArray[np.float64]:
        first_rows = {cell: row for row, cell in reversed(list(enumerate(cells))) if type(cell) is str}
        evidence = numerals.MarkEvidence()
        for cell, row in sorted(first_rows.items(), key=lambda item: item[1]):
            evidence.add(cell, self.where(row), self.source.doubtful)
        mark = evidence.mark(f"Write the column {name!r} without thousands marks, or with one more decimal.")
        values = np.full(len(cells), np.nan)
        for row, cell in enumerate(cells):
            written = text.as_text(cell)
            if written.strip().lower() not in MISSING:
                if (value := numerals.parse(written, mark if type(cell) is str else ".")) is None:
                    raise self._not_number(name, row)
                values[row] = value
        return values

    def _not_number(self, name: str, row: int) -> InputError:
        cell = text.quote(self.cells(name)[row])
        return InputError(
            f"{self.where(row)}: {cell} in the column {name!r} is not a finite number. Fix it or clear it."
        )


def read_table(path: Path | str, expected: Collection[str] = ()) -> Table:
    """Reads CSV, TSV, xlsx, Parquet, JSON or JSON Lines. `expected` names help to find the header row."""
    source = Rows(Path(path), expected)
    data: dict[str, list[Any]] = {}
    lines: list[int] = []
    rows = iter(source)
    while batch := list(islice(rows, 512)):
        for name in _names(record for _, record in batch):
            if name not in data:
                data[name] = [None] * len(lines)
            if len(data) > MAX_COLUMNS:
                raise InputError(f"{path} has over {MAX_COLUMNS:,} columns. Keep only those needed.")
        for name, column in data.items():
            column.extend([record.get(name) for _, record in batch])
        lines.extend([line for line, _ in batch])
    if not lines:
        raise InputError(f"{path} has no rows of data.")
    return Table(source, data, lines)


def _names(records: Iterable[dict[str, Any]]) -> dict[str, Any]:
    merged: dict[str, Any] = {}
    for record in records:
        merged |= record
    return merged
