"""A team: its nodes, its decision and how many rounds it talks."""

from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from copy import deepcopy
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

from agentgraph.errors import InputError, unknown
from agentgraph.graph.space import GraphSpace
from agentgraph.graph.topology import DECISION, Edge
from agentgraph.team.agent import Agent
from agentgraph.team.node import Learner, Node, OnlineLearner
from agentgraph.team.vote import Delegate, Plurality

MOST_NODES = 64
MOST_ROUNDS = 16


@dataclass(frozen=True, eq=False)
class Team:
    """The decision is any node named `decision`: a vote, a judging agent or a learner."""

    members: Sequence[Node]
    decision: Node = field(default_factory=Plurality)
    rounds: int = 1
    seed: int = 0

    def __post_init__(self) -> None:
        if not 1 <= len(self.members) <= MOST_NODES:
            raise InputError(f"A team has 1 to {MOST_NODES} members, not {len(self.members)}.")
        if not 1 <= self.rounds <= MOST_ROUNDS:
            raise InputError(f"A team talks for 1 to {MOST_ROUNDS} rounds, not {self.rounds}.")
        for name, count in Counter([*self.names, DECISION]).items():
            if count > 1:
                raise InputError(f"The name {name!r} is taken. Give each member a name of its own.")
        answering = [member.name for member in self.members if member.answers]
        if isinstance(self.decision, Delegate) and self.decision.speaker not in answering:
            raise unknown("answering member for the decision:", self.decision.speaker, answering)
        if not answering and not isinstance(self.decision, Agent):
            raise InputError("No member gives an answer. Add one that does, or let a judge decide.")

    @property
    def names(self) -> tuple[str, ...]:
        return tuple(member.name for member in self.members)

    @cached_property
    def nodes(self) -> dict[str, Node]:
        """Members and decision by name, with identical agents numbered."""
        nodes = {node.name: node for node in (*self.members, self.decision)}
        seen: Counter[tuple[str, str]] = Counter()
        for name in (*sorted(self.names), DECISION):
            if isinstance(agent := nodes[name], Agent):
                nodes[name] = replace(agent, twin=seen[agent.model, agent.role.prompt])
                seen[agent.model, agent.role.prompt] += 1
        return nodes

    @cached_property
    def agents(self) -> dict[str, Agent]:
        """The members that call a model. A judge is not among them."""
        return {name: node for name in self.names if isinstance(node := self.nodes[name], Agent)}

    @cached_property
    def readers(self) -> frozenset[str]:
        """The nodes that do more with their inbox than count it: agents, a judge and learners."""
        return frozenset(name for name, node in self.nodes.items() if isinstance(node, Agent | Learner))

    @cached_property
    def learners(self) -> dict[str, Learner]:
        return {name: node for name, node in self.nodes.items() if isinstance(node, Learner)}

    @cached_property
    def online_learners(self) -> dict[str, OnlineLearner]:
        return {name: node for name, node in self.learners.items() if isinstance(node, OnlineLearner)}

    def with_nodes(self, nodes: Mapping[str, Node]) -> "Team":
        """The team with some nodes replaced, the decision included."""
        members = [nodes.get(member.name, member) for member in self.members]
        return replace(self, members=members, decision=nodes.get(DECISION, self.decision))

    def restored(self, states: Mapping[str, dict[str, Any]]) -> "Team":
        """The team with the named learners in these states."""
        return self.with_nodes({name: self.learners[name].restore(state) for name, state in states.items()})

    def forked(self) -> "Team":
        """With copies of the online learners, so that what they go on to learn leaves this team as it is."""
        return self.restored({name: deepcopy(node.state()) for name, node in self.online_learners.items()})

    def space(self, required: Iterable[Edge] = (), forbidden: Iterable[Edge] = ()) -> GraphSpace:
        """The user's constraints, and a ban on the edges that their receivers would ignore."""
        needed, banned = set(required), set(forbidden)
        for edge in GraphSpace(self.names, self.rounds).edges:
            receiver = self.nodes[edge.receiver]
            if isinstance(receiver, Delegate):
                (needed if edge.sender == receiver.speaker else banned).add(edge)
            elif not isinstance(receiver, Agent) and (edge.temporal or not self.nodes[edge.sender].answers):
                banned.add(edge)
        return GraphSpace(self.names, self.rounds, frozenset(needed), frozenset(banned))
