"""A team as an OpenAI-compatible model."""

import asyncio
import json
import time
from collections.abc import AsyncIterator
from contextlib import AsyncExitStack, asynccontextmanager
from dataclasses import asdict, dataclass, replace
from functools import lru_cache
from pathlib import Path
from typing import TextIO, TypeVar

from aiohttp import web
from opentelemetry.trace import Span
from pydantic import BaseModel

from agentgraph.errors import AgentGraphError, InputError
from agentgraph.events import Callback, Event, ignore
from agentgraph.files import writing
from agentgraph.graph.topology import DECISION, Topology
from agentgraph.llm.openai import OpenAIModel
from agentgraph.llm.steps import Steps
from agentgraph.outputs.guard import Door, Unanswered, admitting, explained, explaining, refusal, turned_away
from agentgraph.outputs.serve import chat
from agentgraph.outputs.serve.failover import Failover, Gap
from agentgraph.outputs.serve.feedback import Feedback
from agentgraph.outputs.serve.models import Models, watched
from agentgraph.outputs.serve.relay import Relay
from agentgraph.outputs.serve.telemetry import Telemetry, bill
from agentgraph.outputs.serve.writing import Writing, elected_calls
from agentgraph.runs.defence import DefenceFile, open_guard
from agentgraph.runs.setup import Setup
from agentgraph.team.agent import Agent
from agentgraph.team.executor import Rollout, Transcript, play, writers
from agentgraph.team.team import Team
from agentgraph.team.vote import Plurality

BODY_SECONDS = 30  # so that a stalled upload cannot hold its place for ever
DEADLINE = 300.0  # seconds. Half of what the `openai` client waits, and enough for models that reason
LOOPBACK = Door()

