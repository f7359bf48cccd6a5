"""Runs async work from plain code, even where an event loop is already running, as in a notebook."""

import asyncio
import gc
from collections.abc import Callable, Coroutine, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from functools import wraps
from typing import Any, ParamSpec, TypeVar

P = ParamSpec("P")
T = TypeVar("T")

ALLOCATIONS = 50_000  # between collections; more than the objects that a few hundred calls in flight hold


@contextmanager
def _collecting_less_often() -> Iterator[None]:
    """By default, calls in flight look long-lived to Python, and set off costly full collections."""
    young, *older = gc.get_threshold()
    if not 0 < young < ALLOCATIONS:
        yield
        return
    gc.set_threshold(ALLOCATIONS, *older)
    try:
        yield
    finally:
        gc.set_threshold(young, *older)


@_collecting_less_often()
def wait_for(work: Coroutine[Any, Any, T]) -> T:
    """Like `asyncio.run`. An interrupt cancels the work and waits for it to put its files in order."""
    if not _loop_is_running():
        return asyncio.run(work)
    loop = asyncio.new_event_loop()
    task = loop.create_task(work)

    def finish() -> T:
        with asyncio.Runner(loop_factory=lambda: loop):
            return loop.run_until_complete(task)

    with ThreadPoolExecutor(1) as thread:
        try:
            return thread.submit(finish).result()
        finally:
            with suppress(RuntimeError):  # the loop has closed, so there is nothing to cancel
                loop.call_soon_threadsafe(task.cancel)


def blocking(function: Callable[P, Coroutine[Any, Any, T]]) -> Callable[P, T]:
    """The plain twin of an async function."""

    @wraps(function)
    def twin(*args: P.args, **kwargs: P.kwargs) -> T:
        return wait_for(function(*args, **kwargs))

    return twin


def _loop_is_running() -> bool:
    try:
        asyncio.get_running_loop()
    except RuntimeError:
        return False
    return True
