"""The members who write a served answer: what they are sent, and whose words go back."""

import json
from collections import Counter
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from typing import Any, cast

from agentgraph.graph.topology import DECISION
from agentgraph.llm.body import to_body
from agentgraph.llm.request import Inbox, Request
from agentgraph.llm.steps import Steps
from agentgraph.outputs.serve.chat import ChatRequest, Json
from agentgraph.tasks.task import Task
from agentgraph.team.agent import Agent
from agentgraph.team.executor import Transcript
from agentgraph.team.node import Turn


@dataclass(frozen=True)
class Writing:
    """Takes a writer's turn on the client's own messages. Everyone else reads them as the task's context."""

    chat: ChatRequest
    on_delta: Callable[[Json], None] | None = None

    def __call__(self, agent: Agent, task: Task, inbox: Inbox, repeat: int) -> Steps[Turn]:
        steps = agent.act(task, inbox, repeat)
        try:
            requests = next(steps)
            while True:
                requests = steps.send((yield [self._as_sent(request, agent, task) for request in requests]))
        except StopIteration as stop:
            turn = cast(Turn, stop.value)
        if calls := tool_calls(turn):  # it commits to no answer yet, and its readers should know why
            text = "\n".join(f"I would call {name} with {arguments}" for name, arguments in _wishes(calls))
            return replace(turn, message=replace(turn.message, text=text, answer=None))
        return turn

    def _as_sent(self, request: Request, agent: Agent, task: Task) -> Request:
        """Only `body` changes, so a model that reads plain text still gets the chat as context."""
        if request.member != agent.name:  # the run of one of its own tools
            return request
        request, chat = replace(request, on_delta=self.on_delta) if self.on_delta else request, self.chat
        if len(chat.messages) == 1 and not chat.fields:
            return request
        alone = replace(task, context=chat.task.context)
        if chat.wants_json:  # the client's `response_format` asks for it
            alone = replace(alone, kind="free", schema=None)
        prompt = agent.request(alone, request.inbox).chat[-1][1]
        sent = [message.model_dump(exclude_unset=True) for message in chat.messages]
        if prompt != chat.messages[chat.asks].text.strip():
            sent[chat.asks]["content"] = prompt
        fields = json.loads(request.body or "{}")
        own = fields.get("messages") or [{"role": role, "content": text} for role, text in request.chat]
        place = next(index for index, message in enumerate(own) if message["role"] == "user")
        tools = [*fields.get("tools", ()), *chat.fields.get("tools", ())]
        fields |= chat.fields | {"messages": [*own[:place], *sent, *own[place + 1 :]]}
        return replace(request, body=to_body(fields | {"tools": tools} if tools else fields))


def tool_calls(turn: Turn) -> list[Json]:
    if turn.reply is None or turn.failed or turn.reply.cut_off:
        return []
    calls = json.loads(turn.reply.message or "{}").get("tool_calls")
    return [call for call in calls if isinstance(call, dict)] if isinstance(calls, list) else []


def elected_calls(transcript: Transcript) -> Json | None:
    """The message with the commonest tool calls, unless more writers gave an answer than called a tool."""
    turns = list(_written(transcript.last_turns(), DECISION))
    calling = [(turn, _wishes(calls)) for turn in turns if (calls := tool_calls(turn))]
    if not calling or len(calling) < sum(turn.message.answer is not None for turn in turns):
        return None
    same = Counter(wishes for _, wishes in calling)
    alike = Counter(tuple(name for name, _ in wishes) for _, wishes in calling)
    turn, _ = max(calling, key=lambda pair: (alike[tuple(name for name, _ in pair[1])], same[pair[1]]))
    assert turn.reply
    return {"role": "assistant", "content": turn.reply.text or None, "tool_calls": tool_calls(turn)}


def _written(turns: dict[str, Turn], name: str) -> Iterator[Turn]:
    if turns[name].reply:
        yield turns[name]
    else:
        for message in turns[name].inbox:
            yield from _written(turns, message.sender)


def _wishes(calls: list[Json]) -> tuple[tuple[str, str], ...]:
    """Names and arguments, without what differs between equal calls: ids, order and spacing."""
    named = [call.get("function") or call.get("custom") or {} for call in calls]
    return tuple(
        sorted((str(one.get("name")), _plain(one.get("arguments", one.get("input")))) for one in named)
    )


def _plain(arguments: Any) -> str:
    try:
        return json.dumps(json.loads(arguments), sort_keys=True, ensure_ascii=False)
    except (ValueError, TypeError, RecursionError):
        return str(arguments)
