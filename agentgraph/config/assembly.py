"""Builds the team, its graphs, its models and its scorer from a config."""

import inspect
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Any

from agentgraph import plugins
from agentgraph.config.frameworks import refuse_framework
from agentgraph.config.references import IN_MEMORY, source_digest
from agentgraph.config.schema import (
    DECISIONS,
    NODES,
    AgentEntry,
    Config,
    FunctionEntry,
    JudgeScorer,
    Member,
    Rule,
    listed,
)
from agentgraph.config.source import Source
from agentgraph.errors import InputError, unknown
from agentgraph.files import code_digest
from agentgraph.graph.program import MODEL, OFF, ON, ROLE, SEAT, SWITCH, Condition, Menu
from agentgraph.graph.space import GraphSpace
from agentgraph.graph.topology import DECISION, Edge, Topology
from agentgraph.llm.model import Model
from agentgraph.llm.providers import make_model
from agentgraph.llm.tool import ToolModel
from agentgraph.tasks.task import Scorer
from agentgraph.team.agent import Agent
from agentgraph.team.node import Node
from agentgraph.team.roles import Role, load_role
from agentgraph.team.scoring import ModelScorer
from agentgraph.team.team import Team
from agentgraph.team.tools import tool_seat
from agentgraph.team.vote import Delegate, Plurality


def build_team(config: Config, source: Source) -> Team:
    members = []
    for index, entry in enumerate(config.team):
        with source.at("team", index, "role" if isinstance(entry, AgentEntry) else "kind"):
            members.append(_member(entry, config))
    with source.at("decision"):
        return Team(members, _rule(DECISION, config.decision, config), config.rounds, config.seed)


def build_graphs(config: Config, source: Source, team: Team) -> tuple[GraphSpace, Topology]:
    """The graphs that the team may use, and the config's own."""
    with source.at("edges"):
        space = team.space(map(Edge.parse, config.edges.require), map(Edge.parse, config.edges.forbid))
        if not any(edge.receiver == DECISION for edge in space.edges):
            raise InputError("Every edge into the decision is forbidden. Allow at least one.")
    with source.at("topology"):
        if isinstance(config.topology, tuple):
            return space, space.listed(config.topology)
        return space, space.shape(config.topology or "complete", config.seed)


def build_models(config: Config, source: Source, team: Team) -> dict[str, Model]:
    """Those that the team or its scorer uses, functions and tools included. A function may ask for any."""
    models: dict[str, Model] = {}
    for index, entry in enumerate(config.team):
        if isinstance(entry, FunctionEntry):
            with source.at("team", index, "function"):
                models[_seat(entry)] = _function_model(entry)
    seated = dict.fromkeys(name for _, name in config.model_uses())
    for name in seated | dict.fromkeys(config.models if models else ()):
        with source.at("models", name):
            models[name] = make_model(config.models[name], source.base)
        vars(models[name])["spare"] = name not in seated
    for agent in (node for node in team.nodes.values() if isinstance(node, Agent)):
        for role in (agent.role, *agent.roles):
            for tool in role.tools or ():
                name = tool_seat(agent.name, role.name, tool.__name__)
                models[name] = ToolModel(tool, _version(tool))
    return models


def _version(tool: Callable[..., Any]) -> str:
    """Of the whole file that a tool is in, where it has one."""
    file = Path(getattr(inspect.getmodule(tool), "__file__", None) or "")
    return source_digest(tool) + (code_digest(file) if file.is_file() and file.suffix == ".py" else "")


def build_scorer(config: Config, source: Source) -> Scorer | ModelScorer | None:
    if config.scorer is None:
        return None
    if isinstance(config.scorer, JudgeScorer):
        return ModelScorer(**config.scorer.model_dump(exclude_none=True))
    if config.scorer == "tests":
        from agentgraph.tasks.code import passes_tests

        return passes_tests
    with source.at("scorer"):
        return taking(load_callable("scorer", config.scorer, "tests"), "task", "answer")


