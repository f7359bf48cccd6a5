"""Pictures of what gates, ensembles and crowds have learned. Each function returns a matplotlib figure."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
from matplotlib import colormaps
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.text import Text
from numpy.typing import ArrayLike

from agentgraph.ensemble.arrays import Floats, shares
from agentgraph.files import PLOT_MARK, replacing
from agentgraph.tables.crowd import CrowdReport

MOST_BANDS = 9
MOST_POINTS = 500
MOST_CELLS = 40  # rows or columns of a heat map


def weights_over_time(weights: ArrayLike, names: Sequence[str]) -> Figure:
    """Stacked bands from (steps, experts) weights. The lightest experts share one grey band."""
    table = np.asarray(weights, dtype=float)
    starts = np.arange(0, len(table), -(-len(table) // MOST_POINTS))
    points = shares(np.add.reduceat(table, starts))
    shown = np.sort(np.argsort(-points.mean(0), kind="stable")[:MOST_BANDS])
    bands, labels = list(points.T[shown]), [_short(names[at]) for at in shown]
    colours: list[Any] = [colormaps["tab10"](at) for at in (0, 1, 2, 3, 4, 5, 6, 8, 9)][: len(shown)]
    if len(names) > len(shown):
        bands.append(np.delete(points, shown, 1).sum(1))
        labels.append(f"{len(names) - len(shown)} others")
        colours.append("0.82")
    figure = Figure((9, 3.6), layout="constrained")
    axes = figure.subplots()
    areas = axes.stackplot(starts + 1, bands, colors=colours, linewidth=0)
    axes.legend(areas[::-1], labels[::-1], loc="center left", bbox_to_anchor=(1, 0.5), frameon=False)
    axes.set(title="Weights over time", xlabel="step", ylabel="weight", ylim=(0, 1), xmargin=0)
    return _literal(figure)


def chosen_models(by_subject: Mapping[str, ArrayLike], names: Sequence[str]) -> Figure:
    """Each model's share of the vote per subject, and in how many subjects two models are both chosen."""
    weights = shares(np.array(list(by_subject.values()), dtype=float))
    shown = np.argsort(-weights.mean(0), kind="stable")[:MOST_CELLS]
    weights, models = weights[:, shown], [names[at] for at in shown]
    subjects = list(by_subject)[: 2 * MOST_CELLS]
    size = (7 + 0.5 * len(models), 3 + 0.24 * max(len(subjects), len(models)))
    figure = Figure(size, layout="constrained")
    left, right = figure.subplots(1, 2)
    chosen = (weights > 0).astype(float)
    blanked = np.where(chosen, weights, np.nan)[: len(subjects)]
    _heat_map(left, blanked, subjects, models, "Share of the vote (blank: not called)")
    _heat_map(right, chosen.T @ chosen, models, models, "Subjects in which both are chosen")
    return _literal(figure)


def crowd_panels(report: CrowdReport) -> Figure:
    """The divergence matrix, replaceability and, given three models, the simplex of the best three."""
    figure = Figure((15 if report.simplex else 10, 4.8), layout="constrained")
    panels = figure.subplots(1, 3 if report.simplex else 2)
    models = list(report.solo)[:MOST_CELLS]
    matrix = np.array([[report.divergence[a][b] for b in models] for a in models], dtype=float)
    _heat_map(panels[0], matrix, models, models, "Jensen–Shannon divergence (bits)")

    team = sorted(report.best, key=lambda model: report.replaceability[model] or 0)
    gaps = [report.replaceability[model] for model in team]
    bars = panels[1].barh(range(len(team)), [gap or 0 for gap in gaps], height=0.6)
    panels[1].bar_label(
        bars, ["no team without it" if gap is None else f"{gap:.2f}" for gap in gaps], padding=3
    )
    panels[1].set_yticks(range(len(team)), [f"{_short(model)} ×{report.best[model]}" for model in team])
    panels[1].set(title="Replaceability", xlabel="points lost without the model", xmargin=0.2)
    panels[1].spines[["top", "right"]].set_visible(False)

    if report.simplex:
        _simplex(panels[2], report.simplex.models, np.array(report.simplex.weights), report.simplex.scores)
    return _literal(figure)


def save(figure: Figure, path: Path) -> None:
    with replacing(path) as draft:
        figure.savefig(draft, format=path.suffix[1:].lower(), dpi=130, metadata={"Creator": PLOT_MARK})


def _simplex(axes: Axes, models: Sequence[str], mixes: Floats, scores: Sequence[float]) -> None:
    corners = np.array([[0.5, 0.75**0.5], [0, 0], [1, 0]])
    x, y = (mixes @ corners).T
    axes.figure.colorbar(axes.tripcolor(x, y, scores, shading="gouraud"), ax=axes, shrink=0.7, label="score")
    best = np.argmax(scores)
    axes.plot(x[best], y[best], "*", color="white", markeredgecolor="black", markersize=16, clip_on=False)
    for model, corner, lift in zip(models, corners, (12, -16, -16), strict=True):
        axes.annotate(_short(model), corner, (0, lift), textcoords="offset points", ha="center")
    axes.set_title("Score of every mix (star: the best)", pad=28)
    axes.set_aspect("equal")
    axes.set_axis_off()


def _heat_map(axes: Axes, values: Floats, rows: Sequence[str], columns: Sequence[str], title: str) -> None:
    axes.figure.colorbar(axes.imshow(values, aspect="auto", vmin=0), ax=axes, shrink=0.7)
    axes.set_xticks(
        range(len(columns)), map(_short, columns), rotation=45, ha="right", rotation_mode="anchor"
    )
    axes.set_yticks(range(len(rows)), map(_short, rows))
    axes.set_title(title)


def _short(name: str) -> str:
    name = "".join(letter if letter.isprintable() else " " for letter in name)
    return name if len(name) <= 30 else name[:29] + "…"


def _literal(figure: Figure) -> Figure:
    """Names are the user's text, so `$` must not start a formula."""
    for text in figure.findobj(Text):
        text.set_parse_math(False)
    return figure
