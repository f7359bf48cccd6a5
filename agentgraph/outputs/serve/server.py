"""A team as an OpenAI-compatible model."""

import asyncio
import json
import time
from collections.abc import AsyncIterator
from contextlib import AsyncExitStack, asynccontextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import TextIO, TypeVar

from aiohttp import web
from pydantic import BaseModel

from agentgraph.errors import InputError
from agentgraph.events import Callback, Event, ignore
from agentgraph.files import writing
from agentgraph.llm.caller import Caller
from agentgraph.outputs.guard import Door, admitting, explaining, refusal
from agentgraph.outputs.serve import chat
from agentgraph.outputs.serve.feedback import Feedback
from agentgraph.runs.defence import DefenceFile, open_guard
from agentgraph.runs.service import in_service
from agentgraph.runs.setup import Setup
from agentgraph.team.executor import Rollout, Transcript, play

BODY_SECONDS = 30  # so that a stalled upload cannot hold its place for ever
LOOPBACK = Door()

Body = TypeVar("Body", bound=BaseModel)


class Gold(BaseModel):
    id: chat.Short
    answer: str | int | float | bool


@asynccontextmanager
async def serving(
    setup: Setup,
    door: Door = LOOPBACK,
    *,
    name: str = "team",
    state: Path | None = None,
    store: Path | None = None,
    log: Path | None = None,
    on_event: Callback = ignore,
) -> AsyncIterator[str]:
    """Serves for the length of the block, and yields the base URL. Only the files given are written."""
    # What the first request would wait for, or fail on, happens here instead.
    setup.graphs([setup.pose("Is the team ready?", ["yes", "no"])])
    async with AsyncExitStack() as stack:
        routes = _Routes(
            setup, await stack.enter_async_context(in_service(setup, store)), name, int(time.time()), on_event
        )
        if setup.team.online_learners:
            routes.feedback = stack.enter_context(Feedback(state, setup))
        if guard := open_guard(setup):
            kept = state and state.with_suffix(".defence.sqlite")
            routes.defence = stack.enter_context(DefenceFile(kept, setup, guard))
        if log:
            with writing(log):
                routes.log = stack.enter_context(log.open("a", encoding="utf-8", buffering=1))
        app = web.Application(middlewares=[admitting(door), explaining], client_max_size=door.max_bytes)
        app.router.add_get("/v1/models", routes.models)
        app.router.add_get("/v1/models/{name}", routes.model)
        app.router.add_post("/v1/chat/completions", routes.complete)
        app.router.add_post("/v1/feedback", routes.learn)
        # Cancelling stops a team from spending on a client that has left.
        runner = web.AppRunner(app, access_log=None, handler_cancellation=True, auto_decompress=False)
        await runner.setup()
        stack.push_async_callback(runner.cleanup)
        try:
            await web.TCPSite(runner, door.host, door.port, backlog=1024).start()
        except OSError as error:
            fix = "Choose another --port or --host."
            raise InputError(f"Cannot listen on {door.host}:{door.port}: {error.strerror}. {fix}") from None
        host = f"[{door.host}]" if ":" in door.host else door.host
        yield f"http://{host}:{runner.addresses[0][1]}/v1"


@dataclass
class _Routes:
    setup: Setup
    caller: Caller
    name: str
    started: int
    on_event: Callback
    defence: DefenceFile | None = None
    feedback: Feedback | None = None
    log: TextIO | None = None

    def _card(self) -> dict[str, object]:
        return {"id": self.name, "object": "model", "created": self.started, "owned_by": "agentgraph"}

    async def models(self, request: web.Request) -> web.Response:
        return web.json_response({"object": "list", "data": [self._card()]})

    async def model(self, request: web.Request) -> web.Response:
        if request.match_info["name"] != self.name:
            return refusal(404, "model_not_found", f"The only model here is {self.name!r}.")
        return web.json_response(self._card())

    async def complete(self, request: web.Request) -> web.Response:
        asked = await _read(request, chat.ChatRequest)
        task, setup = asked.pose(self.setup), self.setup
        (topology,) = await asyncio.to_thread(setup.graphs, [task]) if setup.conditioned else [setup.topology]
        transcript = await self._answer(Rollout(topology, task))
        failures = {turn.reply.failure for turn in transcript.turns if turn.reply and transcript.failed}
        if "overflow" in failures:
            return refusal(400, "context_length_exceeded", "The question is too long for the team's models.")
        if failures & {"error", "rejected"}:
            return refusal(502, "team_failed", "The team's models could not answer this question.")
        self._note(id_ := chat.new_id(), transcript)
        whole = chat.completion(id_, self.name, transcript)
        if not asked.stream:
            return web.json_response(whole)
        events = chat.events(whole, bool(asked.stream_options and asked.stream_options.include_usage))
        return web.Response(text="".join(events), content_type="text/event-stream")

    async def _answer(self, rollout: Rollout) -> Transcript:
        team = self.feedback.team if self.feedback else self.setup.team
        if not self.defence:
            return await self.caller.run(play(team, rollout), "serve")
        self.defence.guard.team = team
        transcript = await self.defence.guard.answer(self.caller, rollout, "serve")
        self.defence.note(transcript)
        for alarm in transcript.alarms:
            self.on_event(Event("serve", alarm.step + 1, unit="tasks", alarm=alarm))
        return transcript

    def _note(self, id_: str, transcript: Transcript) -> None:
        if self.feedback:
            self.feedback.expect(id_, transcript)
        if self.log:
            asked = {
                key: getattr(transcript.task, key) for key in ("question", "context", "choices", "subject")
            }
            with writing(Path(self.log.name)):
                self.log.write(json.dumps({"id": id_, **asked, "predicted": transcript.answer}) + "\n")

    async def learn(self, request: web.Request) -> web.Response:
        if not self.feedback:
            raise InputError("No node of this team learns from feedback. Serve one with `decision: moef`.")
        gold = await _read(request, Gold)
        return web.json_response({"id": gold.id, "weights": self.feedback.learn(gold.id, gold.answer)})


async def _read(request: web.Request, schema: type[Body]) -> Body:
    if (size := request.content_length or 0) > request.client_max_size:
        raise web.HTTPRequestEntityTooLarge(request.client_max_size, size)
    async with asyncio.timeout(BODY_SECONDS):
        return schema.model_validate_json(await request.read())
