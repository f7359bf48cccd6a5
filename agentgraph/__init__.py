"""Learn who should talk to whom in a team of LLM agents.

    team = agentgraph.train("team.yaml", out="run")
    agentgraph.ask(team, "Which is a prime? (A) 9 (B) 7").answer

Each name is imported on first use, which keeps the command quick to start.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from agentgraph.api import (
        aask,
        aevaluate,
        apredict,
        aselect,
        ask,
        astream,
        atrain,
        atrial,
        estimate,
        evaluate,
        load,
        predict,
        select,
        train,
        trial,
    )
    from agentgraph.defence.base import Briefing, Defence, Plan
    from agentgraph.errors import AgentGraphError, InputError, LimitReached, RunError
    from agentgraph.events import Alarm, Event
    from agentgraph.graph.program import Program
    from agentgraph.graph.topology import Topology
    from agentgraph.llm.request import Message
    from agentgraph.runs.folder import Run
    from agentgraph.tasks.read import read_tasks
    from agentgraph.tasks.task import Task
    from agentgraph.team.roles import Role

__all__ = [
    "AgentGraphError",
    "Alarm",
    "Briefing",
    "Defence",
    "Event",
    "InputError",
    "LimitReached",
    "Message",
    "Plan",
    "Program",
    "Role",
    "Run",
    "RunError",
    "Task",
    "Topology",
    "aask",
    "aevaluate",
    "apredict",
    "aselect",
    "ask",
    "astream",
    "atrain",
    "atrial",
    "estimate",
    "evaluate",
    "load",
    "predict",
    "read_tasks",
    "select",
    "train",
    "trial",
]  # fmt: skip

_HOMES = {
    **dict.fromkeys(["AgentGraphError", "InputError", "LimitReached", "RunError"], "errors"),
    **dict.fromkeys(["Briefing", "Defence", "Plan"], "defence.base"),
    "Alarm": "events",
    "Event": "events",
    "Message": "llm.request",
    "Program": "graph.program",
    "Role": "team.roles",
    "Run": "runs.folder",
    "Task": "tasks.task",
    "Topology": "graph.topology",
    "read_tasks": "tasks.read",
}


def __getattr__(name: str) -> Any:
    if name not in __all__:
        raise AttributeError(f"module 'agentgraph' has no attribute {name!r}")
    return getattr(import_module(f"agentgraph.{_HOMES.get(name, 'api')}"), name)


def __dir__() -> list[str]:
    return __all__
