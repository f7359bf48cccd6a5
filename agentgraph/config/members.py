"""Describes a team's nodes from its config alone, so that none of its Python has to run."""

from pathlib import PurePath

from agentgraph.config.schema import AgentEntry, Config, FunctionEntry, Member, Rule, listed
from agentgraph.graph.program import ON, SEAT, SWITCH, Program
from agentgraph.graph.topology import DECISION
from agentgraph.team.roles import Role


def members(config: Config, program: Program | None = None) -> dict[str, dict[str, str]]:
    """By name, the decision last: each node's `role`, its `model` if it calls one, and an app's choices."""
    entries: dict[str, Member | Rule] = {entry.name: entry for entry in config.team}
    described = {name: _describe(entry) for name, entry in (entries | {DECISION: config.decision}).items()}
    for member, menu, option in program.choices if program else ():
        described[member][menu] = option
    return described


def _describe(entry: Member | Rule) -> dict[str, str]:
    if isinstance(entry, FunctionEntry):
        seats = {SEAT + seat: listed(menu)[0] for seat, menu in entry.seats.items()}
        return {"role": "function", **seats, **{SWITCH + switch: ON for switch in entry.switches}}
    if isinstance(entry, AgentEntry):
        role: str | Role = listed(entry.role)[0]
        return {
            "role": PurePath(role).stem if isinstance(role, str) else role.name,
            "model": listed(entry.model)[0],
        }
    model = {"model": entry.options["model"]} if entry.kind == "judge" else {}
    return {"role": PurePath(entry.kind).stem, **model}
