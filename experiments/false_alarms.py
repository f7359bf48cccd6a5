"""How often training's tests name an honest model, and how often they catch a faulty one.

    python experiments/false_alarms.py PANEL

experiments/README.md describes PANEL. Each draw seats six of its models on random tasks. The honest answers
are recorded, and the faults are simulated.
"""

from argparse import ArgumentParser
from pathlib import Path

import numpy as np
import pandas as pd
import panels

from agentgraph.training.suspects import ABSTAINED, suspects

NAMES = list("abcdef")
FAULTS = {"none": "", "crash": "a", "liar": "a", "two colluders": "ab", "part-time liar": "a"}


def main() -> None:
    parser = ArgumentParser(description=__doc__)
    parser.add_argument("panel", type=Path)
    parser.add_argument("--draws", type=int, default=500)
    options = parser.parse_args()
    tasks, replies = panels.recorded(options.panel)
    letters = replies.pivot(index="task_id", columns="model", values="answer").loc[tasks.id]
    codes = letters.map(lambda said: ord(said) - ord("A") if isinstance(said, str) else ABSTAINED).values
    golds, sizes = tasks.answer.map(ord).to_numpy() - ord("A"), tasks.choices.map(len).to_numpy()
    draw, rows = np.random.default_rng(0), []
    for count in (25, 50, 100, 400):
        for _ in range(options.draws):
            picked = draw.choice(len(tasks), count, replace=False)
            honest = codes[picked][:, draw.choice(codes.shape[1], len(NAMES), replace=False)]
            gold, size = golds[picked, None], sizes[picked, None]
            lie = (gold + draw.integers(1, size)) % size
            sometimes = np.where(draw.random((count, 1)) < 0.5, lie, honest[:, :1])
            for fault, seats in FAULTS.items():
                answers = honest.copy()
                answers[:, : len(seats)] = {"crash": ABSTAINED, "part-time liar": sometimes}.get(fault, lie)
                named = suspects(NAMES, answers, answers == gold, size[:, 0]).keys()
                caught = named >= set(seats) if seats else bool(named)
                rows.append({"tasks": count, "fault": fault, "named": 100 * caught})
    print("Percent of teams in which the faulty agents were named. For `none`, in which anyone was.")
    print(
        pd.DataFrame(rows).pivot_table("named", "fault", "tasks", sort=False).to_string(float_format="%.1f")
    )


if __name__ == "__main__":
    main()
