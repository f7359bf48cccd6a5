"""Divides a command's limit between its phases, so that it ends with a result."""

from typing import Any

from agentgraph.evaluation.allowance import UNITS
from agentgraph.llm.budget import UNCAPPED
from agentgraph.llm.ledger import Spend
from agentgraph.llm.settings import Caps, scaled
from agentgraph.runs.setup import Setup

EVALUATION = 2  # times training's budget, unless evaluate.budget is set
TRAINING_SHARE = 2 / 3  # of a limit that an evaluation must fit in too
FOLDS_SHARE = 0.7  # of the evaluation's budget, at most, for the trainings of a cross-validation


def training_budget(setup: Setup, evaluated: bool) -> Caps:
    """`train.budget`, or as much of it as the limit allows."""
    return _least(setup.config.train.budget, scaled(setup.limit(), TRAINING_SHARE if evaluated else 1))


def evaluation_budget(setup: Setup, trained: Spend) -> tuple[Caps, str]:
    """What may follow a training that spent so much, and the settings that decide it."""
    own = setup.config.evaluate.budget or scaled(setup.config.train.budget, EVALUATION)
    rest = {unit: max(cap - getattr(trained, unit), 0) for unit, cap in _caps(setup.limit()).items()}
    budget = _least(own, Caps(**rest))
    units = _caps(own).keys() | _caps(setup.config.limit).keys()
    limited = any(getattr(budget, unit) != getattr(own, unit) for unit in units)
    return budget, "evaluate.budget" + " and limit" * limited


def cut_notes(setup: Setup, budget: Caps, call: Spend) -> list[str]:
    """Says so where the limit, and not `train.budget`, is what ends training, going by a typical call."""
    if affordable(budget, call) >= affordable(setup.config.train.budget, call):
        return []
    return [f"To stay within limit, train.budget is cut to {_described(budget)}."]


def affordable(budget: Caps, call: Spend) -> int:
    """How many calls like this one."""
    rates = [(budget.calls, 1), (budget.tokens, call.tokens), (budget.usd, call.usd)]
    return int(min((cap / rate for cap, rate in rates if cap is not None and rate), default=UNCAPPED))


def _described(caps: Caps) -> str:
    return " and ".join(
        f"${cap:,g}" if unit == "usd" else f"{cap:,} {unit}" for unit, cap in _caps(caps).items()
    )


def _caps(caps: Caps | None) -> dict[str, Any]:
    return caps.model_dump(exclude_none=True) if caps else {}


def _least(*all_caps: Caps) -> Caps:
    return Caps(
        **{unit: min((c[unit] for c in map(_caps, all_caps) if unit in c), default=None) for unit in UNITS}
    )
