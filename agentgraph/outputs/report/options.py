"""The programs that a run can deploy, and the `--set` that picks each with no new training."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from decimal import ROUND_CEILING, Context, Decimal
from itertools import combinations
from math import isclose

from agentgraph.config.outline import Outline
from agentgraph.runs.folder import Run
from agentgraph.training.findings import FrontierPoint
from agentgraph.training.frontier import pick

USD, SECONDS, WITHIN = "max_per_task.usd", "max_per_task.seconds", "within_points"
NEAR_ACCURACY, NEAR_COST = 0.015, 0.2


@dataclass(frozen=True)
class Option:
    """`settings` is empty for the program that training chose, and None for one that no setting picks."""

    point: FrontierPoint
    outline: Outline
    settings: dict[str, Decimal] | None

    @property
    def chosen(self) -> bool:
        return self.settings == {}

    @property
    def assignments(self) -> list[str]:
        return [f"{key}={value:f}" for key, value in (self.settings or {}).items()]

    @property
    def flags(self) -> str:
        return " ".join(f"--set {assignment}" for assignment in self.assignments)


def options(run: Run) -> list[Option]:
    """The chosen program and the frontier, cheapest first, with one for each cluster of near twins."""

    def is_chosen(point: FrontierPoint) -> bool:
        return point.program == replace(run.program, topology=point.program.topology) and (
            point.program.topology.pruned(run.config.rounds) == run.topology.pruned(run.config.rounds)
        )

    points = [point for point in (run.findings.chosen, *run.findings.frontier) if point]
    shown: list[FrontierPoint] = []
    for point in sorted(points, key=lambda point: (not is_chosen(point), point.cost)):
        if not any(_alike(point, other) for other in shown):
            shown.append(point)
    return [
        Option(
            point,
            replace(run.outline, program=point.program),
            {} if is_chosen(point) else _settings(run, point),
        )
        for point in sorted(shown, key=lambda point: point.cost)
    ]


def _alike(one: FrontierPoint, other: FrontierPoint) -> bool:
    return one.program == other.program or (
        abs(one.accuracy.value - other.accuracy.value) < NEAR_ACCURACY
        and isclose(one.cost, other.cost, rel_tol=NEAR_COST)
        and isclose(one.seconds or 0, other.seconds or 0, rel_tol=NEAR_COST, abs_tol=0.05)
    )


def _settings(run: Run, point: FrontierPoint) -> dict[str, Decimal] | None:
    """The simplest that works, on top of the run's own. Each is tried on the rule that `--set` goes by."""
    config = run.config
    own = {USD: config.max_per_task.usd, SECONDS: config.max_per_task.seconds, WITHIN: config.within_points}
    for settings in _candidates(run.findings.frontier, point):
        wanted = own | {key: float(value) for key, value in settings.items()}
        caps = config.max_per_task.model_copy(update={"usd": wanted[USD], "seconds": wanted[SECONDS]})
        if wanted != own and pick(run.findings.frontier, caps, wanted[WITHIN] or 0) is point:
            return settings
    return None


def _candidates(frontier: list[FrontierPoint], point: FrontierPoint) -> Iterator[dict[str, Decimal]]:
    caps = {key: cost for key, cost in ((USD, point.usd), (SECONDS, point.seconds)) if cost}
    gap = 100 * (max(other.accuracy.value for other in frontier) - point.accuracy.value)
    for count in range(1, 4):
        for keys in combinations([key for key in (USD, WITHIN, SECONDS) if key in (*caps, WITHIN)], count):
            for within in (0, gap) if WITHIN in keys else (0,):
                for digits in (2, 3, 4, 8):
                    up = Context(digits, ROUND_CEILING).create_decimal_from_float
                    yield {key: up(caps.get(key, within)).normalize() for key in keys}
