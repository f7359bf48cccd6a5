"""Waiting for several pieces of work, none of which may outlive a failure."""

from asyncio import ensure_future, gather
from collections.abc import Awaitable, Iterable

from agentgraph.llm.steps import T


async def all_of(work: Iterable[Awaitable[T]]) -> list[T]:
    """Like `gather`, but a failure stops the rest before it is raised."""
    jobs = [ensure_future(job) for job in work]
    try:
        return await gather(*jobs)
    finally:
        for job in jobs:
            job.cancel()
        await gather(*jobs, return_exceptions=True)