def _member(entry: Member, config: Config) -> Node:
    if isinstance(entry, AgentEntry):
        roles, models = tuple(load_role(_saved(role)) for role in listed(entry.role)), listed(entry.model)
        if len({role.name for role in roles}) < len(roles) or len({role.answers for role in roles}) > 1:
            raise InputError("The roles on a menu need different names, and must all answer or all not.")
        if tools := tuple(load_callable("tool", tool) for tool in entry.tools or ()):
            roles = tuple(role.with_tools(tools) for role in roles)
        offered = {MODEL: models, ROLE: tuple(role.name for role in roles)}
        menus = tuple(Menu(entry.name, name, options) for name, options in offered.items() if options[1:])
        return Agent(
            entry.name,
            roles[0],
            models[0],
            menus=menus,
            roles=roles,
            when=_condition(entry),
            structured=_structured(config),
        )
    if isinstance(entry, FunctionEntry):
        menus = (
            *(Menu(entry.name, SEAT + seat, listed(menu)) for seat, menu in entry.seats.items()),
            *(Menu(entry.name, SWITCH + switch, (ON, OFF)) for switch in dict.fromkeys(entry.switches)),
        )
        role = Role(name="function", prompt="", answers=entry.answers)
        return Agent(entry.name, role, _seat(entry), menus=menus, when=_condition(entry))
    return _rule(entry.name, entry, config)


def _structured(config: Config) -> frozenset[str]:
    return frozenset(name for name, model in config.models.items() if model.structured_output)


def _condition(entry: AgentEntry | FunctionEntry) -> Condition | None:
    return Condition(entry.name, entry.when.among, entry.when.doubt) if entry.when else None


def _rule(name: str, rule: Rule, config: Config) -> Node:
    match rule.kind, rule.settings:
        case "vote", _:
            return Plurality(name, config.seed)
        case "judge", judge:
            return Agent(name, load_role(judge.role), judge.model, structured=_structured(config))
        case "agent", delegate:
            return Delegate(delegate.name)
        case _, None:
            factory = load_callable("node", rule.kind, *(DECISIONS if name == DECISION else NODES))
            try:
                node: Node = factory(name, **rule.options)
            except (TypeError, ValueError) as error:
                raise InputError(f"The node {rule.kind} does not take these settings: {error}") from error
            return node
    from agentgraph.team.combiners.make import make_combiner

    settings = rule.settings
    if rule.kind == "dfpe":
        settings = settings.model_copy(update={"embedding": settings.embedding or config.embedding})
    return make_combiner(name, settings, config.seed)


def _seat(entry: FunctionEntry) -> str:
    return f"function:{entry.name}"


def _function_model(entry: FunctionEntry) -> Model:
    from agentgraph.llm.function import FunctionModel

    function = taking(load_callable("function", entry.function), "task", "inbox")
    located = plugins.split_path(entry.function) if isinstance(entry.function, str) else None
    version = entry.version or (code_digest(located[0]) if located else source_digest(function))
    return FunctionModel(function, version, entry.reuse, entry.max_concurrency, entry.timeout)


def load_callable(kind: str, reference: str | Callable[..., Any], *built_in: str) -> Callable[..., Any]:
    if not isinstance(reference := _saved(reference), str):
        return reference
    if not plugins.split_path(reference) and reference not in (installed := plugins.names(kind)):
        raise unknown(kind, reference, [*built_in, *installed, "your_file.py:name"])
    found: Callable[..., Any] = plugins.load(kind, reference)
    refuse_framework(found)
    if not callable(found):
        raise InputError(f"Name the {kind} in its Python file, as in {Path(reference).stem}.py:my_{kind}.")
    return found


def taking(function: Callable[..., Any], *arguments: str) -> Callable[..., Any]:
    """A wrong signature would otherwise show only after other calls had been paid for."""
    try:
        with suppress(ValueError):  # not written in Python
            inspect.signature(function, follow_wrapped=False).bind(*arguments)
    except TypeError as error:
        raise InputError(f"The function must take ({', '.join(arguments)}): {error}.") from None
    return function


def _saved(reference: Any) -> Any:
    if isinstance(reference, str) and reference.startswith(IN_MEMORY):
        raise InputError(
            "This was a Python object when the run was trained, and a run folder holds only files. Override "
            "this key with the object again, or with --set and a reference such as my_file.py:name."
        )
    return reference
