"""What the experiments in this folder share."""

from pathlib import Path

import numpy as np
import pandas as pd


def mlpol(forecasts: np.ndarray, targets: np.ndarray) -> np.ndarray:
    """The peer for numbers: ML-Poly on linearised squared loss (Gaillard, Stoltz and van Erven, 2014)."""
    regret, variation = np.zeros((2, forecasts.shape[1]))
    largest, predictions = 1e-300, []
    for row, target in zip(forecasts, targets, strict=True):
        weights = regret.clip(0) / (variation + largest)
        prediction = weights @ row / weights.sum() if weights.any() else row.mean()
        gain = 2 * (prediction - target) * (prediction - row)
        regret, variation, largest = regret + gain, variation + gain**2, max(largest, (gain**2).max())
        predictions.append(prediction)
    return np.array(predictions)


def rmse(predictions, targets) -> float:
    return float(np.sqrt(np.mean((np.asarray(predictions) - targets) ** 2)))


def points(gap) -> str:
    """A difference and its interval."""
    return f"{100 * gap.value:+.1f} ({100 * gap.low:+.1f} to {100 * gap.high:+.1f})"


def read_panel(folder: Path) -> tuple[pd.DataFrame, pd.DataFrame, dict[str, list[str]]]:
    """MMLU-Pro tasks, a column of recorded answers per model, and the models in each tier."""
    tasks, models = pd.read_parquet(folder / "tasks.parquet"), pd.read_csv(folder / "models.csv")
    responses = pd.read_parquet(folder / "responses.parquet", columns=["task_id", "model", "answer"])
    tiers = {tier: models.model[models.tier == tier].tolist() for tier in ("small", "mid")}
    answers = responses.pivot(index="task_id", columns="model", values="answer").loc[tasks.id]
    return tasks, answers, tiers | {"all": models.model.tolist()}
