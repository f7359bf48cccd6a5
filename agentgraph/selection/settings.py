"""The config's `train.selection` section, and the names that `train.select` takes."""

from pathlib import PurePath

from pydantic import BaseModel, ConfigDict, Field

from agentgraph import plugins

PASSIVE = ("representative", "random")  # selectors that look at no score
SELECTORS = {
    "eki": "How far a task would move an ensemble of graphs, by ensemble Kalman inversion.",
    "eki-rollout": "The same, always from real rollouts.",
    "variance": "The variance of the graphs' scores on a task.",
    "gradient": "The expected length of the policy gradient.",
    "fisher": "The log-determinant of the Fisher information.",
    "representative": "Tasks that cover the pool's embeddings.",
    "random": "Tasks at random.",
}
NOISE = 0.1


def is_ranking_file(select: object) -> bool:
    """Whether `train.select` is the path of data, as against a selector's name or its Python file."""
    if not isinstance(select, str) or select.startswith("python:"):  # an object, or a run's record of one
        return False
    path = PurePath(select)
    return not plugins.split_path(select) and (bool(path.suffix) or path.name != select)


class SelectionSettings(BaseModel):
    """Selection by real rollouts narrows the pool stage by stage. A size left unset follows the budget."""

    model_config = ConfigDict(extra="forbid", frozen=True, allow_inf_nan=False)

    pool: int | None = Field(None, ge=1)  # tasks drawn at random from the training set; all if unset
    candidates: int | None = Field(None, ge=1)  # representatives of the pool
    scored: int | None = Field(None, ge=1)  # candidates that get rollouts
    keep: int | None = Field(None, ge=1)  # the best tasks, on which REINFORCE trains
    particles: int = Field(8, ge=3, le=4096)  # graphs tried on each scored task
    iterations: int = Field(1, ge=1, le=100)  # of EKI
    noise: float = Field(NOISE, gt=0)  # Γ, the variance of a score's error
    share: float = Field(0.25, gt=0, le=1)  # of the budget, for scoring where `scored` is unset
