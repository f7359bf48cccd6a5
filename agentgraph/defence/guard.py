"""Answers tasks under a defence. `predict`, `serve` and `trial` all go through this."""

from collections.abc import AsyncGenerator, Callable, Iterable, Sequence
from dataclasses import replace
from functools import lru_cache
from itertools import islice
from typing import Any, TypeVar, cast

from agentgraph.defence.base import Defence, Plan
from agentgraph.defence.fallback import Fallback
from agentgraph.defence.records import Record
from agentgraph.errors import AgentGraphError, LimitReached, RunError
from agentgraph.graph.topology import DECISION, Edge, Topology
from agentgraph.llm.gather import all_of
from agentgraph.llm.request import Reply, Request
from agentgraph.llm.steps import Runner, Steps
from agentgraph.tasks.task import Task
from agentgraph.team.agent import Agent
from agentgraph.team.executor import Rollout, Transcript, feed_back, gated, play
from agentgraph.team.isolation import isolated
from agentgraph.team.node import Turn
from agentgraph.team.team import Team
from agentgraph.team.vote import Plurality

NEAREST, FARTHEST = 8, 256  # tasks whose calls are made ahead: after a change of plan, and at most

T = TypeVar("T")


class Guard:
    """A team at work under a defence. `team` may be replaced between tasks, as its learners learn."""

    def __init__(self, team: Team, defence: Defence, fallback: Fallback) -> None:
        self.team, self.defence, self.fallback = team, defence, fallback
        self.step = 0  # tasks answered
        self._without = lru_cache(maxsize=64)(fallback.without)

    async def answer(self, runner: Runner, rollout: Rollout, phase: str) -> Transcript:
        """One task, whose transcript has the `probes` made and the `alarms` raised. Calls may overlap."""
        return await self._settle(_Calls(runner, phase), rollout)

    async def stream(
        self, runner: Runner, rollouts: Iterable[Rollout], phase: str, feedback: bool = False
    ) -> AsyncGenerator[Transcript, None]:
        """Transcripts in order, just as if each task had waited for the last, but with calls side by side.

        The calls of the next tasks are made ahead, on the guess that the defence will not change its mind.
        With `feedback`, the team's online learners hear each gold answer afterwards. The defence never does.
        """
        remaining, reach = iter(rollouts), NEAREST
        waiting: list[tuple[_Calls, Rollout]] = []
        while True:
            waiting += [
                (_Calls(runner, phase), one) for one in islice(remaining, max(reach - len(waiting), 0))
            ]
            if not waiting:
                return
            spare, ahead = isolated(self.team), enumerate(waiting[:reach], self.step)
            await all_of(self._attempt(calls, spare, replace(one, step=step)) for step, (calls, one) in ahead)
            for _ in range(min(reach, len(waiting))):
                calls, rollout = waiting.pop(0)
                known = len(calls.replies)
                yield (transcript := await self._settle(calls, rollout))
                if feedback and transcript.task.answer is not None:
                    feed_back(self.team, transcript, transcript.task.answer)
                if len(calls.replies) > known:
                    reach = NEAREST
                    break
            else:
                reach = min(2 * reach, FARTHEST)

    def state(self) -> dict[str, Any]:
        """As JSON, for `restore` on a new guard of the same team."""
        return {"step": self.step, "defence": self.defence.state()}

    def restore(self, state: dict[str, Any]) -> None:
        self.step = state["step"]
        self.defence.restore(state["defence"])

    async def _settle(self, calls: "_Calls", rollout: Rollout) -> Transcript:
        step, self.step = self.step, self.step + 1
        transcript, others, plan = await self._attempt(calls, self.team, replace(rollout, step=step))
        in_doubt = frozenset(condition.member for condition in self.team.conditions) - plan.probes
        record = replace(Record.of(rollout.task, transcript.turns, *others), in_doubt=in_doubt)
        alarms = self._hook(lambda: tuple(self.defence.observe(record, step) or ()), rollout.task)
        taken = {(turn.message, turn.inbox) for turn in transcript.turns}
        probes = {(turn.message, turn.inbox): turn for turns in others for turn in turns}
        return replace(
            transcript, probes=tuple(probes[key] for key in probes if key not in taken), alarms=alarms
        )

    async def _attempt(
        self, calls: "_Calls", team: Team, rollout: Rollout
    ) -> tuple[Transcript, list[Sequence[Turn]], Plan]:
        """The answer, what else the defence asked to hear, and its plan. It changes nothing but `calls`."""
        task = rollout.task.blind()
        plan = self._hook(lambda: self._checked(self.defence.plan(task, rollout.step)), task)
        if rollout.seating:
            chances = self.defence.suspicion()
            rollout = replace(rollout, suspicion=max(chances.get(seat, 0.0) for seat in rollout.seating))
        acting, graph = team, rollout.topology
        if plan.without and plan.without & gated(team, graph, task).pruned(team.rounds).nodes:
            acting, graph = self._without(team, graph, plan.without)
        elif plan.without:
            graph = graph.without(*plan.without)
        screen = None if type(self.defence).drop is Defence.drop else self._drop
        transcript = await calls.run(play(acting, replace(rollout, topology=graph, screen=screen)))
        unheard = plan.probes - {turn.message.sender for turn in transcript.turns if not turn.inbox}
        work = [calls.probe(team, rollout, name) for name in sorted(unheard)]
        if plan.rehearse:
            graph = self.fallback.closed(rollout.topology, plan.without - {plan.rehearse})
            work.append(calls.watch(isolated(team), replace(rollout, topology=graph)))
        return transcript, await all_of(work) if work else [], plan

    def _drop(self, task: Task, turns: Sequence[Turn]) -> frozenset[Edge]:
        return self._hook(lambda: frozenset(map(Edge.parse, self.defence.drop(task, turns) or ())), task)

    def _checked(self, plan: Plan) -> Plan:
        without, probes = frozenset(plan.without), frozenset(plan.probes)
        for name in {*without, *probes, *filter(None, [plan.rehearse])} - self.team.agents.keys():
            raise ValueError(f"its plan names {name!r}, who is no agent of the team")
        return Plan(without, probes, plan.rehearse)

    def _hook(self, hook: Callable[[], T], task: Task) -> T:
        try:
            return hook()
        except AgentGraphError:
            raise
        except Exception as error:
            name = type(self.defence).__name__
            raise RunError(
                f"The defence {name} failed on task {task.id}: {type(error).__name__}: {error}"
            ) from error


