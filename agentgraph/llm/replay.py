"""Recorded replies in the place of a model, for free experiments and fast tests."""

from functools import lru_cache
from hashlib import file_digest
from pathlib import Path

from agentgraph.errors import InputError, unknown
from agentgraph.llm.model import Model
from agentgraph.llm.request import CHARACTERS_PER_TOKEN, Reply, Request
from agentgraph.llm.settings import FREE, ModelSettings
from agentgraph.seeds import rng
from agentgraph.tasks.kinds import kind_of
from agentgraph.tasks.tables import read_table
from agentgraph.tasks.task import Task

Recording = dict[str, tuple[str | None, str | None]]
"""One model's (answer, text), by task id."""

STATEMENT = 32  # characters that stating an answer adds to it, at most


class ReplayModel(Model):
    """Says what the table's `model` said about the task. It never sees a gold answer.

    With `yielding`, it takes a dissenting peer's answer with that probability times the share of peers
    who dissent, and always where it has no answer of its own. The draw is fixed by task and inbox.
    """

    def __init__(self, settings: ModelSettings, base: Path) -> None:
        self.name, self.yielding = settings.name, settings.yielding
        self.path = base / Path(settings.table or "").expanduser()
        if not self.path.is_file():
            raise InputError(
                f"The replay table {self.path} does not exist. Paths are relative to the config."
            )
        with self.path.open("rb") as file:
            self.digest = file_digest(file, "sha256").hexdigest()
        recordings = _read(self.path, self.digest)
        if self.name not in recordings:
            raise unknown(f"model in {self.path}:", self.name, recordings)
        self.recording = recordings[self.name]
        longest = max(len(text or "") for _, text in self.recording.values())
        answer = max(len(answer or "") for answer, _ in self.recording.values())
        self.max_tokens = (longest + answer + STATEMENT) // CHARACTERS_PER_TOKEN
        self.price, self.max_concurrency = settings.price or FREE, settings.max_concurrency

    def identity(self, request: Request) -> str:
        votes = [message.answer for message in request.inbox]
        return f"{(self.digest, self.name, self.yielding, request.task and request.task.id, votes)}"

    async def complete(self, request: Request) -> Reply:
        task = request.task
        if task is None or task.id not in self.recording:
            raise InputError(
                f"{self.path} has no row for model {self.name!r} and task_id {task and task.id!r}. "
                "A replayed model answers only the tasks that were recorded, by their id."
            )
        text = self._say(task, request)
        read = sum(len(content) for _, content in request.chat)
        written = min(len(text) // CHARACTERS_PER_TOKEN, self.max_tokens or 0)
        return Reply(text, read // CHARACTERS_PER_TOKEN, written)

    def _say(self, task: Task, request: Request) -> str:
        kind = kind_of(task)
        answer, text = self.recording[task.id]
        written = kind.extract(task, text) if text else None
        if answer is not None:
            statement = kind.state(task, answer)
            if (answer := kind.extract(task, statement)) != written:
                text = f"{text}\n{statement}" if text else statement
        own = answer or written
        votes = sorted(message.answer for message in request.inbox if message.answer is not None)
        if self.yielding and (dissent := [vote for vote in votes if vote != own]):
            draw = rng(request.model, task.id, *request.sample, *votes)
            if own is None or draw.random() < self.yielding * len(dissent) / len(votes):
                return kind.state(task, draw.choice(dissent))
        return text or ""


@lru_cache(maxsize=2)
def _read(path: Path, digest: str) -> dict[str, Recording]:
    """Cached, because a team usually replays several models of one table."""
    table = read_table(path, expected=["task_id", "model"])
    if not table.find("answer", "text"):
        raise InputError(f"{path} needs an `answer` or a `text` column. It has: {', '.join(table.columns)}.")
    absent: list[str | None] = [None] * len(table)
    answers, texts = (table.labels(name) if table.find(name) else absent for name in ("answer", "text"))
    recordings: dict[str, Recording] = {}
    rows = zip(table.labels("model"), table.labels("task_id"), zip(answers, texts, strict=True), strict=True)
    for row, (model, task, said) in enumerate(rows):
        if model is None or task is None:
            raise InputError(f"{table.where(row)} needs both a task_id and a model.")
        if recordings.setdefault(model, {}).setdefault(task, said) != said:
            raise InputError(f"{table.where(row)} is a second reply of {model!r} to task {task!r}. Keep one.")
    return recordings
