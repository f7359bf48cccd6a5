"""What the nodes of an exported LangGraph module run: the team's own prompts, models and rules."""

from collections.abc import AsyncIterator, Awaitable, Callable, Mapping, Sequence
from contextlib import asynccontextmanager
from dataclasses import asdict, dataclass, field, replace
from typing import Annotated, Any, TypedDict

from agentgraph.errors import unknown
from agentgraph.graph.program import Program
from agentgraph.graph.topology import DECISION, Edge, Topology
from agentgraph.llm.caller import Caller
from agentgraph.llm.model import Model, without_reasoning
from agentgraph.llm.request import Message, Reply, Request
from agentgraph.llm.steps import Steps
from agentgraph.runs.service import in_service
from agentgraph.runs.setup import Setup, open_team
from agentgraph.tasks.task import Task
from agentgraph.team.executor import Play, Rollout, Slot, gated
from agentgraph.team.node import Turn
from agentgraph.team.team import Team

Said = list[dict[str, Any]]


def _add(said: Said, new: Said | None) -> Said:
    """None starts afresh, so that a checkpointed thread never shows one question's messages to the next."""
    return [] if new is None else said + new


class State(TypedDict, total=False):
    """Plain data, so that any checkpointer can save it."""

    question: str
    choices: Sequence[str]
    context: str | None
    subject: str | None
    id: str | None
    said: Annotated[Said, _add]
    skipped: list[str]  # members whose condition did not hold
    answer: str | None


@dataclass
class ChatModel(Model):
    """A LangChain chat model."""

    runnable: Any

    def identity(self, request: Request) -> str:
        return "langchain"

    async def complete(self, request: Request) -> Reply:
        message = await self.runnable.ainvoke(list(request.chat))
        usage = message.usage_metadata or {}
        return Reply(without_reasoning(message.text), usage.get("input_tokens"), usage.get("output_tokens"))


def _messages(state: State) -> dict[Slot, Message]:
    return {(message["sender"], message["round"]): Message(**message) for message in state["said"]}


class _Replay(Play):
    """Follows a task through what has been said, and stops at the turns that are due."""

    def __init__(self, team: Team, rollout: Rollout, said: Mapping[Slot, Message]) -> None:
        super().__init__(team, rollout)
        self.said, self.due = said, list[Slot]()

    def take(self, slot: Slot, read: list[Slot]) -> Steps[Turn]:
        if slot not in self.said:
            self.due.append(slot)
            yield []
        return Turn((), self.said[slot])


@dataclass
class Crew:
    setup: Setup
    caller: Caller
    edges: set[Edge] = field(default_factory=set)

    async def read_question(self, state: State) -> dict[str, Any]:
        self._task(state)  # a bad question fails once, and before any call
        return {"said": None, "skipped": []}

    def turn(self, slot: Slot, reads: Sequence[Slot]) -> Callable[[State], Awaitable[dict[str, Any]]]:
        """A LangGraph node that takes this turn, and is shown only the messages that it `reads`."""
        name, round_ = slot
        edges = {read: Edge(read[0], name, temporal=read[1] < round_) for read in reads}
        self.edges.update(edges.values())

        async def take(state: State) -> dict[str, Any]:
            team, task = self.setup.team, self._task(state)
            open_ = gated(team, Topology(frozenset(self.edges)), task).without(*state["skipped"])
            if name != DECISION and slot not in open_.live(team.rounds):
                return {}  # a gate gives it no weight on this task
            said = _messages(state)
            inbox = tuple(said[read] for read in reads if edges[read] in open_.edges and said[read].text)
            turn = await self.caller.run(team.nodes[name].act(task, inbox, 0), "langgraph")
            update = {"said": [asdict(replace(turn.message, round=round_))]}
            return {**update, "answer": turn.message.answer} if name == DECISION else update

        return take

    def router(self, labels: Mapping[Slot, str]) -> Callable[[State], Awaitable[Any]]:
        """A LangGraph node that goes to the turns that the team would take next."""
        from langgraph.types import Command

        async def route(state: State) -> Any:
            rollout = Rollout(Topology(frozenset(self.edges)), self._task(state))
            replay = _Replay(self.setup.team, rollout, _messages(state))
            next(replay.run())
            return Command(update={"skipped": replay.skipped}, goto=[labels[slot] for slot in replay.due])

        return route

    def _task(self, state: State) -> Task:
        fields = {"context": state.get("context"), "subject": state.get("subject"), "id": state.get("id")}
        return self.setup.pose(state.get("question", ""), state.get("choices") or (), **fields)


@asynccontextmanager
async def open_crew(
    config: Mapping[str, Any],
    learned: Mapping[str, Any],
    chat_models: Mapping[str, Any] | None = None,
    program: Mapping[str, Any] | None = None,
) -> AsyncIterator[Crew]:
    """Connections stay open, and the config's limit holds, for the length of the block."""
    setup, chat_models = open_team(config), chat_models or {}
    for name in chat_models.keys() - setup.models.keys():
        raise unknown("model", name, setup.models)
    models = {**setup.models, **{name: ChatModel(runnable) for name, runnable in chat_models.items()}}
    team = setup.team.restored(learned).running(Program.of(Topology(), program or {}))
    setup = replace(setup, team=team, models=models)
    async with in_service(setup) as caller:
        yield Crew(setup, caller)