@lru_cache(maxsize=16)
def _alone(team: Team) -> Team:
    """The team with nothing that could keep a member from being called."""
    members = [replace(node, when=None) if isinstance(node, Agent) else node for node in team.members]
    return Team(members, Plurality(), 1, team.seed, team.program.along(Topology()))


class _Calls:
    """One task's replies, so that playing it again pays only for what is new, whatever the store keeps."""

    def __init__(self, runner: Runner, phase: str) -> None:
        self.runner, self.phase = runner, phase
        self.replies: dict[Request, Reply] = {}

    async def run(self, steps: Steps[T], tolerant: bool = False) -> T:
        try:
            requests = next(steps)
            while True:
                if new := [request for request in dict.fromkeys(requests) if request not in self.replies]:
                    self.replies.update(zip(new, await self._ask(new, tolerant), strict=True))
                requests = steps.send([self.replies[request] for request in requests])
        except StopIteration as stop:
            return cast(T, stop.value)

    async def probe(self, team: Team, rollout: Rollout, name: str) -> Sequence[Turn]:
        """What the member says alone, as a reader would get it."""
        alone = replace(rollout, topology=Topology(frozenset([Edge(name, DECISION)])))
        turn, vote = await self.watch(_alone(team), alone)
        return [replace(turn, message=next(iter(vote.inbox), turn.message))]

    async def watch(self, team: Team, rollout: Rollout) -> Sequence[Turn]:
        """A member that is only being watched cannot stop the team. If it cannot be reached, it is silent."""
        return (await self.run(play(team, rollout), tolerant=True)).turns

    async def _ask(self, requests: list[Request], tolerant: bool) -> list[Reply]:
        def asking() -> Steps[list[Reply]]:
            return (yield requests)

        try:
            (replies,) = await self.runner.run_all([asking()], self.phase)
        except RunError as error:
            if not tolerant or isinstance(error, LimitReached):
                raise
            return [Reply("", 0, 0, failure="error", usd=0.0)] * len(requests)
        if replies is None:
            raise LimitReached("The budget ran out before every task was answered.")
        return replies
