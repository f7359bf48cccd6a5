"""Fits a vote on the tasks that have an answer, and predicts the rest."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from agentgraph.ensemble.voting import Vote
from agentgraph.errors import InputError
from agentgraph.tables.responses import Responses
from agentgraph.tasks.task import Task
from agentgraph.team.combiners.fitting import fit_vote, subjects_of
from agentgraph.team.combiners.settings import DfpeSettings, StackSettings


@dataclass(frozen=True)
class EnsembleReport:
    method: str
    fitted: int
    predicted: int
    unanswered: int
    models_per_task: float  # how many have a weight, and so would have to be called
    weights: dict[str, float]
    subjects: dict[str, dict[str, float]]


def combine(
    tasks: Sequence[Task], responses: Responses, settings: DfpeSettings | StackSettings | None, seed: int = 0
) -> tuple[dict[str, str | None], EnsembleReport]:
    """The answer to each unlabelled task by id, in order. With no settings it is a plain vote."""
    if any(task.kind == "probability" for task in tasks):
        raise InputError("These answers are probabilities, which are averaged, not voted on. Use `crowd`.")
    labelled = np.array([task.answer is not None for task in tasks])
    if labelled.all():
        raise InputError("Every task has an answer, so none is left to predict. Empty the answer of some.")
    train, rest = np.flatnonzero(labelled & responses.asked.any(1)), [t for t in tasks if t.answer is None]
    vote, topics = Vote(seed), None
    if settings is not None:
        if not train.size:
            raise InputError(
                f"{settings.kind} needs tasks that have an answer and responses. Use --method vote."
            )
        texts = None if responses.texts is None else responses.texts[train]
        fitting = [tasks[row] for row in train.tolist()]
        vote, topics = fit_vote(
            settings, fitting, responses.answers[train], responses.asked[train], texts, seed
        )

    subjects, ids, answers = (
        subjects_of(rest, topics, settings),
        [task.id for task in rest],
        responses.answers[~labelled],
    )
    predictions = vote.predict(answers, subjects, ids)
    models = responses.models
    overall = vote.weights(None, (1, len(models)))[0]
    return dict(zip(ids, predictions, strict=True)), EnsembleReport(
        method=settings.kind if settings else "vote",
        fitted=len(train) if settings else 0,
        predicted=len(rest),
        unanswered=predictions.count(None),
        models_per_task=float((vote.weights(subjects, (len(rest), len(models))) > 0).sum(1).mean()),
        weights=dict(zip(models, overall.tolist(), strict=True)),
        subjects={
            name: dict(zip(models, w.tolist(), strict=True)) for name, w in vote.subject_weights_.items()
        },
    )
