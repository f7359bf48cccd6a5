"""Pooling and scoring yes/no forecasts, after "Diversity is the Strength of the AI Crowd".

`forecasts` is (questions, models): each model's mean probability, or NaN where it gave none.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from agentgraph.ensemble.arrays import Flags, Floats

CLIP = 0.05
COIN = 1e-300  # the weight of a forecast of 0.5, which counts only where there is no other
BLOCK = 100_000  # pooled forecasts at a time, which stay in the processor's cache


def pool(forecasts: Floats, weights: Floats, clip: float = CLIP) -> Floats:
    """The clipped weighted mean: (questions,), or (teams, questions) for (teams, models) weights.

    A missing forecast's weight goes to the others. Where the whole team is silent the result is 0.5.
    """
    return _pooler(forecasts, clip)(weights)


def _pooler(forecasts: Floats, clip: float = CLIP) -> Callable[[Floats], Floats]:
    """`pool`, made ready for many blocks of teams."""
    said, heard = np.nan_to_num(forecasts).T.copy(), (1.0 - np.isnan(forecasts)).T.copy()
    return lambda weights: ((weights @ said + COIN / 2) / (weights @ heard + COIN)).clip(clip, 1 - clip)


def regulars(forecasts: Floats) -> Flags:
    """Models with at least half as many forecasts as the busiest. Others would hold seats that do nothing."""
    counts = (~np.isnan(forecasts)).sum(0)
    return np.asarray(2 * counts >= counts.max())


def baseline_score(probability: Floats, outcomes: Floats) -> Floats:
    """100·(1 + log₂ p(outcome)) per question: 0 for a coin, 100 for perfect foresight."""
    return 100 * (1 + outcomes * np.log2(probability) + (1 - outcomes) * np.log2(1 - probability))


def team_scores(forecasts: Floats, outcomes: Floats, weights: Floats) -> Floats:
    """The mean baseline score of each row of (teams, models) weights, in bounded memory."""
    # Turned into forecasts of what happened, they need one logarithm a question and not two.
    yes, no = outcomes > 0, outcomes < 1
    pooled = _pooler(np.vstack([forecasts[yes], 1 - forecasts[no]]))
    shares = np.concatenate([outcomes[yes], 1 - outcomes[no]]) / len(outcomes)
    blocks = np.array_split(weights, len(weights) * len(outcomes) // BLOCK + 1)
    return 100 * (1 + np.concatenate([np.log2(pooled(block)) @ shares for block in blocks]))


def divergence(forecasts: Floats) -> Floats:
    """(models, models): the mean Jensen–Shannon divergence, in bits, over the questions both forecast."""
    own = _entropy(forecasts)
    matrix = np.full((forecasts.shape[1],) * 2, np.nan)
    for model, row in enumerate(matrix):
        each = _entropy((forecasts[:, [model]] + forecasts) / 2) - (own[:, [model]] + own) / 2
        shared = (~np.isnan(each)).sum(0)
        np.divide(np.nansum(each, 0), shared, out=row, where=shared > 0)
    return matrix.clip(0)


def simplex(forecasts: Floats, outcomes: Floats, steps: int = 20) -> tuple[Floats, Floats]:
    """For three models: every mix in multiples of 1/steps, (mixes, 3), and each one's score."""
    mixes = np.array([(a, b, steps - a - b) for a in range(steps + 1) for b in range(steps + 1 - a)]) / steps
    return mixes, team_scores(forecasts, outcomes, mixes)


class Ambiguity(NamedTuple):
    """Krogh and Vedelsby's identity for the unclipped mean: error = member_error − diversity."""

    error: float
    member_error: float
    diversity: float


def ambiguity(forecasts: Floats, outcomes: Floats, weights: Floats) -> Ambiguity:
    """Mean squared errors. A missing forecast is treated as in `pool`."""
    mean = pool(forecasts, weights, clip=0)[:, None]
    heard = weights * ~np.isnan(forecasts)
    heard[~heard.any(1)] = weights
    members, share = np.where(np.isnan(forecasts), mean, forecasts), heard / heard.sum(1, keepdims=True)
    truth = outcomes[:, None]
    gaps = (mean - truth, members - truth, members - mean)
    return Ambiguity(*(float((share * gap**2).sum(1).mean()) for gap in gaps))


def _entropy(p: Floats) -> Floats:
    return -p * np.log2(p.clip(1e-300)) - (1 - p) * np.log2((1 - p).clip(1e-300))
