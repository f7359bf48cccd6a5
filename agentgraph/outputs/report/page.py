"""One self-contained HTML page about a run. Writing it runs none of the run's Python."""

import math
from base64 import b64encode
from collections.abc import Collection, Iterable, Mapping
from functools import cache, cached_property
from hashlib import sha256
from pathlib import Path
from typing import Any

from jinja2 import Environment, FileSystemLoader, StrictUndefined, Template
from markupsafe import Markup

from agentgraph.config.members import members
from agentgraph.evaluation.money import dollars
from agentgraph.evaluation.results import Conversation, Row, Said, Trial
from agentgraph.evaluation.settings import LABELS
from agentgraph.files import write_text
from agentgraph.graph.drawing import draw
from agentgraph.graph.topology import Edge, Topology
from agentgraph.llm.ledger import Spend, Tally
from agentgraph.outputs.report.charts import Point, Series, chart
from agentgraph.runs.folder import TRIAL, Run
from agentgraph.stats import Estimate
from agentgraph.tasks.text import plural

TEMPLATES = Path(__file__).parent / "templates"


def write_report(folder: Path | str, out: Path | None = None) -> Path:
    """Writes the page, by default into the run folder, and returns its path."""
    run = Run(folder)
    write_text(out or run.report_path, render(run))
    return out or run.report_path


def render(run: Run) -> str:
    script, style = ((TEMPLATES / name).read_text(encoding="utf-8") for name in ("report.js", "report.css"))
    return _template().render(
        page=_Page(run),
        run=run,
        findings=run.findings,
        evaluation=run.results.evaluation,
        style=Markup(style),
        script=Markup(script),
        script_hash=b64encode(sha256(script.encode()).digest()).decode(),
    )


def payback(spent: Spend, before: Row, after: Row) -> int | None:
    """After how many queries the cheaper graph has saved what training spent. None if a cost is unknown."""
    if before.usd is None or after.usd is None or before.usd <= after.usd:
        return None
    return math.ceil(spent.usd / (before.usd - after.usd))


class _Page:
    """What the template shows that a run does not hold as it stands."""

    def __init__(self, run: Run) -> None:
        self.run, self.evaluation = run, run.results.evaluation
        self.name = run.path.resolve().name
        self.tested = "cross-validated" if self.evaluation and self.evaluation.folds else "held-out"
        self.members = members(run.config)
        self.spent = sum(run.results.spent.values(), Spend())
        self.total = sum(run.ledger.values(), Tally())
        rows = {row.topology: row for row in (self.evaluation.rows if self.evaluation else ()) if row.n}
        self.after = rows.get("team")
        self.before = rows.get("incumbent") or rows.get("complete" if run.config.topology is None else "")
        self.payback = self.before and self.after and payback(self.spent, self.before, self.after)

    @cached_property
    def trial(self) -> Trial | None:
        if not (self.run.path / TRIAL).exists():
            return None
        with self.run.reading(TRIAL) as file:
            return Trial.model_validate_json(file.read_bytes())

    def drawing(self, topology: Topology) -> Markup:
        captions = {name: about["role"] for name, about in self.members.items()}
        return Markup(draw(topology, captions, captions=captions, faulty=self.run.config.threat.seats))

    def curve(self) -> Markup:
        points = [
            Point(step.calls, step.accuracy, title=_brief(step.edges)) for step in self.run.findings.curve
        ]
        series = [Series("the trainer's estimate of its best graph", points, dots=len(points) < 40)]
        if points and self.after:
            series.append(
                Series(f"{self.tested} result", [_measured(self.spent.calls, self.after)], joined=False)
            )
        return chart(series, "model calls in training", "accuracy")

    def frontier(self) -> Markup:
        points = [
            Point(one.tokens, one.accuracy.value, (one.accuracy.low, one.accuracy.high), _brief(one.edges))
            for one in self.run.findings.frontier
        ]
        rows = [row for row in (self.evaluation.rows if self.evaluation else ()) if row.n]
        unit = "tokens" if points or any(row.tokens for row in rows) else "calls"
        measured = [_measured(getattr(row, unit), row) for row in rows]
        series = [
            Series("frontier, as the trainer estimates it", sorted(points)),
            Series(f"{self.tested} result", measured[:1], joined=False),
            Series("baselines", [point._replace(spread=None) for point in measured[1:]], joined=False),
        ]
        return chart(series, f"{unit} per task", "accuracy")

    def history(self, state: Mapping[str, Any]) -> Markup:
        columns = zip(state.get("senders", ()), zip(*state.get("history", ()), strict=True), strict=False)
        series = [
            Series(name, [Point(*step) for step in enumerate(row)], dots=False) for name, row in columns
        ]
        return chart(series, "recent updates", "weight")

    def faults(self, rows: Iterable[Any]) -> Markup:
        lines: dict[str, list[Point]] = {}
        for row in rows:
            if row.n:
                point = _measured(row.faulty, row)
                lines.setdefault(row.topology, []).append(
                    point if row.topology == "team" else point._replace(spread=None)
                )
        return chart(
            [Series(name, sorted(line)) for name, line in lines.items()], "faulty agents", "accuracy"
        )

    @staticmethod
    def reach(estimates: Collection[Estimate]) -> tuple[float, float]:
        """A scale that holds zero and every interval."""
        return min(-0.01, *(e.low for e in estimates), 0), max(0.01, *(e.high for e in estimates), 0)

    @cached_property
    def heard_edges(self) -> list[str]:
        shown = self.evaluation.transcripts if self.evaluation else ()
        return sorted({edge for one in shown for said in one.turns for edge in _edges_into(said)})


def _measured(x: float, row: Row) -> Point:
    return Point(x, row.accuracy, (row.low, row.high), LABELS.get(row.topology, row.topology))


def _brief(edges: list[str]) -> str:
    return ", ".join(edges) if len(edges) <= 12 else f"{len(edges)} edges"


def _edges_into(said: Said) -> list[str]:
    return [str(Edge(sender, said.node)) for sender in said.heard]


def _outcome(conversation: Conversation) -> str:
    if conversation.score is None:
        return "failed"
    if conversation.answer is None:
        return "unanswered"
    return {1.0: "right", 0.0: "wrong"}.get(conversation.score, "partial")


@cache
def _template() -> Template:
    environment = Environment(
        loader=FileSystemLoader(TEMPLATES),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters |= {
        "percent": "{:.1%}".format,
        "points": lambda share: f"{round(100 * share, 1) or 0:+.1f}".replace("-", "−"),
        "number": "{:,.0f}".format,
        "label": lambda name: LABELS.get(name, name),
        "arrows": lambda edge: edge.replace("->", "→").replace("~>", "⇢"),
        "dollars": dollars,
        "plural": plural,
        "stem": lambda reference: Path(reference).stem,
        "edges_into": _edges_into,
        "outcome": _outcome,
    }
    return environment.get_template("report.html")
