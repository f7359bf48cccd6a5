"""The few tasks that stand for a whole pool."""

import torch
from numpy.typing import ArrayLike
from torch import Tensor

from agentgraph.errors import InputError

DIMENSIONS = 32
WITNESSES = 2048  # tasks against which typicality is measured
ROWS = 4096  # tasks handled at once


def reduce(embeddings: ArrayLike, dimensions: int = DIMENSIONS) -> Tensor:
    """The leading principal components [N, ≤ dimensions], scaled to a mean squared length of 1."""
    points = torch.as_tensor(embeddings, dtype=torch.float32)
    if points.ndim != 2 or not points.numel() or not points.isfinite().all():
        raise InputError(f"Embeddings must be finite, with a row per task. These are {list(points.shape)}.")
    points = points - points.mean(0)
    points = points @ torch.linalg.eigh((points.T @ points).double())[1][:, -dimensions:].float()
    return points / points.square().sum(1).mean().sqrt().clamp(min=1e-6)


def similarity(a: Tensor, b: Tensor, length: float = 1.0) -> Tensor:
    """The Gaussian kernel between each row of `a` and each row of `b`."""
    squared = a.square().sum(1)[:, None] + b.square().sum(1) - 2 * a @ b.T
    return (squared.clamp(min=0) / (-2 * length**2)).exp()


def some(points: Tensor, most: int, generator: torch.Generator) -> Tensor:
    return points[torch.randperm(len(points), generator=generator)[:most]]


def representatives(embeddings: ArrayLike, count: int, seed: int = 0) -> list[int]:
    """Indices of `count` tasks, by kernel herding: each is typical of the pool and unlike those before.

    Every prefix is representative too. Topics keep their shares of the pool, which cluster centres and
    farthest points do not, so a mean over these tasks estimates the pool's.
    """
    points = reduce(embeddings)
    witnesses = some(points, WITNESSES, torch.Generator().manual_seed(seed))
    typical = torch.cat([similarity(rows, witnesses).mean(1) for rows in points.split(ROWS)])
    covered = torch.zeros(len(points))
    chosen: list[int] = []
    for size in range(1, min(count, len(points)) + 1):
        chosen.append(best := int((typical - covered / size).argmax()))
        covered += similarity(points, points[best, None])[:, 0]
        covered[best] = torch.inf
    return chosen
