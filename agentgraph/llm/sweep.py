"""Independent jobs, such as seeds or trial cells, on Ray workers.

Workers only compute. Each of their model calls comes back to the one caller in this process, so the
store, the limit and the keys stay here, and a job whose worker dies is replayed from the store.
"""

import asyncio
import sys
from collections.abc import Awaitable, Callable, Iterator, Mapping, Sequence
from itertools import count
from typing import Any

from agentgraph.errors import InputError, RunError
from agentgraph.llm.caller import Caller
from agentgraph.llm.cluster import connect, unwrapped
from agentgraph.llm.model import Model
from agentgraph.llm.request import Reply, Request
from agentgraph.llm.steps import T
from agentgraph.neighbours import is_neighbour

Asked = Sequence[tuple[bytes, Request]]
Order = tuple[int, Asked, str, bool]
"""A ticket, requests, their phase, and whether a function may fail them."""

DEATHS = 3  # a job that outlives this many workers is probably what kills them


async def sweep(
    jobs: Sequence[Callable[[Caller], Awaitable[T]]], caller: Caller, address: str, workers: int
) -> list[T]:
    """What `[await job(caller) for job in jobs]` returns, computed on up to `workers` workers."""
    if workers < 1:
        raise InputError(f"A sweep needs at least one worker, not {workers}.")
    ray = connect(address)
    pickle_own_code_by_value()
    results: dict[int, T] = {}

    async def work_through(queue: Iterator[tuple[int, Any]]) -> None:
        for index, job in queue:
            results[index] = await _run(ray, job, caller)

    queue = enumerate(jobs)
    try:
        async with asyncio.TaskGroup() as group:
            for _ in range(min(workers, len(jobs))):
                group.create_task(work_through(queue))
    except ExceptionGroup as errors:
        raise unwrapped(errors) from None
    return [results[index] for index in range(len(jobs))]


def pickle_own_code_by_value() -> None:
    """A user's files and their neighbours were loaded by path, so a worker could not import them."""
    from ray import cloudpickle

    for name, module in list(sys.modules.items()):
        if name.startswith("agentgraph_plugin_") or is_neighbour(name):
            cloudpickle.register_pickle_by_value(module)


async def _run(ray: Any, job: Any, caller: Caller) -> Any:
    """A worker per job, given back at the end, so that a cluster with little room still finishes."""
    for _ in range(DEATHS):
        worker = ray.remote(num_cpus=1)(Worker).remote(caller.models, job)
        try:
            return await _serve(worker, caller)
        except Exception as error:
            if not isinstance(death := unwrapped(error), ray.exceptions.RayActorError):
                raise
        finally:
            ray.kill(worker)
    raise RunError(f"A job lost {DEATHS} Ray workers. The last: {death}")


async def _serve(worker: Any, caller: Caller) -> Any:
    filled: dict[int, list[Reply]] = {}
    delivering = asyncio.Lock()

    async def fill(ticket: int, asked: Asked, phase: str, tolerant: bool) -> None:
        filled[ticket] = await caller.answer(asked, phase, tolerate_errors=tolerant)
        async with delivering:  # replies that gather meanwhile share the next trip
            if batch := filled.copy():
                filled.clear()
                await worker.deliver.remote(batch)

    async with asyncio.TaskGroup() as group:
        while orders := await worker.collect.remote():
            for order in orders:
                group.create_task(fill(*order))
    return await worker.result.remote()


class Worker(Caller):
    """The caller that a job sees. It holds models only to name and price their calls."""

    def __init__(self, models: Mapping[str, Model], job: Callable[[Caller], Awaitable[Any]]) -> None:
        super().__init__(models)
        self._job = job
        self._running: asyncio.Future[Any] | None = None
        self._orders: list[Order] = []
        self._tickets = count()
        self._replies: dict[int, asyncio.Future[list[Reply]]] = {}
        self._news = asyncio.Event()

    async def answer(
        self,
        asked: Asked,
        phase: str,
        on_reply: Callable[[], None] | None = None,
        tolerate_errors: bool = False,
    ) -> list[Reply]:
        known = [reply for call in asked if (reply := self.recall(*call))]
        if len(known) == len(asked):
            return known
        ticket = next(self._tickets)
        self._replies[ticket] = asyncio.get_running_loop().create_future()
        self._orders.append((ticket, asked, phase, tolerate_errors or self.tolerate_errors))
        self._news.set()
        replies = await self._replies[ticket]
        # With its own copies, the job can replay shared work without a trip.
        self.store.write({key: reply for (key, _), reply in zip(asked, replies, strict=True)}, {})
        return replies

    async def collect(self) -> list[Order]:
        """Starts the job, and waits for its next requests. There are none once it has ended."""
        if self._running is None:
            self._running = asyncio.ensure_future(self._job(self))
            self._running.add_done_callback(lambda _: self._news.set())
        if not self._running.done():
            await self._news.wait()
        self._news.clear()
        orders, self._orders = self._orders, []
        return orders

    async def deliver(self, filled: dict[int, list[Reply]]) -> None:
        for ticket, replies in filled.items():
            if not (waiting := self._replies.pop(ticket)).done():
                waiting.set_result(replies)

    async def result(self) -> Any:
        return self._running and self._running.result()
