"""Any Python function in the place of a model."""

import asyncio
import inspect
import sys
import threading
import traceback
from collections.abc import Awaitable, Callable
from concurrent.futures import Future
from contextvars import copy_context
from copy import copy
from typing import Any, Self

from agentgraph.errors import AgentGraphError, RunError
from agentgraph.llm.app import occupying_thread
from agentgraph.llm.model import FunctionError, Model, Transient
from agentgraph.llm.request import Inbox, Reply, Request
from agentgraph.tasks.task import Task

AgentFunction = Callable[[Task, Inbox], str | Awaitable[str]]

TIMEOUT = 600.0  # seconds
MAX_CONCURRENCY = 16


class FunctionModel(Model):
    """Calls `function(task, inbox)`, in a thread unless it is async. It uses no tokens, at an unknown cost.

    Its replies are stored under `version`, so raise that when its behaviour changes. With `reuse=False`
    it is called, and charged, every time.
    """

    def __init__(
        self,
        function: AgentFunction,
        version: str | int = 1,
        reuse: bool = True,
        max_concurrency: int | None = None,
        timeout: float = TIMEOUT,
    ) -> None:
        self.function, self.version, self.timeout = function, version, timeout
        self.reuse, self.max_concurrency = reuse, max_concurrency or MAX_CONCURRENCY
        self._bound_by_user = max_concurrency is not None
        self.max_tokens = 0
        self.name = getattr(function, "__qualname__", type(function).__qualname__)

    def for_service(self) -> Self:
        """A server bounds its requests itself, and calls that hang must not hold up the others."""
        model = copy(self)
        if not self._bound_by_user:
            model.max_concurrency = sys.maxsize
        return model

    def identity(self, request: Request) -> str:
        return repr((self.name, str(self.version), request.task, request.inbox, *request.choices))

    async def complete(self, request: Request) -> Reply:
        task = request.task or Task(request.chat[-1][1])
        try:
            async with asyncio.timeout(self.timeout) as deadline:
                if inspect.iscoroutinefunction(self.function):
                    text = self.function(task, request.inbox)
                else:
                    text = await in_thread(self.function, task, request.inbox)
                if inspect.isawaitable(text):
                    text = await text
        except (Transient, AgentGraphError):
            raise
        except Exception as error:
            if deadline.expired():
                raise FunctionError(
                    f"The function {self.name} did not return within {self.timeout:g} s on task {task.id!r}. "
                    "Mend it or raise its `timeout`, then run the same command again."
                ) from None
            place = traceback.extract_tb(error.__traceback__)[-1]
            raise FunctionError(
                f"The function {self.name} raised {type(error).__name__} on task {task.id!r}: {error} "
                f"({place.filename}, line {place.lineno}). Mend it, then run the same command again."
            ) from error
        if not isinstance(text, str):
            raise RunError(f"The function {self.name} must return a string, not {type(text).__name__}.")
        return Reply(text, 0, 0)


def in_thread(function: Callable[..., Any], *arguments: object) -> asyncio.Future[Any]:
    """In a daemon thread: Python waits for a pool's threads at exit, and a hung one would never let it go."""
    future: Future[Any] = Future()

    def run() -> None:
        if future.set_running_or_notify_cancel():
            try:
                with occupying_thread():
                    result = function(*arguments)
                future.set_result(result)
            except BaseException as error:
                # A future cannot carry StopIteration, and would leave its waiter hanging.
                future.set_exception(RuntimeError(repr(error)) if isinstance(error, StopIteration) else error)

    threading.Thread(target=copy_context().run, args=(run,), name="agentgraph-function", daemon=True).start()
    return asyncio.wrap_future(future)
