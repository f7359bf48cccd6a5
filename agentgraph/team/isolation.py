"""Copies of a team that share no state, so that one run of it cannot teach another."""

from contextlib import suppress
from copy import copy, deepcopy

from agentgraph.team.agent import Agent
from agentgraph.team.node import Node, OnlineLearner
from agentgraph.team.team import Team
from agentgraph.team.vote import Delegate, Plurality


def isolated(team: Team) -> Team:
    """A plug-in node may remember what it hears without saying so, and so it is copied too."""
    known = Agent | Plurality | Delegate | OnlineLearner
    nodes = (*team.members, team.decision)
    copies = {node.name: _copied(node) for node in nodes if not isinstance(node, known)}
    return team.forked().with_nodes(copies) if copies or team.online_learners else team


def _copied(node: Node) -> Node:
    """What cannot be copied, such as a client or a lock, is shared."""
    with suppress(TypeError):
        return deepcopy(node)
    twin = copy(node)
    for name, value in vars(node).items():
        with suppress(TypeError):
            vars(twin)[name] = deepcopy(value)
    return twin
