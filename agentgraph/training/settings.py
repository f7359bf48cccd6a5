"""The config's `train` section."""

from typing import Literal

from pydantic import BaseModel, ConfigDict, Field

from agentgraph.llm.settings import Caps


class TrainSettings(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True)

    method: Literal["planner", "reinforce"] = "planner"
    select: str = "eki"
    conditioned: bool = False
    budget: Caps = Caps(calls=600)
    cost_weight: float = Field(0.01, ge=0)  # accuracy that is worth the tokens of every agent speaking once
