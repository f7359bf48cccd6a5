"""What `train` says when it is done."""

from rich.table import Table

from agentgraph.cli.console import show
from agentgraph.cli.summary import spending
from agentgraph.cli.tables import new_table, show_evaluation
from agentgraph.config.outline import Outline, listing
from agentgraph.graph.topology import DECISION
from agentgraph.outputs.report.advice import Advice
from agentgraph.outputs.report.costs import unit_of
from agentgraph.outputs.report.options import Option
from agentgraph.runs.folder import Run

MOST_LISTED = 8


def show_training(run: Run) -> None:
    advice, results = Advice(run), run.results
    show(_graphs(advice.before, run.outline))
    if idle := [entry.name for entry in run.config.team if entry.name not in run.outline.called]:
        show(f"Never called: {listing(idle)}.")
    if run.conditioned:
        show("Each task gets a graph of its own. This is the best fixed one.")
    show()
    suspects = [f"Suspect {suspect.agent}: {suspect.evidence}" for suspect in run.findings.suspects]
    for note in (*run.findings.notes, *suspects, *results.notes):
        show(note)
    if len(advice.options) > 1:
        show()
        _show_frontier(advice.options)
    if results.evaluation:
        show()
        show_evaluation(results.evaluation)
    show()
    show("Spent in this folder so far:" if run.ledger else "No call was made.")
    for phase, tally in run.ledger.items():
        show(f"  {phase}: {spending([tally])}")
    show()
    for line in (advice.headline, *(f"  {one}" for one in (*advice.comparisons, *advice.warnings))):
        show(line)
    if advice.command:
        show(f"Serve it: {advice.command}")
    show(f"Report: {run.report_path}")


def _graphs(before: Outline, after: Outline) -> Table:
    """Each node that can be called, and whom it hears before training and after."""
    table = new_table("", "Node", "Seat", "Heard before", "Hears now", labels=4)
    for name in (*after.called, DECISION):
        table.add_row(name, "\n".join(after.caption(name)), _hears(name, before), _hears(name, after))
    return table


def _hears(name: str, outline: Outline) -> str:
    if name not in (*outline.called, DECISION):
        return "(not called)"
    heard = (outline.topology.senders(name, temporal) for temporal in (False, True))
    now, earlier = (", ".join(names) if len(names) <= MOST_LISTED else listing(names) for names in heard)
    return "; ".join(filter(None, [now, earlier and f"last round's {earlier}"])) or "only the task"


def _show_frontier(frontier: list[Option]) -> None:
    unit = unit_of([option.point for option in frontier])
    timed = any((option.point.seconds or 0) >= 0.05 for option in frontier)
    columns = ("Program", "Pick it with --set", "Accuracy", unit.heading.split()[0], *["Seconds"] * timed)
    table = new_table("The frontier, as training estimates it", *columns, labels=2)
    table.columns[1].no_wrap = True
    for option in frontier:
        point = option.point
        setting = "(chosen)" if option.chosen else "\n".join(option.assignments)
        figures = f"{100 * point.accuracy.value:.1f}", unit(point), *[f"{point.seconds or 0:.2f}"] * timed
        table.add_row(option.outline.brief, setting, *figures, style="bold" if option.chosen else None)
    show(table)
    show(f"{unit.heading}. A setting works on the run folder, with no new training.")
