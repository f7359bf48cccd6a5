"""The programs that no cheaper one matches, and how the user's caps pick among them."""

from collections.abc import Sequence

from agentgraph.errors import InputError
from agentgraph.training.findings import FrontierPoint
from agentgraph.training.settings import PerTask


def excess(point: FrontierPoint, caps: PerTask) -> float:
    if caps.usd is not None and point.usd is None:
        raise InputError("max_per_task.usd needs a price for every model. Add them and train again.")
    if caps.seconds is not None and point.seconds is None:
        raise InputError("max_per_task.seconds needs timed calls, which this run lacks. Train it again.")
    return caps.excess(point.usd, point.seconds)


def pick(frontier: Sequence[FrontierPoint], caps: PerTask, within: float = 0) -> FrontierPoint:
    """The cheapest program at most `within` points below the most accurate that meets the caps.

    Where none meets them, it is the one that comes nearest.
    """
    if not frontier:
        raise InputError("This run has no frontier to pick from. Train it again, with the default method.")
    allowed = [point for point in frontier if excess(point, caps) <= 1]
    if not allowed:
        return min(frontier, key=lambda point: excess(point, caps))
    bar = max(point.accuracy.value for point in allowed) - within / 100
    return min((point for point in allowed if point.accuracy.value >= bar), key=lambda point: point.cost)
