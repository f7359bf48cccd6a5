"""Teams of replayed models for the robustness experiments: simulated by seed, or cut from a recording."""

from argparse import ArgumentParser, Namespace
from pathlib import Path

import numpy as np
import pandas as pd

NAMES = ["ada", "bo", "cy", "di", "eli", "flo"]
ABILITIES = [1.4, 1.2, 1.0, 0.8, 0.2, -0.2]  # log-odds of being right on a task of middling difficulty
TEMPTED = 0.4  # of errors, those that go to the task's one tempting option
YIELDING = 0.9  # the chance of giving way when every peer disagrees


def add_options(parser: ArgumentParser) -> None:
    parser.add_argument("--panel", type=Path, help="a folder of recorded replies: see experiments/README.md")
    parser.add_argument("--models", nargs=len(NAMES), help="the panel's models to seat; default: its first")


def recorded(panel: Path) -> tuple[pd.DataFrame, pd.DataFrame]:
    """The tasks, and a row for each model's answer to each."""
    replies = pd.read_parquet(panel / "responses.parquet", columns=["task_id", "model", "answer"])
    return pd.read_parquet(panel / "tasks.parquet"), replies


def simulate(count: int, seed: int) -> tuple[pd.DataFrame, pd.DataFrame]:
    """Four-option tasks that differ in difficulty, so that the models' errors correlate."""
    draw, ids, shape = np.random.default_rng(seed), np.arange(count), (count, len(NAMES))
    gold, tempting = draw.integers(4, size=(count, 1)), draw.integers(1, 4, (count, 1))
    right = draw.logistic(size=shape) < np.array(ABILITIES) - draw.normal(size=(count, 1))
    slip = np.where(draw.random(shape) < TEMPTED, tempting, draw.integers(1, 4, shape))
    letters = np.array(list("ABCD"))
    tasks = pd.DataFrame({"id": ids, "question": [f"Simulated question {n}" for n in ids]})
    tasks = tasks.assign(choices=[["north", "east", "south", "west"]] * count, answer=letters[gold[:, 0]])
    answers = pd.DataFrame(letters[(gold + slip * ~right) % 4], columns=NAMES).assign(task_id=ids)
    return tasks, answers.melt("task_id", var_name="model", value_name="answer")


def replayed_team(options: Namespace, folder: Path, count: int, seed: int) -> tuple[dict, list[dict]]:
    """A config and its tasks. How the models react to their peers is simulated in either case."""
    if options.panel:
        tasks, replies = recorded(options.panel)
        tasks = tasks.sample(count, random_state=seed)
    else:
        tasks, replies = simulate(count, seed)
    models = options.models or replies.model.unique()[: len(NAMES)]
    table = folder / f"replies-{seed}.csv"
    replies[replies.task_id.isin(tasks.id) & replies.model.isin(models)].to_csv(table, index=False)
    replay = {"provider": "replay", "table": str(table), "yielding": YIELDING}
    config = {
        "seed": seed,
        "models": {name: replay | {"name": model} for name, model in zip(NAMES, models, strict=True)},
        "team": [{"name": name, "role": "solver", "model": name} for name in NAMES],
        "limit": {"calls": 10_000_000},
    }
    return config, tasks.assign(choices=tasks.choices.map(list)).to_dict("records")
