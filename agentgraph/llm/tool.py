"""A Python function that a model may call. It is a `Model` too, so its results are stored and counted."""

import asyncio
import inspect
import re
from collections.abc import Callable
from functools import cache
from typing import Any

from pydantic import PydanticUserError, TypeAdapter
from pydantic_core import to_json

from agentgraph.llm.function import TIMEOUT, in_thread
from agentgraph.llm.model import Model
from agentgraph.llm.request import Reply, Request
from agentgraph.llm.settings import FREE

Tool = Callable[..., Any]

_adapter: Callable[[Tool], TypeAdapter[Any]] = cache(TypeAdapter)  # validates arguments, then calls


@cache
def describe(tool: Tool) -> dict[str, Any]:
    """Its entry in a request's `tools`, from its name, docstring and type hints."""
    if not re.fullmatch(r"\w{1,64}", name := getattr(tool, "__name__", ""), re.ASCII):
        raise ValueError(f"a tool must be a function with a plain name, unlike {tool!r:.60}")
    try:
        schema = _adapter(tool).json_schema()
    except PydanticUserError:
        schema = {}
    if schema.get("type") != "object":
        raise ValueError(f"the tool {name} must take named arguments of types that JSON can hold")
    function = {"name": name, "description": inspect.getdoc(tool) or "", "parameters": schema}
    return {"type": "function", "function": function}


class ToolModel(Model):
    """Takes its arguments as JSON in the last message. A mistake fails this call, for the model to mend."""

    price, max_tokens = FREE, 0

    def __init__(self, tool: Tool, version: str) -> None:
        self.tool, self.version = tool, version

    def identity(self, request: Request) -> str:
        return self.version

    async def complete(self, request: Request) -> Reply:
        try:
            async with asyncio.timeout(TIMEOUT):
                result = await in_thread(_adapter(self.tool).validate_json, request.chat[-1][1] or "{}")
                if inspect.isawaitable(result):
                    result = await result
            return Reply(result if isinstance(result, str) else to_json(result, fallback=str).decode(), 0, 0)
        except Exception as error:
            return Reply("", 0, 0, failure="error", error=f"{type(error).__name__}: {error}")
