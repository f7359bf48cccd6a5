"""Fits DFPE or stack to labelled tasks, embedding what DFPE needs. Nodes and tables share it."""

from collections.abc import Sequence
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import NDArray

from agentgraph.ensemble.arrays import Answers, Flags, thinned
from agentgraph.ensemble.dfpe import DFPE
from agentgraph.ensemble.stack import Stack
from agentgraph.ensemble.subjects import MOST_QUESTIONS, PseudoSubjects
from agentgraph.ensemble.voting import Vote
from agentgraph.llm.embeddings import DEFAULT_MODEL, embed
from agentgraph.tasks.task import Task
from agentgraph.team.combiners.settings import DfpeSettings, StackSettings


def subjects_of(
    tasks: Sequence[Task], topics: PseudoSubjects | None, settings: DfpeSettings | StackSettings | None
) -> list[str | None]:
    if topics is None or not isinstance(settings, DfpeSettings):
        return [task.subject for task in tasks]
    return list(topics.predict(_embed([task.question for task in tasks], settings)))


def fit_vote(
    settings: DfpeSettings | StackSettings,
    tasks: Sequence[Task],
    answers: Answers,
    asked: Flags,
    texts: Answers | None,
    seed: int = 0,
) -> tuple[Vote, PseudoSubjects | None]:
    """The fitted vote, and the pseudo-subjects that it is keyed by, if any."""
    gold = [task.answer for task in tasks]
    if isinstance(settings, StackSettings):
        return Stack(settings.max_models, seed=seed).fit(
            answers, gold, [task.subject for task in tasks], asked=asked
        ), None
    topics = _topics(tasks, settings) if settings.pseudo_subjects else None
    subjects = subjects_of(tasks, topics, settings)
    vote = DFPE(
        settings.preset, quantile=settings.quantile, eps=settings.eps, gamma=settings.gamma, seed=seed
    )
    embeddings = None
    if texts is not None and settings.fingerprint_tasks:
        embed_rows = partial(_embed_replies, np.asarray(texts, dtype=object), settings)
        embeddings = vote.sample_replies(embed_rows, subjects, settings.fingerprint_tasks)
    return vote.fit(answers, gold, subjects, embeddings=embeddings, asked=asked), topics


def _embed_replies(texts: NDArray[Any], settings: DfpeSettings, rows: list[int]) -> NDArray[np.float32]:
    """(rows, models, dimensions), with zeros where there is no reply."""
    replies = texts[rows]
    vectors = _embed([reply or "" for reply in replies.ravel()], settings).reshape(*replies.shape, -1)
    return vectors * replies.astype(bool)[..., None]


def _embed(texts: Sequence[str], settings: DfpeSettings) -> NDArray[np.float32]:
    return embed(texts, settings.embedding or DEFAULT_MODEL)


def _topics(tasks: Sequence[Task], settings: DfpeSettings) -> PseudoSubjects | None:
    topics = PseudoSubjects()
    if any(task.subject for task in tasks) or len(tasks) < 2 * topics.min_size:
        return None
    sample = thinned(tasks, MOST_QUESTIONS)
    return topics if topics.fit(_embed([task.question for task in sample], settings)).topics_.size else None
