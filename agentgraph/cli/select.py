"""`agentgraph select`."""

import json
from dataclasses import asdict
from pathlib import Path
from textwrap import shorten
from typing import Annotated

from typer import Option

from agentgraph.cli.console import progress, show, show_json
from agentgraph.cli.options import (
    ConfigArgument,
    DryRunOption,
    JsonOption,
    SetOption,
    StoreOption,
    TrustOption,
)

SHOWN = 10


def select(
    config: ConfigArgument,
    out: Annotated[Path, Option(metavar="FILE", help="For the ranking, which train.select accepts.")],
    overrides: SetOption = None,
    store: StoreOption = None,
    dry_run: DryRunOption = False,
    as_json: JsonOption = False,
    trust: TrustOption = False,
) -> None:
    """Rank the training tasks by how much they would teach."""
    from agentgraph.runs.setup import open_config

    setup = open_config(config, overrides, trust)

    from rich.table import Table

    from agentgraph.cli.summary import preview, store_beside
    from agentgraph.files import replacing
    from agentgraph.runs import select as workflow
    from agentgraph.runs.blocking import wait_for
    from agentgraph.runs.pool import load_pool

    setup.check_output(out, "select", store)
    pool = load_pool(setup)
    preview(workflow.estimate_selection(setup, pool), dry_run, as_json)
    with (
        store_beside(out, store) as calls,
        replacing(out) as draft,
        draft.open("w", encoding="utf-8") as file,
        progress() as on_event,
    ):
        ranked = wait_for(workflow.select(setup, pool, calls, on_event))
        file.writelines(json.dumps(asdict(task)) + "\n" for task in ranked)
    if as_json:
        return show_json(ranked)
    table = Table("Task", "Utility", "Question", box=None, pad_edge=False)
    for task in ranked[:SHOWN]:
        table.add_row(
            task.id, "" if task.utility is None else f"{task.utility:.3g}", shorten(task.question, 70)
        )
    show(table)
    if all(task.utility is None for task in ranked):
        show(
            f"train.select is {setup.config.train.select}, which measures nothing. Try --set train.select=eki"
        )
    return show(f"Ranked {len(ranked):,} tasks. Train on them with --set train.select={out}")
