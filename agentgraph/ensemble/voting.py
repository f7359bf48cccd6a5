"""Weighted votes over a table of answers, with one set of weights per subject."""

from collections.abc import Hashable, Sequence
from typing import Any, Self

import numpy as np

from agentgraph.ensemble.arrays import Answers, Flags, Floats, Ints, missing
from agentgraph.errors import InputError
from agentgraph.seeds import derive

Subjects = Sequence[str | None] | None
TIED = 1 - 1e-9  # equal totals stay equal whatever order they were summed in


class Ballots:
    """A table of answers as flat arrays. A candidate is one distinct answer to one task.

    `task`, `model` and `candidate` have an entry per vote cast; `owner` gives each candidate's task.
    """

    def __init__(self, answers: Answers) -> None:
        table = np.asarray(answers, dtype=object)
        if table.ndim != 2 or not table.shape[1]:
            raise InputError("The answers must be a table: a row per task and a column per model.")
        self.tasks, self.models = table.shape
        cells = table.ravel().tolist()
        self.values: list[Any] = [value for value in dict.fromkeys(cells) if not missing(value)]
        self._code = {value: code for code, value in enumerate(self.values)}
        self.codes = self._encode(cells).reshape(table.shape)
        self.task, self.model = np.nonzero(self.codes >= 0)
        size = len(self.values) or 1
        pairs, self.candidate = np.unique(self.task * size + self.codes[self.codes >= 0], return_inverse=True)
        self.owner, self.value = np.divmod(pairs, size)

    def _encode(self, values: Sequence[Hashable]) -> Ints:
        return np.array([self._code.get(value, -1) for value in values], dtype=np.intp)

    def right(self, gold: Sequence[Hashable]) -> Flags:
        """(tasks, models): who gave the gold answer."""
        if len(gold) != self.tasks:
            raise InputError(f"There are {self.tasks} rows of answers but {len(gold)} gold answers.")
        return (self.codes == self._encode(list(gold))[:, None]) & (self.codes >= 0)

    def support(self, weights: Floats) -> Floats:
        """Each candidate's total, given a weight per vote."""
        return np.bincount(self.candidate, weights, len(self.owner)).astype(float)

    def highest(self, support: Floats) -> Floats:
        """For each candidate, the highest support on its task."""
        top = np.full(self.tasks, -np.inf)
        np.maximum.at(top, self.owner, support)
        return top[self.owner]

    def leaders(self, weights: Floats) -> list[list[Any]]:
        """Each task's best-supported answers under (tasks, models) weights. Empty if none has support."""
        support = self.support(weights[self.task, self.model])
        leading = (support >= self.highest(support) * TIED) & (support > 0)
        tied: list[list[Any]] = [[] for _ in range(self.tasks)]
        for task, value in zip(self.owner[leading].tolist(), self.value[leading].tolist(), strict=True):
            tied[task].append(self.values[value])
        return tied


def heaviest(answers: Sequence[Any], weights: Sequence[float]) -> list[Any]:
    """`Ballots.leaders` for one task, without the cost of building arrays."""
    support: dict[Hashable, float] = {}
    for answer, weight in zip(answers, weights, strict=True):
        if answer is not None and weight:
            support[answer] = support.get(answer, 0.0) + weight
    return [answer for answer, total in support.items() if total >= max(support.values()) * TIED]


def draw(tied: Sequence[Any], seed: int, key: str | int) -> Any:
    """One of the tied answers, by seed: neither the order of models nor the alphabet is favoured."""
    if len(tied) < 2:
        return tied[0] if tied else None
    return min(tied, key=lambda answer: derive(seed, key, str(answer)))


def group(subjects: Subjects, tasks: int) -> tuple[list[str], Ints]:
    """The subjects' names, and each task's index into them: −1 for a task with no subject."""
    if subjects is None:
        return [], np.full(tasks, -1)
    if len(subjects) != tasks:
        raise InputError(f"There are {tasks} rows of answers but {len(subjects)} subjects.")
    names = sorted({subject for subject in subjects if subject is not None and not missing(subject)})
    index: dict[str | None, int] = {name: at for at, name in enumerate(names)}
    return names, np.array([index.get(subject, -1) for subject in subjects], dtype=np.intp)


class Vote:
    """One model, one vote. Subclasses learn `weights_`, and `subject_weights_` for the subjects seen."""

    def __init__(self, seed: int = 0) -> None:
        self.seed = seed
        self.weights_: Floats | None = None
        self.subject_weights_: dict[str, Floats] = {}

    def fit(self, answers: Answers, gold: Sequence[Hashable], subjects: Subjects = None) -> Self:
        self.weights_ = np.ones(np.shape(answers)[1])
        return self

    def weights(self, subjects: Subjects, shape: tuple[int, int]) -> Floats:
        """(tasks, models). A model whose weight on a task is 0 need not be called for it."""
        if self.weights_ is None:
            return np.ones(shape)
        if len(self.weights_) != shape[1]:
            raise InputError(f"The vote was fitted on {len(self.weights_)} models, not {shape[1]}.")
        names, index = group(subjects, shape[0])
        return np.array([*(self.subject_weights_.get(name, self.weights_) for name in names), self.weights_])[
            index
        ]

    def predict(
        self, answers: Answers, subjects: Subjects = None, ids: Sequence[str] | None = None
    ) -> list[Any]:
        """An answer per task, or None. With `ids`, a tie falls the same way wherever its task stands."""
        tied = self._leaders(answers, subjects)
        keys: Sequence[str | int] = range(len(tied)) if ids is None else ids
        return [draw(leaders, self.seed, key) for leaders, key in zip(tied, keys, strict=True)]

    def credit(self, answers: Answers, gold: Sequence[Hashable], subjects: Subjects = None) -> Floats:
        """1 or 0 per task, with tied answers sharing the credit."""
        tied = self._leaders(answers, subjects)
        return np.array([(right in best) / (len(best) or 1) for best, right in zip(tied, gold, strict=True)])

    def score(self, answers: Answers, gold: Sequence[Hashable], subjects: Subjects = None) -> float:
        return float(self.credit(answers, gold, subjects).mean())

    def _leaders(self, answers: Answers, subjects: Subjects) -> list[list[Any]]:
        ballots = Ballots(answers)
        return ballots.leaders(self.weights(subjects, (ballots.tasks, ballots.models)))


def filled_accuracy(right: Flags, asked: Flags | None) -> Floats:
    """(tasks, models): 1 or 0, and a model's usual accuracy on the tasks that it was not asked.

    The usual accuracy leans on the pool's, so one lucky answer does not make a model the best.
    """
    if asked is None:
        return right.astype(float)
    pool = right.sum() / max(asked.sum(), 1)
    return np.where(asked, right, (right.sum(0) + 4 * pool) / (asked.sum(0) + 4))
