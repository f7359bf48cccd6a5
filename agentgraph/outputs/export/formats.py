"""A team's graph in other tools' formats."""

import json
import re
from pathlib import Path
from typing import Any

from agentgraph.config.members import members
from agentgraph.config.schema import Config
from agentgraph.errors import InputError, unknown
from agentgraph.graph.topology import DECISION, Topology
from agentgraph.runs.folder import Run, read_manifest
from agentgraph.runs.setup import Setup, TeamLike, open_team

FORMATS = {"json": ".json", "graphml": ".graphml", "mermaid": ".mmd", "svg": ".svg", "langgraph": ".py"}


def opened(team: TeamLike) -> Run | Setup:
    """A run folder is only read, so that none of its Python runs."""
    if isinstance(team, str | Path) and read_manifest(Path(team).expanduser()):
        return Run(team)
    return team if isinstance(team, Run) else open_team(team)


def export(team: TeamLike, format: str, *, fixed: bool = False, trust: bool = False) -> str:
    """The text of the export. Only `langgraph` loads a run folder's Python, and so may need `trust`."""
    if (format := format.lower()) not in FORMATS:
        raise unknown("format", format, FORMATS)
    team = opened(team)
    if team.conditioned and not fixed:
        raise InputError(
            f"This team has a graph per task, and {format} holds one graph. "
            "Pass --fixed to export its best fixed graph, or use `agentgraph serve`."
        )
    if format == "langgraph":
        from agentgraph.outputs.export.langgraph_source import source

        return source(open_team(team, trust=trust))
    writer = {"json": _node_link, "graphml": _graphml, "mermaid": _mermaid, "svg": _svg}[format]
    return writer(team.topology, team.config) + "\n"


def _network(topology: Topology, config: Config) -> Any:
    graph = topology.to_networkx(entry.name for entry in config.team)
    graph.add_nodes_from(members(config).items())
    graph.graph["rounds"] = config.rounds
    return graph


def _node_link(topology: Topology, config: Config) -> str:
    import networkx as nx

    return json.dumps(nx.node_link_data(_network(topology, config), edges="edges"), indent=2)


def _graphml(topology: Topology, config: Config) -> str:
    import networkx as nx

    graph = _network(topology, config)
    for name, about in graph.nodes(data=True):
        if not all(text.isprintable() for text in about.values()):
            raise InputError(f"XML cannot hold the control character in {name}'s role or model. Rename it.")
    for number, (*_, about) in enumerate(graph.edges(data=True)):
        about["id"] = f"e{number}"  # networkx would give most edges the same one
    lines = nx.generate_graphml(graph, named_key_ids=True, edge_id_from_attribute="id")
    return "\n".join(['<?xml version="1.0" encoding="utf-8"?>', *lines])


def _mermaid(topology: Topology, config: Config) -> str:
    """Names appear only inside quoted labels, with every mark that Mermaid could read as an entity code."""
    nodes = members(config)
    ids = {name: f"n{number}" for number, name in enumerate(nodes)}
    lines = []
    for name, about in nodes.items():
        label = f'"{_entities(name)}<br>{_entities(about["role"])}"'
        lines.append(f"{ids[name]}([{label}])" if name == DECISION else f"{ids[name]}[{label}]")
    lines += [f"{ids[a]} {'-.->' if temporal else '-->'} {ids[b]}" for a, b, temporal in topology]
    called = {DECISION, *(name for name, _ in topology.live(config.rounds))}
    if unused := [ids[name] for name in nodes if name not in called]:
        lines += ["classDef unused opacity:0.4,stroke-dasharray:3", f"class {','.join(unused)} unused"]
    return "\n    ".join(["flowchart LR", *lines])


def _entities(text: str) -> str:
    return re.sub(r"[^\w ]|_", lambda mark: f"#{ord(mark[0])};", text)


def _svg(topology: Topology, config: Config) -> str:
    from agentgraph.graph.drawing import draw

    captions = {name: about["role"] for name, about in members(config).items()}
    return draw(topology, captions, captions=captions)
