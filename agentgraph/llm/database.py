"""A SQLite file that survives a kill, a full disk and a second process."""

import sqlite3
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from itertools import chain
from pathlib import Path
from typing import Any, Self

from agentgraph.errors import AgentGraphError, InputError, RunError

APPLICATION = 0x41475248  # marks the file as ours
STAMP = "SELECT *, (SELECT count(*) FROM sqlite_master) FROM pragma_application_id, pragma_user_version"


class Database:
    """With no path it is private and temporary: in memory while small, then in an unlinked file.

    `formats` holds the statements that make the first format, then those that turn it into the next, and so
    on. In the file they are numbered from `first`.
    """

    def __init__(
        self, path: Path | None, what: str, formats: Sequence[Sequence[str]], first: int = 1
    ) -> None:
        self._offset = first - 1
        self._name = f"The {what} {path}" if path else f"The temporary {what}"
        try:
            if path:
                path.parent.mkdir(parents=True, exist_ok=True)
            self._db = sqlite3.connect(path or "", timeout=60, isolation_level=None, check_same_thread=False)
            with ExitStack() as unless_ready:
                unless_ready.callback(self.close)
                self._prepare(formats)
                unless_ready.pop_all()
        except (sqlite3.Error, OSError) as error:
            raise self._explain(error) from error

    def _prepare(self, formats: Sequence[Sequence[str]]) -> None:
        self.format_found = self._format(len(formats))
        if self.format_found < len(formats):
            try:
                with self.transaction() as db:
                    # Asked again, as another process may have been quicker.
                    for statement in chain(*formats[self._format(len(formats)) :]):
                        db.execute(statement)
                    db.execute(f"PRAGMA application_id = {APPLICATION}")
                    db.execute(f"PRAGMA user_version = {self._offset + len(formats)}")
            except RunError:
                if not self.format_found:  # an older file that cannot be written can still be read
                    raise
        # SQLite does not wait for its lock when it changes the journal. Whoever holds it tries next.
        with suppress(sqlite3.OperationalError):
            self._db.execute("PRAGMA journal_mode = WAL")
        self._db.execute("PRAGMA synchronous = NORMAL")

    def _format(self, newest: int) -> int:
        """0 for an empty file."""
        application, version, tables = self.one(STAMP)
        version -= self._offset
        if tables and (application != APPLICATION or not 0 < version <= newest):
            raise InputError(f"{self._name} was not written by this version of agentgraph. Use another file.")
        return int(version) if tables else 0

    def one(self, query: str, *values: object) -> Any:
        rows = self.rows(query, *values)
        return rows[0] if rows else None

    def rows(self, query: str, *values: object) -> list[Any]:
        try:
            return self._db.execute(query, values).fetchall()
        except sqlite3.Error as error:
            raise self._explain(error) from error

    @contextmanager
    def transaction(self) -> Iterator[sqlite3.Connection]:
        try:
            with self._db:
                self._db.execute("BEGIN IMMEDIATE")
                yield self._db
        except sqlite3.Error as error:
            raise self._explain(error) from error

    def _explain(self, error: Exception) -> AgentGraphError:
        if getattr(error, "sqlite_errorname", "") in ("SQLITE_NOTADB", "SQLITE_CORRUPT"):
            return InputError(f"{self._name} is damaged, or is some other file ({error}). Use another file.")
        return RunError(
            f"{self._name} cannot be written: {error}. What it holds is safe. "
            "Check its folder's free space and permissions, then run the same command again."
        )

    def close(self) -> None:
        self._db.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()
