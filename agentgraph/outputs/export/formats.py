"""A team's graph in other tools' formats."""

import json
import re
from collections.abc import Callable
from pathlib import Path
from typing import Any

from agentgraph.config.outline import Outline
from agentgraph.errors import InputError, unknown
from agentgraph.graph.topology import DECISION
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
    writers: dict[str, Callable[[Outline], str]]
    writers = {"json": _node_link, "graphml": _graphml, "mermaid": _mermaid, "svg": Outline.svg}
    return writers[format](team.outline) + "\n"


def _network(outline: Outline) -> Any:
    """The graph's own attributes are those of a run's graph.json, which `Program.of` reads."""
    graph = outline.program.topology.to_networkx(entry.name for entry in outline.config.team)
    graph.add_nodes_from(outline.members.items())
    for name, (_, among, doubt) in outline.conditions.items():
        graph.nodes[name]["when"] = {"among": list(among), "doubt": doubt}
    graph.graph.update(rounds=outline.config.rounds, **outline.program.data())
    return graph


def _node_link(outline: Outline) -> str:
    import networkx as nx

    return json.dumps(nx.node_link_data(_network(outline), edges="edges"), indent=2)


def _graphml(outline: Outline) -> str:
    """GraphML has no lists or records, so those are JSON text."""
    import networkx as nx

    graph = _network(outline)
    for name, about in outline.members.items():
        if not all(text.isprintable() for text in (*about, *about.values())):
            raise InputError(f"XML cannot hold the control character in {name}'s role or model. Rename it.")
    for about in (graph.graph, *graph.nodes.values()):
        about.update(
            {key: json.dumps(value) for key, value in about.items() if not isinstance(value, str | int)}
        )
    for number, (*_, about) in enumerate(graph.edges(data=True)):
        about["id"] = f"e{number}"  # networkx would give most edges the same one
    lines = nx.generate_graphml(graph, named_key_ids=True, edge_id_from_attribute="id")
    return "\n".join(['<?xml version="1.0" encoding="utf-8"?>', *lines])


def _mermaid(outline: Outline) -> str:
    """Names appear only inside quoted labels, with every mark that Mermaid could read as an entity code."""
    ids = {name: f"n{number}" for number, name in enumerate(outline.members)}
    lines = []
    for name, node in ids.items():
        label = "<br>".join(map(_entities, [name, *outline.caption(name)]))
        lines.append(f'{node}(["{label}"])' if name == DECISION else f'{node}["{label}"]')
    lines += [
        f"{ids[a]} {'-.->' if temporal else '-->'} {ids[b]}" for a, b, temporal in outline.program.topology
    ]
    for name, watched in outline.watching.items():
        lines += [
            f"{ids[other]} -.->|if in doubt| {ids[name]}" for other in watched if other in outline.called
        ]
    if unused := [node for name, node in ids.items() if name not in (*outline.called, DECISION)]:
        lines += ["classDef unused opacity:0.4,stroke-dasharray:3", f"class {','.join(unused)} unused"]
    return "\n    ".join(["flowchart LR", *lines])


def _entities(text: str) -> str:
    return re.sub(r"[^\w ·]|_", lambda mark: f"#{ord(mark[0])};", text)
