"""The hard limit on what one command really spends."""

import asyncio
from collections.abc import Awaitable, Callable, Container, Mapping

from agentgraph.errors import LimitReached
from agentgraph.llm.ledger import Spend, Usage, usage
from agentgraph.llm.model import Model
from agentgraph.llm.request import Reply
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


class OverBudget(LimitReached):
    """The training budget has no room for the next call that an app makes."""


class Purse(Limit):
    """Holds the calls that apps make during one wave to what is left of a budget. Those `known` are free."""

    def __init__(self, caps: Caps, spent: Spend, known: Container[bytes], longest: Mapping[str, int]) -> None:
        super().__init__(caps)
        self.spent, self.longest = spent, longest
        self._known, self._paid = known, set[bytes]()

    def is_new(self, key: bytes) -> bool:
        return key not in self._known and key not in self._paid

    def charge(self, key: bytes, cost: Spend) -> None:
        if self.is_new(key):
            self._paid.add(key)
            self.spent += cost

    async def pay(
        self, key: bytes, model: Model, worst: Usage, send: Callable[[], Awaitable[list[Reply]]]
    ) -> list[Reply]:
        if not self.is_new(key):
            return await send()
        try:
            await self.reserve(reserved := worst.at(model))
        except LimitReached:
            raise OverBudget("The budget has no room for this call.") from None
        try:
            replies = await send()
            self.charge(key, usage(replies[0], worst).at(model))
            return replies
        finally:
            self.settle(reserved, Spend())
