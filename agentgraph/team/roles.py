"""Roles: what an agent is told to be."""

from collections.abc import Callable
from pathlib import Path
from typing import Any

from pydantic import BaseModel, ConfigDict, Field, ValidationError, field_validator

from agentgraph import plugins
from agentgraph.errors import InputError
from agentgraph.llm.request import Inbox
from agentgraph.llm.tool import describe
from agentgraph.tasks.documents import read_yaml
from agentgraph.tasks.task import Task


class Role(BaseModel):
    """The fields of a YAML role, or the top-level names of a Python one."""

    model_config = ConfigDict(frozen=True, extra="forbid", str_strip_whitespace=True)

    name: str = "agent"
    prompt: str
    description: str = ""
    answers: bool = True
    render: Callable[[Task, Inbox], str] | None = None  # writes the user message
    revise: Callable[[Task, str], str] | None = None  # edits the model's reply before anyone reads it
    tools: tuple[Callable[..., Any], ...] | None = None  # functions that the model may call
    tool_rounds: int | None = Field(None, ge=1, le=100)  # replies that may call tools in one turn; 8 if unset

    @field_validator("tools", mode="before")
    @classmethod
    def _usable(cls, tools: Any) -> Any:
        if isinstance(tools, list | tuple):
            if not all(map(callable, tools)):
                raise ValueError(
                    "list the functions in a Python role, or as file.py:name in the member's `tools`"
                )
            names = [describe(tool)["function"]["name"] for tool in tools]
            if len(set(names)) < len(names):
                raise ValueError("each tool needs a name of its own")
        return tools

    def with_tools(self, tools: tuple[Callable[..., Any], ...]) -> "Role":
        try:
            return Role.model_validate(dict(self) | {"tools": (*(self.tools or ()), *tools)})
        except ValidationError as error:
            raise InputError(
                f"In `tools`: {error.errors()[0]['msg'].removeprefix('Value error, ')}"
            ) from None


def load_role(reference: str | Role, base: Path = Path()) -> Role:
    """A role by built-in name, entry point or path."""
    found = plugins.load("role", reference, base) if isinstance(reference, str) else reference
    if isinstance(found, Role):
        return found
    fields: Any
    if isinstance(found, Path):
        fields = read_yaml(found)
    else:
        fields = {name: getattr(found, name) for name in Role.model_fields if hasattr(found, name)}
    if not isinstance(fields, dict):
        raise InputError(f"The role {reference} needs a line such as 'prompt: You are a careful auditor.'")
    try:
        return Role.model_validate({"name": Path(str(reference)).stem} | fields)
    except ValidationError as error:
        problems = "; ".join(f"{'.'.join(map(str, e['loc']))}: {e['msg']}" for e in error.errors())
        raise InputError(
            f"In the role {reference}, {problems}. Keys: {', '.join(Role.model_fields)}."
        ) from None
