"""The best team of forecasters under a budget: a whole number of seats for each model."""

from collections.abc import Iterator, Sequence
from itertools import islice
from typing import Self

import numpy as np
from numpy.typing import ArrayLike

from agentgraph.ensemble.arrays import Floats
from agentgraph.ensemble.forecasts import baseline_score, pool, team_scores
from agentgraph.errors import InputError

MOST_ENUMERATED = 10_000
MOST_SEATS, MOST_MODELS = 100, 500
STARTS = 6  # a search climbs from each of this many of the best single models
SLACK = 1 + 1e-9  # three seats at 0.1 cost no more than 0.3


class Crowd:
    """A team fills `budget` seats, at most `cap` per model. With `prices` (per seat, by model) and
    `max_price`, it fills up to `budget` seats within that price, and the cheaper of equal teams wins.

    Up to 10,000 teams are all scored. Beyond that, a search moves one seat at a time.
    """

    def __init__(
        self,
        budget: int = 5,
        cap: int = 3,
        *,
        prices: Sequence[float] | None = None,
        max_price: float | None = None,
    ) -> None:
        if not (1 <= budget <= MOST_SEATS and cap >= 1):
            raise InputError(f"The budget must be from 1 to {MOST_SEATS} seats, and the cap at least 1.")
        if (prices is None) != (max_price is None):
            raise InputError(
                "A price budget needs both each model's price and the most that a team may cost."
            )
        if not all(0 <= price < np.inf for price in (*(() if prices is None else prices), max_price or 0)):
            raise InputError("Prices must be numbers of 0 or more.")
        self.budget, self.cap, self.prices, self.max_price = budget, min(cap, budget), prices, max_price

    def fit(self, forecasts: ArrayLike, outcomes: ArrayLike) -> Self:
        """Sets `team_` (seats per model), `score_`, `exhaustive_` and `teams_`.

        `teams_` is how many teams are allowed, or None if prices make them too many to count.
        """
        self._forecasts, self._outcomes = _checked(forecasts, outcomes)
        models = self._forecasts.shape[1]
        self._prices = np.zeros(models) if self.prices is None else np.array(self.prices, dtype=float)
        if len(self._prices) != models:
            raise InputError(f"There are {models} models but {len(self._prices)} prices.")
        teams = list(islice(self._enumerate(), MOST_ENUMERATED + 1))
        if not teams:
            raise InputError(
                f"{models} model(s) with a cap of {self.cap} cannot fill {self.budget} seats. "
                "Lower the budget or raise the cap."
                if self.max_price is None
                else f"The cheapest model costs {self._prices.min():g}, over the limit of {self.max_price:g}."
            )
        self.exhaustive_ = len(teams) <= MOST_ENUMERATED
        self._teams = np.array([np.bincount(team, minlength=models) for team in teams], dtype=float)
        self.teams_ = len(teams) if self.exhaustive_ else self._count()
        best = self._best(self._forecasts, self._outcomes)
        assert best is not None
        self.team_, self.score_ = best[0].astype(int), best[1]
        return self

    def predict(self, forecasts: ArrayLike) -> Floats:
        return pool(np.asarray(forecasts, dtype=float), self.team_.astype(float))

    def replaceability(self) -> Floats:
        """Points lost by the best team without each model. NaN if no team can do without it."""
        gaps = np.zeros(len(self.team_))
        for model in np.flatnonzero(self.team_):
            rival = self._best(self._forecasts, self._outcomes, without=int(model))
            gaps[model] = np.nan if rival is None else max(self.score_ - rival[1], 0)
        return gaps

    def cross_validate(self, folds: int = 10, seed: int = 0) -> Floats:
        """Each question's score under the team chosen without it, which `score_` flatters."""
        fold = np.random.default_rng(seed).permutation(len(self._outcomes)) % folds
        if not fold.any():
            raise InputError("Cross-validation needs at least two resolved questions and two folds.")
        scores = np.zeros(len(fold))
        for held in (fold == at for at in np.unique(fold)):
            best = self._best(self._forecasts[~held], self._outcomes[~held])
            assert best is not None
            scores[held] = baseline_score(pool(self._forecasts[held], best[0]), self._outcomes[held])
        return scores

    def _enumerate(self) -> Iterator[list[int]]:
        """Every allowed team as a list of seats. Cheap models come first, which cuts dead ends at once."""
        order, prices = np.argsort(self._prices, kind="stable").tolist(), self._prices.tolist()
        exact = self.max_price is None

        def extend(team: list[int], start: int, money: float) -> Iterator[list[int]]:
            free = self.budget - len(team)
            if team and not (exact and free):
                yield team
            for at in range(start, len(order) if free else 0):
                price = prices[order[at]]
                if price > money:
                    return
                fewest = max(free - self.cap * (len(order) - at - 1), 1) if exact else 1
                for seats in range(fewest, min(self.cap, free) + 1):
                    if seats * price <= money:
                        yield from extend(team + [order[at]] * seats, at + 1, money - seats * price)

        return extend([], 0, (self.max_price or 0) * SLACK)

    def _count(self) -> int | None:
        if self.max_price is not None:
            return None
        ways = [1] + [0] * self.budget
        for _ in self._prices:
            ways = [sum(ways[max(seats - self.cap, 0) : seats + 1]) for seats in range(self.budget + 1)]
        return ways[-1]

    def _best(
        self, forecasts: Floats, outcomes: Floats, without: int | None = None
    ) -> tuple[Floats, float] | None:
        caps = np.where(np.arange(len(self._prices)) == without, 0, self.cap)

        def pick(teams: Floats) -> tuple[Floats, float] | None:
            cost = teams @ self._prices
            allowed = ((teams >= 0) & (teams <= caps)).all(1) & (cost <= (self.max_price or 0) * SLACK)
            allowed &= (teams.sum(1) >= 1) & (teams.sum(1) <= self.budget)
            if not allowed.any():
                return None
            scores = team_scores(forecasts, outcomes, teams[allowed])
            at = np.lexsort((cost[allowed], -scores.round(9)))[0]
            return teams[allowed][at], float(scores[at])

        if self.exhaustive_:
            return pick(self._teams)
        seat = np.eye(len(caps))

        def climb(team: Floats) -> Floats:
            path = [team]
            while grown := pick(path[-1] + seat):
                path.append(grown[0])
            best = pick(np.array(path if self.max_price is not None else path[-1:]))
            while best:
                moves = [best[0] - seat[model] + seat for model in np.flatnonzero(best[0])]
                if self.max_price is not None:
                    moves += [best[0] + seat, best[0] - seat]
                moved = pick(np.vstack(moves))
                if not moved or moved[1] <= best[1] + 1e-9:
                    return best[0]
                best = moved
            return team

        ranked = seat[np.argsort(-team_scores(forecasts, outcomes, seat), kind="stable")]
        starts = islice((team for team in ranked if pick(team[None])), STARTS)
        found = [
            team for team in map(climb, starts) if self.max_price is not None or team.sum() == self.budget
        ]
        return pick(np.array(found)) if found else None


def _checked(forecasts: ArrayLike, outcomes: ArrayLike) -> tuple[Floats, Floats]:
    table, truth = np.asarray(forecasts, dtype=float), np.asarray(outcomes, dtype=float)
    if table.ndim != 2 or not table.size or truth.shape != table.shape[:1]:
        raise InputError("Forecasts need a row per question and a column per model, with an outcome per row.")
    if table.shape[1] > MOST_MODELS:
        raise InputError(
            f"There are {table.shape[1]} models, and a crowd is chosen from at most {MOST_MODELS}."
        )
    if ((table < 0) | (table > 1)).any() or not ((truth >= 0) & (truth <= 1)).all():
        raise InputError("Forecasts and outcomes must lie between 0 and 1.")
    return table, truth
