"""One edge of a communication graph."""

from __future__ import annotations

from collections.abc import Iterable
from typing import NamedTuple

from agentgraph.errors import InputError

DECISION = "decision"


class Edge(NamedTuple):
    """The receiver reads the sender's message: of this round, or of the last one if `temporal`."""

    sender: str
    receiver: str
    temporal: bool = False

    @classmethod
    def parse(cls, edge: str | Iterable[str | bool]) -> Edge:
        """Reads `a -> b`, `[a, b]`, or `a ~> b` for a temporal edge."""
        if isinstance(edge, str):
            temporal = "~>" in edge
            parts = [*(name.strip() for name in edge.split("~>" if temporal else "->")), temporal]
        else:
            parts = list(edge)
        match parts:
            case [str(sender), str(receiver)]:
                return cls(sender, receiver)
            case [str(sender), str(receiver), bool(temporal)]:
                return cls(sender, receiver, temporal)
        raise InputError(f"{edge!r} is not an edge. Write 'a -> b', or 'a ~> b' for last round's message.")

    def __str__(self) -> str:
        return f"{self.sender} {'~>' if self.temporal else '->'} {self.receiver}"
