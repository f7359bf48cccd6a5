"""The unit in which costs are compared, and how a difference is put."""

from collections.abc import Sequence
from typing import NamedTuple

from agentgraph.evaluation.money import dollars
from agentgraph.evaluation.results import Row
from agentgraph.training.findings import FrontierPoint

Costed = Row | FrontierPoint


class Unit(NamedTuple):
    field: str
    heading: str
    suffix: str  # what follows an amount in a sentence

    def of(self, costed: Costed) -> float:
        return getattr(costed, self.field, None) or 0

    def text(self, amount: float) -> str:
        if self == DOLLARS:
            return dollars(1000 * amount)
        return f"{amount:,.0f}" if self == TOKENS else f"{round(amount, 1):g}"

    def __call__(self, costed: Costed) -> str:
        return self.text(self.of(costed))


DOLLARS = Unit("usd", "Dollars per 1,000 tasks", "per 1,000 tasks")
TOKENS = Unit("tokens", "Tokens per task", "tokens per task")
CALLS = Unit("calls", "Calls per task", "calls per task")


def unit_of(compared: Sequence[Costed]) -> Unit:
    """Dollars, unless some are unknown or all are zero."""
    if all(one.usd is not None for one in compared) and any(one.usd for one in compared):
        return DOLLARS
    return TOKENS if any(one.tokens for one in compared) else CALLS
