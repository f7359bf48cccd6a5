"""Every reply that was paid for, and the ledger. It holds no prompt, URL or key."""

import sqlite3
from collections.abc import Mapping
from pathlib import Path

from agentgraph.llm.database import Database
from agentgraph.llm.ledger import COUNTS, Tally, counts
from agentgraph.llm.request import Reply

FORMAT = 1
SCHEMA = (
    "CREATE TABLE replies (key BLOB PRIMARY KEY, text TEXT, input_tokens, output_tokens, cut_off, failure)",
    f"CREATE TABLE ledger (phase TEXT PRIMARY KEY, {', '.join(COUNTS)})",
)
ADD = f"INSERT INTO ledger VALUES (?{', ?' * len(COUNTS)}) ON CONFLICT (phase) DO UPDATE SET " + ", ".join(
    f"{name} = {name} + excluded.{name}" for name in COUNTS
)


class Store(Database):
    """Replies by the hash of their call. With no path, nothing outlives the process."""

    def __init__(self, path: Path | str | None = None) -> None:
        super().__init__(None if path is None else Path(path), "call store", FORMAT, SCHEMA)

    def get(self, key: bytes) -> Reply | None:
        row = self.one("SELECT * FROM replies WHERE key = ?", key)
        return row and Reply(row[1], row[2], row[3], bool(row[4]), row[5])

    def put(self, key: bytes, reply: Reply, spent: Mapping[str, Tally]) -> Reply:
        """Saves a reply and its cost together. If another process was first, returns that one's reply."""
        row = (key, reply.text, reply.input_tokens, reply.output_tokens, reply.cut_off, reply.failure)
        with self.transaction() as db:
            first = db.execute("INSERT OR IGNORE INTO replies VALUES (?, ?, ?, ?, ?, ?)", row).rowcount
            _add(db, spent)
        return reply if first else self.get(key) or reply

    def record(self, spent: Mapping[str, Tally]) -> None:
        with self.transaction() as db:
            _add(db, spent)

    def ledger(self) -> dict[str, Tally]:
        """By phase, over every command that has used this store."""
        with self.transaction() as db:
            return {phase: Tally(*row) for phase, *row in db.execute("SELECT * FROM ledger ORDER BY rowid")}

    def __len__(self) -> int:
        return int(self.one("SELECT count(*) FROM replies")[0])


def _add(db: sqlite3.Connection, spent: Mapping[str, Tally]) -> None:
    db.executemany(ADD, [(phase, *counts(tally)) for phase, tally in spent.items()])
