"""What a config may say about a combining node. Light enough to import for `--help`."""

from typing import Annotated, Literal, Self

from pydantic import BaseModel, ConfigDict, Field, model_validator


class _Settings(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True, allow_inf_nan=False)


class DfpeSettings(_Settings):
    """A vote of the accurate and distinct senders, per subject."""

    kind: Literal["dfpe"] = "dfpe"
    preset: Literal["optimal", "balanced"] = "optimal"
    quantile: float | None = Field(None, ge=0, le=1)
    eps: float | None = Field(None, gt=0)
    gamma: float | None = Field(None, ge=0)
    fingerprint_tasks: int = Field(32, ge=0)  # replies embedded per sender and subject; 0 skips clustering
    pseudo_subjects: bool = True  # group the questions by embedding where none has a subject
    embedding: str | None = None  # a sentence-transformers model; all-MiniLM-L6-v2 if unset


class StackSettings(_Settings):
    """A vote whose weights are fitted jointly, with a shrunk term per subject."""

    kind: Literal["stack"] = "stack"
    max_models: int | None = Field(None, ge=1)


class CrowdSettings(_Settings):
    """The mean probability of the best team of forecasters."""

    kind: Literal["crowd"] = "crowd"
    budget: int = Field(5, ge=1, le=100)
    cap: int | None = Field(None, ge=1)  # by default one sender may take every seat
    prices: dict[str, Annotated[float, Field(ge=0)]] = {}  # per seat, by sender
    max_price: float | None = Field(None, ge=0)

    @model_validator(mode="after")
    def _priced(self) -> Self:
        if bool(self.prices) != (self.max_price is not None):
            raise ValueError("Set both prices and max_price, or neither")
        return self


class MoefSettings(_Settings):
    """Weights that follow feedback on a stream."""

    kind: Literal["moef"] = "moef"
    variant: Literal["exact", "paper"] = "exact"
    loss: Literal["squared", "cross-entropy"] | None = None
    sharpness: float = Field(1.0, ge=0)
    alpha: float = Field(0.9, gt=0, lt=1)
    explore: float = Field(0.2, gt=0, le=1)  # share of tasks on which senders with no weight are called
    average: bool = False  # blend numeric answers, as for estimates, instead of voting on them


CombinerSettings = DfpeSettings | StackSettings | CrowdSettings | MoefSettings
COMBINERS: dict[str, type[CombinerSettings]] = {
    "dfpe": DfpeSettings,
    "stack": StackSettings,
    "crowd": CrowdSettings,
    "moef": MoefSettings,
}
