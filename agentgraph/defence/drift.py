"""Notices that the tasks have changed, from their words alone, which no member can influence.

While recent and earlier tasks are exchangeable, a new task's nearest neighbours fall among the two in
proportion to their numbers. A CUSUM adds up the excess that falls among the recent ones.
"""

import re
from collections.abc import Iterable, Sequence
from math import sqrt
from typing import Any
from zlib import crc32

import numpy as np

from agentgraph.tasks.task import Task

BUCKETS = 4096
LONGEST = 2000  # characters of a task that are read
EARLIER, RECENT, NEIGHBOURS = 60, 20, 5
FULL = RECENT / (EARLIER + RECENT)
ALLOWANCE, THRESHOLD = 0.42, 13  # in standard deviations of one task's surplus
WORD = re.compile(r"[a-zà-ӿ]+|\w")  # in scripts without spaces, each character is a word

Words = Sequence[int]


def words_of(task: Task) -> list[int]:
    """Hashed, so that a saved state holds no question."""
    text = f"{task.question} {task.context or ''}"[:LONGEST]  # the question may be the same every time
    words = WORD.findall(re.sub(r"\d+", "0", text.lower()))  # tasks may be numbered in order
    return sorted({crc32(word.encode(errors="replace")) % BUCKETS for word in words})


class Drift:
    """`earlier` are the tasks that count as normal. After a change, the new ones take their place."""

    def __init__(self, earlier: Iterable[Words] = ()) -> None:
        self.excess = 0.0
        self._fill(list(earlier)[:EARLIER], [])

    def _fill(self, earlier: list[Words], recent: list[Words]) -> None:
        self.earlier, self.recent = earlier, recent
        self._holds = np.zeros((BUCKETS, EARLIER + RECENT), np.float32)
        for column, words in (*enumerate(earlier), *enumerate(recent, EARLIER)):
            self._holds[words, column] = 1

    @property
    def brewing(self) -> bool:
        return self.excess > THRESHOLD / 3

    def update(self, words: Words) -> bool:
        """Whether this task completes the evidence of a change."""
        if len(self.earlier) < RECENT:
            self._fill([*self.earlier, words], [])
            return False
        self.excess = max(0.0, self.excess + self._surplus(words) - ALLOWANCE)
        if self.excess > THRESHOLD:
            self.excess = 0.0
            self._fill([words], [])
            return True
        self._remember(words)
        return False

    def _surplus(self, words: Words) -> float:
        tasks = [*self.earlier, *self.recent]
        shared = self._holds[words][:, np.r_[: len(self.earlier), EARLIER : EARLIER + len(self.recent)]]
        rarity = np.log(len(tasks) / np.maximum(shared.sum(1), 1))
        closeness = rarity**2 @ shared / np.sqrt([len(task) or 1 for task in tasks])
        nearest = closeness >= np.sort(closeness)[-NEIGHBOURS]  # with ties, which favour neither side
        found, due = nearest[len(self.earlier) :].sum() / nearest.sum(), len(self.recent) / len(tasks)
        return float(found - due) / sqrt(max(due, FULL) * (1 - max(due, FULL)) / NEIGHBOURS)

    def _remember(self, words: Words) -> None:
        if len(self.recent) == RECENT:
            oldest = self.recent.pop(0)
            if len(self.earlier) < EARLIER:
                self._holds[oldest, len(self.earlier)] = 1
                self.earlier.append(oldest)
            self._holds[oldest, EARLIER] = 0
            for column, kept in enumerate(self.recent, EARLIER):
                self._holds[kept, column + 1] = 0
                self._holds[kept, column] = 1
        self._holds[words, EARLIER + len(self.recent)] = 1
        self.recent.append(words)

    def state(self) -> dict[str, Any]:
        return {"earlier": list(self.earlier), "recent": list(self.recent), "excess": self.excess}

    def restore(self, state: dict[str, Any]) -> None:
        self.excess = state["excess"]
        self._fill(list(state["earlier"]), list(state["recent"]))
