"""The gate on two public series, beside causal baselines.

    python experiments/combining/gate_recorded.py ELECTRICITY.csv NIFTY.csv

Both have the columns step, date, the target, then one per expert. The first is French daily load and 65
forecasters, from the R package opera 1.2.0. The second is seven LLMs' market calls, from raeidsaqur/moe-f.
"""

import argparse
from collections import Counter
from itertools import product

import numpy as np
import pandas as pd
from common import mlpol, rmse
from sklearn.metrics import f1_score

from agentgraph.ensemble.moef import MoEF
from agentgraph.ensemble.voting import Vote
from agentgraph.stats import interval


def electricity(table: pd.DataFrame) -> None:
    targets, forecasts = table.iloc[:, 2].to_numpy(), table.iloc[:, 3:].to_numpy()

    def gate(**options) -> float:
        return rmse(MoEF(forecasts.shape[1], **options).run(forecasts, targets).predictions, targets)

    grid = product((1e-8, 1e-6, 1e-4, 1), (0.1, 0.5, 0.9, 0.99))
    printed = [gate(variant="paper", sharpness=sharpness, alpha=alpha) for sharpness, alpha in grid]
    print(f"| Electricity, {len(targets)} days | RMSE |\n| --- | --- |")
    print(f"| Default gate | {gate():,.0f} |\n| MLpol | {rmse(mlpol(forecasts, targets), targets):,.0f} |")
    print(f"| Best expert in hindsight | {min(rmse(each, targets) for each in forecasts.T):,.0f} |")
    print(f"| Equal weights | {rmse(forecasts.mean(1), targets):,.0f} |")
    print(f"| Printed algorithm, {len(printed)} settings | {min(printed):,.0f} to {max(printed):,.0f} |\n")


def nifty(table: pd.DataFrame) -> None:
    labels, calls = table.iloc[:, 2].to_numpy(object), table.iloc[:, 3:].to_numpy(object)
    vote = Vote().predict(calls)
    rules = {
        "Default gate": MoEF(calls.shape[1], "label").run(calls, labels).predictions,
        "Printed algorithm": MoEF(calls.shape[1], "label", variant="paper").run(calls, labels).predictions,
        "Plain vote": vote,
        "Previous day's label": [vote[0], *labels[:-1]],
        "Majority class so far": [
            vote[0],
            *(Counter(labels[:t]).most_common(1)[0][0] for t in range(1, len(labels))),
        ],
        "Majority class in hindsight": [Counter(labels).most_common(1)[0][0]] * len(labels),
    }
    print(f"| NIFTY, {len(labels)} days | Accuracy (95% interval) | Weighted F1 |\n| --- | --- | --- |")
    for name, predictions in rules.items():
        accuracy = interval(np.array(predictions, dtype=object) == labels)
        f1 = f1_score(list(labels), predictions, average="weighted")
        print(f"| {name} | {accuracy.value:.2f} ({accuracy.low:.2f} to {accuracy.high:.2f}) | {f1:.2f} |")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("electricity")
    parser.add_argument("nifty")
    paths = parser.parse_args()
    electricity(pd.read_csv(paths.electricity))
    nifty(pd.read_csv(paths.nifty))
