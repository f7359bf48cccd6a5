"""An answer from a fixed set of labels."""

import re
from functools import lru_cache

from agentgraph.tasks import replies
from agentgraph.tasks.kinds.base import OR, Kind
from agentgraph.tasks.kinds.text import unwrapped
from agentgraph.tasks.task import Task
from agentgraph.tasks.text import fold

_HEDGE = re.compile(rf"\W{{0,3}} ?(?:{OR}|and|/) ?|\)? ?(?=\()")
_RUNS_ON = re.compile(r"\w|[-.]\w")
_ARTICLE = re.compile(r"[ai] (?!(?:or|and|because|since|as)\b)[a-z]")  # "a brick" is not the label A


class Label(Kind):
    def instruction(self, task: Task) -> str:
        return f'End with "The answer is (X)", where X is one of: {", ".join(_names(task.labels))}.'

    def options(self, task: Task) -> tuple[str, ...]:
        return task.labels

    def state(self, task: Task, answer: str) -> str:
        name = dict(zip(task.labels, _names(task.labels), strict=True)).get(answer, answer)
        return f"The answer is ({name})."

    def extract(self, task: Task, reply: str) -> str | None:
        """A label may look like a cue or like markup, so the asked sentence is first taken at its word."""
        opening, _, named = replies.visible(reply).rpartition("\n")[2].partition("The answer is ")
        label = None if opening else _spellings(task.labels).get(named)
        return label if label and "\nQ" not in reply else super().extract(task, reply)

    def _literal(self, task: Task, text: str) -> str | None:
        return _spellings(task.labels).get(text)

    def _read(self, task: Task, claim: replies.Claim) -> set[str]:
        if label := self._literal(task, unwrapped(claim.text)):
            return {label}
        line = replies.plain(claim.text)
        label, rest = _leading(task.labels, line)
        hedge = _HEDGE.match(rest)
        return {label, _leading(task.labels, rest[hedge.end() :])[0] if hedge else ""} - {""}

    def _bare(self, task: Task, reply: str) -> set[str]:
        """A label alone on the first or last line, or before a pause, as in "No, it is not"."""
        found = set()
        for line in map(replies.plain, (replies.first_line(reply), replies.last_line(reply))):
            for text in (line, line.partition(":")[2]):
                label, rest = _leading(task.labels, text)
                if label and (not rest.strip(")]") or rest.startswith((". ", ", ", "! ", " - ", " because"))):
                    found.add(label)
        return found


@lru_cache(maxsize=64)
def _names(labels: tuple[str, ...]) -> tuple[str, ...]:
    """Labels such as `(A)` without their brackets, which the asked sentence has already."""
    bracketed = all(re.fullmatch(r"\(\w+\)", label) for label in labels)
    return tuple(label[1:-1] for label in labels) if bracketed else labels


@lru_cache(maxsize=64)
def _spellings(labels: tuple[str, ...]) -> dict[str, str]:
    titled = [(twins[0].capitalize(), twins[0]) for _, twins in _longest_first(labels) if len(twins) == 1]
    pairs = [*titled, *zip(_names(labels), labels, strict=True), *zip(labels, labels, strict=True)]
    return {form.format(name): label for form in ("{}.", "({})", "{}", "({}).") for name, label in pairs}


def _leading(labels: tuple[str, ...], line: str) -> tuple[str, str]:
    """The longest label that a line starts with, and what follows it, folded."""
    text = fold(line)
    for start in (text, text.lstrip("([\"'*$ ")):
        for key, twins in _longest_first(labels):
            if start.startswith(key) and not _RUNS_ON.match(rest := start[len(key) :]):
                if len(key) == 1 and _ARTICLE.match(start):
                    break
                if len(twins) > 1:  # they differ only in case, so only the exact spelling tells
                    twins = [label for label in twins if line.lstrip("([\"'*$ ").startswith(label)]
                return "".join(twins[:1]), rest
    return "", ""


@lru_cache(maxsize=64)
def _longest_first(labels: tuple[str, ...]) -> list[tuple[str, list[str]]]:
    groups: dict[str, list[str]] = {}
    for name, label in zip(_names(labels), labels, strict=True):
        groups.setdefault(fold(replies.plain(name)) or name, []).append(label)
    return sorted(groups.items(), key=lambda pair: -len(pair[0]))
