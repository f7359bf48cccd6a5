"""MoE-F as printed (Saqur et al., ICLR 2025, arXiv 2406.02969): Euler steps of N Wonham filters.

    ΔWₙ = (Δlossₙ − Āₙ) / Bₙ        πⁿ ← πⁿ + Qᵀπⁿ + πⁿ (Aₙ − Āₙ) ΔWₙ / Bₙ,   Āₙ = πⁿ·Aₙ
    π̄ = softmin(λ loss(y, πⁿ·F))    w = Σₙ π̄ₙ πⁿ        Q = −ln α (1π̄ᵀ − I)

The step depends on the target's units, so its results swing with λ and α. The weights that a target
produces are used from the next step on.
"""

from dataclasses import dataclass
from typing import Self

import numpy as np

from agentgraph.ensemble.arrays import Flags, Floats, shares

EDGE = 0.01  # cross-entropy forecasts stay this far from 0 and 1, where the logit is infinite


@dataclass
class EulerFilters:
    beliefs: Floats  # (filters, experts): π
    trust: Floats  # (filters,): π̄
    intensity: Floats  # (experts, experts): Q
    last: Floats  # (2, experts): the previous forecasts and their losses. Empty before the first step
    cross_entropy: bool
    sharpness: float  # λ
    alpha: float

    @classmethod
    def start(cls, experts: int, cross_entropy: bool, sharpness: float, alpha: float) -> Self:
        beliefs = np.full((experts, experts), 1 / experts)
        intensity = (1 - experts * np.eye(experts)) / max(experts - 1, 1)
        return cls(beliefs, beliefs[0].copy(), intensity, np.zeros(0), cross_entropy, sharpness, alpha)

    def widened(self) -> Self:
        """There is a filter per expert, so a newcomer restarts them."""
        return self.start(len(self.trust) + 1, self.cross_entropy, self.sharpness, self.alpha)

    def weights(self, present: Flags) -> Floats:
        weights = (self.trust @ self.beliefs) * present
        return shares(weights if weights.any() else present.astype(float))

    def update(self, forecasts: Floats, present: Flags, target: float) -> None:
        f = np.where(present, forecasts, self.weights(present) @ forecasts)
        if self.cross_entropy:
            f = f.clip(EDGE, 1 - EDGE)
        now = np.stack([f, self._loss(f, target)])
        moved, worsened = now - self.last if self.last.size else np.zeros_like(now)
        self.last = now

        drift, diffusion = self._coefficients(f, moved, target)
        expected = (self.beliefs * drift).sum(1)
        gain = np.divide(worsened - expected, diffusion**2, out=np.zeros_like(f), where=diffusion**2 > 0)
        correction = self.beliefs * (drift - expected[:, None]) * gain[:, None]
        beliefs = (self.beliefs + self.beliefs @ self.intensity + correction).clip(0)
        self.beliefs = shares(beliefs + ~beliefs.any(1, keepdims=True))

        losses = self._loss(self.beliefs @ f, target)
        self.trust = shares(np.exp(self.sharpness * (losses.min() - losses)))
        self.intensity = -np.log(self.alpha) * (self.trust - np.eye(len(f)))

    def _coefficients(self, f: Floats, moved: Floats, y: float) -> tuple[Floats, Floats]:
        """A (filters, experts) and B (filters,)."""
        if self.cross_entropy:
            logit = np.log(f / (1 - f))
            return (-(y - f) * moved / (f * (1 - f)))[:, None] - np.outer(logit, f), -logit
        return 2 * (y - f)[:, None] * (f - moved[:, None] + 1), 2**1.5 * (y - f)

    def _loss(self, f: Floats, y: float) -> Floats:
        return -y * np.log(f) - (1 - y) * np.log1p(-f) if self.cross_entropy else (y - f) ** 2
