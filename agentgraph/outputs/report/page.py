"""One self-contained HTML page about a run. Writing it runs none of the run's Python."""

from base64 import b64encode
from collections import Counter
from collections.abc import Collection, Mapping
from functools import cache, cached_property
from hashlib import sha256
from pathlib import Path
from typing import Any

from jinja2 import Environment, FileSystemLoader, StrictUndefined, Template
from markupsafe import Markup

from agentgraph.config.outline import Outline, listing
from agentgraph.evaluation.money import dollars
from agentgraph.evaluation.results import Row, Trial
from agentgraph.evaluation.settings import TEAM, label
from agentgraph.files import write_text
from agentgraph.graph.drawing import crowded
from agentgraph.llm.ledger import Tally
from agentgraph.outputs.report import transcripts
from agentgraph.outputs.report.advice import Advice
from agentgraph.outputs.report.charts import Chart, Point, Series, chart
from agentgraph.outputs.report.costs import CALLS, DOLLARS, unit_of
from agentgraph.runs.folder import TRIAL, Run
from agentgraph.stats import Estimate
from agentgraph.tasks.text import plural

TEMPLATES = Path(__file__).parent / "templates"
FEW_EDGES = 12  # with more, a drawing is offered as a matrix too


def write_report(folder: Path | str, out: Path | None = None) -> Path:
    """Writes the page, by default into the run folder, and returns its path."""
    run = Run(folder)
    write_text(out or run.report_path, render(run))
    return out or run.report_path


def render(run: Run) -> str:
    script, style = ((TEMPLATES / name).read_text(encoding="utf-8") for name in ("report.js", "report.css"))
    page = _Page(run)
    return _template().render(
        page=page,
        run=run,
        advice=page.advice,
        outline=run.outline,
        findings=run.findings,
        evaluation=run.results.evaluation,
        style=Markup(style),
        script=Markup(script),
        script_hash=b64encode(sha256(script.encode()).digest()).decode(),
    )


class _Page:
    """What the template shows that a run does not hold as it stands."""

    def __init__(self, run: Run) -> None:
        self.run, self.advice = run, Advice(run)
        self.options = self.advice.options
        self.name = run.path.resolve().name
        self.total = sum(run.ledger.values(), Tally())
        rivals = [one.rival for one in self.advice.comparisons if one.standing != "same"]
        self.marked = [*filter(None, [self.advice.team]), *rivals]
        self.unit = unit_of([*self.marked, *(option.point for option in self.options)])
        self.turns = Counter(name for name, _ in run.outline.topology.live(run.config.rounds))

    @cached_property
    def trial(self) -> Trial | None:
        if not (self.run.path / TRIAL).exists():
            return None
        with self.run.reading(TRIAL) as file:
            return Trial.model_validate_json(file.read_bytes())

    @property
    def gates(self) -> dict[str, dict[str, Any]]:
        states = self.run.learners.items()
        return {name: state for name, state in states if isinstance(w := state.get("weights"), dict) and w}

    def frontier(self) -> Chart | None:
        unit, estimated = self.unit, list[Point]()
        for number, option in enumerate(self.options if unit != CALLS else (), 1):
            point, accuracy = option.point, option.point.accuracy
            title = f"{number}. {option.outline.brief}: {accuracy.value:.1%}, {unit(point)} {unit.suffix}"
            spread = accuracy.low, accuracy.high
            estimated.append(
                Point(unit.of(point), accuracy.value, spread, str(number), title, f"option-{number}")
            )
        series = [Series("programs to choose from, as training estimates them", estimated, "option", "steps")]
        for row in self.marked:
            name = f"{label(row.topology)}, {self.advice.tested}"
            style = row.topology if row.topology in (TEAM, "best-agent") else "own"
            title = f"{name}: {row.accuracy:.1%}, {unit(row)} {unit.suffix}"
            series.append(Series(name, [_measured(unit.of(row), row)._replace(title=title)], style))
        return chart(
            series, unit.heading, tick=unit.text, least_step=1e-9 if unit == DOLLARS else 1, log=True
        )

    def curve(self) -> Chart | None:
        points = [Point(step.calls, step.accuracy) for step in self.run.findings.curve]
        series = [
            Series("the trainer's estimate of its best program", points, "shade-0", "line", len(points) < 2)
        ]
        if points and (team := self.advice.team):
            series.append(
                Series(f"{self.advice.tested} result", [_measured(self.advice.spent.calls, team)], TEAM)
            )
        return chart(series, "Model calls in training")

    @staticmethod
    def history(state: Mapping[str, Any]) -> Chart | None:
        columns = zip(state.get("senders", ()), zip(*state.get("history", ()), strict=True), strict=False)
        series = [
            Series(name, [Point(*step) for step in enumerate(weights)], f"shade-{index % 6}", "line", False)
            for index, (name, weights) in enumerate(columns)
        ]
        return chart(series, "Recent updates", "Weight")


def _measured(x: float, row: Row) -> Point:
    return Point(x, row.accuracy, (row.low, row.high))


def _reach(estimates: Collection[Estimate]) -> tuple[float, float]:
    """A scale that holds zero and every interval."""
    return min(-0.01, *(e.low for e in estimates), 0), max(0.01, *(e.high for e in estimates), 0)


def _needs_matrix(outline: Outline) -> bool:
    return len(outline.topology) > FEW_EDGES and not crowded(outline.topology.edges)


@cache
def _template() -> Template:
    environment = Environment(
        loader=FileSystemLoader(TEMPLATES),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.globals |= {"transcripts": transcripts, "unit_of": unit_of, "DOLLARS": DOLLARS}
    environment.tests["needs_matrix"] = _needs_matrix
    environment.filters |= {
        "percent": "{:.1%}".format,
        "points": lambda share: f"{round(100 * share, 1) or 0:+.1f}".replace("-", "−").replace("+0.0", "0.0"),
        "number": "{:,.0f}".format,
        "opening": lambda phrase: str(phrase)[:1].upper() + str(phrase)[1:],
        "arrows": lambda edge: str(edge).replace("->", "→").replace("~>", "⇢"),
        "drawn": lambda outline, **how: Markup(outline.svg(threat=True, **how)),
        "stem": lambda reference: Path(reference).stem,
        "label": label,
        "listing": listing,
        "reach": _reach,
        "dollars": dollars,
        "plural": plural,
    }
    return environment.get_template("report.html")
