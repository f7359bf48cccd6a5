"""The chat completions format, from the side of the server."""

import json
import secrets
import time
from collections.abc import Iterator
from typing import Annotated, Any, Literal

from pydantic import BaseModel, ConfigDict, Field

from agentgraph.errors import InputError
from agentgraph.runs.predict import Prediction
from agentgraph.runs.setup import Setup
from agentgraph.tasks.task import Task
from agentgraph.team.executor import Transcript

Short = Annotated[str, Field(max_length=1000)]


class Part(BaseModel):
    type: Literal["text"]
    text: str


class ChatMessage(BaseModel):
    role: Literal["system", "developer", "user", "assistant", "tool"]
    content: Annotated[list[Part], Field(fail_fast=True)] | str | None = None

    @property
    def text(self) -> str:
        content = self.content or ""
        return content if isinstance(content, str) else "\n".join(part.text for part in content)


class TaskFields(BaseModel):
    """The parts of a task that have no place in a chat."""

    model_config = ConfigDict(extra="forbid", coerce_numbers_to_str=True)

    id: Short | None = None
    choices: Annotated[tuple[str, ...], Field(fail_fast=True)] = ()
    context: str | None = None
    subject: Short | None = None


class StreamOptions(BaseModel):
    include_usage: bool = False


class ChatRequest(BaseModel):
    """Sampling settings are ignored, since each agent has its own. What cannot be honoured is refused."""

    messages: list[ChatMessage] = Field(min_length=1, fail_fast=True)
    stream: bool | None = False
    stream_options: StreamOptions | None = None
    task: TaskFields = TaskFields()
    n: Literal[1] | None = None
    tools: list[Any] | None = None
    response_format: dict[str, Any] | None = None

    def pose(self, setup: Setup) -> Task:
        """The last message is the question, and everything before it is context."""
        if self.tools or (self.response_format or {}).get("type", "text") != "text":
            raise InputError("A team answers in plain text. Leave out `tools` and `response_format`.")
        *earlier, last = self.messages
        if last.role != "user" or not last.text.strip():
            raise InputError("The last message must be the user's question.")
        said = [m.text if m.role in ("system", "developer") else f"{m.role}: {m.text}" for m in earlier]
        context = "\n\n".join(filter(None, [*said, self.task.context])) or None
        task = self.task
        return setup.pose(last.text, task.choices, context=context, subject=task.subject, id=task.id)


def new_id() -> str:
    return f"chatcmpl-{secrets.token_hex(16)}"


def completion(id_: str, model: str, transcript: Transcript) -> dict[str, Any]:
    """The content is the answer as `predict` writes it, or null where the team gave none."""
    written = sum(turn.reply.output_tokens or 0 for turn in transcript.turns if turn.reply)
    said = Prediction.of(transcript)
    message = {"role": "assistant", "content": said.answer}
    if said.answer is None and not said.failure:
        message["refusal"] = "The team abstained."
    finish = "length" if said.cut_off else "content_filter" if said.failure else "stop"
    return {
        "id": id_,
        "object": "chat.completion",
        "created": int(time.time()),
        "model": model,
        "choices": [{"index": 0, "message": message, "finish_reason": finish}],
        "usage": {
            "prompt_tokens": max(transcript.tokens - written, 0),
            "completion_tokens": written,
            "total_tokens": max(transcript.tokens, written),
        },
    }


def events(whole: dict[str, Any], with_usage: bool) -> Iterator[str]:
    """A finished completion as server-sent events. No word of a team's answer is known before the last."""
    head = {key: whole[key] for key in ("id", "created", "model")} | {"object": "chat.completion.chunk"}
    (choice,) = whole["choices"]
    chunks: list[dict[str, Any]] = [
        {"choices": [{"index": 0, "delta": choice["message"], "finish_reason": None}]},
        {"choices": [{"index": 0, "delta": {}, "finish_reason": choice["finish_reason"]}]},
    ]
    if with_usage:
        chunks.append({"choices": [], "usage": whole["usage"]})
    for chunk in chunks:
        yield f"data: {json.dumps(head | chunk)}\n\n"
    yield "data: [DONE]\n\n"
