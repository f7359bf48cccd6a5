"""A team: its nodes, its decision and how many rounds it talks."""

from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from copy import deepcopy
from dataclasses import dataclass, field, replace
from functools import cached_property
from graphlib import CycleError, TopologicalSorter
from typing import Any

from agentgraph.errors import InputError, unknown
from agentgraph.graph.program import Condition, Menu, Program
from agentgraph.graph.space import GraphSpace
from agentgraph.graph.topology import DECISION, Edge
from agentgraph.team.agent import Agent
from agentgraph.team.doubt import WeightedPlurality
from agentgraph.team.node import Learner, Node, OnlineLearner
from agentgraph.team.vote import Delegate, Plurality

MOST_NODES = 64
MOST_ROUNDS = 16
TIE_BREAK = 1.001  # the vote of a member who was called in because the others disagreed


@dataclass(frozen=True, eq=False)
class Team:
    """The decision is any node named `decision`: a vote, a judging agent or a learner.

    `members` and `decision` are as the user wrote them, and `nodes` are as `program` sets them. The
    program's edges play no part here, since each rollout brings its own.
    """

    members: Sequence[Node]
    decision: Node = field(default_factory=Plurality)
    rounds: int = 1
    seed: int = 0
    program: Program = field(default_factory=Program)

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
        for name in {name for condition in self.conditions for name in condition.among} - set(answering):
            raise unknown("answering member in `when`:", name, answering)
        if not answering and not isinstance(self.decision, Agent):
            raise InputError("No member gives an answer. Add one that does, or let a judge decide.")

    @property
    def names(self) -> tuple[str, ...]:
        return tuple(member.name for member in self.members)

    @cached_property
    def nodes(self) -> dict[str, Node]:
        """Members and decision by name, with their choices made and identical agents numbered."""
        nodes = {node.name: node for node in (*self.members, self.decision)}
        seen: Counter[tuple[str, str]] = Counter()
        for name in (*sorted(self.names), DECISION):
            if isinstance(agent := nodes[name], Agent):
                agent = agent.under(self.program) if agent.menus else agent
                nodes[name] = replace(agent, twin=seen[agent.model, agent.role.prompt])
                seen[agent.model, agent.role.prompt] += 1
        weights = {condition.member: TIE_BREAK for condition in self.conditions}
        if escalation := self.program.escalation:
            weights = dict(escalation.weights)
        if weights and isinstance(vote := self.decision, Plurality):
            nodes[DECISION] = WeightedPlurality(vote.name, vote.seed, weights)
        return nodes

    @cached_property
    def menus(self) -> tuple[Menu, ...]:
        return tuple(menu for member in self.members if isinstance(member, Agent) for menu in member.menus)

    @cached_property
    def conditions(self) -> tuple[Condition, ...]:
        """The learned ones, or else the user's own, each after those of the members that it watches."""
        if self.program.escalation:
            return self.program.escalation.conditions
        written = {node.name: node.when for node in self.members if isinstance(node, Agent) and node.when}
        order = TopologicalSorter({name: when.among for name, when in written.items()}).static_order()
        try:
            return tuple(written[name] for name in order if name in written)
        except CycleError as error:
            raise InputError(f"The `when` of {' and '.join(error.args[1][1:])} waits in a circle.") from None

    def running(self, program: Program) -> "Team":
        """The team with that program's choices and escalation, in the place of any that it had."""
        options = {(menu.member, menu.name, option) for menu in self.menus for option in menu.options}
        for choice in set(program.choices) - options:
            raise InputError(f"The learned choice {choice} is no longer on its menu. Train again.")
        return replace(self, program=program)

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
