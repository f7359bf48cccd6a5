"""Batch Thompson sampling: which tasks to score next."""

from collections.abc import Sequence

import torch
from numpy.typing import ArrayLike
from torch import Tensor

from agentgraph.selection.surrogate import Surrogate

DRAWS = 32  # held at once


class Thompson:
    """Ask for tasks, score them, and tell it their utilities. No task is offered twice."""

    def __init__(self, embeddings: ArrayLike, seed: int = 0) -> None:
        self.surrogate = Surrogate(embeddings, seed)
        self.told: dict[int, float] = {}
        self._taken = torch.zeros(len(self.surrogate), dtype=torch.bool)

    def ask(self, count: int) -> list[int]:
        """The best untaken task of each of `count` joint posterior draws. Fewer once the pool runs out."""
        count = min(count, int((~self._taken).sum()))
        chosen: list[int] = []
        while len(chosen) < count:
            for draw in self.surrogate.sample(min(count - len(chosen), DRAWS)):
                chosen.append(best := int(draw.masked_fill(self._taken, -torch.inf).argmax()))
                self._taken[best] = True
        return chosen

    def tell(self, indices: Sequence[int], utilities: ArrayLike) -> None:
        """A task told again has its utility replaced, as when the belief behind it has moved."""
        values = torch.as_tensor(utilities, dtype=torch.float64).tolist()
        told = self.told | dict(zip(map(int, indices), values, strict=True))
        self.surrogate.fit(list(told), list(told.values()))
        self.told = told
        self._taken[list(told)] = True

    def predict(self) -> Tensor:
        """The surrogate's mean [N] for every task, told or not."""
        return self.surrogate.predict()
