"""A served team's models, with every attempt at a call watched and measured."""

from collections.abc import AsyncIterator, Awaitable
from contextlib import asynccontextmanager
from functools import partial
from importlib import import_module
from pathlib import Path
from typing import NamedTuple

from agentgraph.llm.caller import Caller
from agentgraph.llm.openai import OpenAIModel
from agentgraph.llm.request import Reply, Request
from agentgraph.outputs.serve.health import Health
from agentgraph.outputs.serve.telemetry import Telemetry
from agentgraph.runs.service import in_service
from agentgraph.runs.setup import Setup


class Models(NamedTuple):
    caller: Caller
    health: dict[str, Health]


@asynccontextmanager
async def watched(setup: Setup, store: Path | None, telemetry: Telemetry) -> AsyncIterator[Models]:
    def around(request: Request, attempt: Awaitable[Reply]) -> Awaitable[Reply]:
        return health[request.model].watching(telemetry.call(request, attempt))

    if any(isinstance(model, OpenAIModel) for model in setup.models.values()):
        import_module("agentgraph.llm.endpoint")  # or the first request would wait a second for it

    async with in_service(setup, store, around) as caller:
        probe = partial(caller.attempt, phase="serve", around=telemetry.call)
        health = {
            name: Health(name, probe if isinstance(model, OpenAIModel) else None)
            for name, model in caller.models.items()
        }
        try:
            yield Models(caller, health)
        finally:
            for model in health.values():
                model.close()
