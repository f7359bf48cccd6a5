"""Makes one request's calls within its deadline, and goes on without the models that are down."""

import asyncio
import json
import logging
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass, field, replace
from time import monotonic
from typing import Any, Literal, cast

from agentgraph.errors import LimitReached, RunError
from agentgraph.graph.program import MODEL, SEAT
from agentgraph.graph.topology import Topology
from agentgraph.llm.body import to_body
from agentgraph.llm.caller import Caller
from agentgraph.llm.gather import all_of
from agentgraph.llm.request import Reply, Request
from agentgraph.llm.steps import Steps, T
from agentgraph.outputs.serve.health import Health
from agentgraph.team.agent import Agent
from agentgraph.team.team import Team

SHARE = 2 / 3  # of the time left, for a call that others may have to follow
UNAVAILABLE = Reply("", 0, 0, failure="unavailable", usd=0.0)

Reason = Literal["down", "failed", "deadline"]

log = logging.getLogger("agentgraph.serve")


@dataclass(slots=True)
class Gap:
    """A model that gave a member no reply, and the one that stood in for it."""

    member: str
    model: str
    reason: str
    fallback: str | None = None


@dataclass(slots=True)
class _Line:
    """Carries one call's deltas, and is cut when that call is left behind."""

    listener: Callable[[dict[str, Any]], None] | None
    used: bool = False

    def say(self, delta: dict[str, Any]) -> None:
        if self.listener:
            self.used = True
            self.listener(delta)


@dataclass
class Failover:
    """A `Runner` for one request. Without a member who is `needed` there would be no answer."""

    caller: Caller
    health: Mapping[str, Health]
    team: Team
    topology: Topology
    deadline: float  # by `monotonic`
    needed: Collection[str] = ()
    gaps: list[Gap] = field(default_factory=list)

    async def run_all(self, work: Sequence[Steps[T]], phase: str) -> list[T]:
        return await all_of(self.run(steps, phase) for steps in work)

    async def run(self, steps: Steps[T], phase: str) -> T:
        try:
            requests = next(steps)
            while True:
                asking = [self._ask(request, phase) for request in requests]
                requests = steps.send([await asking[0]] if len(asking) == 1 else await all_of(asking))
        except StopIteration as stop:
            return cast(T, stop.value)

    async def _ask(self, asked: Request, phase: str) -> Reply:
        lost: dict[str, Reason] = {}
        reply = None
        while reply is None:
            down = {name: "down" for name in self._candidates(asked) if not self.health[name].available()}
            request = self._rerouted(asked, lost.keys() | down.keys())
            if request is None and (lost or self._dispensable(asked)):
                break
            request = request or asked  # nothing else is left to try
            line = _Line(asked.on_delta)
            sent = replace(request, on_delta=line.say) if asked.on_delta else request
            reply = await self._call(sent, lost, phase)
            line.listener = None
            if line.used:  # no other model could go on from what a client has read
                break
        stand_ins = _seated(request) if request and reply else {}
        for seat, model in _seated(asked).items():
            if stand_ins.get(seat) != model and (reason := lost.get(model) or down.get(model)):
                self.gaps.append(Gap(asked.member, model, reason, stand_ins.get(seat)))
        return reply or UNAVAILABLE

    async def _call(self, request: Request, lost: dict[str, Reason], phase: str) -> Reply | None:
        """The reply, or else nothing, with the models to blame added to `lost`."""
        models, start = [*_seated(request).values()], monotonic()
        if (left := self.deadline - start) <= 0:
            lost.update(dict.fromkeys(models, "deadline"))
            return None
        if self._read_by_agent(request.member) or self._rerouted(request, {*lost, request.model}):
            left *= SHARE
        news = asyncio.Event()
        reason: Reason = "failed"
        call = asyncio.ensure_future(self.caller.answer([(self.caller.key(request), request)], phase))
        call.add_done_callback(lambda _: news.set())
        for name in models:
            self.health[name].listeners.add(news)
        try:
            async with asyncio.timeout(left):
                while not call.done():
                    await news.wait()
                    news.clear()
                    down = {name for name in models if self.health[name].down}
                    if down and not call.done() and self._can_spare(request, {*lost, *down}):
                        lost.update(dict.fromkeys(down, "down"))
                        return None
            return call.result()[0]
        except LimitReached:
            raise
        except RunError as error:
            log.error("%s", error)
        except TimeoutError:
            reason = "deadline"
            self.health[request.model].missed_deadline(start)
        finally:
            call.cancel()
            for name in models:
                self.health[name].listeners.discard(news)
        lost.update(dict.fromkeys([name for name in models if self.health[name].down] or models[:1], reason))
        return None

    def _menus(self, member: str) -> dict[str, tuple[str, ...]]:
        agent = self.team.nodes.get(member)
        menus = agent.menus if isinstance(agent, Agent) else ()
        return {menu.name: menu.options for menu in menus if menu.name == MODEL or menu.name.startswith(SEAT)}

    def _candidates(self, request: Request) -> set[str]:
        return {request.model}.union(*self._menus(request.member).values())

    def _rerouted(self, request: Request, avoid: Collection[str]) -> Request | None:
        """With each model to avoid replaced by the first other on its menu, if there is one."""
        menus, seats = self._menus(request.member), _seated(request)
        moved = {
            seat: next((option for option in menus.get(seat, ()) if option not in avoid), "")
            for seat, model in seats.items()
            if model in avoid
        }
        if not moved or not all(moved.values()):
            return None if moved else request
        agent, body = cast(Agent, self.team.nodes[request.member]), request.body
        model = moved.get(MODEL, request.model)
        if request.model in agent.structured and model not in agent.structured and body:
            fields = json.loads(body)
            if "messages" not in fields or (request.task and request.task.kind != "json"):
                fields.pop("response_format", None)  # the agent's own, which its prompt spells out too
            body = to_body(fields)
        choices = tuple((name, moved.get(name, option)) for name, option in request.choices)
        return replace(request, model=model, choices=choices, body=body)

    def _can_spare(self, request: Request, avoid: Collection[str]) -> bool:
        return self._rerouted(request, avoid) is not None or self._dispensable(request)

    def _dispensable(self, request: Request) -> bool:
        """Whether another member could still answer."""
        return request.member not in self.needed and any(
            agent.answers and name != request.member and not self.health[agent.model].down
            for name, agent in self.team.agents.items()
            if name in self.topology.nodes
        )

    def _read_by_agent(self, member: str) -> bool:
        readers = (edge.receiver for edge in self.topology.edges if edge.sender == member)
        return any(isinstance(self.team.nodes[name], Agent) for name in readers)


def _seated(request: Request) -> dict[str, str]:
    """The model that is called, and those in the seats of an app, by the name of their menu."""
    return {MODEL: request.model} | {name: model for name, model in request.choices if name.startswith(SEAT)}
