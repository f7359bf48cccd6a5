"""Describes a team's nodes from its config alone, so that none of its Python has to run."""

from pathlib import PurePath

from agentgraph.config.schema import AgentEntry, Config, FunctionEntry, Member, Rule
from agentgraph.graph.topology import DECISION


def members(config: Config) -> dict[str, dict[str, str]]:
    """By name, the decision last: each node's `role`, and its `model` if it calls one."""
    entries: dict[str, Member | Rule] = {entry.name: entry for entry in config.team}
    return {name: _describe(entry) for name, entry in (entries | {DECISION: config.decision}).items()}


def _describe(entry: Member | Rule) -> dict[str, str]:
    if isinstance(entry, FunctionEntry):
        return {"role": "function"}
    if isinstance(entry, AgentEntry):
        role = PurePath(entry.role).stem if isinstance(entry.role, str) else entry.role.name
        return {"role": role, "model": entry.model}
    model = {"model": entry.options["model"]} if entry.kind == "judge" else {}
    return {"role": PurePath(entry.kind).stem, **model}
