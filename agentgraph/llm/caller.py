"""The one place where model calls are looked up, shared, retried, counted and limited."""

import asyncio
import os
import random
import time
from collections import deque
from collections.abc import AsyncGenerator, Callable, Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from typing import Any, Self, cast

from agentgraph.errors import AgentGraphError, LimitReached, RunError, unknown
from agentgraph.llm.journal import Journal
from agentgraph.llm.ledger import Spend, Tally, check_enforceable, priced, usage, worst_case
from agentgraph.llm.limit import Limit
from agentgraph.llm.model import FunctionError, Model, Transient, call_key
from agentgraph.llm.request import Reply, Request
from agentgraph.llm.settings import Caps
from agentgraph.llm.steps import Steps, T
from agentgraph.llm.store import Store

FIRST_WAIT, GROWTH, LONGEST_WAIT = 0.02, 1.5, 10.0  # seconds between attempts
GRACE = 2.0  # seconds that calls in flight get to land after an error or Ctrl-C


@dataclass(slots=True)
class _Call:
    """A call under way, shared by all who ask for it. Once sent, it lands even if they all leave."""

    tolerant: bool
    task: asyncio.Task[Reply] = field(init=False)
    waiters: int = 0
    sent: bool = False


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
    ) -> None:
        self.models, self.tolerate_errors = models, tolerate_errors
        self.store = Store() if store is None else store
        self.limit = Limit(limit or Caps())
        check_enforceable(self.limit.caps, models, "limit")
        self._journal = Journal(self.store)
        self._calls: dict[bytes, _Call] = {}
        self._slots: dict[str, asyncio.Semaphore] = {}
        self._drivers: set[asyncio.Task[Any]] = set()

    @property
    def ledger(self) -> dict[str, Tally]:
        """This caller's own spending by phase. `store.ledger()` adds that of earlier commands."""
        return self._journal.ledger()

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, kind: object, error: BaseException | None, trace: object) -> None:
        try:
            await self._land(None if isinstance(error, LimitReached) else GRACE)
            if self._journal.unsaved:
                with suppress(RunError):  # whatever mattered has raised it already
                    self._journal.save()
        finally:
            self._slots.clear()
            for model in self.models.values():
                await model.close()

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

    def _recall(self, key: bytes, request: Request) -> Reply | None:
        reply = self._journal.recall(key)
        return reply and priced(reply, self.models[request.model], request)

    def _recall_all(self, requests: list[Request], phase: str) -> list[Reply] | None:
        replies = []
        for request in requests:
            if (reply := self._recall(self.key(request), request)) is None:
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
        found = [self._recall(*call) or self._share(*call, phase, tolerant) for call in asked]
        calls = [(key, call) for (key, _), call in zip(asked, found, strict=True) if isinstance(call, _Call)]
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
        return [item.task.result() if isinstance(item, _Call) else item for item in found]

    def _share(self, key: bytes, request: Request, phase: str, tolerant: bool) -> _Call:
        if call := self._calls.get(key):
            self._journal.unsaved[phase].reused += 1
            return call
        call = self._calls[key] = _Call(tolerant)
        call.task = asyncio.create_task(self._persist(call, key, request, phase))
        call.task.add_done_callback(_drop)
        return call

    async def _persist(self, call: _Call, key: bytes, request: Request, phase: str) -> Reply:
        """Keeps its slot between attempts, so that a struggling provider gets less traffic."""
        if (slots := self._slots.get(request.model)) is None:
            slots = self._slots[request.model] = asyncio.Semaphore(self.models[request.model].max_concurrency)
        try:
            async with slots:
                attempts = 0
                while True:
                    try:
                        return await self._attempt(call, key, request, phase)
                    except Transient as fault:
                        backoff = min(FIRST_WAIT * GROWTH**attempts, LONGEST_WAIT)
                        if (attempts := attempts + 1) >= fault.attempts or not call.waiters:
                            message = f"Model {request.model!r} failed after {attempts} attempts: {fault}"
                            raise RunError(message) from None
                        await asyncio.sleep(fault.wait + backoff * random.uniform(0.5, 1))
        finally:
            if self._calls.get(key) is call:
                del self._calls[key]

    async def _attempt(self, call: _Call, key: bytes, request: Request, phase: str) -> Reply:
        model = self.models[request.model]
        worst = worst_case(model, request)
        cost = reserved = worst.at(model)
        await self.limit.reserve(reserved)
        try:
            self._journal.begin(phase)
            call.sent = True
            reply = await _timed(model, request, call.tolerant)
            cost = usage(reply, worst).at(model)
        except Transient as fault:
            cost = reserved if fault.billed else Spend(calls=1)
            raise
        except AgentGraphError:
            raise
        except Exception as error:
            raise RunError(f"Model {request.model!r} failed: {type(error).__name__}: {error}") from error
        finally:
            call.sent = False
            self.limit.settle(reserved, cost)
        self._journal.unsaved[phase] += Tally.of(reply, model)
        return priced(self._journal.keep(key if model.reuse else None, reply), model, request)


async def _timed(model: Model, request: Request, tolerant: bool) -> Reply:
    """A model with a queue of its own reports its seconds itself."""
    start = time.perf_counter()
    try:
        reply = await model.complete(request)
    except FunctionError as error:
        if not tolerant:
            raise
        reply = Reply("", 0, 0, failure="error", error=str(error))
    return reply if reply.seconds else replace(reply, seconds=time.perf_counter() - start)


async def _next_result(window: deque[asyncio.Future[T]], failure: asyncio.Future[T]) -> T:
    """The oldest piece's result, unless any piece fails while that one is unfinished."""
    if not window[0].done():
        await asyncio.wait((window[0], failure), return_when=asyncio.FIRST_COMPLETED)
    return (window.popleft() if window[0].done() else failure).result()


def _drop(future: asyncio.Future[Any]) -> None:
    """Cancels it, or marks its error as seen: one is reported, and the rest would only repeat it."""
    if not future.cancel() and not future.cancelled():
        future.exception()
