"""A Gaussian process that guesses every task's utility from a few."""

from collections.abc import Sequence
from typing import NamedTuple, Self

import torch
from numpy.typing import ArrayLike
from torch import Tensor

from agentgraph.errors import InputError
from agentgraph.selection.pool import ROWS, reduce, similarity, some

LANDMARKS = 128
# Dimensions and lengths, where a typical pair of tasks is √2 apart. Few dimensions learn broad topics fast.
KERNELS = ((2, 2.0), (4, 2.0), (16, 0.5), (16, 1.0), (16, 2.0))
RATIOS = torch.logspace(-2, 2, 9, dtype=torch.float64)  # of signal variance to noise variance


class _Fit(NamedTuple):
    """The posterior over the weights of one kernel's features, in units of the noise."""

    evidence: float
    kernel: int
    mean: Tensor  # [M]
    root: Tensor  # [M, M], a square root of the covariance
    noise: float  # standard deviation


class Surrogate:
    """Regression on reduced embeddings, with a Gaussian kernel plus noise.

    The kernel is spanned by up to 128 landmark tasks (Nyström), which is exact for a pool that small and
    linear in the size of any other. Its dimensions, length and its ratio to the noise maximise the evidence.
    """

    def __init__(self, embeddings: ArrayLike, seed: int = 0) -> None:
        self.generator = torch.Generator().manual_seed(seed)
        points = {dimensions: reduce(embeddings, dimensions) for dimensions in dict(KERNELS)}
        self._features = [
            _features(points[dimensions], some(points[dimensions], LANDMARKS, self.generator), length)
            for dimensions, length in KERNELS
        ]
        self.fit([], [])

    def __len__(self) -> int:
        return len(self._features[0])

    def fit(self, indices: Sequence[int], utilities: ArrayLike) -> Self:
        """Fits afresh on the utilities of the tasks at these indices."""
        values = torch.as_tensor(utilities, dtype=torch.float64)
        if values.shape != (len(indices),) or not values.isfinite().all():
            raise InputError(f"Give one finite utility for each of the {len(indices)} tasks.")
        self._indices, self._values = list(indices), values.float()
        self._level = float(values.mean()) if len(values) else 0.0
        fits = (self._regress(kernel, self._indices, values - self._level) for kernel in range(len(KERNELS)))
        self._fit = max(fits, key=lambda fit: fit.evidence)
        return self

    def predict(self) -> Tensor:
        """The posterior mean [N] of every task's utility."""
        return self._level + self._features[self._fit.kernel] @ self._fit.mean

    def own_pull(self) -> Tensor:
        """About how far each fitted task's prediction would fall back if that task were left out."""
        fit = self._fit
        leverage = (self._features[fit.kernel][self._indices] @ fit.root).square().sum(1)
        leverage += (1 - leverage) / max(len(self._indices), 2)  # through the mean
        return (self._values - self.predict()[self._indices]) * leverage / (1 - leverage)

    def sample(self, count: int, noise: bool = True) -> Tensor:
        """Joint posterior draws [count, N] of the utilities, with or without each task's own noise."""
        fit = self._fit
        weights = torch.randn(count, len(fit.mean), generator=self.generator) @ fit.root.T
        own = torch.randn(count, len(self), generator=self.generator) if noise else 0
        return self.predict() + fit.noise * (weights @ self._features[fit.kernel].T + own)

    def _regress(self, kernel: int, indices: list[int], values: Tensor) -> _Fit:
        features = self._features[kernel][indices].double()
        strengths, axes = torch.linalg.eigh(features.T @ features)
        projected = values @ features @ axes
        precision = strengths.clamp(min=0) + 1 / RATIOS[:, None]  # [ratio, M]
        # Where all utilities are equal any scale will do, since draws then only break ties.
        energy = float(values.square().sum()) or 1.0
        variance = (energy - (projected**2 / precision).sum(1)) / max(len(values), 1)
        evidence = -(len(values) * variance.log() + (precision * RATIOS[:, None]).log().sum(1)) / 2
        best = int(evidence.argmax())
        mean, root = axes @ (projected / precision[best]), axes / precision[best].sqrt()
        return _Fit(float(evidence[best]), kernel, mean.float(), root.float(), float(variance[best].sqrt()))


def _features(points: Tensor, landmarks: Tensor, length: float) -> Tensor:
    """Rows [N, M] whose inner products are the kernel."""
    strengths, axes = torch.linalg.eigh(similarity(landmarks.double(), landmarks.double(), length))
    whiten = (axes / strengths.sqrt())[:, strengths > 1e-5].float()
    return torch.cat([similarity(rows, landmarks, length) @ whiten for rows in points.split(ROWS)])