_pruned = lru_cache(maxsize=64)(Topology.pruned)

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
    deadline: float = DEADLINE,
    on_event: Callback = ignore,
) -> AsyncIterator[str]:
    """Serves for the length of the block, and yields the base URL. Only the files given are written."""
    if not deadline > 0:
        raise InputError(f"The deadline must be over 0 seconds, not {deadline:g}.")
    # What the first request would wait for, or fail on, happens here instead.
    setup.graphs([setup.pose("Is the team ready?", ["yes", "no"])])
    async with AsyncExitStack() as stack:
        telemetry = Telemetry(setup, name)
        models = await stack.enter_async_context(watched(setup, store, telemetry))
        routes = _Routes(setup, door, models, telemetry, name, int(time.time()), deadline, on_event)
        if setup.team.online_learners:
            routes.feedback = stack.enter_context(Feedback(state, setup))
        if guard := open_guard(setup):
            kept = state and state.with_suffix(".defence.sqlite")
            routes.defence = stack.enter_context(DefenceFile(kept, setup, guard))
        if log:
            with writing(log):
                routes.log = stack.enter_context(log.open("a", encoding="utf-8", buffering=1))
        app = web.Application(middlewares=[admitting(door), explaining], client_max_size=door.max_bytes)
        app.router.add_get("/health", routes.health)
        app.router.add_get("/metrics", routes.metrics)
        app.router.add_get("/v1/models", routes.listing)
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
    door: Door
    models: Models
    telemetry: Telemetry
    name: str
    started: int
    deadline: float
    on_event: Callback
    defence: DefenceFile | None = None
    feedback: Feedback | None = None
    log: TextIO | None = None

    def _card(self) -> dict[str, object]:
        return {"id": self.name, "object": "model", "created": self.started, "owned_by": "agentgraph"}

    async def health(self, request: web.Request) -> web.Response:
        """A load balancer has no key, so anyone may have the status. Only a client learns which models."""
        down = sorted(name for name, model in self.models.health.items() if model.down)
        details = {} if turned_away(self.door, request) is not None else {"down": down}
        return web.json_response({"status": "degraded" if down else "ok", **details})

    async def metrics(self, request: web.Request) -> web.Response:
        return self.telemetry.exposition(self.models.health)

    async def listing(self, request: web.Request) -> web.Response:
        return web.json_response({"object": "list", "data": [self._card()]})

    async def model(self, request: web.Request) -> web.Response:
        if request.match_info["name"] != self.name:
            return refusal(404, "model_not_found", f"The only model here is {self.name!r}.")
        return web.json_response(self._card())

    async def complete(self, request: web.Request) -> web.StreamResponse:
        with self.telemetry.request(request.headers) as span:
            asked, id_ = await _read(request, chat.ChatRequest), chat.new_id()
            task, setup = asked.pose(self.setup), self.setup
            conditioned = setup.conditioned
            (topology,) = await asyncio.to_thread(setup.graphs, [task]) if conditioned else [setup.topology]
            rollout = Rollout(topology, task)
            relay = Relay(request, id_, self.name, task.kind == "json")
            try:
                if asked.stream:
                    whole = await relay.during(self._completion(id_, asked, rollout, span, relay))
                    await relay.finish(
                        whole, bool(asked.stream_options and asked.stream_options.include_usage)
                    )
                else:
                    whole = await self._completion(id_, asked, rollout, span)
            except AgentGraphError as error:
                if not relay.response.prepared:
                    raise
                self.telemetry.ended(span, "error")
                await relay.send(explained(error).text or "")
                return relay.response
            self.telemetry.ended(span, "degraded" if "degraded" in whole else "ok")
            return relay.response if asked.stream else web.json_response(whole)

    async def _completion(
        self, id_: str, asked: chat.ChatRequest, rollout: Rollout, span: Span, relay: Relay | None = None
    ) -> chat.Json:
        team, task = self.feedback.team if self.feedback else self.setup.team, rollout.task
        authors = writers(team, rollout.topology)
        if asked.tools and not any(self._calls_tools(agent) for agent in authors.values()):
            raise InputError("No model that writes this team's answer can call tools. Leave out `tools`.")
        prose = task.kind == "free" and not task.choices
        needed = authors.keys() if len(authors) == 1 and (prose or asked.tools) else ()
        # A defence, `revise` or a role's tools may yet change the words. Other answers are picked out.
        verbatim = not self.defence and not any(one.role.revise or one.role.tools for one in authors.values())
        live = relay and len(authors) == 1 and verbatim and (prose or task.kind == "json")
        rollout = replace(rollout, write=Writing(asked, relay.hear if relay and live else None))
        deadline, graph = time.monotonic() + self.deadline, _pruned(rollout.topology, team.rounds)
        runner = Failover(self.models.caller, self.models.health, team, graph, deadline, needed)
        transcript = await self._answer(runner, team, rollout)
        calling = elected_calls(transcript) if asked.tools else None
        if transcript.answer is None and not calling:
            if not needed and any(gap.member in authors and not gap.fallback for gap in runner.gaps):
                transcript = await runner.run(_by_vote(transcript, team.seed), "serve")
            _check(transcript, runner.gaps, bool(asked.fields))
        self._note(id_, transcript)
        whole = chat.completion(id_, self.name, transcript, calling)
        gaps = runner.gaps + [
            Gap(turn.message.sender, turn.model, turn.reply.failure)
            for turn in transcript.turns
            if turn.reply and turn.reply.failure and turn.reply.failure != "unavailable"
        ]
        bill(span, whole["usage"]["prompt_tokens"], whole["usage"]["completion_tokens"], transcript.usd)
        span.set_attribute("gen_ai.response.id", id_)
        return whole | {"degraded": list(map(asdict, gaps))} if gaps else whole

    def _calls_tools(self, agent: Agent) -> bool:
        return isinstance(self.setup.models[agent.model], OpenAIModel)

    async def _answer(self, runner: Failover, team: Team, rollout: Rollout) -> Transcript:
        if not self.defence:
            return await runner.run(play(team, rollout), "serve")
        self.defence.guard.team = team
        transcript = await self.defence.guard.answer(runner, rollout, "serve")
        self.defence.note(transcript)
        for alarm in transcript.alarms:
            self.telemetry.alarms.inc()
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


def _by_vote(transcript: Transcript, seed: int) -> Steps[Transcript]:
    """Whoever was to decide is gone, so the members whom it would have read vote."""
    lost = [turn for turn in transcript.turns if turn.failed]
    inbox = tuple({said.sender: said for turn in lost for said in turn.inbox}.values())
    vote = yield from Plurality(DECISION, seed).act(transcript.task.blind(), inbox, 0)
    return replace(transcript, turns=(*transcript.turns, vote))


def _check(transcript: Transcript, gaps: list[Gap], own_fields: bool) -> None:
    """Raises if the lack of an answer is a failure, and neither an abstention nor a model's refusal."""
    replies = {
        turn.reply.failure: turn.reply for turn in transcript.turns if turn.reply and transcript.failed
    }
    if "overflow" in replies:
        raise Unanswered(400, "context_length_exceeded", "The question is too long for the team's models.")
    if "rejected" in replies and own_fields:
        raise Unanswered(400, "invalid_request", replies["rejected"].error)
    if "unavailable" in replies and any(gap.reason == "deadline" for gap in gaps):
        raise Unanswered(504, "deadline_exceeded", "The team had no answer by the server's --deadline.")
    if replies.keys() & {"error", "rejected", "unavailable"}:
        raise Unanswered(502, "team_failed", "The team could not answer. The server's log has the cause.")


async def _read(request: web.Request, schema: type[Body]) -> Body:
    if (size := request.content_length or 0) > request.client_max_size:
        raise web.HTTPRequestEntityTooLarge(request.client_max_size, size)
    async with asyncio.timeout(BODY_SECONDS):
        return schema.model_validate_json(await request.read())
