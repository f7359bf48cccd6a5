"""Which baselines to run, and what a trial sweeps."""

from typing import Annotated, Literal, get_args

from pydantic import BaseModel, ConfigDict, Field

from agentgraph.llm.settings import Caps

Baseline = Literal[
    "incumbent",
    "best-agent",
    "self-consistency",
    "accurate-voters",
    "plain-vote",
    "none",
    "chain",
    "star",
    "tree",
    "complete",
    "random",
]
BASELINES: tuple[Baseline, ...] = get_args(Baseline)
TEAM, ORACLE, UNDEFENDED = "team", "oracle", "undefended"

LABELS = {
    TEAM: "the team's graph",
    ORACLE: "the team without its faulty agents",
    UNDEFENDED: "the team with no defence",
    "incumbent": "your own graph",
    "best-agent": "the best agent alone",
    "self-consistency": "the best agent's self-consistency",
    "accurate-voters": "the accurate agents' vote",
    "plain-vote": "a plain vote",
    "none": "no edges",
    "chain": "the chain",
    "star": "the star",
    "tree": "the tree",
    "complete": "the complete graph",
    "random": "random graphs",
}


def label(row: str) -> str:
    """A row's name in words. A trial calls the team under a further defence `team+NAME`."""
    return LABELS.get(row) or row.replace(f"{TEAM}+", "the team with ", 1)


class EvaluationSettings(BaseModel):
    """The config's `evaluate` section. It also names the baselines of a trial."""

    model_config = ConfigDict(extra="forbid", frozen=True)

    baselines: tuple[Baseline, ...] = BASELINES
    budget: Caps | None = None  # for the evaluation that follows training; if unset, twice train.budget


class Sweep(BaseModel):
    """How many agents a trial makes faulty, in at most how many sets of seats, with how many seeds."""

    model_config = ConfigDict(extra="forbid", frozen=True)

    faulty: tuple[Annotated[int, Field(ge=0)], ...] = Field((0, 1, 2), min_length=1)
    placements: int = Field(20, ge=1, le=1000)
    seeds: int = Field(1, ge=1, le=100)
    after: int = Field(0, ge=0)  # tasks answered before the attack begins
    feedback: bool = (
        False  # whether online learners hear each gold answer, which in production they seldom do
    )
