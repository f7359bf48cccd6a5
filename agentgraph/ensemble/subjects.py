"""Pseudo-subjects for tasks that have none: dense regions of question embeddings (DFPE, section 3.3)."""

from collections.abc import Mapping
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike

from agentgraph.ensemble.arrays import Floats, Ints, thinned

OTHER = "other"
MOST_QUESTIONS = 2000  # clustering is quadratic, so larger sets are thinned
NEIGHBOURS = 4  # DBSCAN's min_samples


class PseudoSubjects:
    """DBSCAN on cosine distance. Outliers and clusters under `min_size` questions are `other`.

    With no `eps`, it takes the radius that spreads the questions most evenly over the groups.
    """

    def __init__(self, eps: float | None = None, min_size: int = 10) -> None:
        self.eps, self.min_size = eps, min_size
        self.radius_ = 0.0
        self.cores_: Floats = np.zeros(0)
        self.topics_: Ints = np.zeros(0, dtype=np.intp)

    def fit(self, embeddings: ArrayLike) -> Self:
        points = _unit(embeddings)
        points = points[thinned(range(len(points)), MOST_QUESTIONS)]
        if len(points) < max(2 * self.min_size, NEIGHBOURS):
            self.cores_, self.topics_ = points[:0], self.topics_[:0]
            return self
        distances = (1 - points @ points.T).clip(0)
        reach = np.partition(distances, NEIGHBOURS - 1)[:, NEIGHBOURS - 1]
        radii = [self.eps] if self.eps else (np.quantile(reach, np.linspace(0.1, 1, 10)) + 1e-6).tolist()
        tried = {radius: self._cluster(distances, radius) for radius in radii}
        self.radius_ = max(radii, key=lambda radius: _entropy(tried[radius]))
        topics = tried[self.radius_]
        core = (reach <= self.radius_) & (topics >= 0)
        self.cores_, self.topics_ = points[core].round(4), topics[core]
        return self

    def predict(self, embeddings: ArrayLike) -> list[str]:
        """The topic of the nearest core question, if that lies within the radius."""
        points = _unit(embeddings)
        if not len(self.cores_):
            return [OTHER] * len(points)
        cores, found = _unit(self.cores_), []
        for block in np.array_split(points, len(points) // 2000 + 1):
            similarity = block @ cores.T
            near = 1 - similarity.max(1) <= self.radius_
            found += np.where(near, self.topics_[similarity.argmax(1)], -1).tolist()
        return [f"topic {topic + 1}" if topic >= 0 else OTHER for topic in found]

    def state(self) -> dict[str, Any]:
        return {"radius": self.radius_, "cores": self.cores_.tolist(), "topics": self.topics_.tolist()}

    @classmethod
    def from_state(cls, state: Mapping[str, Any]) -> Self:
        found = cls()
        found.radius_, found.cores_ = state["radius"], np.array(state["cores"], dtype=float)
        found.topics_ = np.array(state["topics"], dtype=np.intp)
        return found

    def _cluster(self, distances: Floats, radius: float) -> Ints:
        """Topics numbered from 0, largest first, and −1 for the rest."""
        from sklearn.cluster import DBSCAN

        labels = DBSCAN(radius, min_samples=NEIGHBOURS, metric="precomputed").fit_predict(distances)
        sizes = np.bincount(labels[labels >= 0])
        topics = np.full(len(labels), -1)
        for topic, label in enumerate(np.argsort(-sizes, kind="stable")[: (sizes >= self.min_size).sum()]):
            topics[labels == label] = topic
        return topics


def _unit(embeddings: ArrayLike) -> Floats:
    points = np.asarray(embeddings, dtype=float)
    return points / np.linalg.norm(points, axis=1, keepdims=True).clip(1e-12)


def _entropy(topics: Ints) -> float:
    share = np.unique(topics, return_counts=True)[1] / len(topics)
    return float(-share @ np.log(share))
