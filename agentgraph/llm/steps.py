"""Work that needs model calls, written without any I/O.

A `Steps` generator yields the requests that it can make now and is sent their replies. Whoever drives
it sees every call before it is made, which is what lets a budget be charged in a fixed order.
"""

from collections.abc import Generator, Iterable, Sequence
from itertools import islice
from typing import Protocol, TypeVar

from agentgraph.llm.request import Reply, Request

T = TypeVar("T")
Steps = Generator[list[Request], list[Reply], T]


class Runner(Protocol):
    """Drives many pieces of work at once."""

    async def run_all(self, work: Sequence[Steps[T]], phase: str) -> Sequence[T | None]:
        """Their results in order, with None for any that a budget left unfinished."""


def done(result: T) -> Steps[T]:
    """Work that needs no call."""
    yield from ()
    return result


def together(work: Iterable[Steps[T]]) -> Steps[list[T]]:
    """Runs pieces of work side by side, so that their calls are in flight at the same time."""
    pieces = list(work)
    results: dict[int, T] = {}
    inboxes: dict[int, list[Reply] | None] = dict.fromkeys(range(len(pieces)))
    while True:
        asked: dict[int, list[Request]] = {}
        for index, replies in inboxes.items():
            try:
                asked[index] = next(pieces[index]) if replies is None else pieces[index].send(replies)
            except StopIteration as stop:
                results[index] = stop.value
        if not asked:
            return [results[index] for index in range(len(pieces))]
        answered = iter((yield [request for requests in asked.values() for request in requests]))
        inboxes = {index: list(islice(answered, len(requests))) for index, requests in asked.items()}
