"""Turns one record into the draft of a task."""

import re
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from agentgraph.errors import InputError
from agentgraph.seeds import rng
from agentgraph.tasks.kinds import LETTERS, objects
from agentgraph.tasks.layouts import NAMES, Layout, Parts, cell_at, layout_of
from agentgraph.tasks.options import read_options, scalar, split_cell, unpacked
from agentgraph.tasks.settings import Columns
from agentgraph.tasks.split import wording
from agentgraph.tasks.task import KindName, Task
from agentgraph.tasks.text import as_text, quote, tidy
from agentgraph.tasks.unused import require_unneeded

# GSM8K: a worked solution, then its result.
_WORKED = re.compile(r"^#### *(-?[\d,]*\.?\d+)\s*\Z", re.MULTILINE)
_BROKEN = re.compile(r"#(?:N/A|DIV/0!|REF!|VALUE!|NAME\?|NUM!|NULL!)")


@dataclass(slots=True)
class Draft:
    """A task whose answer is still as written, since reading it can take the whole file."""

    where: str
    question: str
    id: str
    context: str | None
    choices: tuple[str, ...]
    answer: str | None
    subject: str | None
    extra: Mapping[str, Any]
    kind: KindName | None = None
    labels: tuple[str, ...] = ()
    exact: bool = False  # the answer was stored as a number, so its decimal mark is a point
    classifies: bool = False  # its answer column is called `label`
    doubtful: str = ""  # see Rows
    accepted: tuple[str, ...] = ()
    base: int | None = None  # the number of the first option, where the layout settles it
    schema: str | None = None
    cased: tuple[str, ...] = ()


def from_task(task: Task, where: str) -> Draft:
    """A task made by hand. Its kind is open if it was left at the default and has no id."""
    fields = {name: getattr(task, name) for name in NAMES}
    if task.accepted:
        fields["answer"] = [task.answer, *task.accepted]
    draft = from_record(fields, where, Columns())
    draft.extra, draft.labels, draft.exact = task.extra, tuple(task.labels), True
    draft.schema, draft.cased = task.schema, task.cased
    draft.kind = "label" if task.labels else None if task.kind == "text" and not task.id else task.kind
    return draft


def from_record(record: Mapping[str, Any], where: str, columns: Columns) -> Draft:
    try:
        layout = layout_of(record, columns)
        parts = _parts(record, layout)
        question, passage, said = _question(parts["question"])
        if not question.strip():
            raise InputError("the question is empty. Fill it in or delete the row.")
        gold = parts.get("answer", said)
        answers = _answers(gold)
        choices, keys = read_options(parts.get("choices"))
        if "distractors" in parts:
            choices, answers = _shuffled(question, answers, parts["distractors"])
        for name in layout.unexplained:
            require_unneeded(name, record[name], layout, answers, bool(choices))
    except InputError as error:
        raise InputError(f"{where}: {error}") from None
    extra, exact = parts["extra"], type(gold[0] if gold and isinstance(gold, list) else gold) is not str
    if keys:
        answers = [LETTERS[keys.index(answer)] if answer in keys else answer for answer in answers]
    answer = answers[0] if answers else None
    if answer and "####" in answer and not choices and (result := _WORKED.search(answer)):
        extra["solution"], answer, exact = gold, result[1].replace(",", ""), True
    kind: KindName | None = "free" if "test" in extra and "entry_point" in extra else None
    if (context := parts.get("context")) is not None:
        passage = _prose([context, passage])
    return Draft(
        where, question, tidy(parts.get("id")), passage if passage.strip() else None, choices, answer,
        tidy(parts.get("subject")) or None, extra, kind, exact=exact, accepted=tuple(answers[1:]),
        classifies=layout.answer_name == "label", base=layout.base,
    )  # fmt: skip


