"""The one place where model calls are looked up, shared, retried, counted and limited."""

import asyncio
import os
from collections import deque
from collections.abc import AsyncGenerator, Callable, Iterable, Mapping, Sequence
from contextlib import suppress
from typing import Any, Self, cast

from agentgraph.errors import LimitReached, RunError, unknown
from agentgraph.llm.app import is_current
from agentgraph.llm.journal import Journal
from agentgraph.llm.ledger import Tally, check_enforceable, priced
from agentgraph.llm.limit import Limit
from agentgraph.llm.model import Model, call_key
from agentgraph.llm.request import Reply, Request
from agentgraph.llm.sender import Around, Call, Sender
from agentgraph.llm.settings import Caps
from agentgraph.llm.steps import Steps, T
from agentgraph.llm.store import Store

GRACE = 2.0  # seconds that calls in flight get to land after an error or Ctrl-C


class Caller:
    """Drives `Steps`. Use it in `async with`, which closes the models but not the store.

    A function that raises stops the work, unless `tolerate_errors` is on: then only its own call fails,
    with `failure="error"`. That is for work that gives functions inboxes which they were not written for.
    """

    def __init__(
        self,
        models: Mapping[str, Model],
        store: Store | None = None,
        limit: Caps | None = None,
        tolerate_errors: bool = False,
        around: Around | None = None,
    ) -> None:
        self.models, self.tolerate_errors = models, tolerate_errors
        self.store = Store() if store is None else store
        self.limit = Limit(limit or Caps())
        check_enforceable(self.limit.caps, models, "limit")
        self._journal = Journal(self.store)
        self._calls: dict[bytes, Call] = {}
        self._sender = Sender(self, self._journal, around)
        self._drivers: set[asyncio.Task[Any]] = set()

    @property
    def ledger(self) -> dict[str, Tally]:
        """This caller's own spending by phase. `store.ledger()` adds that of earlier commands."""
        return self._journal.ledger()

    async def __aenter__(self) -> Self:
        self._sender.open()
        return self

    async def __aexit__(self, kind: object, error: BaseException | None, trace: object) -> None:
        try:
            await self._land(None if isinstance(error, LimitReached) else GRACE)
            if self._journal.unsaved:
                with suppress(RunError):  # whatever mattered has raised it already
                    self._journal.save()
        finally:
            await self._sender.close()

    async def _land(self, patience: float | None) -> None:
        for driver in self._drivers:
            driver.cancel()
        await asyncio.gather(*self._drivers, return_exceptions=True)
        if tasks := [call.task for call in self._calls.values()]:
            await asyncio.wait(tasks, timeout=patience)
            for task in tasks:
                task.cancel()
            await asyncio.wait(tasks)

    async def run(self, steps: Steps[T], phase: str) -> T:
        """The result of one piece of work."""
        try:
            requests = next(steps)
        except StopIteration as stop:
            return cast(T, stop.value)
        return await self._finish(steps, requests, phase)

    async def run_all(self, work: Sequence[Steps[T]], phase: str) -> list[T]:
        """The results of many, in order."""
        return [result async for result in self.stream(work, phase)]

    async def stream(self, work: Iterable[Steps[T]], phase: str) -> AsyncGenerator[T, None]:
        """Yields results in order, reading only far enough ahead to keep every model busy."""
        width = min(max(4 * sum(model.max_concurrency for model in self.models.values()), 64), 1024)
        window: deque[asyncio.Future[T]] = deque()
        failure: asyncio.Future[T] = asyncio.get_running_loop().create_future()
        try:
            for number, steps in enumerate(work, 1):
                window.append(self._start(steps, phase, failure))
                if number % 64 == 0:
                    await asyncio.sleep(0)  # a long replay must still hear Ctrl-C
                while window and (len(window) >= width or window[0].done() or failure.done()):
                    yield await _next_result(window, failure)
            while window:
                yield await _next_result(window, failure)
        finally:
            for piece in (*window, failure):
                _drop(piece)

    def _start(self, steps: Steps[T], phase: str, failure: asyncio.Future[T]) -> asyncio.Future[T]:
        """Goes as far as the store allows, so that replayed work needs no task."""
        try:
            requests = next(steps)
            while (replies := self._recall_all(requests, phase)) is not None:
                requests = steps.send(replies)
        except StopIteration as stop:
            finished: asyncio.Future[T] = asyncio.get_running_loop().create_future()
            finished.set_result(stop.value)
            return finished

        def ended(task: asyncio.Task[T]) -> None:
            self._drivers.discard(task)
            if not task.cancelled() and (error := task.exception()) and not failure.done():
                failure.set_exception(error)

        self._drivers.add(driver := asyncio.create_task(self._finish(steps, requests, phase)))
        driver.add_done_callback(ended)
        return driver

    async def _finish(self, steps: Steps[T], requests: list[Request], phase: str) -> T:
        while True:
            replies = await self.answer([(self.key(request), request) for request in requests], phase)
            try:
                requests = steps.send(replies)
            except StopIteration as stop:
                return cast(T, stop.value)

    def key(self, request: Request) -> bytes:
        """Equal for requests that share one reply."""
        if (model := self.models.get(request.model)) is None:
            raise unknown("model", request.model, self.models)
        return call_key(model, request) if model.reuse else os.urandom(16)

    def recall(self, key: bytes, request: Request) -> Reply | None:
        """The stored reply. An app's is dropped if a model that it called has changed since."""
        reply = self._journal.recall(key)
        if reply and reply.inner and not is_current(reply, self.models):
            self.store.forget(key)
            return None
        return reply and priced(reply, self.models, request)

    def _recall_all(self, requests: list[Request], phase: str) -> list[Reply] | None:
        replies = []
        for request in requests:
            if (reply := self.recall(self.key(request), request)) is None:
                return None
            replies.append(reply)
        self._journal.unsaved[phase].reused += len(replies)
        return replies

    async def answer(
        self,
        asked: Sequence[tuple[bytes, Request]],
        phase: str,
        on_reply: Callable[[], None] | None = None,
        tolerate_errors: bool = False,
    ) -> list[Reply]:
        """Replies to requests, each given with its key. `on_reply` hears of each new one as it lands."""
        tolerant = tolerate_errors or self.tolerate_errors
        found = [self.recall(*call) or self._share(*call, phase, tolerant) for call in asked]
        calls = [(key, call) for (key, _), call in zip(asked, found, strict=True) if isinstance(call, Call)]
        self._journal.unsaved[phase].reused += len(found) - len(calls)
        for _, call in calls:
            call.waiters += 1
            if on_reply:
                call.task.add_done_callback(lambda task: task.cancelled() or task.exception() or on_reply())
        try:
            if calls:
                tasks = [call.task for _, call in calls]
                ended, _ = await asyncio.wait(tasks, return_when=asyncio.FIRST_EXCEPTION)
                for task in ended:
                    task.result()
        finally:
            for key, call in calls:
                call.waiters -= 1
                if not call.waiters and not call.sent and call.task.cancel():
                    self._calls.pop(key, None)
        return [item.task.result() if isinstance(item, Call) else item for item in found]

    async def attempt(self, request: Request, phase: str, around: Around | None = None) -> Reply:
        """One attempt, counted and limited, but not queued, stored or retried. It may raise `Transient`."""
        return await self._sender.attempt(Call(tolerant=False), request, phase, around)

    def _share(self, key: bytes, request: Request, phase: str, tolerant: bool) -> Call:
        if call := self._calls.get(key):
            self._journal.unsaved[phase].reused += 1
            return call
        call = self._calls[key] = Call(tolerant)
        call.task = asyncio.create_task(self._send(call, key, request, phase))
        call.task.add_done_callback(_drop)
        return call

    async def _send(self, call: Call, key: bytes, request: Request, phase: str) -> Reply:
        try:
            return await self._sender.send(call, key, request, phase)
        finally:
            if self._calls.get(key) is call:
                del self._calls[key]


async def _next_result(window: deque[asyncio.Future[T]], failure: asyncio.Future[T]) -> T:
    """The oldest piece's result, unless any piece fails while that one is unfinished."""
    if not window[0].done():
        await asyncio.wait((window[0], failure), return_when=asyncio.FIRST_COMPLETED)
    return (window.popleft() if window[0].done() else failure).result()


def _drop(future: asyncio.Future[Any]) -> None:
    """Cancels it, or marks its error as seen: one is reported, and the rest would only repeat it."""
    if not future.cancel() and not future.cancelled():
        future.exception()
