"""Streams the rows of a CSV, TSV, xlsx, Parquet, JSON or JSON Lines file, gzipped or not."""

import csv
import gzip
import json
import re
import zipfile
import zlib
from collections import Counter
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from contextlib import closing, contextmanager
from itertools import chain, islice
from pathlib import Path
from typing import Any

from agentgraph.errors import InputError
from agentgraph.tasks.hub import named_classes, stored_classes
from agentgraph.tasks.sheets import as_shown
from agentgraph.tasks.text import as_text, column_key, quote

MAX_FILE = 2 * 2**30  # unpacked
MAX_JSON = 256 * 2**20  # a .json file is parsed whole
MAX_LINE = 16 * 2**20
TOP = 30  # rows searched for the header
SEPARATORS = ",;\t|"
SUFFIXES = (".csv", ".tsv", ".txt", ".xlsx", ".parquet", ".json", ".jsonl", ".ndjson")

Row = tuple[int, dict[str, Any]]
Cells = tuple[int, Sequence[Any]]

_SHARED = ("task_prefix",)  # what a wrapper says once for all its records, as in BIG-bench
_TOTAL = re.compile(r"(?:grand )?totals?:?", re.IGNORECASE)


def suffix_of(path: Path) -> str:
    return Path(path.name.lower().removesuffix(".gz")).suffix


