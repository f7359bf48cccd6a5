"""Sends one call: in its turn, within the limit, and again if the fault may pass."""

import asyncio
import random
import time
from collections import Counter
from collections.abc import Awaitable, Callable
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING

from agentgraph.errors import AgentGraphError, LimitReached, RunError
from agentgraph.llm.app import AppRun
from agentgraph.llm.function import FunctionModel
from agentgraph.llm.journal import Journal
from agentgraph.llm.lane import Lane
from agentgraph.llm.ledger import Spend, Tally, priced, usage, worst_case
from agentgraph.llm.model import FunctionError, Model, Transient
from agentgraph.llm.request import Reply, Request

if TYPE_CHECKING:
    from agentgraph.llm.caller import Caller

FIRST_WAIT, GROWTH, LONGEST_WAIT = 0.02, 1.5, 10.0  # seconds between attempts
PLAINEST = (("user", "Say OK."),)

Around = Callable[[Request, Awaitable[Reply]], Awaitable[Reply]]
"""Wraps each attempt at a call, to watch or measure it."""

_users = Counter[tuple[int, object]]()  # the open senders of each model, in each event loop


@dataclass(slots=True)
class Call:
    """A call under way, shared by all who ask for it. Once sent, it lands even if they all leave."""

    tolerant: bool
    task: asyncio.Task[Reply] = field(init=False)
    waiters: int = 0
    sent: bool = False
    repeatable: bool = True  # false for an app whose reply rests on a call that failed


class Sender:
    def __init__(self, caller: "Caller", journal: Journal, around: Around | None) -> None:
        self._caller, self.models, self.limit, self._journal = caller, caller.models, caller.limit, journal
        self._around = around
        self._lanes: dict[str, Lane] = {}

    def open(self) -> None:
        _users.update((id(model), asyncio.get_running_loop()) for model in self.models.values())

    async def close(self) -> None:
        """A loaded team's models may be at work for other senders too, so the last to leave closes them."""
        self._lanes.clear()
        for model in self.models.values():
            _users[key := (id(model), asyncio.get_running_loop())] -= 1
            if _users[key] <= 0:
                del _users[key]
                await model.close()

    async def send(self, call: Call, key: bytes, request: Request, phase: str) -> Reply:
        """Keeps its slot between attempts, so that a struggling provider gets less traffic."""
        model = self.models[request.model]
        lane = self._lane(request.model)
        with lane.under_way():
            async with lane.slots:
                reply = await self._first_alone(call, request, phase)
                if reply.failure == "rejected" and lane.in_doubt:
                    await self._check_endpoint(call, request, reply, phase)
        if reply.failure == "rejected":
            await lane.evidence()
            await self._check_endpoint(call, request, reply, phase)
        kept = key if model.reuse and call.repeatable else None
        return priced(self._journal.keep(kept, reply), self.models, request)

    def _lane(self, name: str) -> Lane:
        if name not in self._lanes:
            self._lanes[name] = Lane(name, self.models[name].max_concurrency)
        return self._lanes[name]

    async def _check_endpoint(self, call: Call, request: Request, rejection: Reply, phase: str) -> None:
        """Stops the work if the endpoint turns down even the plainest request."""
        lane = self._lanes[request.model]
        async with lane.trial:
            if not lane.serves:
                reply = await self._retried(call, Request(request.model, PLAINEST), phase)
                if reply.failure == "rejected":
                    raise RunError(rejection.error)

    async def _first_alone(self, call: Call, request: Request, phase: str) -> Reply:
        """Under a limit on tokens or dollars, one reply shows what the model bills before more are sent."""
        lane, caps = self._lanes[request.model], self.limit.caps
        if lane.longest is None and (caps.tokens or caps.usd) and self.models[request.model].max_tokens:
            async with lane.trial:
                if lane.longest is None and not lane.in_doubt:
                    return await self._retried(call, request, phase)
        return await self._retried(call, request, phase)

    async def _retried(self, call: Call, request: Request, phase: str) -> Reply:
        attempts = 0
        while True:
            try:
                return await self.attempt(call, request, phase, self._around)
            except Transient as fault:
                self._lanes[request.model].fault = str(fault)
                backoff = min(FIRST_WAIT * GROWTH**attempts, LONGEST_WAIT)
                if (attempts := attempts + 1) >= fault.attempts or not call.waiters:
                    message = f"Model {request.model!r} failed after {attempts} attempts: {fault}"
                    raise RunError(message) from None
                await asyncio.sleep(fault.wait + backoff * random.uniform(0.5, 1))

    async def attempt(self, call: Call, request: Request, phase: str, around: Around | None) -> Reply:
        model, lane = self.models[request.model], self._lane(request.model)
        if isinstance(model, FunctionModel):
            return await self._run_function(call, request, phase, around)
        worst = worst_case(model, request, lane.longest or 0)
        cost = reserved = worst.at(model)
        await self.limit.reserve(reserved)
        try:
            self._journal.begin(phase)
            call.sent = True
            attempt = _timed(model, request, call.tolerant)
            reply = await (around(request, attempt) if around else attempt)
            cost = usage(reply, worst).at(model)
        except Transient as fault:
            cost = reserved if fault.billed else Spend(calls=1)
            if fault.spent:
                cost = usage(fault.spent, worst).at(model)
                self._journal.unsaved[phase] += replace(Tally.of(fault.spent, model), paid=0)
            raise
        except AgentGraphError:
            raise
        except Exception as error:
            raise RunError(f"Model {request.model!r} failed: {type(error).__name__}: {error}") from error
        finally:
            call.sent = False
            self.limit.settle(reserved, cost)
        lane.heard(reply)
        self._journal.unsaved[phase] += Tally.of(reply, model)
        return reply

    async def _run_function(self, call: Call, request: Request, phase: str, around: Around | None) -> Reply:
        """It counts as one call until it makes its own. It holds no reservation, as they would await it."""
        model, one = self.models[request.model], Spend(calls=1)
        limits = [*filter(None, [request.purse]), self.limit]
        for limit in limits:
            try:
                await limit.reserve(one)
            except LimitReached:
                if limit is self.limit:
                    raise
                return Reply("", 0, 0, failure="over_budget")
            limit.settle(one, one)

        def uncount() -> None:
            self._journal.unsaved[phase].attempts -= 1
            for limit in limits:
                limit.spent -= one

        self._journal.begin(phase)
        heard = self._lane(request.model).heard  # a function whose calls are answered is not silent
        run = AppRun(self._caller, request, phase, lambda: bool(call.waiters), uncount, heard)
        call.sent = True
        try:
            attempt = _timed(model, request, tolerant=False)
            reply = await run.watch(around(request, attempt) if around else attempt, call.tolerant)
        finally:
            call.sent = False
        call.repeatable = run.repeatable
        heard(reply)
        if not run.called:
            self._journal.unsaved[phase] += Tally.of(reply, model)
        return reply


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
