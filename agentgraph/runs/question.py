"""One typed question as a task."""

import re
from collections.abc import Sequence

from agentgraph.errors import InputError
from agentgraph.tasks.kinds import LETTERS
from agentgraph.tasks.read import make_tasks
from agentgraph.tasks.settings import Columns, TaskFormat
from agentgraph.tasks.task import Task

# From the surest way of marking an option to the least sure.
_MARKS = [
    re.compile(pattern, re.MULTILINE)
    for pattern in (
        r"^[ \t]{0,8}\(?([A-Za-z])[).:][ \t]",
        r"(?<!\S)\(?([A-Za-z])\)\s",
        r"(?<!\S)([A-Z])[.:]\s",
    )
]


def pose(question: str, format: TaskFormat, choices: Sequence[str] = (), **fields: str | None) -> Task:
    """Options typed into the question become its choices, unless the team answers another kind of task."""
    if not question.strip():
        raise InputError("The question is empty.")
    if not choices and format.kind in (None, "choice", "text"):
        question, choices = split_options(question)
    record = {"question": question, "choices": list(choices), **fields}
    return make_tasks([record], format.model_copy(update={"columns": Columns()}))[0]


def split_options(text: str) -> tuple[str, list[str]]:
    """The question, and the options (A), (B), ... that end it, if there are at least two."""
    for mark in _MARKS:
        run: list[re.Match[str]] = []
        for match in mark.finditer(text):
            letter = match[1].upper()
            if letter == "A":  # the last list is the options, and an earlier one is part of the question
                run = [match]
            elif run and letter == LETTERS[len(run) : len(run) + 1]:
                run.append(match)
        if len(run) < 2:
            continue
        ends = [*(match.start() for match in run[1:]), len(text)]
        options = [text[match.end() : end].strip() for match, end in zip(run, ends, strict=True)]
        last, _, afterword = options[-1].partition("\n")
        options[-1] = last.strip()
        if mark is not _MARKS[0]:
            options = [re.sub(r"(?:,? or|[,;])$", "", option) for option in options]
        if all(options) and (question := text[: run[0].start()].rstrip()):
            return "\n".join(filter(None, [question, afterword.strip()])), options
    return text, []