def _parts(record: Mapping[str, Any], layout: Layout) -> Parts:
    parts: Parts = {"extra": {name: record[name] for name in layout.others}}
    for name, fields in layout.fields.items():
        if len(fields) == 1 and len(fields[0]) == 1:
            parts[name] = record[fields[0][0]]
            continue
        cells = [cell_at(record, field) for field in fields]
        for field, cell in zip(fields, cells, strict=True):
            if (
                cell is None
                and len(field) > 1
                and name in ("question", "context", "choices")
                and record[field[0]]
            ):
                raise InputError(f"there is no field {'.'.join(field)!r} in {quote(record[field[0]])}.")
        parts[name] = cells if len(cells) > 1 else cells[0]
    if isinstance(parts.get("answer"), str) and layout.answer_name.endswith(
        ("answers", "aliases", "solutions")
    ):
        parts["answer"] = unpacked(parts["answer"])
    if layout.read:
        layout.read(parts)
    return parts


def _question(cell: Any) -> tuple[str, str, str | None]:
    """The question, what came before it in a chat, and the reply that closes a chat."""
    if isinstance(cell, str) and cell.startswith(('[{"role"', "[{'role'", '[{"content"', "[{'content'")):
        cell = unpacked(cell)
    if isinstance(cell, str):
        return as_text(cell), "", None
    if isinstance(cell, dict):
        raise InputError(
            f"the question has the fields {', '.join(map(quote, cell))}. Name those to show in "
            f"tasks.columns.question, after the column and a dot, as in question.{next(iter(cell), 'text')}."
        )
    if not isinstance(cell, list | tuple) or not any(isinstance(part, dict) for part in cell):
        return _prose(cell), "", None
    turns = list(map(_turn, cell))
    said = turns.pop()[1] if turns[-1][0] in ("assistant", "gpt", "model") else None
    question = turns.pop()[1] if turns else ""
    before = [text if role in ("system", "developer") else f"{role}: {text}" for role, text in turns]
    return question, _prose(before), said


def _turn(message: Any) -> tuple[str, str]:
    if not isinstance(message, dict) or not (role := message.get("role") or message.get("from")):
        raise InputError(f"{quote(message)} is not a chat message with a role and content.")
    content = message.get("content", message.get("value"))
    if isinstance(content, list):
        if not all(isinstance(part, dict) and "text" in part for part in content):
            raise InputError(
                "a message holds an image or a file, and agents read only text. Remove the task."
            )
        content = [part["text"] for part in content]
    return as_text(role), _prose(content)


def _prose(cell: Any) -> str:
    """Passages, with their titles and sentences if they have them, as text to read."""
    if isinstance(cell, dict):
        columns = list(cell.values())
        if len(columns) > 1 and all(isinstance(c, list) and len(c) == len(columns[0]) for c in columns):
            return _prose(list(zip(*columns, strict=True)))  # a list of records, as the hub stores one
        return "\n".join(f"{name}: {text}" for name, value in cell.items() if (text := _prose(value)))
    if not isinstance(cell, list | tuple):
        return scalar(cell, "text")
    if len(cell) == 2 and isinstance(cell[0], str) and isinstance(cell[1], list) and cell[1]:
        return f"{cell[0]}\n{' '.join(_prose(sentence).strip() for sentence in cell[1])}"
    return "\n\n".join(text for text in map(_prose, cell) if text.strip())


def _answers(cell: Any) -> list[str]:
    """Each acceptable answer. An object is kept as its JSON."""
    if isinstance(cell, list | tuple):
        return list(dict.fromkeys(answer for item in cell for answer in _answers(item)))
    answer = objects.write(cell) if isinstance(cell, dict) else tidy(scalar(cell, "answer"))
    if _BROKEN.fullmatch(answer):
        raise InputError(f"the answer is the spreadsheet error {answer}. Fix its formula.")
    return [answer] if answer else []


def _shuffled(question: str, answers: list[str], wrong: Any) -> tuple[tuple[str, ...], list[str]]:
    """The options in an order that only the question decides, and the right ones' letters."""
    if not answers:
        raise InputError("there are wrong options but no right one. Fill in the answer.")
    others = _answers(split_cell(wrong.strip()) if isinstance(wrong, str) else wrong)
    options = sorted({*answers, *others})
    rng("options", wording(question)).shuffle(options)
    choices = read_options(options)[0]
    return choices, [LETTERS[options.index(answer)] for answer in answers]
