"""A learned weighted vote: a conditional logit over the answers given.

    P(a | task in subject s) ∝ exp Σ_{models m that answer a} (w_m + u_sm)

Fitting the weights jointly discounts models that repeat each other's mistakes, which weights made from
each model's accuracy cannot do. Gaussian priors pull u towards 0 and w towards a value set by the
model's accuracy, so a few labels give a cautious accuracy-weighted vote.
"""

from collections.abc import Hashable, Sequence
from typing import Self

import numpy as np

from agentgraph.ensemble.arrays import NEGLIGIBLE, Answers, Flags, Floats, Ints
from agentgraph.ensemble.voting import Ballots, Subjects, Vote, filled_accuracy, group
from agentgraph.errors import InputError

SPREAD = 0.25  # prior standard deviation of w
SUBJECT_SPREAD = 0.25  # and of u
SLOPE_SPREAD = 1.0  # and of the line through w against log-odds of accuracy


class Stack(Vote):
    """Weights are never negative. `max_models` keeps only that many models, refitting as it drops them."""

    def __init__(self, max_models: int | None = None, *, seed: int = 0) -> None:
        super().__init__(seed)
        if max_models is not None and max_models < 1:
            raise InputError(f"max_models must be at least 1, not {max_models}.")
        self.max_models = max_models

    def fit(
        self,
        answers: Answers,
        gold: Sequence[Hashable],
        subjects: Subjects = None,
        *,
        asked: Flags | None = None,
    ) -> Self:
        """`asked` (tasks, models) tells an abstention from a task that the model never saw."""
        ballots = Ballots(answers)
        right = ballots.right(gold)
        names, index = group(subjects, ballots.tasks)
        accuracy = (filled_accuracy(right, asked).sum(0) + 1) / (ballots.tasks + 2)
        skill = np.log(accuracy / (1 - accuracy))
        kept = np.ones(ballots.models, dtype=bool)
        while True:
            weights = _most_probable(ballots, right, index, skill - skill.mean(), kept)
            excess = kept.sum() - (self.max_models or ballots.models)
            if excess <= 0:
                break
            kept[np.argsort(np.where(kept, weights[-1], np.inf))[: -(-excess // 2)]] = False
        weights[weights < NEGLIGIBLE * weights.max(1, keepdims=True).clip(0)] = 0
        weights[~weights.any(1)] = kept  # nobody has earned a weight: a plain vote
        self.weights_, self.subject_weights_ = weights[-1], dict(zip(names, weights, strict=False))
        return self


def _most_probable(ballots: Ballots, right: Flags, subject: Ints, skill: Floats, kept: Flags) -> Floats:
    """(subjects + 1, models) weights. The last row is w alone."""
    from scipy.optimize import minimize

    models, rows = ballots.models, subject.max() + 2
    cell = subject[ballots.task] % rows * models + ballots.model
    is_gold = ballots.support(right[ballots.task, ballots.model].astype(float)) > 0
    winnable = right.sum(1)[ballots.owner] > 0  # no weights can mend a task that every model missed
    trend = np.stack([np.ones(models), skill])
    line = np.array([1.0, 1.0]) / np.sqrt(models)
    spread = np.append(np.full(rows - 1, SUBJECT_SPREAD), SPREAD)[:, None]
    precision = np.linalg.inv(SPREAD**2 * np.eye(models) + SLOPE_SPREAD**2 * trend.T @ trend / models)

    def total(terms: Floats) -> Floats:
        return np.vstack([terms[:-1] + terms[-1], terms[-1]]) * kept

    def loss(flat: Floats) -> tuple[float, Floats]:
        terms = flat.reshape(rows, models) * spread
        support = ballots.support(total(terms).ravel()[cell])
        support -= ballots.highest(support)
        log_p = support - np.log(np.bincount(ballots.owner, np.exp(support))[ballots.owner])
        excess = (np.exp(log_p) - is_gold) * winnable
        slope = np.bincount(cell, excess[ballots.candidate], rows * models).reshape(rows, models) * kept
        slope[-1] = slope.sum(0)
        terms[-1] -= line @ trend
        pull = np.vstack([terms[:-1] / SUBJECT_SPREAD**2, precision @ terms[-1]])
        return (pull * terms).sum() / 2 - log_p[is_gold].sum(), ((slope + pull) * spread).ravel()

    bounds = [(None, None)] * (rows - 1) * models + [(0, None)] * models
    best = minimize(loss, np.zeros(rows * models), jac=True, method="L-BFGS-B", bounds=bounds)
    return total(best.x.reshape(rows, models) * spread)
