"""Array types, and small steps that the methods here share."""

from collections.abc import Hashable, Sequence
from typing import Any, TypeVar

import numpy as np
from numpy.typing import NDArray

T = TypeVar("T")
Floats = NDArray[np.float64]
Ints = NDArray[np.intp]
Flags = NDArray[np.bool_]
Answers = Sequence[Sequence[Any]] | NDArray[Any]
"""A row per task and a column per model. None or NaN where a model gave no answer."""

NEGLIGIBLE = 0.02  # of the heaviest weight: too little to be worth a call


def missing(value: Hashable) -> bool:
    return value is None or value != value


def shares(weights: Floats) -> Floats:
    """Weights scaled to sum to 1 along the last axis. Rows of zeros stay zeros."""
    return weights / (weights.sum(-1, keepdims=True) + 1e-300)


def thinned(items: Sequence[T], most: int) -> list[T]:
    """At most that many, evenly spaced."""
    return list(items[:: max(-(-len(items) // most), 1)])
