"""Diverse Fingerprint Ensemble (Cohen et al., "DFPE: A Diverse Fingerprint Ensemble", Algorithm 1)."""

from collections.abc import Callable, Hashable, Sequence
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from agentgraph.ensemble.arrays import Answers, Flags, Floats, Ints, shares, thinned
from agentgraph.ensemble.voting import Ballots, Subjects, Vote, filled_accuracy, group
from agentgraph.errors import InputError, unknown

PRESETS = {"optimal": (0.05, 1e-4, 5.0), "balanced": (0.5, 1e-3, 7.0)}  # quantile, eps, gamma (A.1)
PILOT = 4  # rows per subject that are always embedded
FLOOR = 0.01  # the least distance between two models that never agree


class DFPE(Vote):
    """Per subject: cluster the models by fingerprint, drop those below an accuracy quantile, keep each
    cluster's most accurate, and weigh it by exp(gamma · accuracy). The other arguments override the preset.
    """

    def __init__(
        self,
        preset: str = "optimal",
        *,
        quantile: float | None = None,
        eps: float | None = None,
        gamma: float | None = None,
        seed: int = 0,
    ) -> None:
        super().__init__(seed)
        if preset not in PRESETS:
            raise unknown("DFPE preset", preset, PRESETS)
        self.quantile = PRESETS[preset][0] if quantile is None else quantile
        self.eps = PRESETS[preset][1] if eps is None else eps
        self.gamma = PRESETS[preset][2] if gamma is None else gamma
        if not (0 <= self.quantile <= 1 and self.eps > 0 and 0 <= self.gamma < np.inf):
            raise InputError("DFPE needs a quantile from 0 to 1, an eps above 0 and a gamma of 0 or more.")

    def fit(
        self,
        answers: Answers,
        gold: Sequence[Hashable],
        subjects: Subjects = None,
        *,
        embeddings: dict[int, NDArray[Any]] | None = None,
        asked: Flags | None = None,
    ) -> Self:
        """An abstention counts as wrong, unless `asked` (tasks, models) says that the task was not put.

        `embeddings` maps some or all rows to their replies' embeddings, (models, dimensions), with zeros
        for a missing reply. Without them every model is its own cluster.
        """
        ballots = Ballots(answers)
        right = filled_accuracy(ballots.right(gold), asked)
        names, index = group(subjects, len(right))

        def weigh(rows: Ints) -> Floats:
            replies = [embeddings[row] for row in rows.tolist() if embeddings and row in embeddings]
            clusters = np.arange(ballots.models)
            if replies:
                clusters = self._cluster(np.mean(replies, 0), ballots.codes[rows])
            return self._weigh(right[rows].mean(0), clusters)

        self.weights_ = weigh(np.arange(len(right)))
        self.subject_weights_ = {name: weigh(np.flatnonzero(index == at)) for at, name in enumerate(names)}
        return self

    def sample_replies(
        self, embed_rows: Callable[[list[int]], NDArray[Any]], subjects: Sequence[str | None], most: int
    ) -> dict[int, NDArray[Any]]:
        """`embeddings` for `fit`, from at most `most` rows per subject, since embedding is slow.

        `embed_rows` returns (rows, models, dimensions). Distances between fingerprints fall about as 1/rows
        at the fastest, so where a few rows leave every model far outside eps, the rest are not embedded.
        """
        from sklearn.metrics.pairwise import cosine_distances

        found: dict[int, NDArray[Any]] = {}
        _, index = group(subjects, len(subjects))
        for at in np.unique(index):
            rows = thinned(np.flatnonzero(index == at).tolist(), most)
            pilot = thinned(rows, PILOT)
            found.update(zip(pilot, replies := embed_rows(pilot), strict=True))
            distances = cosine_distances(replies.mean(0)) + 2 * np.eye(replies.shape[1])
            if pilot != rows and distances.min() * len(pilot) / len(rows) < 2 * self.eps:
                found.update(zip(rows, embed_rows(rows), strict=True))
        return found

    def _cluster(self, fingerprints: Floats, codes: Ints) -> Ints:
        """Terse replies, such as "The answer is (B)", average to one fingerprint whatever the answers were.
        So disagreement sets a floor under the distance, too low to matter for replies that reason.
        """
        from sklearn.cluster import DBSCAN
        from sklearn.metrics.pairwise import cosine_distances

        disagreement = np.array([(codes != own[:, None]).mean(0) for own in codes.T])
        distances = np.maximum(cosine_distances(fingerprints), FLOOR * disagreement)
        return np.asarray(DBSCAN(self.eps, min_samples=1, metric="precomputed").fit_predict(distances))

    def _weigh(self, accuracy: Floats, clusters: Ints) -> Floats:
        ranked = np.argsort(-accuracy, kind="stable")
        representatives = ranked[np.unique(clusters[ranked], return_index=True)[1]]
        chosen = representatives[accuracy[representatives] >= np.quantile(accuracy, self.quantile) - 1e-12]
        weights = np.zeros(len(accuracy))
        weights[chosen] = np.exp(self.gamma * (accuracy[chosen] - accuracy.max()))
        return shares(weights)
