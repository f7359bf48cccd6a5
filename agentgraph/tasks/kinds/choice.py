"""An answer that is the letter of one of the task's options."""

import re
from collections.abc import Iterator
from functools import lru_cache

from agentgraph.tasks import notation, replies
from agentgraph.tasks.kinds.base import DENIAL, OR, Kind
from agentgraph.tasks.kinds.text import normal
from agentgraph.tasks.numerals import spell
from agentgraph.tasks.task import Task
from agentgraph.tasks.text import fold

LETTERS = "ABCDEFGHIJKLMNOPQRSTUVW"  # X is the placeholder in instructions


class Choice(Kind):
    _LETTER = (
        r"(?:(?i:option|choice|letter) )?(?:[(\[] ?([A-Wa-w]) ?[)\]]"
        r"|([B-HJ-W](?![a-zA-Z\dÀ-ž'’-]|\.\w)"
        r"|[AI](?![a-zA-Z\dÀ-ž'’-]|\.\w| (?!(?:and|or|is|because|since|as)\b)[a-z]))"
        r"|([a-w])(?=[.)'’]{0,2}$))"
    )
    _FIRST = re.compile(rf"(?:[\s$\"'“{{]|[(\[](?=[(\[])|either )*{_LETTER}")
    _NEXT = re.compile(
        rf"(?:,? \(?(?:and|{OR}|&) |, ?| ?/ ?| ?(?=[(\[][A-W]))\$?{_LETTER}(?! (?:is|are|would|being)\b)"
    )
    _LATER = re.compile(rf"\b{OR} (?:\(([A-W])\)|[Oo]ption ([A-W])\b|([B-HJ-W])(?=[.)]|$))")
    _REASON = re.compile(r"\b(?:because|since|as|not|neither|unlike|than|but|which|while)\b|;")
    _DOUBT = re.compile(rf"\b(?:could|might|may) (?:also|equally|well) be {_LETTER}")
    _NAMED = re.compile(r"\(([A-W])\)|\b(?i:option|choice) ([A-W])\b")
    _LISTED = re.compile(r"[*\- ]{0,4}(?:\(([A-W])\)|([A-W])(?:[.):]|\*{0,2}$))")
    _VERDICT = re.compile(
        r"(?:\(([A-W])\)|\b(?:[Oo]ption|[Cc]hoice) ([A-W])|^([A-W]))"
        r"\*{0,2} is (?:the )?(?:correct|best|right)\b",
        re.M,
    )

    def instruction(self, task: Task) -> str:
        return 'End with "The answer is (X)", where X is the letter of one option.'

    def options(self, task: Task) -> tuple[str, ...]:
        return tuple(LETTERS[: len(task.choices)])

    def state(self, task: Task, answer: str) -> str:
        return f"The answer is ({answer})."

    def _literal(self, task: Task, text: str) -> str | None:
        letter = text.rstrip(".")
        letter = letter[1] if len(letter) == 3 and letter[::2] == "()" else letter
        return letter if len(letter) == 1 and letter in LETTERS[: len(task.choices)] else None

    def _read(self, task: Task, claim: replies.Claim) -> set[str]:
        return self._claimed(task, replies.plain(claim.text))

    def _claimed(self, task: Task, line: str) -> set[str]:
        first = self._FIRST.match(line)
        if not (first and (first[1] or len(fold(line)) == 1)) and (quoted := _quoted(task.choices, line)):
            return quoted  # an option's own words, which may begin like a letter: "B cells"
        if first:
            return self._valid(task, [first, *self._hedges(task, first)])
        sentence = replies.first_sentence(line)
        return set() if DENIAL.search(sentence) else self._valid(task, list(self._NAMED.finditer(sentence)))

    def _hedges(self, task: Task, first: re.Match[str]) -> Iterator[re.Match[str]]:
        """Letters offered beside the first. Its option's own words may name some, as in "(A) or (B)"."""
        rest = first.string[first.end() :]
        for letter in self._valid(task, [first]):
            own = replies.plain(task.choices[LETTERS.index(letter)]).rstrip(".")
            if (words := rest.lstrip(" .:)")).lower().startswith(own.lower()):
                rest = words[len(own) :]
        clause = self._REASON.split(replies.first_sentence(rest), maxsplit=1)[0]
        return filter(None, [self._NEXT.match(rest), self._LATER.search(clause), self._DOUBT.search(rest)])

    def _bare(self, task: Task, reply: str) -> set[str]:
        if verdicts := self._valid(task, list(self._VERDICT.finditer(reply))):
            return verdicts
        lines = reply.split("\n")
        listed = [line for line in lines if self._LISTED.match(line)]
        if len(listed) == 1 and listed[0] in (lines[0], lines[-1]):  # more would be a review of the options
            line = replies.plain(listed[0][: replies.WINDOW].lstrip("- "))
            words = self._LISTED.sub("", line, count=1).strip(" .")
            # Letters also number the parts of a calculation, so a last line must name its option or stop.
            opens = listed[0] == lines[0] and not re.match(r"is (?:not|wrong|incorrect)", words)
            return self._claimed(task, line) if opens or not words else _quoted(task.choices, words)
        line = replies.plain(replies.first_line(reply)) if len(lines) == 1 else ""
        short = len(line) < 12 and self._FIRST.fullmatch(line.rstrip(".$\"'"))
        return self._claimed(task, line) if short else _quoted(task.choices, line)

    def _valid(self, task: Task, matches: list[re.Match[str]]) -> set[str]:
        return {"".join(filter(None, match.groups())).upper() for match in matches} & set(self.options(task))


def _quoted(choices: tuple[str, ...], line: str) -> set[str]:
    """The options that the line, or its first sentence, repeats in words or in value."""
    for text in (line, replies.first_sentence(line)):
        wanted = _meaning(text)
        if found := {
            letter for letter, choice in zip(LETTERS, choices, strict=False) if _meaning(choice) == wanted
        }:
            return found if wanted else set()
    return set()


@lru_cache(maxsize=4096)
def _meaning(text: str) -> str:
    words = normal(replies.plain(text[: replies.WINDOW]))
    found = notation.numbers(words)
    whole = len(found) == 1 and found[0][0] == words and not found[0]["percent"]
    value = notation.value_of(found[0]) if whole else None
    return words if value is None else spell(value)
