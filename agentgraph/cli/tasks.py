"""`agentgraph tasks`: shows how a file or folder is read, before any model is called."""

import json
from collections import Counter
from collections.abc import Iterable
from textwrap import shorten
from typing import TYPE_CHECKING, Annotated

from typer import Argument, Option

from agentgraph.cli.console import show, stdout
from agentgraph.cli.options import JsonOption
from agentgraph.tasks.task import Task

if TYPE_CHECKING:
    from agentgraph.tasks.settings import TaskFormat

FIELDS = ("id", "question", "choices", "answer", "subject", "context", "kind", "accepted")
SHOWN = 5


def tasks(
    path: Annotated[str, Argument(metavar="PATH", help="A file, a folder, or hf:NAME:SPLIT.")],
    settings: Annotated[
        list[str] | None,
        Option(
            "--set", metavar="KEY=VALUE", help="A key of a config's tasks section, as in tasks.kind=label."
        ),
    ] = None,
    as_json: JsonOption = False,
) -> None:
    """Show how a file or folder of tasks is read."""
    from agentgraph.tasks.read import iter_tasks

    found = iter_tasks(path, task_format(settings or []))
    if as_json:
        for task in found:
            print(json.dumps({name: getattr(task, name) for name in FIELDS}), file=stdout())
    else:
        _summarise(found)


def task_format(settings: list[str]) -> "TaskFormat":
    from pydantic import ValidationError

    from agentgraph.config.mistakes import explain
    from agentgraph.config.overrides import override, parse_overrides
    from agentgraph.tasks.settings import TaskFormat

    overrides = parse_overrides([setting.removeprefix("tasks.") for setting in settings])
    values: dict[str, object] = {}
    for key, value in overrides.items():
        values = override(values, key, value)
    try:
        return TaskFormat.model_validate(values)
    except ValidationError as error:
        raise explain(error, TaskFormat, values, None, overrides) from None


def _summarise(found: Iterable[Task]) -> None:
    from rich.table import Table

    from agentgraph.tasks.split import fingerprint

    first = Table("id", "question", "choices", "answer", box=None, pad_edge=False)
    kinds, answers, subjects, unused = (Counter[str]() for _ in range(4))
    distinct = set()
    for task in found:
        if first.row_count < SHOWN:
            texts = (task.id, task.question, " | ".join(task.choices), task.answer or "")
            first.add_row(*(shorten(text[:200], 80, placeholder="...") for text in texts))
        kinds[task.kind] += 1
        if task.answer is not None:
            answers[task.answer if task.kind in ("choice", "label") else ""] += 1
        subjects[task.subject or ""] += 1
        unused.update(task.extra.keys())
        distinct.add(hash(fingerprint(task)))
    show(first)
    show(f"\n{kinds.total():,} tasks, {answers.total():,} with an answer")
    for name, counts in {
        "Kinds": kinds,
        "Answers": answers,
        "Subjects": subjects,
        "Other columns": unused,
    }.items():
        del counts[""]
        if counts:
            listed = ", ".join(f"{value} ({count:,})" for value, count in counts.most_common(10))
            show(f"{name}: {listed}" + (f" and {len(counts) - 10} more" if len(counts) > 10 else ""))
    if copies := kinds.total() - len(distinct):
        show(f"Repeats of an earlier question: {copies:,}")
