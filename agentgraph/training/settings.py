"""The config's `train` section."""

from collections.abc import Callable
from functools import partial
from inspect import isroutine
from typing import Any, Self

from pydantic import BaseModel, ConfigDict, Field, field_validator, model_validator

from agentgraph.llm.settings import Caps
from agentgraph.selection.settings import SelectionSettings

METHODS = {
    "planner": "Models the agents, and spends each call where it teaches most.",
    "reinforce": "Follows the policy gradient. It assumes nothing, and needs many more calls.",
}


class PerTask(BaseModel):
    """The config's `max_per_task`: mean dollars, and the 95th percentile of seconds."""

    model_config = ConfigDict(extra="forbid", frozen=True, allow_inf_nan=False)

    usd: float | None = Field(None, gt=0)
    seconds: float | None = Field(None, gt=0)

    def excess(self, usd: float | None, seconds: float | None) -> float:
        """That cost as a multiple of the cap that binds it most."""
        costs = ((usd, self.usd), (seconds, self.seconds))
        return max((cost / cap for cost, cap in costs if cost and cap), default=0)


class TrainSettings(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True, allow_inf_nan=False)

    method: str | Callable[..., Any] = "planner"  # or reinforce, or a plug-in
    select: str | Callable[..., Any] = (
        "eki"  # a selector, a plug-in, or a file that the `select` command wrote
    )
    selection: SelectionSettings = SelectionSettings()
    conditioned: bool = False
    escalate: bool | None = None  # whether to learn cascades. Unless it is set, where models have prices
    budget: Caps = Caps(calls=600)
    cost_weight: float = Field(0.01, ge=0)  # accuracy that is worth the tokens of every agent speaking once

    @field_validator("method", "select")
    @classmethod
    def _opaque(cls, given: Any) -> Any:
        """Hides an instance in a function, as pydantic would take a dataclass apart on dumping it."""
        if isinstance(given, str | type | partial) or isroutine(given):
            return given
        hidden = partial(given)
        vars(hidden)["__name__"] = type(given).__name__
        return hidden

    @model_validator(mode="after")
    def _conditioned_needs_planner(self) -> Self:
        if self.conditioned and self.method != "planner":
            raise ValueError(
                "conditioned: true needs method: planner, whose behaviour model trains the graph per task"
            )
        return self
