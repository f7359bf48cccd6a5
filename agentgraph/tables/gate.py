"""Gates the experts of a table, row by row, and scores the result beside plain baselines."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np

from agentgraph.ensemble.arrays import missing
from agentgraph.ensemble.moef import MoEF, Trace
from agentgraph.ensemble.voting import Ballots, Vote
from agentgraph.tables.cells import inert, write_csv
from agentgraph.tables.stream import Stream
from agentgraph.tasks.text import column_key

METRICS = {"number": "rmse", "probability": "brier", "label": "accuracy"}


@dataclass(frozen=True)
class GateReport:
    """Scores are over the `scored` rows that have a target and an expert.

    `best_expert` is chosen in hindsight, with the uniform mix standing in on rows that it skipped.
    """

    kind: str
    rows: int
    scored: int
    metric: str
    weights: dict[str, float]  # for the next row
    score: float | None = None
    uniform: float | None = None
    best_expert: str | None = None
    best_expert_score: float | None = None


def summarise(stream: Stream, gate: MoEF, trace: Trace) -> GateReport:
    known = np.array([not missing(target) for target in stream.targets.tolist()])
    scored = known & trace.weights.any(1)
    weights = dict(zip(stream.experts, gate.weights().tolist(), strict=True))
    facts = (stream.kind, len(known), int(scored.sum()), METRICS[stream.kind], weights)
    if not scored.any():
        return GateReport(*facts)
    rows, targets = stream.rows[scored], stream.targets[scored]
    predictions = np.array(trace.predictions, dtype=rows.dtype)[scored]
    if stream.kind == "label":
        ballots, vote = Ballots(rows), Vote().credit(rows, targets)
        each = np.where(ballots.codes >= 0, ballots.right(targets), vote[:, None])
        scores = np.column_stack([predictions == targets, vote, each]).mean(0)
        best = scores[2:].argmax()
    else:
        mean = np.nanmean(rows, axis=1, keepdims=True)
        forecasts = np.column_stack([predictions, mean, np.where(np.isnan(rows), mean, rows)])
        scores = ((forecasts - targets[:, None]) ** 2).mean(0) ** (0.5 if stream.kind == "number" else 1)
        best = scores[2:].argmin()
    return GateReport(
        *facts, float(scores[0]), float(scores[1]), stream.experts[best], float(scores[2 + best])
    )


def write_predictions(path: Path, stream: Stream, trace: Trace) -> None:
    """The table's own columns other than experts, then `prediction` and each expert's weight."""
    added = ["prediction", *(f"weight_{name}" for name in stream.experts)]
    taken, experts = set(map(column_key, added)), set(stream.experts)
    kept = [name for name in stream.table.columns if name not in experts]
    header = [f"input_{name}" if column_key(name) in taken else name for name in kept] + added
    columns = [map(inert, stream.table.cells(name)) for name in kept]
    predictions = map(inert, trace.predictions) if stream.kind == "label" else trace.predictions
    rows = zip(*columns, predictions, trace.weights.round(9), strict=True)
    write_csv(path, header, ((*cells, *weights.tolist()) for *cells, weights in rows))
