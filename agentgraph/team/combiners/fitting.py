"""Fits DFPE or stack to labelled tasks, embedding what DFPE needs. Nodes and tables share it."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from agentgraph.ensemble.arrays import Answers, Flags
from agentgraph.ensemble.dfpe import DFPE, fingerprint_rows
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
    embeddings = None
    if texts is not None and (rows := fingerprint_rows(subjects, len(tasks), settings.fingerprint_tasks)):
        replies = np.asarray(texts, dtype=object)[rows]
        if (written := replies.astype(bool)).any():
            vectors = _embed(replies[written].tolist(), settings)
            table = np.zeros((*replies.shape, vectors.shape[1]), dtype=vectors.dtype)
            table[written] = vectors
            embeddings = dict(zip(rows, table, strict=True))
    vote = DFPE(
        settings.preset, quantile=settings.quantile, eps=settings.eps, gamma=settings.gamma, seed=seed
    )
    return vote.fit(answers, gold, subjects, embeddings=embeddings, asked=asked), topics


def _embed(texts: Sequence[str], settings: DfpeSettings) -> NDArray[np.float32]:
    return embed(texts, settings.embedding or DEFAULT_MODEL)


def _topics(tasks: Sequence[Task], settings: DfpeSettings) -> PseudoSubjects | None:
    topics = PseudoSubjects()
    if any(task.subject for task in tasks) or len(tasks) < 2 * topics.min_size:
        return None
    sample = tasks[:: len(tasks) // MOST_QUESTIONS + 1]
    return topics if topics.fit(_embed([task.question for task in sample], settings)).topics_.size else None
