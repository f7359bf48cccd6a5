"""Any Python function in the place of a model."""

import asyncio
import inspect
import traceback
from collections.abc import Awaitable, Callable
from concurrent.futures import ThreadPoolExecutor
from contextvars import copy_context
from functools import partial

from agentgraph.errors import AgentGraphError, RunError
from agentgraph.llm.model import FunctionError, Model, Transient
from agentgraph.llm.request import Inbox, Reply, Request
from agentgraph.tasks.task import Task

AgentFunction = Callable[[Task, Inbox], str | Awaitable[str]]

# asyncio's own pool has only a few threads, and host name lookups wait in it too.
_threads = ThreadPoolExecutor(256, "agentgraph-function")


class FunctionModel(Model):
    """Calls `function(task, inbox)`, in a thread unless it is async. It uses no tokens, at an unknown cost.

    Its replies are stored under `version`, so raise that when its behaviour changes. With `reuse=False`
    it is called, and charged, every time.
    """

    def __init__(
        self, function: AgentFunction, version: str | int = 1, reuse: bool = True, max_concurrency: int = 16
    ) -> None:
        self.function, self.version = function, version
        self.reuse, self.max_concurrency = reuse, max_concurrency
        self.max_tokens = 0
        self.name = getattr(function, "__qualname__", type(function).__qualname__)

    def identity(self, request: Request) -> str:
        return repr((self.name, str(self.version), request.task, request.inbox))

    async def complete(self, request: Request) -> Reply:
        task = request.task or Task(request.chat[-1][1])
        try:
            call: Callable[[], str | Awaitable[str]] = partial(self.function, task, request.inbox)
            if inspect.iscoroutinefunction(self.function):
                text = call()
            else:
                text = await asyncio.wrap_future(_threads.submit(copy_context().run, call))
            if inspect.isawaitable(text):
                text = await text
        except (Transient, AgentGraphError):
            raise
        except Exception as error:
            place = traceback.extract_tb(error.__traceback__)[-1]
            raise FunctionError(
                f"The function {self.name} raised {type(error).__name__} on task {task.id!r}: {error} "
                f"({place.filename}, line {place.lineno}). Mend it, then run the same command again."
            ) from error
        if not isinstance(text, str):
            raise RunError(f"The function {self.name} must return a string, not {type(text).__name__}.")
        return Reply(text, 0, 0)
