"""Which of the candidates to deploy, and the frontier that the user's caps can pick from later."""

from collections.abc import Sequence
from itertools import compress

import numpy as np

from agentgraph.graph.program import OFF, Program
from agentgraph.stats import Estimate
from agentgraph.training.comparison import CHEAPER
from agentgraph.training.findings import FrontierPoint
from agentgraph.training.planner.posterior import Posterior
from agentgraph.training.planner.search import conversation

CREDIBLE = 0.75  # the chance of being ahead that a program needs over a simpler or cheaper one
CERTAIN = 0.95  # the same for edges that nothing explains, as one of many will be lucky
NEGLIGIBLE = 0.01  # of accuracy
AFFORDABLE = 0.04  # the most accuracy, on average, that is given up for a simpler program
DEAR = 2  # times the dollars
HALVINGS = 6  # of the best program's cost, each of which is a cap that training also aims at


def choose(posterior: Posterior, programs: Sequence[Program], own: Program | None) -> Program:
    """The best on average, unless something simpler, much cheaper or the user's `own` may well be as good."""
    programs = list(compress(programs, _within_caps(posterior, programs)))
    draws = posterior.draws(programs) - posterior.penalties(programs)
    objective, means = posterior.objective, draws.mean(0)
    first, *rest = np.argsort(-means, kind="stable")
    behind = {programs[other]: np.mean(draws[:, first] > draws[:, other]) for other in rest}
    close = set(compress(programs, means > means[first] - AFFORDABLE))

    def saves(program: Program, than: Program, share: float) -> bool:
        new, old = (objective.amount(posterior.cost(one)) for one in (program, than))
        return objective.problem.settings.cost_weight > 0 and new < share * old

    best = programs[first]
    for other, chance in behind.items():
        simpler = other in close and _simpler(posterior, other, best)
        modest = simpler or (objective.priced and saves(other, best, 1 / DEAR))
        if (modest and chance < CREDIBLE) or (chance < CERTAIN and _enough(posterior, other, best)):
            best = other
    return own if own and behind.get(own, 1) < CREDIBLE and not saves(best, own, CHEAPER) else best


def _simpler(posterior: Posterior, program: Program, than: Program) -> bool:
    """It has a switch more off, or no conversation where the other has one."""
    if program.topology == than.topology:
        further = set(program.choices) - set(than.choices)
        return set(program.choices) > set(than.choices) and all(choice.option == OFF for choice in further)
    return conversation(posterior, than) and not conversation(posterior, program)


def _enough(posterior: Posterior, program: Program, than: Program) -> bool:
    """It is all of the other's conversation that has a known use."""
    inside = program.topology.edges < than.topology.edges and program.choices == than.choices
    lost = posterior.simulated(than) - posterior.simulated(program)
    return inside and lost < NEGLIGIBLE and conversation(posterior, than)


def goals(posterior: Posterior, programs: Sequence[Program]) -> list[np.ndarray]:
    """The candidates [G] that each purpose allows: the user's caps and, given prices, lower ones."""
    allowed = _within_caps(posterior, programs)
    if not posterior.objective.priced:
        return [allowed]
    dollars = np.array([posterior.cost(program).usd for program in programs])
    top = dollars[np.where(allowed, posterior.utility(programs), -np.inf).argmax()]
    lower = [allowed & (dollars <= top / 2**k) for k in range(1, HALVINGS + 1)]
    return [allowed, allowed, *(goal for goal in lower if goal.any())]


def frontier(posterior: Posterior, programs: Sequence[Program]) -> list[FrontierPoint]:
    """Cheapest first. A dearer point is more accurate, or else clearly quicker than all that are."""
    points, kept = describe(posterior, programs), list[FrontierPoint]()
    for point in sorted(points, key=lambda point: (point.cost, -point.accuracy.value, len(point.edges))):
        betters = [other for other in kept if other.accuracy.value >= point.accuracy.value]
        if all((point.seconds or 0) < 0.8 * (other.seconds or 0) - 0.05 for other in betters):
            kept.append(point)
    return kept


def describe(posterior: Posterior, programs: Sequence[Program]) -> list[FrontierPoint]:
    draws, points = posterior.draws(programs), []
    for program, own in zip(programs, draws.T, strict=True):
        cost, usd = posterior.cost(program), posterior.objective.priced
        points.append(
            FrontierPoint(
                edges=list(map(str, program.topology)),
                accuracy=spread(own),
                tokens=cost.tokens,
                usd=cost.usd if usd else None,
                seconds=posterior.seconds(program),
                **program.data(),
            )
        )
    return points


def spread(draws: np.ndarray) -> Estimate:
    value, low, high = (draws.mean() + draws.std() * np.array([0, -1.96, 1.96])).clip(0, 1).tolist()
    return Estimate(value=value, low=low, high=high)


def _within_caps(posterior: Posterior, programs: Sequence[Program]) -> np.ndarray:
    """Where none is, the one that comes nearest."""
    caps = posterior.observations.problem.caps
    excess = np.array(
        [
            caps.excess(caps.usd and posterior.cost(p).usd, caps.seconds and posterior.seconds(p))
            for p in programs
        ]
    )
    return np.asarray(excess <= max(excess.min(), 1))
