"""A SQLite file that survives a kill, a full disk and a second process."""

import sqlite3
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any, Self

from agentgraph.errors import AgentGraphError, InputError, RunError

APPLICATION = 0x41475248  # marks the file as ours
ANYTHING = "SELECT 1 FROM sqlite_master LIMIT 1"


class Database:
    """With no path it is private and temporary: in memory while small, then in an unlinked file."""

    def __init__(self, path: Path | None, what: str, version: int, schema: Sequence[str]) -> None:
        self._name = f"The {what} {path}" if path else f"The temporary {what}"
        try:
            if path:
                path.parent.mkdir(parents=True, exist_ok=True)
            self._db = sqlite3.connect(path or "", timeout=60, isolation_level=None, check_same_thread=False)
            self._prepare(version, schema)
        except (sqlite3.Error, OSError) as error:
            raise self._explain(error) from error

    def _prepare(self, version: int, schema: Sequence[str]) -> None:
        if not self.one(ANYTHING):
            with self.transaction() as db:
                if not self.one(ANYTHING):  # another process may have been quicker
                    for statement in schema:
                        db.execute(statement)
                    db.execute(f"PRAGMA application_id = {APPLICATION}")
                    db.execute(f"PRAGMA user_version = {version}")
        if self.one("SELECT * FROM pragma_application_id, pragma_user_version") != (APPLICATION, version):
            self.close()
            raise InputError(f"{self._name} was not written by this version of agentgraph. Use another file.")
        # SQLite does not wait for its lock when it changes the journal. Whoever holds it tries next.
        with suppress(sqlite3.OperationalError):
            self._db.execute("PRAGMA journal_mode = WAL")
        self._db.execute("PRAGMA synchronous = NORMAL")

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
