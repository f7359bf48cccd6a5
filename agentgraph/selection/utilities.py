"""What a task is worth to training, by any selector's name.

Each utility takes particles [J, D] and the scores [T, J] that they got on T tasks, and gives [T].
"""

from collections.abc import Callable

import torch
from numpy.typing import ArrayLike
from torch import Tensor

from agentgraph.errors import InputError, unknown
from agentgraph.selection.eki import eki
from agentgraph.selection.settings import NOISE, PASSIVE, SELECTORS

Utility = Callable[[Tensor, Tensor, float], Tensor]
CHUNK = 2**22  # numbers held at once


def variance(particles: Tensor, scores: Tensor, noise: float) -> Tensor:
    return scores.var(1)


def gradient(particles: Tensor, scores: Tensor, noise: float) -> Tensor:
    """The expected length of the score-function gradient gⱼ = (lⱼ − l̄)(zⱼ − z̄)."""
    advantages = scores - scores.mean(1, keepdim=True)
    return advantages.abs() @ (particles - particles.mean(0)).norm(dim=1) / len(particles)


def fisher(particles: Tensor, scores: Tensor, noise: float) -> Tensor:
    """ln det(I + F / Γ), where F = mean gⱼgⱼᵀ is the empirical Fisher information."""
    basis, spread, _ = torch.linalg.svd(particles - particles.mean(0), full_matrices=False)
    rotated = basis * spread  # [J, min(J, D)], with the same inner products
    weights = (scores - scores.mean(1, keepdim=True)) ** 2 / (len(particles) * noise)
    parts = weights.split(1 + CHUNK // max(rotated.numel(), 1))
    return torch.cat([((rotated.T * w[:, None]) @ rotated + torch.eye(len(spread))).logdet() for w in parts])


def indifferent(particles: Tensor, scores: Tensor, noise: float) -> Tensor:
    return scores.new_zeros(len(scores))


UTILITIES: dict[str, Utility] = {
    "eki": eki,
    "eki-rollout": eki,
    "variance": variance,
    "gradient": gradient,
    "fisher": fisher,
    **dict.fromkeys(PASSIVE, indifferent),
}


def utilities(selector: str, particles: ArrayLike, scores: ArrayLike, noise: float = NOISE) -> Tensor:
    """The worth [T] of each task. Particles are edge logits or indicators, and scores run from 0 to 1."""
    if selector not in UTILITIES:
        raise unknown("selector", selector, SELECTORS)
    z, seen = (torch.as_tensor(values, dtype=torch.float64).detach() for values in (particles, scores))
    if z.ndim != 2 or seen.ndim != 2 or seen.shape[1] != len(z) or len(z) < 2:
        raise InputError(
            f"Pass particles [J, D] and scores [T, J], J ≥ 2, not {list(z.shape)} and {list(seen.shape)}."
        )
    if not (z.isfinite().all() and seen.isfinite().all()):
        raise InputError("Particles and scores must be finite. Leave out the tasks that have no score.")
    return UTILITIES[selector](z, seen, noise)
