"""All that training decides: who reads whom, what sits in each seat, and who is called only in doubt."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple, Self

from agentgraph.graph.topology import Topology

MODEL, ROLE, SEAT, SWITCH = "model", "role", "seats.", "switches."
ON, OFF = "on", "off"


class Menu(NamedTuple):
    """Something that a member leaves to training. Untrained, it has the first option.

    `name` is `model` or `role`, or in an app `seats.NAME` or `switches.NAME`.
    """

    member: str
    name: str
    options: tuple[str, ...]


class Choice(NamedTuple):
    member: str
    menu: str
    option: str

    def __str__(self) -> str:
        return f"{self.member}.{self.menu} = {self.option}"


class Condition(NamedTuple):
    """`member` is called only if the doubt about the leading answer `among` those members is over `doubt`."""

    member: str
    among: tuple[str, ...]
    doubt: float = 0.0

    def __str__(self) -> str:
        reason = f"doubt over {self.doubt:.2g}" if self.doubt else "any doubt"
        return f"{self.member} only on {reason} among {', '.join(self.among)}"


class Weight(NamedTuple):
    """What a member's vote adds to the log-odds of its answer."""

    member: str
    weight: float


@dataclass(frozen=True)
class Escalation:
    """A learned cascade. Members are asked in the order of `weights`, until a condition does not hold."""

    conditions: tuple[Condition, ...]
    weights: tuple[Weight, ...]


@dataclass(frozen=True)
class Program:
    """One way for a team to work. `choices` is sorted, and leaves out the menus at their first option."""

    topology: Topology = field(default_factory=Topology)
    choices: tuple[Choice, ...] = ()
    escalation: Escalation | None = None

    def along(self, topology: Topology) -> Self:
        """The same choices on other edges, with everyone called."""
        return replace(self, topology=topology, escalation=None)

    def choosing(self, menu: Menu, option: str) -> Self:
        others = [choice for choice in self.choices if choice[:2] != menu[:2]]
        own = [] if option == menu.options[0] else [Choice(menu.member, menu.name, option)]
        return replace(self, choices=tuple(sorted([*others, *own])))

    def option(self, menu: Menu) -> str:
        return next((choice.option for choice in self.choices if choice[:2] == menu[:2]), menu.options[0])

    def data(self) -> dict[str, Any]:
        """The choices and the escalation as JSON. The edges have formats of their own."""
        escalation = self.escalation and {
            "conditions": [condition._asdict() for condition in self.escalation.conditions],
            "weights": [weight._asdict() for weight in self.escalation.weights],
        }
        return {"choices": [choice._asdict() for choice in self.choices], "escalation": escalation}

    @classmethod
    def of(cls, topology: Topology, data: Mapping[str, Any]) -> Self:
        """The program with these edges and that `data`."""
        choices = tuple(sorted(Choice(**choice) for choice in data.get("choices", ())))
        if not (escalation := data.get("escalation")):
            return cls(topology, choices)
        conditions = (Condition(c["member"], tuple(c["among"]), c["doubt"]) for c in escalation["conditions"])
        weights = (Weight(**weight) for weight in escalation["weights"])
        return cls(topology, choices, Escalation(tuple(conditions), tuple(weights)))

    def __str__(self) -> str:
        conditions = self.escalation.conditions if self.escalation else ()
        return "; ".join(map(str, [self.topology, *self.choices, *conditions]))
