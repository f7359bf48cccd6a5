"""Fits DFPE or stack to labelled tasks, embedding what DFPE needs. Nodes and tables share it."""

from collections.abc import Sequence

import numpy as np

from agentgraph.ensemble.arrays import Answers, Flags
from agentgraph.ensemble.dfpe import DFPE, fingerprint_rows
from agentgraph.ensemble.stack import Stack
from agentgraph.ensemble.subjects import MOST_QUESTIONS, PseudoSubjects
from agentgraph.ensemble.voting import Vote
from agentgraph.llm.embeddings import embed
from agentgraph.tasks.task import Task
from agentgraph.team.combiners.settings import DfpeSettings, StackSettings


def subjects_of(tasks: Sequence[Task], topics: PseudoSubjects | None) -> list[str | None]:
    if topics is None:
        return [task.subject for task in tasks]
    return list(topics.predict(embed([task.question for task in tasks]))) if tasks else []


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
            answers, gold, subjects_of(tasks, None), asked=asked
        ), None
    topics = _topics(tasks) if settings.pseudo_subjects else None
    subjects = subjects_of(tasks, topics)
    embeddings = None
    if texts is not None and (rows := fingerprint_rows(subjects, len(tasks), settings.fingerprint_tasks)):
        replies = np.asarray(texts, dtype=object)[rows]
        if (written := replies.astype(bool)).any():
            vectors = embed(replies[written].tolist())
            table = np.zeros((*replies.shape, vectors.shape[1]), dtype=vectors.dtype)
            table[written] = vectors
            embeddings = dict(zip(rows, table, strict=True))
    vote = DFPE(
        settings.preset, quantile=settings.quantile, eps=settings.eps, gamma=settings.gamma, seed=seed
    )
    return vote.fit(answers, gold, subjects, embeddings=embeddings, asked=asked), topics


def _topics(tasks: Sequence[Task]) -> PseudoSubjects | None:
    topics = PseudoSubjects()
    if any(task.subject for task in tasks) or len(tasks) < 2 * topics.min_size:
        return None
    sample = tasks[:: len(tasks) // MOST_QUESTIONS + 1]
    return topics if topics.fit(embed([task.question for task in sample])).topics_.size else None
