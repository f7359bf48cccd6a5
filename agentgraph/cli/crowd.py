"""`agentgraph crowd`: the best team of forecasters in a table of forecasts."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Argument, Option

from agentgraph.cli.console import say, show, show_json
from agentgraph.cli.options import JsonOption
from agentgraph.cli.plotting import PlotOption, SeedOption
from agentgraph.errors import InputError

if TYPE_CHECKING:
    from agentgraph.tables.crowd import CrowdReport

SHOWN = 15


def crowd(
    forecasts: Annotated[
        Path,
        Argument(
            metavar="FORECASTS", help="Columns question_id, model, probability, outcome; optionally sample."
        ),
    ],
    budget: Annotated[int, Option(help="Seats on the team.")] = 5,
    cap: Annotated[int, Option(help="The most seats that one model may take.")] = 3,
    price: Annotated[
        list[str] | None, Option(metavar="MODEL=PRICE", help="A seat's price. May repeat.")
    ] = None,
    max_price: Annotated[
        float | None, Option(help="The most that a team may cost. Seats may stay empty.")
    ] = None,
    sample: Annotated[str | None, Option(help="Use this sample alone, instead of each model's mean.")] = None,
    plot: PlotOption = None,
    seed: SeedOption = 0,
    as_json: JsonOption = False,
) -> None:
    """Find the best team of forecasters, and what each member is worth."""
    from agentgraph.tables.crowd import read_forecasts, study

    prices = dict(map(_price, price or ()))
    data = read_forecasts(forecasts, sample)
    for note in data.notes:
        say(note, "yellow")
    report = study(data, budget, cap, prices, max_price, seed)
    if plot:
        from agentgraph.tables import plots

        plots.save(plots.crowd_panels(report), plot)
    (show_json if as_json else _show)(report)


def _price(text: str) -> tuple[str, float]:
    model, _, amount = text.rpartition("=")
    try:
        if model and 0 <= float(amount) < float("inf"):
            return model, float(amount)
    except ValueError:
        pass
    raise InputError(
        f"Write --price {text} as MODEL=PRICE with a price of 0 or more, as in --price mini=0.15."
    )


def _show(report: "CrowdReport") -> None:
    from rich.table import Table

    table = Table("model", "seats", "score alone", "replaceability", box=None, pad_edge=False)
    for rank, (model, score) in enumerate(report.solo.items()):
        if model in report.best:
            gap = report.replaceability[model]
            table.add_row(
                model, str(report.best[model]), f"{score:.1f}", "needed" if gap is None else f"{gap:.2f}"
            )
        elif rank < SHOWN:
            table.add_row(model, "", f"{score:.1f}", "")
    show(table)
    among = f"{report.teams:,} teams" if report.teams else "the affordable teams"
    found = f"The best of {among}" if report.exhaustive else f"The best that a search found among {among}"
    cost = "" if report.price is None else f" and costs {report.price:g}"
    show(f"\n{found} scores {report.score:.1f} on {report.questions:,} questions{cost}.")
    show(f"All models with equal weights score {report.uniform:.1f}.")
    error, members, diversity = report.ambiguity.values()
    show(f"Its squared error, {error:.4f}, is its members' {members:.4f} less {diversity:.4f} for diversity.")
    if (held := report.cross_validated) and (gain := report.over_single):
        show(f"Cross-validated, it scores {held.value:.1f} (95% interval {held.low:.1f} to {held.high:.1f}).")
        verdict = "These questions do not show that a team beats one model."
        if not gain.low <= 0 <= gain.high:
            verdict = "The team is better." if gain.value > 0 else "One model alone is better."
        show(
            f"Against the best one alone: {gain.value:+.1f} ({gain.low:+.1f} to {gain.high:+.1f}). {verdict}"
        )
