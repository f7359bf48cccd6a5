"""Describes a program from its config alone, so that none of the team's Python has to run."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from itertools import pairwise
from pathlib import PurePath
from typing import Any

from agentgraph.config.schema import AgentEntry, Config, FunctionEntry, Member, Rule, listed
from agentgraph.graph.program import MODEL, OFF, ON, ROLE, SEAT, SWITCH, Condition, Program
from agentgraph.graph.topology import DECISION, Edge, Topology

FIXED_GATES = ("stack", "dfpe", "crowd")  # a sender to which these give no weight is never called for them
MOST_NAMED, LONGEST_PHRASE = 5, 80
RULES = {
    "judge": "a judge over",
    "stack": "a weighted vote of",
    "dfpe": "a weighted vote of",
    "moef": "an online gate over",
}


@dataclass(frozen=True)
class Outline:
    """`learned` is the state of each combining node."""

    config: Config
    program: Program
    learned: Mapping[str, Mapping[str, Any]] = field(default_factory=dict)

    @cached_property
    def _entries(self) -> dict[str, Member | Rule]:
        return {**{entry.name: entry for entry in self.config.team}, DECISION: self.config.decision}

    @cached_property
    def members(self) -> dict[str, dict[str, str]]:
        """By name, the decision last: each node's `role`, any `model`, and an app's choices."""
        described = {
            name: {menu: options[0] for menu, options in _menus(entry).items()}
            for name, entry in self._entries.items()
        }
        for member, menu, option in self.program.choices:
            described[member][menu] = option
        return described

    @cached_property
    def topology(self) -> Topology:
        """The edges that a message can travel along."""
        edges = self.program.topology
        shut = [edge for edge in edges if edge.sender in self._unweighted(edge.receiver)]
        return edges.toggled(*shut).pruned(self.config.rounds)

    def _unweighted(self, name: str) -> set[str]:
        """A gate that would shut out every sender hears them all."""
        state, senders = self.learned.get(name, {}), set(self.program.topology.senders(name))
        if self.members[name][ROLE] not in FIXED_GATES or not state.get("weights"):
            return set()
        tables = [state["weights"], *state.get("subjects", {}).values()]
        shut = [{sender for sender in senders if weights.get(sender) == 0} for weights in tables]
        return set() if shut[0] == senders else set.intersection(*shut)

    @cached_property
    def called(self) -> list[str]:
        return [name for name in self.members if name in self.topology.nodes]

    @cached_property
    def conditions(self) -> dict[str, Condition]:
        """Of the members that can be called: the learned ones, or else the user's own."""
        written = [
            Condition(name, when.among, when.doubt)
            for name, entry in self._entries.items()
            if isinstance(entry, AgentEntry | FunctionEntry) and (when := entry.when)
        ]
        conditions = self.program.escalation.conditions if self.program.escalation else written
        return {condition.member: condition for condition in conditions if condition.member in self.called}

    @property
    def watching(self) -> dict[str, list[str]]:
        """Whose answers each condition waits for, less those that an earlier step of a cascade has seen."""
        among = {name: condition.among for name, condition in self.conditions.items()}
        return {
            name: [one for one in watched if not any(one in among.get(other, ()) for other in watched)]
            for name, watched in among.items()
        }

    def when(self, name: str) -> str:
        """The member's condition in words, or nothing."""
        if (condition := self.conditions.get(name)) is None:
            return ""
        if self.program.escalation:
            return f"only if doubt > {100 * condition.doubt:.3g}%"
        if condition.doubt:
            return f"only if over {100 * condition.doubt:.3g}% of {listing(condition.among)} dissent"
        if len(condition.among) == 1:
            return f"only if {condition.among[0]} gives no answer"
        return f"only if {listing(condition.among)} disagree"

    def seat(self, name: str) -> list[str]:
        """What sits there: its role and its model, or an app's seats and switches."""
        about = self.members[name]
        roles = {self.members[entry.name][ROLE] for entry in self.config.team}
        needless = {name, *(roles if len(roles) == 1 and MODEL in about else ())}  # these tell nobody apart
        own = " · ".join(about[menu] for menu in (ROLE, MODEL) if about.get(menu, name) not in needless)
        return [*filter(None, [own]), *(_choice(menu, about[menu]) for menu in about if "." in menu)]

    def caption(self, name: str) -> list[str]:
        return [*self.seat(name), *filter(None, [self.when(name)])]

    def svg(self, threat: bool = False, idle: bool = True, as_matrix: bool = False) -> str:
        """`threat` marks the faulty seats, and `idle` shows the members that are never called."""
        from agentgraph.graph.drawing import draw

        return draw(
            self.topology,
            self.members if idle else self.called,
            captions={name: "\n".join(self.caption(name)) for name in self.members},
            faulty=self.config.threat.seats if threat else (),
            watching=self.watching,
            as_matrix=as_matrix,
        )

    def named(self, name: str) -> str:
        """With what was chosen from its menus, if it has any."""
        about, menus = self.members[name], _menus(self._entries[name])
        chosen = [_choice(menu, about[menu]) for menu, options in menus.items() if options[1:]]
        return f"{name} ({', '.join(chosen)})" if chosen else name

    @property
    def brief(self) -> str:
        """The same as `str`, with a count in the place of names that would run on."""
        if len(phrase := str(self)) <= LONGEST_PHRASE or len(self.called) < 2:
            return phrase
        first = [name for name in self.called if name not in self.conditions]
        if not self.conditions:
            return f"a team of {len(self.called)}"
        opening = f", starting with {listing(first)}" if first else ""
        return f"a cascade of {len(self.called)}{opening}"

    def __str__(self) -> str:
        """A phrase that can follow "Deploy"."""
        always = listing([self.named(name) for name in self.called if name not in self.conditions])
        if len(self.called) == 1:
            return self.named(*self.called) + (" alone" if len(self.config.team) > 1 else "")
        if self.conditions:
            later = ", then ".join(map(self.named, self.conditions))
            each = ", each" if len(self.conditions) > 1 else ""
            return ", then ".join(filter(None, [always, later])) + f"{each} only in doubt"
        if any(edge.receiver != DECISION for edge in self.topology):
            path = self.topology.order
            if len(path) <= MOST_NAMED and self.topology.edges == {
                Edge(*link) for link in pairwise([*path, DECISION])
            }:
                return "the chain " + " → ".join(map(self.named, path))
            return f"a conversation among {always}"
        rule = self.members[DECISION][ROLE]
        return f"{RULES.get(rule, f'a {rule} of')} {always}" if always else "the decision alone"


def listing(names: Sequence[str]) -> str:
    if len(names) > MOST_NAMED:
        return f"{len(names)} members"
    return " and ".join(filter(None, [", ".join(names[:-1]), *names[-1:]]))


def _choice(menu: str, option: str) -> str:
    return f"{menu.partition('.')[2]}: {option}" if "." in menu else option


def _menus(entry: Member | Rule) -> dict[str, tuple[str, ...]]:
    """All that sits in a seat. What is fixed is a menu of one."""
    if isinstance(entry, FunctionEntry):
        seats = {SEAT + seat: listed(menu) for seat, menu in entry.seats.items()}
        return {ROLE: ("function",), **seats, **{SWITCH + switch: (ON, OFF) for switch in entry.switches}}
    if isinstance(entry, AgentEntry):
        roles: tuple[Any, ...] = listed(entry.role)
        names = tuple(PurePath(role).stem if isinstance(role, str) else role.name for role in roles)
        return {ROLE: names, MODEL: listed(entry.model)}
    model = {MODEL: (entry.options["model"],)} if entry.kind == "judge" else {}
    return {ROLE: (PurePath(entry.kind).stem,), **model}
