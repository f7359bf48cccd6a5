"""The loop in which an agent calls its role's tools until it can reply."""

import json
from dataclasses import replace
from typing import Any

from agentgraph.llm.body import to_body
from agentgraph.llm.ledger import counted, total_usd
from agentgraph.llm.request import InnerCall, Reply, Request
from agentgraph.llm.steps import Steps
from agentgraph.llm.tool import describe
from agentgraph.seeds import derive
from agentgraph.team.roles import Role

ROUNDS = 8
MOST_AT_ONCE = 32  # tool calls in one reply

Json = dict[str, Any]


def tool_seat(member: str, role: str, tool: str) -> str:
    """The name under which the caller knows a tool."""
    return f"tool:{member}:{role}:{tool}"


def use_tools(request: Request, role: Role) -> Steps[Reply]:
    """The last reply, with the costs of all. One that calls a tool which is not the role's is the last."""
    offered = [describe(tool) for tool in role.tools or ()]
    own, rounds = {tool["function"]["name"] for tool in offered}, role.tool_rounds or ROUNDS
    fields = json.loads(request.body or "{}") | {"tools": offered}
    messages: list[Json] = [{"role": speaker, "content": text} for speaker, text in request.chat]
    made: list[InnerCall] = []
    seconds = 0.0
    for round_ in range(rounds + 1):
        last = {"tool_choice": "none"} if round_ == rounds else {}
        asked = replace(request, body=to_body(fields | last | {"messages": messages}))
        (reply,) = yield [asked]
        made.append(InnerCall("model", asked.model, used=counted(reply, asked), usd=reply.usd))
        seconds += reply.seconds
        said = json.loads(reply.message or "{}")
        calls = said.get("tool_calls")
        if last or reply.failure or reply.cut_off or not _all_own(calls, own):
            break
        runs = [_run(asked, role, place, call["function"]) for place, call in enumerate(calls[:MOST_AT_ONCE])]
        results = yield runs
        made += [InnerCall(run.chat[0][0], run.model, usd=0.0) for run in runs]
        seconds += max(result.seconds for result in results)
        texts = [f"Error: {result.error}" if result.failure else result.text for result in results]
        texts += [f"Error: call at most {MOST_AT_ONCE} tools at once."] * (len(calls) - len(runs))
        messages.append({"role": "assistant"} | {key: value for key, value in said.items() if value})
        for call, text in zip(calls, texts, strict=True):
            messages.append({"role": "tool", "tool_call_id": call.get("id"), "content": text})
    read, written = (sum(call.used[side] for call in made) for side in (0, 1))
    return replace(
        reply,
        input_tokens=read,
        output_tokens=written,
        usd=total_usd(made),
        seconds=seconds,
        inner=tuple(made),
    )


def _all_own(calls: Any, own: set[str]) -> bool:
    try:
        return bool(calls) and all(call["function"]["name"] in own for call in calls)
    except (LookupError, TypeError):
        return False


def _run(asked: Request, role: Role, place: int, function: Json) -> Request:
    """A result belongs to its place in one conversation, as a tool may act, or answer differently later."""
    name, arguments = function["name"], function.get("arguments") or "{}"
    chat = ((name, arguments if isinstance(arguments, str) else json.dumps(arguments)),)
    sample = derive(asked.model, asked.body, place, asked.sample[0]), asked.sample[1]
    return Request(tool_seat(asked.member, role.name, name), chat, sample=sample, task=asked.task)
