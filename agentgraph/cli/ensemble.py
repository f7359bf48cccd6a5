"""`agentgraph ensemble`: a vote, DFPE or stack over recorded responses."""

import json
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Literal

from typer import Argument, Option

from agentgraph.cli.console import say, show, show_json
from agentgraph.cli.options import JsonOption, TasksArgument
from agentgraph.cli.plotting import PlotOption, SeedOption
from agentgraph.cli.tasks import task_format
from agentgraph.errors import InputError

if TYPE_CHECKING:
    from agentgraph.tables.ensemble import EnsembleReport
    from agentgraph.team.combiners.settings import DfpeSettings, StackSettings

SHOWN = 25


def ensemble(
    tasks: TasksArgument,
    responses: Annotated[
        Path, Argument(metavar="RESPONSES", help="Columns task_id, model, answer and optionally text.")
    ],
    out: Annotated[Path, Option(metavar="FILE", help="Write a JSON line per predicted task.")],
    method: Annotated[Literal["vote", "dfpe", "stack"], Option(help="How to combine the answers.")] = "stack",
    settings: Annotated[
        list[str] | None,
        Option(
            "--set",
            metavar="KEY=VALUE",
            help="A setting, such as preset=balanced, max_models=5 or tasks.kind=label. May repeat.",
        ),
    ] = None,
    plot: PlotOption = None,
    seed: SeedOption = 0,
    as_json: JsonOption = False,
) -> None:
    """Fit a weighted vote on the tasks that have an answer, and predict the rest."""
    from agentgraph.files import write_text
    from agentgraph.runs.written import check_replaceable
    from agentgraph.tables.ensemble import combine
    from agentgraph.tables.responses import read_responses
    from agentgraph.tasks.read import read_tasks

    check_replaceable(out, "ensemble", tasks, responses, plot)
    chosen = _method(method, [item for item in settings or () if not item.startswith("tasks.")])
    format = task_format([item for item in settings or () if item.startswith("tasks.")])
    questions = read_tasks(tasks, format)
    fingerprinted = chosen is not None and chosen.kind == "dfpe" and chosen.fingerprint_tasks > 0
    recorded = read_responses(responses, questions, format, texts=fingerprinted)
    for note in recorded.notes:
        say(note, "yellow")
    if recorded.texts is not None:
        say(
            "Embedding replies for fingerprints, once: they are cached. --set fingerprint_tasks=0 skips this."
        )
    answers, report = combine(questions, recorded, chosen, seed)

    write_text(
        out, "".join(json.dumps({"id": id_, "answer": answer}) + "\n" for id_, answer in answers.items())
    )
    if plot:
        from agentgraph.tables import plots

        rows = {
            name: list(weights.values())
            for name, weights in (report.subjects or {"all": report.weights}).items()
        }
        plots.save(plots.chosen_models(rows, recorded.models), plot)
    (show_json if as_json else _show)(report)


def _method(name: str, overrides: list[str]) -> "DfpeSettings | StackSettings | None":
    from pydantic import ValidationError

    from agentgraph.config.mistakes import explain
    from agentgraph.config.overrides import parse_overrides
    from agentgraph.team.combiners.settings import DfpeSettings, StackSettings

    values = parse_overrides(overrides)
    if name == "vote":
        if values:
            raise InputError(f"A plain vote has no settings. Drop --set {next(iter(values))}.")
        return None
    schema = DfpeSettings if name == "dfpe" else StackSettings
    try:
        return schema(**values)
    except ValidationError as error:
        raise explain(error, schema, values, None, values) from None


def _show(report: "EnsembleReport") -> None:
    from rich.table import Table

    table = Table("model", "share of the vote", "subjects chosen in", box=None, pad_edge=False)
    total = sum(report.weights.values())
    for model, weight in sorted(report.weights.items(), key=lambda item: -item[1])[:SHOWN]:
        chosen = sum(weights[model] > 0 for weights in report.subjects.values())
        table.add_row(
            model, f"{weight / total:.1%}", f"{chosen} of {len(report.subjects)}" * bool(report.subjects)
        )
    if report.fitted:
        show(table)
        show(f"\nFitted {report.method} on {report.fitted:,} tasks.")
    show(
        f"Predicted {report.predicted:,} tasks ({report.unanswered:,} with no answer), "
        f"using {report.models_per_task:.3g} of {len(report.weights)} models per task."
    )
