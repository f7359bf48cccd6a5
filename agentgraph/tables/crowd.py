"""Reads a table of forecasts and reports on its best crowd."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from itertools import compress
from pathlib import Path

import numpy as np

from agentgraph.ensemble.arrays import Flags, Floats, Ints
from agentgraph.ensemble.crowd import MOST_MODELS, Crowd
from agentgraph.ensemble.forecasts import (
    CLIP,
    ambiguity,
    baseline_score,
    divergence,
    regulars,
    simplex,
    team_scores,
)
from agentgraph.errors import InputError, unknown
from agentgraph.stats import Estimate, interval, paired
from agentgraph.tables.cells import outcomes, probabilities, required
from agentgraph.tasks.tables import Table, read_table
from agentgraph.tasks.text import fold, quote

# The intervals in `stats` are for scores from 0 to 1, and clipping bounds baseline points too.
WORST, BEST = baseline_score(np.array([CLIP, 1 - CLIP]), np.ones(2)).tolist()
SPAN = BEST - WORST


@dataclass(frozen=True)
class Forecasts:
    models: list[str]
    probabilities: Floats  # (resolved questions, models): the mean over samples, or NaN
    outcomes: Floats
    notes: list[str]


@dataclass(frozen=True)
class Simplex:
    models: list[str]
    weights: list[list[float]]
    scores: list[float]


@dataclass(frozen=True)
class CrowdReport:
    """Scores are baseline points. `score` is on the questions that chose the team, and so is optimistic."""

    teams: int | None
    best: dict[str, int]
    score: float
    replaceability: dict[str, float | None]
    questions: int
    exhaustive: bool
    price: float | None
    cross_validated: Estimate | None
    over_single: Estimate | None  # the team less the best single model, both cross-validated
    solo: dict[str, float]  # best first
    uniform: float
    ambiguity: dict[str, float]
    divergence: dict[str, dict[str, float]]
    simplex: Simplex | None  # of the three models with most seats


def read_forecasts(path: Path, sample: str | None = None) -> Forecasts:
    table = read_table(path, expected=["question_id", "model", "probability", "outcome", "sample"])
    questions, question = _numbered(required(table, table.column("question_id", "task_id", "question")))
    models, model = _numbered(required(table, "model", fold=True))
    if len(models) > MOST_MODELS:
        raise InputError(f"{path} names {len(models):,} models, over the limit of {MOST_MODELS}.")
    forecast, resolved = (
        probabilities(table, ["probability"], model.tolist())[:, 0],
        outcomes(table, "outcome"),
    )

    truth, known = np.full(len(questions), np.nan), ~np.isnan(resolved)
    truth[question[known]] = resolved[known]
    for row in np.flatnonzero(known & (truth[question] != resolved))[:1].tolist():
        raise InputError(
            f"{table.where(row)}: the question {quote(questions[question[row]])} has two outcomes. Fix one."
        )

    cell = question * len(models) + model
    used = _samples(table, cell, forecast, sample) & ~np.isnan(forecast)
    total, count = (np.bincount(cell[used], w, len(questions) * len(models)) for w in (forecast[used], None))
    means = np.divide(total, count, out=np.full(len(total), np.nan), where=count > 0).reshape(
        len(questions), -1
    )
    scored = ~np.isnan(truth) & ~np.isnan(means).all(1)
    if not scored.any():
        raise InputError(f"{path} has no question with both a forecast and an outcome.")
    means, notes = means[scored], []
    if left := (~scored).sum():
        notes.append(f"{left:,} question(s) have no outcome or no forecast, and are left out.")
    kept = regulars(means)
    for name, gap, regular in zip(models, np.isnan(means).sum(0), kept, strict=True):
        if gap:
            fate = (
                "Its teammates answer those, and alone it scores 0 on them" if regular else "It is left out"
            )
            notes.append(f"The model {name!r} skips {gap:,} of {len(means):,} questions. {fate}.")
    return Forecasts(list(compress(models, kept)), means[:, kept], truth[scored], notes)


def _numbered(names: Sequence[str]) -> tuple[list[str], Ints]:
    index = {name: at for at, name in enumerate(sorted(set(names)))}
    return list(index), np.array([index[name] for name in names])


def _samples(table: Table, cell: Ints, forecast: Floats, sample: str | None) -> Flags:
    """The rows to use: those of the wanted sample, each once. Without a sample column, every row is one."""
    if sample is None and not table.find("sample"):
        return np.ones(len(table), bool)
    names, index = _numbered([name or "" for name in table.labels("sample")])
    if sample is not None and sample not in names:
        raise unknown("sample", sample, names[:20])
    key = np.where(np.array(names)[index] == "", -1 - np.arange(len(table)), cell * len(names) + index)
    _, first, same = np.unique(key, return_index=True, return_inverse=True)
    for row in np.flatnonzero(~np.isclose(forecast, forecast[first][same], equal_nan=True))[:1].tolist():
        raise InputError(
            f"{table.where(row)} repeats the question, model and sample of {table.where(first[same[row]])} "
            "with another probability. Delete one, or give it a sample of its own."
        )
    once = np.isin(np.arange(len(table)), first)
    return once if sample is None else once & (index == names.index(sample))


def study(
    data: Forecasts,
    budget: int = 5,
    cap: int = 3,
    prices: Mapping[str, float] | None = None,
    max_price: float | None = None,
    seed: int = 0,
) -> CrowdReport:
    models, forecasts, truth = data.models, data.probabilities, data.outcomes
    per_seat = _prices(prices, models) if prices else None
    if max_price is not None and not per_seat:
        raise InputError("--max-price needs each model's price. Add --price MODEL=PRICE for each.")
    priced = None if max_price is None else per_seat
    crowd = Crowd(budget, cap, prices=priced, max_price=max_price).fit(forecasts, truth)
    solo = team_scores(forecasts, truth, np.eye(len(models)))

    held_out = over_single = None
    if len(truth) > 1:
        single = Crowd(1, 1, prices=priced, max_price=max_price).fit(forecasts, truth)
        ours, theirs = ((each.cross_validate(seed=seed) - WORST) / SPAN for each in (crowd, single))
        held_out, over_single = _in_points(interval(ours), WORST), _in_points(paired(ours, theirs), 0)
    triangle = None
    if len(models) >= 3:
        trio = np.lexsort((-solo, -crowd.team_))[:3]
        mixes, mix_scores = simplex(forecasts[:, trio], truth)
        triangle = Simplex([models[at] for at in trio], mixes.tolist(), mix_scores.tolist())
    gaps = [None if np.isnan(gap) else gap for gap in crowd.replaceability().tolist()]
    matrix = divergence(forecasts).tolist()
    return CrowdReport(
        teams=crowd.teams_,
        best={model: seats for model, seats in zip(models, crowd.team_.tolist(), strict=True) if seats},
        score=crowd.score_,
        replaceability=dict(zip(models, gaps, strict=True)),
        questions=len(truth),
        exhaustive=crowd.exhaustive_,
        price=float(crowd.team_ @ per_seat) if per_seat else None,
        cross_validated=held_out,
        over_single=over_single,
        solo={models[at]: float(solo[at]) for at in np.argsort(-solo, kind="stable")},
        uniform=float(team_scores(forecasts, truth, np.ones((1, len(models))))[0]),
        ambiguity=ambiguity(forecasts, truth, crowd.team_.astype(float))._asdict(),
        divergence={a: dict(zip(models, row, strict=True)) for a, row in zip(models, matrix, strict=True)},
        simplex=triangle,
    )


def _in_points(unit: Estimate, zero: float) -> Estimate:
    return Estimate(value=zero + SPAN * unit.value, low=zero + SPAN * unit.low, high=zero + SPAN * unit.high)


def _prices(prices: Mapping[str, float], models: Sequence[str]) -> list[float]:
    given = {fold(name): price for name, price in prices.items()}
    for name in prices:
        if fold(name) not in map(fold, models):
            raise unknown("model", name, models)
    for model in models:
        if fold(model) not in given:
            raise InputError(f"The model {model!r} has no price. Add --price '{model}=PRICE'.")
    return [given[fold(model)] for model in models]
