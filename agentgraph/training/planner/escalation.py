"""Cascades: ask the members in order, and stop once the leading answer is no longer in doubt.

For an order and a price λ of cost, backward induction over the simulated tasks gives each step's threshold:
go on where the score to be gained, less λ times what it costs, is positive. Orders are improved by local
search, and a range of prices traces the frontier.
"""

import random
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from agentgraph.graph.program import Condition, Escalation, Program, Weight
from agentgraph.graph.topology import DECISION
from agentgraph.training.objective import Cost
from agentgraph.training.planner.observations import NONE, RIGHT, WRONG
from agentgraph.training.planner.simulator import Simulator

LONGEST = 6  # members in a cascade
LEVELS = 200  # of doubt, at which a threshold may fall
STEP_COST = 0.001  # accuracy that each further member must earn

Order = tuple[str, ...]


class Played(NamedTuple):
    """A cascade on N simulated tasks."""

    right: np.ndarray  # [N]
    depths: np.ndarray  # [N]: how many members were called
    cost: Cost


class Cascades:
    def __init__(self, simulator: Simulator) -> None:
        behaviour, seen = simulator.behaviour, simulator.observations
        self._program, self._space, self._objective = behaviour.program, seen.space, seen.objective
        voters = [edge.sender for edge in seen.space.edges if edge.receiver == DECISION]
        self._said = {
            name: simulator.agents[name].own.flatten().numpy().astype(np.int8)
            for name in voters
            if name in simulator.agents
        }
        self._effort = _effort(simulator)[simulator.cases.tasks.flatten().numpy()]
        self._costs = {name: self._objective.turn(self._program, name) for name in self._said}
        self._prices = {name: self._objective.amount(cost) for name, cost in self._costs.items()}
        self._accuracy = {name: float(np.mean(said == RIGHT)) for name, said in self._said.items()}
        self._weights = self._log_odds()
        self._beliefs: dict[frozenset[Weight], tuple[np.ndarray, np.ndarray]] = {}

    def search(self, starts: Sequence[Order], prices: int, tries: int, draw: random.Random) -> list[Order]:
        """The best order found at each of so many prices, with the dearest first."""
        members, found = self._contenders(), list[Order]()
        for price in self.prices(prices):

            def value(order: Order, price: float = price) -> float:
                return self._solve(order, price)[0]

            best = max([*found[-1:], *starts, *((name,) for name in members)], key=value)
            top = value(best)
            for _ in range(tries):
                if (worth := value(order := draw.choice(list(_changes(best, members))))) > top:
                    best, top = order, worth
            found.append(best)
        return found

    def prices(self, count: int) -> np.ndarray:
        """From one at which the best member's cost is nothing to one at which the cheapest's matters."""
        best = self._prices[max(self._accuracy, key=self._accuracy.__getitem__)] or 1
        return np.geomspace(0.002 / best, 0.1 / max(min(self._prices.values()), best / 300), count)

    def program(self, order: Order, price: float) -> Program:
        thresholds = [0.0, *self._solve(order, price)[1]]
        called = order[: thresholds.index(1)] if 1 in thresholds else order
        plain = self._program.along(self._space.voting(called))
        if len(called) == 1:
            return plain
        first = next((k for k, threshold in enumerate(thresholds) if threshold), len(called))
        conditions = tuple(Condition(called[k], called[:k], thresholds[k]) for k in range(first, len(called)))
        weights = tuple(self._weights[name] for name in called)
        return Program(plain.topology, plain.choices, Escalation(conditions, weights))

    def play(self, escalation: Escalation) -> Played:
        weights, first = escalation.weights, len(escalation.weights) - len(escalation.conditions)
        doubt, right = self._belief(weights[:first])
        going = [np.ones(len(right), dtype=bool)] * first
        for count, condition in enumerate(escalation.conditions, first + 1):
            going.append(going[-1] & (doubt / LEVELS >= condition.doubt))
            doubt, later = self._belief(weights[:count])
            right = np.where(going[-1], later, right)
        cost = np.zeros(3)
        for (name, _), called in zip(weights, going, strict=True):
            cost += np.array(self._costs[name]) * [called.mean(), *[np.mean(called * self._effort)] * 2]
        return Played(right, np.sum(going, axis=0), Cost(*cost.tolist()))

    def _solve(self, order: Order, price: float) -> tuple[float, list[float]]:
        """Its score less the price of its cost, and the doubt above which each later member is called."""
        weights, thresholds = [self._weights[name] for name in order], list[float]()
        value = self._belief(weights)[1]
        for count in range(len(order) - 1, 0, -1):
            doubt, right = self._belief(weights[:count])
            gain = value - np.float32(price * self._prices[order[count]]) * self._effort - right
            above = np.bincount(doubt, gain, LEVELS + 1)[::-1].cumsum()[::-1]
            cut = int(above.argmax()) if above.max() > 0 else LEVELS
            thresholds.insert(0, cut / LEVELS)
            value = right + gain * (doubt >= cut)
        return float(value.mean()) - price * self._prices[order[0]] - STEP_COST * len(order), thresholds

    def _belief(self, weights: Sequence[Weight]) -> tuple[np.ndarray, np.ndarray]:
        """`team.doubt` on every task, in LEVELS, and whether the leading answer is right."""
        if (key := frozenset(weights)) not in self._beliefs:
            names, values = zip(*sorted(weights), strict=True)
            said = np.stack([self._said[name] for name in names])
            same = said[:, None] == said
            odds = np.exp(np.einsum("j,ijn->in", np.array(values, np.float32), same)) * (said != NONE)
            doubt = 1 - odds.max(0) / (1 + (odds / same.sum(1, dtype=np.float32)).sum(0))
            right = (odds * (said == RIGHT)).max(0) > (odds * (said != RIGHT)).max(0)
            self._beliefs[key] = (
                (doubt * LEVELS).clip(max=LEVELS - 1).astype(np.uint8),
                right.astype(np.float32),
            )
        return self._beliefs[key]

    def _log_odds(self) -> dict[str, Weight]:
        """Naive Bayes: ln(odds of being right) − ln(the chance that two wrong answers are the same)."""
        said = np.stack(list(self._said.values()))
        wrong = (said >= WRONG) & (np.roll(said, 1, 0) >= WRONG)
        alike = (np.sum(wrong & (said == np.roll(said, 1, 0))) + 1) / (wrong.sum() + 2)
        odds = ((said == RIGHT).sum(1) + 1) / ((said >= WRONG).sum(1) + 1) / alike
        return {
            name: Weight(name, round(max(float(x), 0.05), 3))
            for name, x in zip(self._said, np.log(odds), strict=True)
        }

    def _contenders(self) -> list[str]:
        """Without those that several cheaper members clearly beat."""

        def betters(name: str) -> int:
            cheaper = (other for other, price in self._prices.items() if price <= self._prices[name])
            return sum(self._accuracy[other] > self._accuracy[name] + 0.02 for other in cheaper)

        return [name for name in self._said if betters(name) < LONGEST - 2]


def _changes(order: Order, members: Sequence[str]) -> Iterator[Order]:
    """One member put in, moved, replaced or left out."""
    yield order
    for place in range(len(order) + 1):
        for name in members:
            rest = tuple(other for other in order if other != name)
            yield (*rest[:place], name, *rest[place:])[:LONGEST]
            yield (*rest[:place], name, *rest[place + 1 :])
        if len(order) > 1:
            yield order[:place] + order[place + 1 :]


def _effort(simulator: Simulator) -> np.ndarray:
    """What each recorded task costs, against the mean. The tasks that escalate tend to cost more."""
    behaviour = simulator.behaviour
    usage = np.full(behaviour.solo.shape, np.nan)
    for response in simulator.observations.responses(behaviour.program):
        if not response.links and response.task < len(usage):
            usage[response.task, response.who] = response.usage
    seen = ~np.isnan(usage)
    relative = usage / (np.nansum(usage, 0) / seen.sum(0).clip(min=1) + 1e-12)
    effort = (np.nansum(relative, 1) + 1) / (seen.sum(1) + 1)
    return np.asarray(effort / np.average(effort, weights=behaviour.weights.numpy()), dtype=np.float32)
