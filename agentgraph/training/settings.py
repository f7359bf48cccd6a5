"""The config's `train` section."""

from pathlib import PurePath
from typing import Literal, Self

from pydantic import BaseModel, ConfigDict, Field, field_validator, model_validator

from agentgraph.errors import unknown
from agentgraph.llm.settings import Caps
from agentgraph.selection.settings import SELECTORS, SelectionSettings


class PerTask(BaseModel):
    """The config's `max_per_task`: mean dollars, and the 95th percentile of seconds."""

    model_config = ConfigDict(extra="forbid", frozen=True, allow_inf_nan=False)

    usd: float | None = Field(None, gt=0)
    seconds: float | None = Field(None, gt=0)


class TrainSettings(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True, allow_inf_nan=False)

    method: Literal["planner", "reinforce"] = "planner"
    select: str = "eki"  # a selector, or a file that the `select` command wrote
    selection: SelectionSettings = SelectionSettings()
    conditioned: bool = False
    escalate: bool | None = None  # whether to learn cascades. Unless it is set, where models have prices
    budget: Caps = Caps(calls=600)
    cost_weight: float = Field(0.01, ge=0)  # accuracy that is worth the tokens of every agent speaking once

    @field_validator("select")
    @classmethod
    def _selector_or_file(cls, select: str) -> str:
        path = PurePath(select)
        if select not in SELECTORS and not path.suffix and path.name == select:
            raise unknown("selector", select, [*SELECTORS, "a ranking's path, such as ./ranking.jsonl"])
        return select

    @model_validator(mode="after")
    def _conditioned_needs_planner(self) -> Self:
        if self.conditioned and self.method == "reinforce":
            raise ValueError(
                "conditioned: true needs method: planner, whose behaviour model trains the graph per task"
            )
        return self
