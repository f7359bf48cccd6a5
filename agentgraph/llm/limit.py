"""The hard limit on what one command really spends."""

import asyncio

from agentgraph.errors import LimitReached
from agentgraph.llm.ledger import Spend
from agentgraph.llm.settings import Caps


class Limit:
    """Each attempt reserves its worst case before it is sent, and settles when it ends."""

    def __init__(self, caps: Caps) -> None:
        self.caps = caps
        self.spent = Spend()  # open reservations included
        self._open = 0
        self._waiting: list[asyncio.Future[None]] = []

    async def reserve(self, worst: Spend) -> None:
        """Waits for room, which calls in flight free by costing less than their worst case."""
        while unit := (self.spent + worst).over(self.caps):
            if not self._open:
                raise LimitReached(
                    f"The next call could exceed limit.{unit} = {getattr(self.caps, unit):,}. "
                    f"Raise it with --set limit.{unit}=N. Calls in the store are not paid for again."
                )
            self._waiting.append(settled := asyncio.get_running_loop().create_future())
            await settled
        self.spent += worst
        self._open += 1

    def settle(self, worst: Spend, cost: Spend) -> None:
        self.spent += cost - worst
        self._open -= 1
        while self._waiting:
            if not (settled := self._waiting.pop(0)).done():
                settled.set_result(None)
