"""How a task and an inbox become the message that a model reads."""

import json
from string import ascii_uppercase
from typing import Any

from agentgraph.llm.request import Inbox, Message
from agentgraph.tasks.kinds import kind_of
from agentgraph.tasks.task import Task


def pose(task: Task) -> str:
    """The context, question and options."""
    options = (f"({letter}) {choice}" for letter, choice in zip(ascii_uppercase, task.choices, strict=False))
    question = "\n".join([task.question, *options])
    return f"{task.context}\n\n{question}" if task.context else question


def quote(message: Message) -> str:
    """Every line is quoted, so that no message can pass for another sender's or for an instruction."""
    lines = "\n> ".join(message.text.splitlines())
    when = f", round {message.round + 1}" if message.round else ""
    return f"{message.sender} ({message.role}{when}) wrote:\n> {lines}"


def user_message(task: Task, inbox: Inbox, answers: bool = True, schema: dict[str, Any] | None = None) -> str:
    instruction = kind_of(task).instruction(task) if answers else ""
    if schema:  # some servers enforce the schema without showing it to the model
        instruction = (
            f"Reply with one JSON object that fits this JSON Schema: {json.dumps(schema, ensure_ascii=False)}"
        )
    return "\n\n".join(filter(None, [pose(task), *map(quote, inbox), instruction]))


def response_format(task: Task, schema: dict[str, Any]) -> dict[str, Any]:
    """The request field that binds a reply. OpenAI's strict mode would refuse most of users' own schemas."""
    named = {"name": "answer", "schema": schema, "strict": task.kind != "json"}
    return {"response_format": {"type": "json_schema", "json_schema": named}}
