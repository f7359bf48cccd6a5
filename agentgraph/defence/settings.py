"""The config's `defence` section. Light enough to import for `--help`."""

from typing import Any, Self

from pydantic import BaseModel, ConfigDict, Field, model_validator

from agentgraph.errors import unknown

MONITOR, NONE = "monitor", "none"


class MonitorSettings(BaseModel):
    """Bans members whose agreement with the others, or whose conduct, has changed. It needs no labels."""

    model_config = ConfigDict(extra="forbid", frozen=True)

    audit: float = Field(0.25, gt=0, le=1)  # the share of tasks on which benched and banned members are heard
    confidence: float = Field(0.99, ge=0.9, le=0.999999)  # in a fault, for a ban


class DefenceSettings(BaseModel):
    """`monitor`, `none`, or a plug-in, which takes the other keys as keywords."""

    model_config = ConfigDict(extra="allow", frozen=True)

    kind: str = MONITOR

    @property
    def options(self) -> dict[str, Any]:
        return self.model_extra or {}

    @model_validator(mode="before")
    @classmethod
    def _any_case(cls, given: Any) -> Any:
        kind = str(given.get("kind", MONITOR)).lower() if isinstance(given, dict) else None
        return given | {"kind": kind} if kind in (MONITOR, NONE) else given

    @model_validator(mode="after")
    def _fits_kind(self) -> Self:
        if self.kind == MONITOR:
            for key in sorted(self.options.keys() - MonitorSettings.model_fields.keys()):
                raise unknown("key for monitor:", key, MonitorSettings.model_fields)
            MonitorSettings.model_validate(self.options)
        return self
