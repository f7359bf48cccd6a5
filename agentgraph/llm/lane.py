"""One model's traffic: how many calls may be in flight, and what its replies have shown so far."""

import asyncio
import logging
import time
from collections.abc import Iterator
from contextlib import contextmanager

from agentgraph.llm.request import Reply

DOUBTS = 16  # rejections in a row that put the endpoint itself in doubt
PATIENCE = 20.0  # seconds of silence before the user hears of it, and again each time that it has doubled

log = logging.getLogger("agentgraph")


class Lane:
    def __init__(self, name: str, max_concurrency: int) -> None:
        self.name = name
        self.slots = asyncio.Semaphore(max_concurrency)
        self.trial = asyncio.Lock()  # held by a call whose outcome the others wait for
        self.longest: int | None = None  # the most output tokens billed for one reply
        self.fault = ""  # the last reason for a retry
        self._open = 0
        self._served = False
        self._rejections = 0  # since it last served
        self._news = asyncio.Event()
        self._quiet_since = 0.0
        self._alarm: asyncio.TimerHandle | None = None

    @property
    def serves(self) -> bool:
        """Whether a rejection can be put down to the request rather than to the endpoint or the config."""
        return self._served and not self.in_doubt

    @property
    def in_doubt(self) -> bool:
        return self._rejections >= DOUBTS

    @contextmanager
    def under_way(self) -> Iterator[None]:
        """Spans a call, from its place in the queue to its last attempt."""
        if not self._open:
            self._quiet_since = time.monotonic()
            self._alarm = asyncio.get_running_loop().call_later(PATIENCE, self._report_silence)
        self._open += 1
        try:
            yield
        finally:
            self._open -= 1
            self._news.set()
            if not self._open and self._alarm:
                self._alarm.cancel()

    def heard(self, reply: Reply) -> None:
        self._quiet_since, self.fault = time.monotonic(), ""
        if reply.failure == "rejected":
            self._rejections += 1
        elif reply.failure is None:
            self._served, self._rejections = True, 0
            self.longest = max(self.longest or 0, reply.output_tokens or 0)

    async def evidence(self) -> None:
        """Waits until another call has been served, or none is left that could be."""
        while self._open and not self.serves:
            self._news.clear()
            await self._news.wait()

    def _report_silence(self) -> None:
        if (quiet := time.monotonic() - self._quiet_since) >= PATIENCE:
            why = self.fault and f" The last attempt failed: {self.fault}"
            log.warning("Still waiting for %r: no reply for %.0f s.%s", self.name, quiet, why)
        wait = quiet if quiet >= PATIENCE else PATIENCE - quiet
        self._alarm = asyncio.get_running_loop().call_later(wait, self._report_silence)
