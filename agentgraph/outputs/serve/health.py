"""Tells a model that is down from one that is slow, and notices when it is back.

An endpoint is suspected when calls fail in a row, or when one takes longer than any recent one. It is then
sent a tiny request, and is down only if that goes unanswered too. A function or a local model cannot be asked
such a thing, so after failing it rests, and is then tried again.
"""

import asyncio
import logging
from collections import deque
from collections.abc import Awaitable, Callable
from contextlib import suppress
from contextvars import Context
from time import monotonic

from agentgraph.errors import AgentGraphError, LimitReached
from agentgraph.llm.body import raw_request
from agentgraph.llm.model import Transient
from agentgraph.llm.request import Reply, Request

FAILURES = 3  # in a row
ATTEMPTS = 8  # about half a second of retries, since a client is waiting
# Seconds. The first two grow to the time of the slowest recent reply.
SILENCE, PROBE_WAIT = 3.0, 4.0
FIRST_PAUSE, LONGEST_PAUSE = 0.5, 8.0
REST, FORGET = 30.0, 300.0
PROBE = {"messages": [{"role": "user", "content": "Say OK."}], "max_tokens": 16}

log = logging.getLogger("agentgraph.serve")


class Health:
    """One model's circuit breaker. `probe` makes one attempt at a request, ahead of any queue."""

    def __init__(self, name: str, probe: Callable[[Request], Awaitable[Reply]] | None) -> None:
        self.name, self._probe = name, probe
        self.down = False
        self.listeners: set[asyncio.Event] = set()  # set when it goes down
        self._failures, self._heard, self._wanted = 0, 0.0, 0.0
        self._seconds = deque([0.0], maxlen=16)
        self._open: set[asyncio.Timeout] = set()
        self._watch: asyncio.Task[None] | None = None

    def available(self) -> bool:
        self._wanted = monotonic()
        return not self.down

    async def watching(self, attempt: Awaitable[Reply]) -> Reply:
        start = monotonic()
        alarm: asyncio.TimerHandle

        def late(waited: float) -> None:
            nonlocal alarm
            if self._heard < monotonic() - waited:
                self._suspect()
            alarm = loop.call_later(2 * waited, late, 2 * waited)

        loop, patience = asyncio.get_running_loop(), max(SILENCE, *self._seconds)
        alarm = loop.call_later(patience, late, patience)
        try:
            async with asyncio.timeout(None) as cut:
                self._open.add(cut)
                reply = await attempt
        except LimitReached:
            raise
        except Exception as fault:
            if cut.expired():
                raise Transient("the call was lost in an outage") from None
            if isinstance(fault, Transient):
                fault.attempts = min(fault.attempts, ATTEMPTS)
            self._failures += 1
            if self._failures >= FAILURES:
                self._suspect(failing=True)
            raise
        finally:
            alarm.cancel()
            self._open.discard(cut)
        self._seconds.append(monotonic() - start)
        self._alive()
        return reply

    def missed_deadline(self, since: float) -> None:
        if self._heard < since:
            self._suspect(failing=True)

    def close(self) -> None:
        if self._watch:
            self._watch.cancel()

    def _alive(self) -> None:
        if self.down:
            log.warning("Model %r is back in service.", self.name)
        self.down, self._failures, self._heard = False, 0, monotonic()

    def _fall(self) -> None:
        log.warning("Model %r is down. Requests go on without it where they can.", self.name)
        self.down, self._wanted = True, monotonic()
        for listener in self.listeners:
            listener.set()

    def _suspect(self, failing: bool = False) -> None:
        if (self._probe or failing) and (self._watch is None or self._watch.done()):
            work = self._examine() if self._probe else self._rest()
            self._watch = asyncio.create_task(work, context=Context())  # it belongs to no request's trace

    async def _rest(self) -> None:
        self._fall()
        await asyncio.sleep(REST)
        self.down = False

    async def _examine(self) -> None:
        start, pause = monotonic(), FIRST_PAUSE
        with suppress(LimitReached):
            if await self._answers(FAILURES) or self._heard > start:
                return self._alive()
            self._fall()
            # Probes are paid for, so they stop when no request has wanted the model for a while.
            while self.down and monotonic() - self._wanted < FORGET:
                await asyncio.sleep(pause)
                pause = min(2 * pause, LONGEST_PAUSE)
                hung = set(self._open)
                if self.down and await self._answers(1) and self.down:
                    self._alive()
                    for cut in hung & self._open:  # or they would hold its places until they time out
                        cut.reschedule(0)
        self.down = False
        return None

    async def _answers(self, attempts: int) -> bool:
        assert self._probe
        with suppress(TimeoutError):
            async with asyncio.timeout(max(PROBE_WAIT, *self._seconds)):
                for _ in range(attempts):
                    try:
                        await self._probe(raw_request(self.name, PROBE))
                        return True
                    except LimitReached:
                        raise
                    except (Transient, AgentGraphError):
                        continue
        return False
