"""The chat completions format, from the side of the server."""

import json
import secrets
import time
from dataclasses import replace
from typing import Annotated, Any, Literal

from pydantic import BaseModel, ConfigDict, Field

from agentgraph.errors import InputError
from agentgraph.runs import question
from agentgraph.runs.predict import Prediction
from agentgraph.runs.setup import Setup
from agentgraph.tasks.kinds.objects import validator
from agentgraph.tasks.settings import TaskFormat
from agentgraph.tasks.task import Task
from agentgraph.team.executor import Transcript

Short = Annotated[str, Field(max_length=1000)]
Json = dict[str, Any]

FREE = TaskFormat(kind="free")


class _Open(BaseModel):
    """Keeps the fields that it does not know, so that they reach the model."""

    model_config = ConfigDict(extra="allow")


class Part(_Open):
    type: Literal["text"]
    text: str


class ChatMessage(_Open):
    role: Literal["system", "developer", "user", "assistant", "tool"]
    content: Annotated[list[Part], Field(fail_fast=True)] | str | None = None
    tool_calls: Annotated[list[Json], Field(fail_fast=True)] | None = None

    @property
    def text(self) -> str:
        content = self.content or ""
        return content if isinstance(content, str) else "\n".join(part.text for part in content)

    def __str__(self) -> str:
        calls = [json.dumps(call.get("function", call), ensure_ascii=False) for call in self.tool_calls or ()]
        said = "\n".join(filter(None, [self.text, *(f"calls {call}" for call in calls)]))
        return said if self.role in ("system", "developer") else f"{self.role}: {said}"


class Tool(_Open):
    type: str


class NamedSchema(_Open):
    schema_: Json | None = Field(None, alias="schema")


class ResponseFormat(_Open):
    type: Literal["text", "json_object", "json_schema"]
    json_schema: NamedSchema | None = None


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
    tools: Annotated[list[Tool], Field(fail_fast=True)] | None = None
    tool_choice: str | Json | None = None
    parallel_tool_calls: bool | None = None
    response_format: ResponseFormat | None = None

    @property
    def wants_json(self) -> bool:
        return self.response_format is not None and self.response_format.type != "text"

    @property
    def fields(self) -> Json:
        """What reaches the writer beside the messages."""
        names = {"tools", "tool_choice", "parallel_tool_calls"} if self.tools else set()
        names |= {"response_format"} if self.wants_json else set()
        sent = self.model_dump(include=names, exclude_unset=True, by_alias=True)
        return {name: value for name, value in sent.items() if value is not None}

    @property
    def asks(self) -> int:
        """The place of the question, which only tool calls and their results may follow."""
        asked = [place for place, message in enumerate(self.messages) if message.role == "user"]
        if not asked or self.messages[-1].role not in ("user", "tool"):
            raise InputError("The last message must be the user's question, or a tool's result after it.")
        return asked[-1]

    def pose(self, setup: Setup) -> Task:
        """The user's last message is the question, and all the others are context."""
        task, asks = self.task, self.asks
        said = [str(message) for place, message in enumerate(self.messages) if place != asks]
        context = "\n\n".join(filter(None, [*said, task.context])) or None
        text, fields = self.messages[asks].text, {"context": context, "subject": task.subject, "id": task.id}
        if self.wants_json:
            if task.choices:
                raise InputError("A choice is not JSON. Leave out `task.choices` or `response_format`.")
            return replace(question.pose(text, FREE, (), **fields), kind="json", schema=self._schema())
        agentic = self.tools or self.messages[-1].role == "tool"
        if agentic and setup.format.kind in (None, "choice") and not question.split_options(text)[1]:
            return question.pose(text, FREE, task.choices, **fields)
        return setup.pose(text, task.choices, **fields)

    def _schema(self) -> str | None:
        named = self.response_format and self.response_format.json_schema
        if not named or not named.schema_:
            return None
        if named.schema_.get("type", "object") != "object":
            raise InputError("The schema in `response_format` must be of type object. Put a list in a field.")
        try:
            validator(schema := json.dumps(named.schema_, ensure_ascii=False))
        except InputError as error:
            raise InputError(str(error).replace("tasks.answer_schema", "response_format's schema")) from None
        return schema


def new_id() -> str:
    return f"chatcmpl-{secrets.token_hex(16)}"


def completion(id_: str, model: str, transcript: Transcript, calling: Json | None) -> Json:
    """The content is the answer as `predict` writes it, or null where the team gave none."""
    written = sum(turn.reply.output_tokens or 0 for turn in transcript.turns if turn.reply)
    said = Prediction.of(transcript)
    message = {"role": "assistant", "content": said.answer}
    if said.answer is None and not said.failure:
        message["refusal"] = "The team abstained."
    finish = "length" if said.cut_off else "content_filter" if said.failure else "stop"
    if calling:
        message, finish = calling, "tool_calls"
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
