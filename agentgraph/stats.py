"""Intervals and paired tests for scores from 0 to 1.

The task is the unit of sampling. Scores come as [tasks] or [tasks, repeats], and repeats of a task
(other seats, other seeds) are averaged first, so they never pass for more tasks. NaN marks a score
that is missing, such as that of a failed call.
"""

from collections.abc import Sequence
from math import sqrt
from statistics import NormalDist

import numpy as np
from numpy.typing import ArrayLike
from pydantic import BaseModel

ALPHA = 0.05
POWER = 0.8
_NORMAL = NormalDist()
_Z = _NORMAL.inv_cdf(1 - ALPHA / 2)


class Estimate(BaseModel):
    """A value and its 95% interval."""

    value: float
    low: float
    high: float


class Difference(Estimate):
    """A mean difference over `n` paired tasks. `p` is two-sided, and the interval is never corrected."""

    n: int
    p: float
    detectable: float  # the smallest true difference that these tasks would show four times in five

    @property
    def clear(self) -> bool:
        return self.p < ALPHA


def by_task(scores: ArrayLike) -> np.ndarray:
    """One score for each task, NaN where it has none."""
    table = np.asarray(scores, dtype=float)
    if table.ndim == 1:
        return table
    with np.errstate(invalid="ignore"):
        return np.asarray(np.nansum(table, axis=1) / np.sum(~np.isnan(table), axis=1))


def interval(scores: ArrayLike) -> Estimate:
    """The mean with Wilson's interval, extended to graded scores.

    It holds every true mean m + d for which n·d² ≤ z²·V(d). Here V(d) = s² + d·m₃/s² − d² is the variance
    at that mean of the two-valued score that has the sample's first three moments. For right-or-wrong
    scores this is Wilson's interval exactly, and for others it follows their skew.
    """
    values = by_task(scores)
    values = values[~np.isnan(values)]
    if not len(values):
        return Estimate(value=0, low=0, high=1)
    mean, variance, pull = float(values.mean()), float(values.var()), _Z**2 / len(values)
    lean = pull / 2 * float(np.mean((values - mean) ** 3)) / variance if variance else 0
    reach = sqrt(lean**2 + (1 + pull) * pull * variance)
    # However alike the scores are, so few tasks could have missed a rare 0 or 1.
    down, up = min(lean - reach, -pull * mean), max(lean + reach, pull * (1 - mean))
    return Estimate(value=mean, low=max(mean + down / (1 + pull), 0), high=min(mean + up / (1 + pull), 1))


def paired(first: ArrayLike, second: ArrayLike) -> Difference:
    """First minus second, on the tasks where both have a score.

    The interval is Agresti and Min's (2005): two imagined tasks, one of them a tie and the other half a
    win and half a loss. The test is McNemar's with the same padding. Both extend to graded scores by
    letting a win be the largest difference seen.
    """
    gaps = by_task(first) - by_task(second)
    gaps = gaps[~np.isnan(gaps)]
    gaps[np.abs(gaps) < 1e-9] = 0  # averages of equal scores can differ by rounding
    if not (n := len(gaps)):
        return Difference(value=0, low=-1, high=1, n=0, p=1, detectable=1)
    total, squares = float(gaps.sum()), float(gaps @ gaps + (np.abs(gaps).max() or 1) ** 2)
    centre, error = total / (n + 2), sqrt(squares - total**2 / (n + 2)) / (n + 2)
    return Difference(
        value=total / n,
        low=max(centre - _Z * error, -1),
        high=min(centre + _Z * error, 1),
        n=n,
        p=2 * _NORMAL.cdf(-abs(total) / sqrt(squares)),
        detectable=_detectable(sqrt(squares) / n),
    )


def detectable_unpaired(scores: ArrayLike) -> float:
    """The smallest detectable difference from a rival whose errors are unrelated to these."""
    estimate = interval(scores)
    return _detectable(sqrt(2) * (estimate.high - estimate.low) / (2 * _Z))


def _detectable(standard_error: float) -> float:
    """The smallest difference that a test at the 5% level finds with 80% power."""
    return min((_Z + _NORMAL.inv_cdf(POWER)) * standard_error, 1)


def holm(p_values: Sequence[float]) -> list[float]:
    """Holm's adjusted p-values, which hold the chance of any false finding to the level chosen."""
    order = np.argsort(p_values)
    adjusted = np.empty(len(order))
    adjusted[order] = np.maximum.accumulate(np.take(p_values, order) * np.arange(len(order), 0, -1))
    return [min(float(p), 1.0) for p in adjusted]


def correct(family: Sequence[Difference]) -> None:
    """Replaces each `p` by its Holm adjustment within this family of comparisons."""
    for difference, p in zip(family, holm([difference.p for difference in family]), strict=True):
        difference.p = p