class Rows:
    """A file's rows, each with its line number. Cells are as written. It can be iterated again.

    The header is the row that holds most of the `expected` names. `unnamed` is shown the first row, and
    returns column names if that row is data in a known layout that has no header.
    """

    def __init__(
        self,
        path: Path,
        expected: Collection[str] = (),
        unnamed: Callable[[Sequence[Any]], Sequence[str] | None] = lambda row: None,
    ) -> None:
        self.path, self._unnamed = path, unnamed
        self._expected = {column_key(name) for name in expected}
        self._unit = {".xlsx": "row", ".parquet": "row", ".json": "record"}.get(suffix_of(path), "line")
        self.doubtful = ""  # marks that may stand for either decimals or thousands here; set by reading

    def where(self, line: int) -> str:
        return f"{self.path}, {self._unit} {line}"

    def __iter__(self) -> Iterator[Row]:
        suffix = suffix_of(self.path)
        with reading(self.path):
            if self.path.is_dir():
                raise InputError(f"{self.path} is a folder. Name a file in it.")
            if self.path.stat().st_size > MAX_FILE:
                raise _too_large(self.path, MAX_FILE)
            if suffix not in SUFFIXES:
                raise InputError(f"{self.path} has an unknown file type. Use one of: {', '.join(SUFFIXES)}.")
            readers = {".xlsx": self._xlsx, ".parquet": self._parquet, ".json": self._json}
            yield from (self._jsonl if suffix in (".jsonl", ".ndjson") else readers.get(suffix, self._csv))()

    def _lines(self, limit: int = MAX_FILE, longest: int = MAX_LINE) -> Iterator[str]:
        opener = gzip.open if self.path.suffix.lower() == ".gz" else open
        with opener(self.path, "rt", encoding="utf-8-sig") as file:
            size = 0
            for number, line in enumerate(iter(lambda: file.readline(longest + 1), ""), 1):
                if (size := size + len(line)) > limit:
                    raise _too_large(self.path, limit)
                if len(line) > longest:
                    raise _too_large(f"{self.path}, line {number}", longest)
                yield line

    def _jsonl(self) -> Iterator[Row]:
        self._unit = "line"
        for number, line in enumerate(self._lines(), 1):
            if line.isspace():
                continue
            if line.lstrip().startswith("["):
                raise InputError(
                    f"{self.where(number)} starts a list. Write one object a line, or name it .json."
                )
            try:
                yield self._record(number, json.loads(line))
            except json.JSONDecodeError as error:
                raise self._not_json(number, error) from None

    def _json(self) -> Iterator[Row]:
        text = "".join(self._lines(MAX_JSON, MAX_JSON))
        try:
            data = json.loads(text) if text.strip() else []
        except json.JSONDecodeError as error:
            if error.msg != "Extra data":
                raise self._not_json(error.lineno, error) from None
            yield from self._jsonl()
            return
        if isinstance(data, dict):  # one record, or a wrapper such as {"data": [...]}
            lists = [v for v in data.values() if isinstance(v, list) and v and isinstance(v[0], dict)]
            shared = {name: data[name] for name in _SHARED if name in data}
            data = lists[0] if len(lists) == 1 and not self._matches(list(data)) else [data]
            data = [shared | item if shared and isinstance(item, dict) else item for item in data]
        for number, record in enumerate(data if isinstance(data, list) else [data], 1):
            yield self._record(number, record)

    def _record(self, number: int, record: Any) -> Row:
        if not isinstance(record, dict):
            raise InputError(
                f"{self.where(number)}: expected an object with named fields, not {quote(record)}."
            )
        return number, record

    def _not_json(self, line: int, error: json.JSONDecodeError) -> InputError:
        near = error.doc[max(0, error.pos - 20) : error.pos + 20].strip()
        return InputError(
            f"{self.path}, line {line} is not valid JSON near {near!r}: {error.msg}. "
            "JSON allows no comments, code fences or commas after the last item."
        )

    def _parquet(self) -> Iterator[Row]:
        from pyarrow import ArrowException, parquet

        try:
            with parquet.ParquetFile(self.path, buffer_size=2**20, pre_buffer=False) as file:
                groups = map(file.metadata.row_group, range(file.num_row_groups))
                if sum(group.total_byte_size for group in groups) > MAX_FILE:
                    raise _too_large(self.path, MAX_FILE)
                names = [name for name in file.schema_arrow.names if not name.startswith("__index_level_")]
                batches = file.iter_batches(2048, columns=names, use_threads=False)
                records = chain.from_iterable(batch.to_pylist() for batch in batches)
                yield from enumerate(named_classes(records, stored_classes(file.schema_arrow.metadata)), 1)
        except ArrowException as error:
            raise InputError(f"{self.path} is not a readable Parquet file: {error}") from None

    def _xlsx(self) -> Iterator[Row]:
        from openpyxl import load_workbook

        def cells(sheet: Any) -> Iterator[Cells]:
            sheet.reset_dimensions()  # some programs store a wrong size
            return _filled(enumerate((list(map(as_shown, row)) for row in sheet.iter_rows()), 1))

        def fit(sheet: Any) -> tuple[int, int]:
            top = list(islice(cells(sheet), TOP))
            return max((self._matches(row) for _, row in top), default=0), len(top) * (not self._expected)

        self.doubtful = ","
        try:
            with zipfile.ZipFile(self.path) as archive:
                if sum(member.file_size for member in archive.infolist()) > MAX_FILE:
                    raise _too_large(self.path, MAX_FILE)
            with closing(load_workbook(self.path, read_only=True, data_only=True)) as book:
                yield from self._named(cells(max(book.worksheets, key=fit)))
        except (zipfile.BadZipFile, KeyError, SyntaxError):
            raise InputError(
                f"{self.path} is empty, damaged or not a workbook. Save it again as .xlsx."
            ) from None

    def _csv(self) -> Iterator[Row]:
        csv.field_size_limit(max(csv.field_size_limit(), MAX_LINE))
        lines = self._lines()
        sample = list(islice(lines, 200))

        def top(separator: str) -> list[Cells]:
            rows = csv.reader(sample, delimiter=separator, skipinitialspace=True)
            return list(islice(_filled(enumerate(rows)), TOP))

        def fit(separator: str) -> tuple[bool, int, bool, float, int]:
            rows = top(separator)
            start = self._header_index(rows)
            header, body = rows[start][1], rows[start:]
            even = sum(len(row) == len(header) for _, row in body) / len(body)
            return bool(self._unnamed(rows[0][1])), self._matches(header), len(header) > 1, even, len(header)

        if not all(map(top, SEPARATORS)):
            return
        separator = max(SEPARATORS, key=fit)
        self.doubtful = ",." if separator == ";" else ","
        rows = top(separator)
        spaced = (
            not self._unnamed(rows[0][1]) and f"{separator} " in sample[rows[self._header_index(rows)][0]]
        )
        reader = csv.reader(chain(sample, lines), delimiter=separator, skipinitialspace=spaced, strict=True)

        def numbered() -> Iterator[Cells]:
            line = 1
            try:
                for row in reader:
                    yield line, row
                    line = reader.line_num + 1
            except csv.Error as error:
                raise InputError(
                    f'{self.where(line)} has a stray or unclosed quote ({error}). In quotes, write " as "".'
                ) from None

        yield from self._named(_filled(numbered()))

    def _matches(self, row: Sequence[Any]) -> int:
        return len(self._expected.intersection(map(column_key, row)))

    def _header_index(self, top: Sequence[Cells]) -> int:
        """Skips titles and notes: by the expected names, or else by how full the rows are."""
        matches = [self._matches(row) for _, row in top]
        widths = [1 + len(_shown(row[1:])) for _, row in top]  # a column of row numbers has no name
        if any(matches):
            return max(range(len(top)), key=lambda i: (matches[i] * (widths[i] > 1), matches[i]))
        usual = sorted(widths)[len(widths) // 2]
        return next(i for i, width in enumerate(widths) if width >= usual - (usual > 3))

    def _named(self, rows: Iterator[Cells]) -> Iterator[Row]:
        if not (top := list(islice(rows, TOP))):
            return
        if not (names := self._unnamed(top[0][1])):
            start = self._header_index(top)
            (line, header), top = top[start], top[start + 1 :]
            names = [as_text(cell).strip() for cell in header]
            if twice := [name for name, count in Counter(names).items() if name and count > 1]:
                raise InputError(
                    f"{self.where(line)}: two columns are named {quote(min(twice))}. Rename one."
                )
        width = max(i for i, name in enumerate(names) if name) + 1
        names, last = names[:width], None
        for line, row in chain(top, rows):
            if len(row) > width and (beyond := _shown(row[width:])):
                raise InputError(
                    f"{self.where(line)}: {quote(beyond[0])} is beyond the last named column. "
                    "Name its column, or put quotes around a cell that holds the separator."
                )
            if len(row) < width:
                if as_text(row[0]).strip() == "```":  # the end of a table pasted from Markdown
                    continue
                row = [*row, *[None] * (width - len(row))]
            record = dict(zip(names, row, strict=False))
            record.pop("", None)  # margins, and the row numbers that pandas and R write
            last = line, row
            yield line, record
        if last and _is_total(_shown(last[1])):
            raise InputError(f"{self.where(last[0])} is a row of totals, not data. Delete it.")


@contextmanager
def reading(path: Path) -> Iterator[None]:
    """Turns the ways in which reading a file fails into messages."""
    try:
        yield
    except FileNotFoundError:
        raise InputError(f"{path} does not exist.") from None
    except UnicodeDecodeError:
        raise InputError(f"{path} is not UTF-8 text. Save it as UTF-8.") from None
    except RecursionError:
        raise InputError(f"{path} is nested too deeply. Flatten it.") from None
    except InputError:
        raise
    except (OSError, EOFError, ValueError, zlib.error, csv.Error) as error:
        raise InputError(f"{path} cannot be read: {error}") from None


def _shown(row: Iterable[Any]) -> list[str]:
    return [text for cell in row if (text := as_text(cell).strip())]


def _filled(rows: Iterable[Cells]) -> Iterator[Cells]:
    """Without empty rows and rules made of dashes."""
    for line, row in rows:
        if any(as_text(cell).strip().strip("-–—") for cell in row):
            yield line, row


def _is_total(cells: list[str]) -> bool:
    words = [cell for cell in cells if not any(map(str.isdigit, cell))]
    return len(words) == 1 and words[0] == cells[0] and bool(_TOTAL.fullmatch(words[0]))


def _too_large(what: Path | str, limit: int) -> InputError:
    return InputError(f"{what} is over the limit of {limit // 2**20:,} MB. Split it.")
