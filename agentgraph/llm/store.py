"""Every reply that was paid for, and the ledger. It holds no prompt, URL or key."""

import json
from collections.abc import Iterable, Mapping
from dataclasses import replace
from operator import attrgetter
from pathlib import Path

from agentgraph.llm.database import Database
from agentgraph.llm.ledger import COUNTS, Tally, counts
from agentgraph.llm.model import DIGEST
from agentgraph.llm.request import InnerCall, Reply

FORMATS = (
    (
        "CREATE TABLE replies (key BLOB PRIMARY KEY, text TEXT, input_tokens, output_tokens, "
        "cut_off, failure)",
        "CREATE TABLE ledger (phase TEXT PRIMARY KEY, attempts, paid, reused, cut_off, unanswered, "
        "unknown_usage, input_tokens, output_tokens, usd)",
    ),
    (
        "ALTER TABLE replies ADD seconds DEFAULT 0.0",
        "ALTER TABLE replies ADD cached_tokens DEFAULT 0",
        "ALTER TABLE replies ADD message TEXT",
        "ALTER TABLE ledger ADD cached_tokens DEFAULT 0",
        "ALTER TABLE ledger ADD unpriced DEFAULT 0",
        "CREATE TABLE vouched (origin BLOB PRIMARY KEY)",
    ),
    ("ALTER TABLE replies ADD inner_calls TEXT",),
)
COLUMNS = (
    "text",
    "input_tokens",
    "output_tokens",
    "cut_off",
    "failure",
    "seconds",
    "cached_tokens",
    "message",
)
LAST_ORIGIN = b"\xff" * DIGEST
columns = attrgetter(*COLUMNS)
INSERT = f"INSERT OR IGNORE INTO replies VALUES (?{', ?' * len(COLUMNS)}, ?)"
ADD = f"INSERT INTO ledger VALUES (?{', ?' * len(COUNTS)}) ON CONFLICT (phase) DO UPDATE SET " + ", ".join(
    f"{name} = {name} + excluded.{name}" for name in COUNTS
)


class Store(Database):
    """Replies by the hash of their call. With no path, nothing outlives the process."""

    def __init__(self, path: Path | str | None = None) -> None:
        super().__init__(None if path is None else Path(path), "call store", FORMATS)
        listed = self.one("SELECT 1 FROM sqlite_master WHERE name = 'vouched'")
        self._vouched = {origin for (origin,) in self.rows("SELECT * FROM vouched")} if listed else set()

    def vouch(self, origins: Iterable[bytes]) -> None:
        """Says where the replies of format 1 came from, which it did not record, so that they are reused."""
        self._vouched.update(origins)
        with self.transaction() as db:
            db.executemany("INSERT OR IGNORE INTO vouched VALUES (?)", zip(self._vouched))

    def get(self, key: bytes) -> Reply | None:
        """A key that names no origin finds the reply of any."""
        row = self.one("SELECT * FROM replies WHERE key BETWEEN ? AND ? LIMIT 1", key, key + LAST_ORIGIN)
        if not row and key[DIGEST:] in self._vouched:
            row = self.one("SELECT * FROM replies WHERE key = ? AND seconds = 0", key[:DIGEST])
        if not row:
            return None
        reply = Reply(row[1], row[2], row[3], bool(row[4]), row[5], None, *row[6:9])
        if not any(row[9:]):
            return reply
        return replace(reply, inner=tuple(InnerCall(*call) for call in json.loads(row[9])))

    def forget(self, key: bytes) -> None:
        with self.transaction() as db:
            db.execute("DELETE FROM replies WHERE key = ?", (key,))

    def write(self, replies: Mapping[bytes, Reply], spent: Mapping[str, Tally]) -> dict[bytes, Reply]:
        """Saves replies and costs together. Returns the replies that another process had saved first."""
        earlier = {}
        with self.transaction() as db:
            for key, reply in replies.items():
                inner = json.dumps(reply.inner) if reply.inner else None
                if not db.execute(INSERT, (key, *columns(reply), inner)).rowcount:
                    earlier[key] = self.get(key) or reply
            db.executemany(ADD, [(phase, *counts(tally)) for phase, tally in spent.items()])
        return earlier

    def ledger(self) -> dict[str, Tally]:
        """By phase, over every command that has used this store."""
        return {phase: Tally(*row) for phase, *row in self.rows("SELECT * FROM ledger ORDER BY rowid")}

    def __len__(self) -> int:
        return int(self.one("SELECT count(*) FROM replies")[0])
