"""MoE-F: online gating of experts. Predict first, and update when (and if) the target arrives."""

from collections.abc import Mapping, Sequence
from typing import Any, Literal, NamedTuple, get_args

import numpy as np

from agentgraph.ensemble.arrays import Answers, Flags, Floats, missing
from agentgraph.ensemble.euler import EulerFilters
from agentgraph.ensemble.filters import FilterBank
from agentgraph.ensemble.reliability import MOST_CLASSES, ReliabilityFilters
from agentgraph.ensemble.voting import draw, heaviest
from agentgraph.errors import InputError, unknown

Kind = Literal["number", "probability", "label"]
Loss = Literal["squared", "cross-entropy"]
Variant = Literal["exact", "paper"]
LARGEST = 1e50  # keeps ratios of squared errors finite


class Trace(NamedTuple):
    predictions: list[Any]  # None where no expert spoke
    weights: Floats  # (steps, experts), as used for each prediction


class MoEF:
    """A gate over `experts` experts. A row has a value per expert: None or NaN if it abstains or is absent.

    `predict` changes nothing, and `update` takes the row again, so feedback may come late, out of order
    or never. `loss` defaults to squared for numbers and to cross-entropy otherwise. `sharpness` (λ) and
    `alpha` belong to the `paper` variant alone.
    """

    def __init__(
        self,
        experts: int,
        kind: Kind = "number",
        *,
        loss: Loss | None = None,
        variant: Variant = "exact",
        sharpness: float = 1.0,
        alpha: float = 0.9,
        seed: int = 0,
    ) -> None:
        loss = loss or ("squared" if kind == "number" else "cross-entropy")
        for what, value, valid in (("kind", kind, Kind), ("loss", loss, Loss), ("variant", variant, Variant)):
            if value not in get_args(valid):
                raise unknown(what, value, get_args(valid))
        if kind == "number" and loss != "squared":
            raise InputError("Cross-entropy needs probabilities or labels. Use the squared loss for numbers.")
        if not (experts > 0 and 0 <= sharpness < np.inf and 0 < alpha < 1):
            raise InputError("A gate needs an expert, a sharpness of 0 or more and an alpha between 0 and 1.")
        self.experts, self.kind, self.seed = experts, kind, seed
        self._settings = {"loss": loss, "variant": variant, "sharpness": sharpness, "alpha": alpha}
        self._classes: list[str] = []
        self._filters: FilterBank | ReliabilityFilters | EulerFilters
        if variant == "paper":
            self._filters = EulerFilters.start(experts, loss != "squared", sharpness, alpha)
        else:
            default = ReliabilityFilters if kind == "label" else FilterBank
            self._filters = default.start(experts, loss != "squared")

    def weights(self, present: Sequence[bool] | Flags | None = None) -> Floats:
        """The weights of the next prediction: they sum to 1 over the experts present."""
        return self._filters.weights(np.ones(self.experts, bool) if present is None else np.asarray(present))

    def predict(self, row: Sequence[Any], key: str | int = 0) -> Any:
        """The weighted mean, or for labels the weighted vote, whose ties fall by the seed and `key`."""
        (values,), (present,) = self._read([row])
        return self._combine(values, self._filters.weights(present), key) if present.any() else None

    def update(self, row: Sequence[Any], target: Any) -> None:
        (values,), (present,) = self._read([row])
        (target,) = self._read_targets([target])
        if present.any() and not missing(target):
            self._learn(values, present, target)

    def run(self, rows: Answers, targets: Sequence[Any] | Floats, delay: int = 0) -> Trace:
        """Predict each row in turn. Its target, if any, is revealed after `delay` further predictions."""
        (values, present), known = self._read(rows), self._read_targets(targets)
        if len(values) != len(known) or delay < 0:
            raise InputError("A gate needs as many targets as rows, and a delay of 0 or more.")
        spoke = present.sum(1).tolist()
        trace = Trace([None] * len(values), np.zeros(present.shape))
        delay = min(delay, len(values))
        for step in range(len(values) + delay):
            if step < len(values) and spoke[step]:
                trace.weights[step] = weights = self._filters.weights(present[step])
                trace.predictions[step] = self._combine(values[step], weights, step)
            if (due := step - delay) >= 0 and spoke[due] and not missing(known[due]):
                self._learn(values[due], present[due], known[due])
        return trace

    def add_expert(self) -> None:
        """Makes room for a newcomer, in the last column, with an average weight."""
        self.experts += 1
        self._filters = self._filters.widened()

    def state(self) -> dict[str, Any]:
        """Everything that `from_state` needs, as JSON types."""
        arrays = {
            name: value.tolist()
            for name, value in vars(self._filters).items()
            if isinstance(value, np.ndarray)
        }
        settings = {"experts": self.experts, "kind": self.kind, "seed": self.seed, **self._settings}
        return {"settings": settings, "classes": list(self._classes), "filters": arrays}

    @classmethod
    def from_state(cls, state: Mapping[str, Any]) -> "MoEF":
        gate = cls(**state["settings"])
        gate._classes = list(state["classes"])
        for name in gate.state()["filters"]:
            fresh, saved = getattr(gate._filters, name), np.array(state["filters"][name], dtype=float)
            if (fresh.size and saved.shape != fresh.shape) or not np.isfinite(saved).all():
                raise InputError(
                    f"The gate's saved {name} are damaged, or from another version. Fit it again."
                )
            setattr(gate._filters, name, saved)
        return gate

    def _read(self, rows: Answers) -> tuple[Any, Flags]:
        table = np.array(rows, dtype=object) if self.kind == "label" else self._numbers(rows)
        if table.ndim != 2 or table.shape[1] != self.experts:
            raise InputError(f"Each row must have one value for each of the gate's {self.experts} experts.")
        if self.kind != "label":
            return np.nan_to_num(table), ~np.isnan(table)
        labels = [[None if missing(label) else label for label in row] for row in table.tolist()]
        return labels, np.array([[label is not None for label in row] for row in labels])

    def _read_targets(self, targets: Sequence[Any] | Floats) -> list[Any]:
        return list(targets) if self.kind == "label" else list(self._numbers(targets).tolist())

    def _numbers(self, values: Any) -> Floats:
        try:
            numbers = np.array(values, dtype=float)
        except (TypeError, ValueError) as error:
            raise InputError(f"This gate takes numbers ({error}). Use kind='label' for labels.") from error
        low, high = (0, 1) if self.kind == "probability" else (-LARGEST, LARGEST)
        if (outside := numbers[(numbers < low) | (numbers > high)]).size:
            raise InputError(f"A {self.kind} must lie between {low} and {high}, and {outside[0]} does not.")
        return numbers

    def _combine(self, values: Any, weights: Floats, key: str | int) -> Any:
        if self.kind != "label":
            return float(weights @ values)
        return draw(heaviest(values, weights.tolist()), self.seed, key)

    def _learn(self, values: Any, present: Flags, target: Any) -> None:
        if isinstance(self._filters, ReliabilityFilters):
            column = {
                label: at for at, label in enumerate(dict.fromkeys([target, *values])) if label is not None
            }
            if len(self._classes) < MOST_CLASSES:
                self._classes = sorted({*self._classes, *map(str, column)})[:MOST_CLASSES]
            votes = np.array([column.get(label, -1) for label in values])[:, None] == list(column.values())
            self._filters.update(votes * 1.0, present, max(len(self._classes), 2))
        elif self.kind == "label":  # the printed step is scalar: it sees each expert's 0/1 error, aiming at 0
            self._filters.update(
                np.array([label != target for label in values]) * present * 1.0, present, 0.0
            )
        else:
            self._filters.update(values, present, target)
