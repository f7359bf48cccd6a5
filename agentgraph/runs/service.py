"""What a team needs in order to stay in service for months."""

from collections.abc import AsyncIterator, Mapping
from contextlib import asynccontextmanager
from pathlib import Path

from agentgraph.llm.caller import Caller
from agentgraph.llm.function import FunctionModel
from agentgraph.llm.ledger import Tally
from agentgraph.llm.request import Reply
from agentgraph.llm.sender import Around
from agentgraph.llm.store import Store
from agentgraph.runs.setup import Setup


class _Forgetful(Store):
    """Keeps the ledger and no reply, so that it never grows."""

    def write(self, replies: Mapping[bytes, Reply], spent: Mapping[str, Tally]) -> dict[bytes, Reply]:
        return super().write({}, spent)


@asynccontextmanager
async def in_service(
    setup: Setup, store: Path | None = None, around: Around | None = None
) -> AsyncIterator[Caller]:
    """A caller under the config's limit, if it sets one, that keeps replies only in a given file."""
    models = {
        name: model.for_service() if isinstance(model, FunctionModel) else model
        for name, model in setup.models.items()
    }
    with Store(store) if store else _Forgetful() as calls:
        async with Caller(models, calls, setup.limit(capped=False), around=around) as caller:
            yield caller
