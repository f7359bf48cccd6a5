"""Ensemble Kalman inversion: how far one task would move the belief about the graph.

Shapes: J particles of D graph parameters, T tasks. The observation is y = 1, a right answer, with
noise Γ. After Yang, Dong, Negrut and Wu (arXiv 2605.05703).
"""

import math

import torch
from torch import Tensor

from agentgraph.selection.settings import NOISE

MANY = 4  # particles per dimension, from which the full covariance can be estimated
TINY = 1e-12


def eki(particles: Tensor, scores: Tensor, noise: float = NOISE) -> Tensor:
    """KL(posterior ‖ prior) [T] after one Kalman update of particles [J, D] by scores [T, J]:

        ½ [ −ln(1 − ρ) − ρ + ρ r² / (s² + Γ) ],   ρ = e / (s² + Γ)

    s² is the scores' variance, r is 1 minus their mean, and e = C_lz C_zz⁻¹ C_zl is the part of s² that
    the particles explain beyond chance. For a linear forward map e = s², and the value is exact.
    """
    variance = scores.var(-1)
    total = variance + noise
    gain = variance * _explained(particles, scores) / total
    return (-torch.log1p(-gain) - gain + gain * (1 - scores.mean(-1)) ** 2 / total) / 2


def update(particles: Tensor, scores: Tensor, noise: float = NOISE) -> Tensor:
    """The particles [T, J, D] after a Kalman update of particles [J, D] or [T, J, D] by scores [T, J].

    This is the square-root form: the mean and covariance of zⱼ + C_zl (C_ll + Γ)⁻¹ (y + ηⱼ − lⱼ)
    without the sampling error of η. Run K iterations with noise KΓ, so that a task counts once.
    """
    count = scores.shape[-1]
    mean, total = scores.mean(-1, keepdim=True), scores.var(-1, keepdim=True) + noise
    cross = ((scores - mean)[:, None] @ _centred(particles))[:, 0] / (count - 1)
    if not _many(particles):
        cross = cross * _relevance(_correlations(particles, scores), count)
    innovation = 1 - mean - (scores - mean) / (1 + (noise / total).sqrt())
    return particles + innovation[..., None] * (cross / total)[:, None]


def divergence(posterior: Tensor, prior: Tensor) -> Tensor:
    """KL [T] between Gaussian fits to particles [T, J, D] and [J, D]. With few particles, diagonal fits."""
    moved = posterior - prior.mean(0)
    if _many(prior):
        _, spread, axes = _principal(prior)
        white = moved @ (axes.T / spread) * math.sqrt(len(prior) - 1)
        ratios = torch.linalg.eigvalsh(_centred(white).mT @ _centred(white) / (len(prior) - 1))
    else:
        varies = prior.std(0) > 0
        white = moved[..., varies] / prior.std(0)[varies]
        ratios = white.var(1)
    return ((ratios - 1 - ratios.log() + white.mean(1) ** 2).sum(-1) / 2).clamp(min=0)


def _explained(particles: Tensor, scores: Tensor) -> Tensor:
    """The share of each task's variance that the particles explain.

    With fewer particles than dimensions a regression explains any scores, pure noise included. So each
    dimension is then taken alone, and counts as far as its effect is credible.
    """
    count = len(particles)
    if _many(particles):
        basis = _principal(particles)[0]
        fit = ((_unit(scores, -1) @ basis) ** 2).sum(-1)
        return (1 - (1 - fit) * (count - 1) / (count - 1 - basis.shape[1])).clamp(0, 1)  # adjusted R²
    fits = _correlations(particles, scores)
    return (fits * _relevance(fits, count)).sum(-1).clamp(max=1)


def _correlations(particles: Tensor, scores: Tensor) -> Tensor:
    """The squared correlation [T, D] of the scores with each dimension."""
    return ((_unit(scores, -1)[:, None] @ _unit(particles, -2))[:, 0] ** 2).clamp(max=1)


def _relevance(fits: Tensor, count: int) -> Tensor:
    """The posterior chance that each dimension matters, at prior odds 1 : D under Zellner's prior, g = J."""
    evidence = ((count - 2) * math.log1p(count) - (count - 1) * torch.log1p(count * (1 - fits))) / 2
    return (evidence - math.log(max(fits.shape[-1], 1))).sigmoid()


def _many(particles: Tensor) -> bool:
    """Dimensions that never vary, such as edges that are settled, take no particles to estimate."""
    varying = (particles.amax(-2) > particles.amin(-2)).sum(-1).max()
    return particles.shape[-2] >= MANY * max(int(varying), 1)


def _principal(particles: Tensor) -> tuple[Tensor, Tensor, Tensor]:
    """The singular value decomposition of the centred particles, without its null directions."""
    basis, spread, axes = torch.linalg.svd(_centred(particles), full_matrices=False)
    real = spread > 1e-6 * spread.sum() + TINY
    return basis[:, real], spread[real], axes[real]


def _centred(particles: Tensor) -> Tensor:
    return particles - particles.mean(-2, keepdim=True)


def _unit(values: Tensor, dim: int) -> Tensor:
    centred = values - values.mean(dim, keepdim=True)
    return torch.nn.functional.normalize(centred, dim=dim, eps=1e-6)
