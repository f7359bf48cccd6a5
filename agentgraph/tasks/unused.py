"""Refuses a column that agents may need and would not see. Showing it unasked could give the answer away."""

import re
from functools import lru_cache
from typing import Any

from agentgraph.errors import InputError
from agentgraph.tasks.kinds import LETTERS
from agentgraph.tasks.layouts import Layout
from agentgraph.tasks.options import unpacked
from agentgraph.tasks.text import as_text, tidy

# How many words a cell must have to be suspected, by its column's name. The first that fits counts.
_SUSPICION = [
    (re.compile(rf"\b(?:{names})"), words)
    for names, words in [
        (
            r"(?:answer|solution|rationale|explanation|exp|reasoning|reason|justification|cot|equation|formula"
            r"|rubric|criteria|expected|output|response|completion|prediction|label|target|gold|correct|meta"
            r"|metadata|canary)s?\b|(?:reference|test|step)s?$",
            None,
        ),
        (
            r"(?:article|background|body|candidate|choice|code|context|doc|document|ending|evidence|fact|image"
            r"|hypothesis|input|instruction|option|paragraph|passage|premise|prompt|question|scenario|sentence"
            r"|snippet|stem|story|system|table|text)s?(?: \d+| [a-z])?$",
            2,
        ),
        (
            r"(?:note|comment|remark|feedback|source|src|url|link|tag|keyword|topic|subject|category|author"
            r"|licen[cs]e|other|hint|id|name|type)s?$",
            30,
        ),
        ("", 6),
    ]
]
_UNSPACED = re.compile("[\u0e00-\u0e7f\u3040-\u30ff\u4e00-\u9fff]{4}")  # Thai, Japanese and Chinese
_WORD = re.compile(r"[A-Z]?[a-z]+|[A-Z]+(?![a-z])|\d+|[^\W\d_]+")


@lru_cache(maxsize=1024)
def _suspect_length(column: str) -> int | None:
    name = " ".join(_WORD.findall(column)).lower() or "x"
    return next(words for pattern, words in _SUSPICION if pattern.search(name))


def require_unneeded(name: str, cell: Any, layout: Layout, answers: list[str], has_options: bool) -> None:
    if (length := _suspect_length(name)) is None or not isinstance(cell, str | list | dict) or not cell:
        return
    listed = unpacked(cell) if answers and not has_options else None
    names = [*map(tidy, listed), *LETTERS[: len(listed)]] if isinstance(listed, list) and listed[1:] else []
    if names and answers[0] in names:
        raise InputError(
            f"the column {name!r} may hold the options. To show them, write `columns: {{choices: {name!r}}}` "
            "under tasks. To leave them out, write `columns: {context: []}`."
        )
    text = as_text(cell)
    unspaced = len(text) >= 3 * length and _UNSPACED.search(text)
    if unspaced or len(text.split(maxsplit=length)) >= length:
        context = [".".join(field) for field in layout.fields.get("context", ())]
        raise InputError(
            f"the column {name!r} may be part of the question. To show it to agents, write "
            f"`columns: {{context: {[*context, name]}}}` under tasks. "
            f"To leave it out, write `columns: {{context: {context}}}`."
        )
