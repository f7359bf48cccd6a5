"""`agentgraph gate`: MoE-F over the columns of a table."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, Literal

from typer import Argument, Option

from agentgraph.cli.console import say, show, show_json
from agentgraph.cli.options import JsonOption
from agentgraph.cli.plotting import PlotOption, SeedOption
from agentgraph.errors import InputError

if TYPE_CHECKING:
    from agentgraph.tables.gate import GateReport

METRICS = {"rmse": ("RMSE", ",.6g"), "brier": ("Brier score", ".4f"), "accuracy": ("Accuracy", ".1%")}


def gate(
    table: Annotated[
        Path, Argument(metavar="TABLE", help="A row per step, oldest first; a column per expert.")
    ],
    target: Annotated[
        str, Option(metavar="COL", help="The column of true values. Empty cells teach nothing.")
    ],
    out: Annotated[Path | None, Option(metavar="FILE", help="Write predictions and weights as CSV.")] = None,
    ignore: Annotated[
        list[str] | None, Option(metavar="COL,COL", help="Columns that are not experts.")
    ] = None,
    kind: Annotated[
        Literal["number", "probability", "label"] | None, Option(help="Inferred if unset.")
    ] = None,
    na: Annotated[
        Literal["missing", "label"] | None, Option(help="What NA or None means among labels.")
    ] = None,
    delay: Annotated[int, Option(min=0, help="Rows that pass before a target becomes known.")] = 0,
    loss: Annotated[
        Literal["squared", "cross-entropy"] | None, Option(help="Follows the kind if unset.")
    ] = None,
    variant: Annotated[
        Literal["exact", "paper"] | None, Option(help="paper: the printed Euler step.")
    ] = None,
    sharpness: Annotated[float | None, Option(help="The paper variant's λ; 1 if unset.")] = None,
    alpha: Annotated[float | None, Option(help="The paper variant's α; 0.9 if unset.")] = None,
    save: Annotated[Path | None, Option(metavar="FILE", help="Save the gate for --resume.")] = None,
    resume: Annotated[Path | None, Option(metavar="FILE", help="Continue a saved gate on new rows.")] = None,
    plot: PlotOption = None,
    seed: SeedOption = 0,
    as_json: JsonOption = False,
) -> None:
    """Weigh a table's experts online: each prediction uses only earlier rows' targets."""
    from agentgraph.ensemble.moef import MoEF
    from agentgraph.runs.written import check_replaceable
    from agentgraph.tables.gate import summarise, write_predictions
    from agentgraph.tables.saved_gate import continued, load_gate, save_gate
    from agentgraph.tables.stream import read_stream

    check_replaceable(out, "gate", table, resume, save, plot)
    check_replaceable(save, "gate --save", table, plot)
    given: dict[str, Any] = {"loss": loss, "variant": variant, "sharpness": sharpness, "alpha": alpha}
    given = {name: value for name, value in given.items() if value is not None}
    if resume and (given or kind):
        raise InputError(f"A resumed gate keeps its own settings. Drop --{next(iter(given), 'kind')}.")
    if variant != "paper" and given.keys() & {"sharpness", "alpha"}:
        raise InputError("--sharpness and --alpha go with --variant paper. The default gate needs no tuning.")

    if resume:
        saved, model = load_gate(resume)
        stream = continued(read_stream(table, target, ignore or (), model.kind, na), saved, model)
    else:
        stream = read_stream(table, target, ignore or (), kind, na)
        model = MoEF(len(stream.experts), stream.kind, seed=seed, **given)
    for note in stream.notes:
        say(note, "yellow")
    trace = model.run(stream.rows, stream.targets, delay)

    if out:
        write_predictions(out, stream, trace)
    if plot:
        from agentgraph.tables import plots

        plots.save(plots.weights_over_time(trace.weights, stream.experts), plot)
    if save:
        save_gate(save, stream, model)
    (show_json if as_json else _show)(summarise(stream, model, trace))


def _show(report: "GateReport") -> None:
    show(f"{report.rows:,} rows, {len(report.weights):,} experts, read as kind {report.kind}.")
    if report.scored:
        name, spec = METRICS[report.metric]
        show(f"{name} on the {report.scored:,} rows with a target:")
        show(f"  {report.score:{spec}}  the gate")
        show(f"  {report.uniform:{spec}}  equal weights")
        show(f"  {report.best_expert_score:{spec}}  {report.best_expert}, the best expert in hindsight")
    heaviest = sorted(report.weights.items(), key=lambda item: -item[1])[:5]
    show("Heaviest now: " + ", ".join(f"{expert} {weight:.0%}" for expert, weight in heaviest if weight))
