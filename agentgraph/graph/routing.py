"""Which graph suits which task: the part of noisy scores that task embeddings predict."""

from itertools import product
from typing import NamedTuple

import torch
from torch import Tensor

PENALTIES = (0.01, 0.03, 0.1, 0.3, 1.0, 3.0, 10.0)  # relative to the strongest direction
POWERS = (1, 2)  # 2 trusts only the main directions, which topics tend to be
EVIDENCE = 1.5  # standard errors by which routing must win
FEWEST = 10  # tasks


class Routing(NamedTuple):
    """A task's expected scores [G] are `level + (embedding − centre) @ weights`, up to a constant."""

    centre: Tensor  # [E]
    weights: Tensor  # [E, G]
    level: Tensor  # [G]
    gain: float  # over the best fixed graph, leaving out one task at a time


def route(embeddings: Tensor, scores: Tensor) -> Routing | None:
    """Ridge regression of scores [T, G] on embeddings [T, E], or None unless it beats one fixed graph.

    The penalty and that verdict both rest on leave-one-out predictions, in closed form.
    """
    count, centre = len(scores), embeddings.mean(0)
    basis, spread, axes = torch.linalg.svd(embeddings - centre, full_matrices=False)
    if count < FEWEST or spread[0] < 1e-6:
        return None
    scores = scores - scores.mean(1, keepdim=True)  # how hard a task is says nothing about where it goes
    level = scores.mean(0)
    projected = basis.T @ (scores - level)

    def errors(kept: Tensor) -> Tensor:
        leverage = basis**2 @ kept + 1 / count
        return (scores - level - (basis * kept) @ projected) / (1 - leverage[:, None])

    strength = (spread / spread[0]) ** 2
    filters = [strength**power / (strength**power + penalty) for power, penalty in product(POWERS, PENALTIES)]
    kept = min(filters, key=lambda kept: float(errors(kept).square().sum()))
    routed = (scores - errors(kept)).argmax(1)
    gains = scores[torch.arange(count), routed] - scores[:, level.argmax()]
    if gains.mean() <= EVIDENCE * gains.std() / count**0.5:
        return None
    weights = axes.T * (kept / spread.clamp(min=1e-9)) @ projected
    return Routing(centre, weights, level, float(gains.mean()))
