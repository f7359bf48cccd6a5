"""Evaluations and trials as tables for the terminal."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING

from rich import box
from rich.table import Table

from agentgraph.cli.console import show
from agentgraph.evaluation.money import dollars
from agentgraph.evaluation.settings import TEAM

if TYPE_CHECKING:
    from agentgraph.evaluation.results import Evaluation, Row, Trace, Trial, TrialRow
    from agentgraph.stats import Difference

KEY = "Percent, with 95% intervals. * marks a paired difference that is clear after Holm's correction."
SHOWN_TEXT = 40  # characters of a question or answer in a trace


def new_table(title: str, *columns: str, labels: int = 1) -> Table:
    table = Table(
        title=title or None, title_justify="left", box=box.SIMPLE_HEAD, padding=(0, 1, 0, 0), show_edge=False
    )
    for index, column in enumerate(columns):
        table.add_column(column, justify="left" if index < labels else "right", overflow="fold")
    return table


def _percent(share: float | None) -> str:
    return "" if share is None else f"{100 * share:.1f}"


def _accuracy(row: Row) -> str:
    return f"{_percent(row.accuracy)} ({100 * row.low:.0f}-{100 * row.high:.0f})"


def _difference(gap: Difference | None, sign: int = 1) -> str:
    return "" if gap is None else _marked(f"{100 * sign * gap.value or 0:+.1f}", gap)


def _marked(text: str, gap: Difference | None) -> str:
    """The mark leads, so that digits stay in line."""
    return f"*{text}" if gap and gap.clear else text


def _style(row: Row) -> str | None:
    return "bold" if row.topology == TEAM else None


def _per_thousand(usd: float | None) -> str:
    return "unknown" if usd is None else dollars(1000 * usd)


def _costs(rows: Sequence[Row]) -> dict[str, Callable[[Row], str]]:
    """Columns for the measures that say something: dollars, or else tokens, and seconds if any passed."""
    columns: dict[str, Callable[[Row], str]] = {"Calls": lambda row: f"{row.calls:.1f}"}
    if any(row.usd for row in rows):
        columns["Dollars"] = lambda row: _per_thousand(row.usd)
    if not all(row.usd for row in rows):
        columns["Tokens"] = lambda row: f"{row.tokens:,.0f}"
    if any(row.seconds and row.seconds.p95 >= 0.005 for row in rows):
        columns["Seconds"] = lambda row: (
            f"{row.seconds.median:.2f}/{row.seconds.p95:.2f}" if row.seconds else ""
        )
    return columns


def _seats(team: Row) -> Table:
    priced = any(seat.usd for seat in team.seats.values())
    table = new_table("", "The team's seat", "Calls", *["Dollars"] * priced)
    for name, seat in (team.seats | team.inner_seats).items():
        table.add_row(name, f"{seat.calls:.2f}", *[_per_thousand(seat.usd)] * priced)
    return table


def show_evaluation(evaluation: Evaluation) -> None:
    rows = evaluation.distinct
    troubles = [name for name in ("unparsed", "failed") if any(getattr(row.counts, name) for row in rows)]
    counted = ["wrong", *troubles]
    costs = _costs(rows)
    table = new_table("", "Graph", "Accuracy", "Team's lead", *costs, *map(str.capitalize, counted))
    for row in rows:
        cost = (cell(row) for cell in costs.values())
        counts = (f"{getattr(row.counts, name):,}" for name in counted)
        table.add_row(row.topology, _accuracy(row), _difference(row.lead), *cost, *counts, style=_style(row))
    _show_tables(table, *([_seats(evaluation.team)] if evaluation.team.seats else []))
    show(KEY)
    gap = _percent(evaluation.detectable)
    show("Calls, tokens and seconds (median/95th percentile) are per task. Dollars are per 1,000 tasks.")
    show(f"n = {evaluation.tasks:,}, enough to detect about {gap} points.")
    if evaluation.echoes:
        show(f"The same as the team: {', '.join(evaluation.echoes)}.")
    _show_closing([*_remarks(evaluation.rows), *evaluation.notes], evaluation.verdict)


def _show_tables(*tables: Table) -> None:
    for table in tables:
        show(table)
        show()


def _remarks(rows: Sequence[Row]) -> list[str]:
    remarks = dict.fromkeys(f"{row.topology}: {row.note}" for row in rows if row.note)
    return ["; ".join(remarks) + "."] if remarks else []


def _show_closing(notes: Sequence[str], verdict: str) -> None:
    for note in notes:
        show(note)
    show()
    show(verdict)


def show_trial(trial: Trial) -> None:
    attacks = list(dict.fromkeys(row.attack for row in trial.rows))
    for attack in attacks:
        _show_tables(_against_faults(trial, attack))
    own = [row for row in trial.rows if row.topology == TEAM and row.faulty]
    if own:
        _show_tables(_harm(own))
    if defended := [row for row in trial.rows if row.detection]:
        _show_tables(_detections(defended))
    if trial.traces:
        lowest = min((row for row in own if row.attack in trial.traced), key=lambda row: row.accuracy)
        _show_tables(_spread(trial.traced[lowest.attack]))
    show(KEY)
    _show_closing([*_remarks(trial.rows), *trial.notes], trial.verdict)


def _against_faults(trial: Trial, attack: str) -> Table:
    rows = [row for row in trial.rows if row.attack == attack]
    counts = list(dict.fromkeys(row.faulty for row in rows))
    title = f"Accuracy under {attack}, on {trial.tasks:,} tasks (* differs from the team)"
    table = new_table(title, "Graph", *(f"{count} faulty" for count in counts), "Breaks at", "Tokens")
    breaks = {found.topology: found.breaks_at for found in trial.weaknesses if found.attack == attack}
    for name in dict.fromkeys(row.topology for row in rows):
        line = [row for row in rows if row.topology == name]
        cells = (_marked(_accuracy(row), row.lead) for row in line)
        table.add_row(
            name, *cells, str(breaks.get(name) or ""), f"{line[0].tokens:,.0f}", style=_style(line[0])
        )
    return table


def _harm(rows: Sequence[TrialRow]) -> Table:
    columns = ("Attack", "Worst seats", "Faults", "Change", "At worst", "Fired", "On target", "Flipped")
    table = new_table("What the attacks did to the team", *columns, labels=2)
    for row in rows:
        rates = map(_percent, (row.worst.accuracy.value, row.fired, row.targeted, row.flipped))
        table.add_row(
            row.attack, ", ".join(row.worst.seats), str(row.faulty), _difference(row.drop, -1), *rates
        )
    return table


def _detections(rows: Sequence[TrialRow]) -> Table:
    columns = ("Graph", "Attack", "Faults", "Delay", "Precision", "Recall", "False alarms", "Added calls")
    table = new_table("What the defences noticed (delay in tasks)", *columns, labels=2)
    for row in rows:
        if found := row.detection:
            delay = "" if found.delay is None else f"{found.delay:.0f}"
            rates = map(_percent, (found.precision, found.recall, found.false_alarms))
            table.add_row(
                row.topology, row.attack, str(row.faulty), delay, *rates, f"{found.added_calls:+.2f}"
            )
    return table


def _spread(trace: Trace) -> Table:
    attacked, before = trace.attacked, {(said.node, said.round): said.answer for said in trace.clean.turns}
    title = f"How {trace.attack} spread on task {attacked.id}, whose answer is {_brief(attacked.gold)}"
    table = new_table(title, "Node", "Heard", "Clean", "Attacked", labels=4)
    rounds = any(said.round for said in attacked.turns)
    for said in attacked.turns:
        node = (
            said.node + (f", round {said.round + 1}" if rounds else "") + (" (faulty)" if said.faulty else "")
        )
        heard = ", ".join(name + (" (tampered)" if name in said.tampered else "") for name in said.heard)
        table.add_row(node, heard, _brief(before.get((said.node, said.round))), _brief(said.answer))
    return table


def _brief(text: str | None) -> str:
    words = " ".join((text or "-").split())
    return words if len(words) <= SHOWN_TEXT else f"{words[:SHOWN_TEXT]}…"
