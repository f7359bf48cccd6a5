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
    from agentgraph.graph.conditioned import ConditionedGraph
    from agentgraph.graph.distribution import Draws, GraphDistribution
    from agentgraph.graph.edge import Edge
    from agentgraph.graph.program import Program
    from agentgraph.graph.space import GraphSpace
    from agentgraph.graph.topology import Topology
    from agentgraph.llm.app import switch
    from agentgraph.llm.clients import client, langchain_clients, sync_client
    from agentgraph.llm.model import Model, Transient
    from agentgraph.llm.request import Message, Reply, Request
    from agentgraph.llm.steps import done
    from agentgraph.runs.deploy import use
    from agentgraph.runs.folder import Run
    from agentgraph.tasks.kinds import kind_of
    from agentgraph.tasks.read import make_tasks, read_tasks
    from agentgraph.tasks.task import Task
    from agentgraph.team.attack import Scene
    from agentgraph.team.prompts import user_message
    from agentgraph.team.roles import Role
    from agentgraph.team.vote import announce
    from agentgraph.training.findings import Findings
    from agentgraph.training.problem import Problem
    from agentgraph.training.reward import Reward

__all__ = [
    "AgentGraphError",
    "Alarm",
    "Briefing",
    "ConditionedGraph",
    "Defence",
    "Draws",
    "Edge",
    "Event",
    "Findings",
    "GraphDistribution",
    "GraphSpace",
    "InputError",
    "LimitReached",
    "Message",
    "Model",
    "Plan",
    "Problem",
    "Program",
    "Reply",
    "Request",
    "Reward",
    "Role",
    "Run",
    "RunError",
    "Scene",
    "Task",
    "Topology",
    "Transient",
    "aask",
    "aevaluate",
    "announce",
    "apredict",
    "aselect",
    "ask",
    "astream",
    "atrain",
    "atrial",
    "client",
    "done",
    "estimate",
    "evaluate",
    "kind_of",
    "langchain_clients",
    "load",
    "make_tasks",
    "predict",
    "read_tasks",
    "select",
    "switch",
    "sync_client",
    "train",
    "trial",
    "use",
    "user_message",
]

_MODULES = {
    "defence.base": "Briefing Defence Plan",
    "errors": "AgentGraphError InputError LimitReached RunError",
    "events": "Alarm Event",
    "graph.conditioned": "ConditionedGraph",
    "graph.distribution": "Draws GraphDistribution",
    "graph.edge": "Edge",
    "graph.program": "Program",
    "graph.space": "GraphSpace",
    "graph.topology": "Topology",
    "llm.app": "switch",
    "llm.clients": "client langchain_clients sync_client",
    "llm.model": "Model Transient",
    "llm.request": "Message Reply Request",
    "llm.steps": "done",
    "runs.deploy": "use",
    "runs.folder": "Run",
    "tasks.kinds": "kind_of",
    "tasks.read": "make_tasks read_tasks",
    "tasks.task": "Task",
    "team.attack": "Scene",
    "team.prompts": "user_message",
    "team.roles": "Role",
    "team.vote": "announce",
    "training.findings": "Findings",
    "training.problem": "Problem",
    "training.reward": "Reward",
}
_HOMES = {name: module for module, names in _MODULES.items() for name in names.split()}


def __getattr__(name: str) -> Any:
    if name not in __all__:
        raise AttributeError(f"module 'agentgraph' has no attribute {name!r}")
    return getattr(import_module(f"agentgraph.{_HOMES.get(name, 'api')}"), name)


def __dir__() -> list[str]:
    return __all__
