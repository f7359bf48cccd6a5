"""A transformers model in this process. Calls that wait at the same time are run as one batch."""

import asyncio
import threading
import time
from collections import OrderedDict
from concurrent.futures import Future, InvalidStateError, ThreadPoolExecutor
from contextlib import suppress
from dataclasses import replace
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any
from weakref import WeakValueDictionary

from agentgraph.llm.hub import fingerprint
from agentgraph.llm.job import Job
from agentgraph.llm.model import Model
from agentgraph.llm.request import Reply, Request
from agentgraph.llm.settings import FREE, ModelSettings
from agentgraph.seeds import derive
from agentgraph.tasks.kinds import kind_of
from agentgraph.tasks.task import Task

if TYPE_CHECKING:
    from agentgraph.llm.checkpoint import Checkpoint

MAX_TOKENS = 256
REMEMBERED = 10_000  # replies kept, so that identical agents at temperature 0 are computed once

# One thread runs every local model: torch already spreads each batch over the cores.
_worker = ThreadPoolExecutor(1, "agentgraph-local")


class LocalModel(Model):
    def __init__(self, settings: ModelSettings, base: Path) -> None:
        folder = base / Path(settings.name).expanduser()
        name = str(folder.resolve()) if folder.is_dir() else settings.name
        self.settings = settings.model_copy(update={"name": name})
        self.price, self.max_tokens = settings.price or FREE, settings.max_tokens or MAX_TOKENS
        self.max_concurrency = settings.max_concurrency
        decoding = (self.max_tokens, settings.temperature or 0.0, settings.score_options, settings.dtype)
        self._identity = f"{fingerprint(name)}{decoding}"
        self._engine = engine_for(self.settings)

    def identity(self, request: Request) -> str:
        return f"{self._identity}{request.options}"

    def job(self, request: Request) -> Job:
        settings, kind = self.settings, kind_of(task := request.task or Task(""))
        return Job(
            request.chat,
            request.options,
            tuple(kind.state(task, option) for option in request.options),
            settings.score_options,
            self.max_tokens or MAX_TOKENS,
            settings.context_tokens,
            settings.temperature or 0.0,
            derive(request.model, str(request.chat), *request.sample) if settings.temperature else 0,
        )

    async def complete(self, request: Request) -> Reply:
        return await self._engine.run(self.job(request))


class Engine:
    """One copy of a checkpoint's weights, loaded by the first job, and the jobs that wait for it."""

    def __init__(self, settings: ModelSettings) -> None:
        self.settings = settings
        self._waiting: list[tuple[Job, Future[Reply]]] = []
        self._lock = threading.Lock()
        self._done: OrderedDict[Job, Reply] = OrderedDict()

    def __reduce__(self) -> tuple[Any, ...]:
        """A copy for another process leaves the weights behind."""
        return engine_for, (self.settings,)

    @cached_property
    def checkpoint(self) -> "Checkpoint":
        from agentgraph.llm.checkpoint import Checkpoint

        return Checkpoint(self.settings)

    async def run(self, job: Job) -> Reply:
        future: Future[Reply] = Future()
        with self._lock:
            self._waiting.append((job, future))
        asyncio.get_running_loop().call_soon(_worker.submit, self._serve)  # lets its fellows queue first
        return await asyncio.wrap_future(future)

    def _serve(self) -> None:
        """Runs one batch. There is a turn for every job, so none is left behind."""
        with self._lock:
            self._waiting = [(job, future) for job, future in self._waiting if not future.done()]
            asked = list(self._waiting)
        if not asked:
            return
        batch = [job for job, _ in asked]
        try:
            if not any(job in self._done for job in batch):
                batch = _batch(batch, self.checkpoint.batch_characters)
                start = time.perf_counter()
                replies = self.checkpoint.answer(batch, lambda: all(future.done() for _, future in asked))
                # Neither loading nor the queue counts, and a batch's time is shared by length.
                pace = (time.perf_counter() - start) / (sum(job.size for job in batch) or 1)
                for job, reply in zip(batch, replies, strict=True):
                    self._done[job] = replace(reply, seconds=pace * job.size)
        except Exception as error:
            for future in (future for job, future in asked if job in batch):
                with suppress(InvalidStateError):
                    future.set_exception(error)
        for job, future in asked:
            with suppress(KeyError, InvalidStateError):  # not in this batch, or cancelled
                future.set_result(self._done[job])
        while len(self._done) > REMEMBERED:
            self._done.popitem(last=False)


def _batch(jobs: list[Job], room: int) -> list[Job]:
    """The oldest job, so that none starves, and those nearest to it in length, so that little is padding."""
    batch: list[Job] = []
    longest = 0
    for job in sorted(dict.fromkeys(jobs), key=lambda job: abs(job.size - jobs[0].size)):
        longest = max(longest, job.size)
        if batch and longest * (len(batch) + 1) > room:
            break
        batch.append(job)
    return batch


_engines: WeakValueDictionary[tuple[str, str | None, str | None], Engine] = WeakValueDictionary()


def engine_for(settings: ModelSettings) -> Engine:
    """Entries that name the same checkpoint share its weights."""
    return _engines.setdefault(
        (fingerprint(settings.name), settings.device, settings.dtype), Engine(settings)
    )
