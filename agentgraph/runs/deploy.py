"""Loads a run's choices into the app that it trained, for production."""

import asyncio
import atexit
import os
import threading
from collections.abc import Callable
from contextlib import AsyncExitStack
from itertools import count
from pathlib import Path

from agentgraph.config.overrides import Overrides, parse_overrides
from agentgraph.config.schema import FunctionEntry
from agentgraph.config.source import Source, find_config
from agentgraph.errors import InputError, unknown
from agentgraph.llm.app import App, Json
from agentgraph.llm.body import raw_request
from agentgraph.llm.caller import Caller
from agentgraph.llm.ledger import check_enforceable
from agentgraph.llm.request import Reply
from agentgraph.runs.folder import Run, read_manifest
from agentgraph.runs.service import in_service
from agentgraph.runs.setup import Setup, open_team

PHASE = "production"


def use(
    team: Path | str, overrides: Overrides = None, *, member: str | None = None, trust: bool = False
) -> None:
    """Makes `client()` and `switch()` follow this run folder's choices, or this config's first options.

    No call is stored, and no function of the team is imported. The config's `limit` was for a command, and
    holds only if `overrides` gives it again. `member` names the app where the team has several.
    """
    path, changes = Path(team).expanduser(), parse_overrides(overrides)
    config = Run(path).config if read_manifest(path) else Source.read(find_config(path), changes).config()
    functions = [entry for entry in config.team if isinstance(entry, FunctionEntry)]
    apps = [entry.name for entry in functions if entry.seats or entry.switches] or [e.name for e in functions]
    if not apps:
        raise InputError(f"{team} has no function in its team, and so no app. Use `ask` or `serve` for it.")
    if member is None and apps[1:]:
        raise InputError(f"{team} has several apps. Name one with member=: {', '.join(apps)}.")
    if member is not None and member not in apps:
        raise unknown("app", member, apps)
    unused = {f"team.{entry.name}.function": lambda task, inbox: "" for entry in functions}
    setup = open_team(path, {"limit": None, "scorer": None, **changes, **unused}, trust)
    App.deployed = Deployment(setup, member or apps[0])


class Deployment(App):
    """Makes its calls on a thread of its own, so that it serves any event loop and any thread."""

    live = True

    def __init__(self, setup: Setup, member: str) -> None:
        caller = Caller(setup.models, limit=setup.limit(capped=False))  # checks the limit now
        caller.store.close()
        super().__init__(caller, setup.team.agents[member].choices, PHASE)
        self.setup, self.member = setup, member
        self._samples, self._starting = count(), threading.Lock()
        self._loops: dict[int, asyncio.AbstractEventLoop] = {}  # by process, as a fork keeps no thread

    @property
    def loop(self) -> asyncio.AbstractEventLoop:
        with self._starting:
            if (process := os.getpid()) not in self._loops:
                self._loops[process] = self._start()
            return self._loops[process]

    def _start(self) -> asyncio.AbstractEventLoop:
        loop, stack = asyncio.new_event_loop(), AsyncExitStack()
        threading.Thread(target=loop.run_forever, name="agentgraph", daemon=True).start()
        opening = stack.enter_async_context(in_service(self.setup))
        self.caller = asyncio.run_coroutine_threadsafe(opening, loop).result()
        process = os.getpid()

        @atexit.register
        def close() -> None:
            if os.getpid() == process:
                asyncio.run_coroutine_threadsafe(stack.aclose(), loop).result()

        return loop

    async def call(self, fields: Json, on_delta: Callable[[Json], None] | None = None) -> Reply:
        name, caller = self.model(fields["model"]), self.caller
        check_enforceable(caller.limit.caps, {name: caller.models[name]}, "limit", spare=True)
        request = raw_request(
            name, fields, sample=(next(self._samples), 0), member=self.member, on_delta=on_delta
        )
        (reply,) = await caller.answer([(caller.key(request), request)], PHASE)
        return reply
