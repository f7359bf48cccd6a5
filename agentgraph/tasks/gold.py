"""Reads gold answers. Their kind, and whether 2 means B, C or the option "2", shows only across a file."""

import json
import re
from collections import Counter
from collections.abc import Iterable
from dataclasses import replace
from fractions import Fraction
from typing import Any

from agentgraph.errors import InputError
from agentgraph.tasks import algebra, notation, numerals
from agentgraph.tasks.kinds import LETTERS, TEXT, objects
from agentgraph.tasks.records import Draft
from agentgraph.tasks.settings import TaskFormat
from agentgraph.tasks.task import KindName, Task
from agentgraph.tasks.text import fold, quote

MAX_INFERRED_LABELS = 100
MAX_PADDED = 4  # digits in a number with leading zeros; a longer one is a postcode or an id
MAX_SPELLINGS = 10_000  # distinct answers remembered while looking for a label set

_LETTER = re.compile(r"(?:option )?\(?([a-w])\)?")
_LETTER_AND_TEXT = re.compile(r"\(?([a-w])[).:] ?(.+)")
_POSITION = re.compile(r"([0-9]{1,2})(?:\.0+)?")
_RATIO = re.compile(r"-?[0-9]{1,30}/[1-9][0-9]{0,29}")
_PADDED = re.compile(r"0[0-9]")
_SYMBOL = re.compile(r"[A-Z][A-Za-z]?[A-Z\d]*|\S*[a-z\d][A-Z]\S*")  # Co, CO, mW, NaCl
_WORD = re.compile(r"[A-Za-z][a-z]{2,}")
_OUTCOMES = {"yes": "1", "true": "1", "no": "0", "false": "0"}
_PAIRS = (("no", "yes"), ("false", "true"))
_READINGS = {"letter": "a letter", "text": "its text", "0": "counting from 0", "1": "counting from 1"}


class Gold:
    """Shown every draft once, it then turns each into a task."""

    def __init__(self, drafts: Iterable[Draft], format: TaskFormat) -> None:
        self._format = format
        self._readings = set(_READINGS)  # those that fit every choice answer
        self._spellings: Counter[str] = Counter()
        self._marks = numerals.MarkEvidence()
        self._total = self._numeric = self._long = 0
        self._codes = self._formulas = False
        self._objects = 0
        self._shape: dict[str, Any] | None = None  # the fields that every object has
        self._first_word = ""
        self._alternatives = False
        self._sample: Draft | None = None
        for draft in drafts:
            if draft.answer is None:
                continue
            if not draft.choices:
                self._see(draft, draft.answer)
                self._alternatives |= bool(draft.accepted)
            elif len(self._readings) > 1 or self._readings - {"letter"}:
                self._readings &= self._positions(draft).keys() or self._readings
        self._cased = _case_twins(self._spellings)
        self._labels = _by_spelling(format.labels) or self._label_set()
        self._label_names = tuple(dict.fromkeys(self._labels.values()))
        implied: KindName | None = "json" if format.answer_schema else "label" if format.labels else None
        self._kind = format.kind or implied or self._infer_kind()
        schema = format.answer_schema or (
            {"type": "object", **objects.outline(self._shape)} if self._shape else None
        )
        self._schema = json.dumps(schema, ensure_ascii=False) if schema else None
        if format.answer_schema:
            objects.validator(self._schema)
        self._mark: numerals.Mark = "," if format.decimal == "comma" else "."
        if self._kind in ("number", "probability") and not format.decimal:
            self._mark = self._marks.mark("Set tasks.decimal to point or comma.")

    def task(self, draft: Draft) -> Task:
        kind = "choice" if draft.choices else draft.kind or self._kind
        labels = (draft.labels or self._label_names) if kind == "label" else ()
        if kind == "choice" and not draft.choices:
            raise InputError(
                f"{draft.where} has no choices. Add them, or name their column in tasks.columns."
            )
        if kind == "label" and len(labels) < 2:
            raise InputError(f"{draft.where}: the labels are not known. List them in tasks.labels.")
        answer = draft.answer and self._canonical(draft, draft.answer, kind)
        return Task(
            draft.question,
            draft.id,
            draft.context,
            draft.choices,
            answer,
            draft.subject,
            kind,
            labels,
            draft.extra,
            draft.accepted and self._accepted(draft, answer, kind),
            draft.schema or self._schema if kind == "json" else None,
            draft.cased or self._cased if kind == "text" else (),
        )

    def _accepted(self, draft: Draft, answer: str | None, kind: KindName) -> tuple[str, ...]:
        others = (self._canonical(replace(draft, answer=other), other, kind) for other in draft.accepted)
        return tuple(other for other in dict.fromkeys(others) if other != answer)

    def _see(self, draft: Draft, answer: str) -> None:
        self._total += 1
        self._sample = draft
        self._long += len(answer.split(maxsplit=TEXT.MAX_WORDS)) > TEXT.MAX_WORDS or "\n" in answer
        if len(self._spellings) < MAX_SPELLINGS:
            self._spellings[answer[:200]] += 1
        if answer.startswith("{") and (found := objects.parse(answer)) is not None:
            self._objects += 1
            self._shape = found if self._shape is None else objects.shared(self._shape, found)
        elif answer.isdigit() or numerals.is_number(answer) or _RATIO.fullmatch(answer):
            self._numeric += 1
            self._codes |= bool(_PADDED.match(answer)) and len(answer) > MAX_PADDED
            if not draft.exact:
                self._marks.add(answer, draft.where, draft.doubtful)
        elif not self._formulas and algebra.is_formula(answer):
            self._formulas = True
        elif not self._first_word:
            self._first_word = f"{draft.where}: the answer {quote(answer)}"

    def _label_set(self) -> dict[str, str]:
        """Each label in its commonest spelling, in an order that says nothing about the answers."""
        labels = {
            answer.rstrip(".") if fold(answer) in self._cased else fold(answer): answer
            for answer, _ in reversed(self._spellings.most_common())
        }
        for pair in _PAIRS:
            if labels and labels.keys() <= set(pair):
                labels = dict(zip(pair, pair, strict=True))
        return dict(sorted(labels.items()))

    def _infer_kind(self) -> KindName:
        if (sample := self._sample) is None:
            return "text"
        if self._objects == self._total:
            return "json"
        keys = tuple(self._labels)
        repeated = 2 <= len(keys) <= min(MAX_INFERRED_LABELS, self._total / 2) and not self._long
        repeated &= not self._alternatives and not (self._formulas and self._numeric)
        lettered = len(keys) > 1 and keys == tuple(LETTERS[: len(keys)].lower())
        if lettered and len(sample.extra) >= len(keys):
            raise InputError(
                f"{sample.where}: the answers are letters, but no options were found. "
                "List their columns in tasks.columns.choices, or set tasks.kind to label."
            )
        if lettered or (repeated and sample.classifies):
            return "label"
        if keys in _PAIRS or (keys == ("0", "1") and self._total > 2):
            return "label"
        if self._numeric and 4 * self._numeric >= 3 * self._total and not (self._codes or self._formulas):
            if self._first_word:
                raise InputError(
                    f"{self._first_word} is not a number, as most are. Fix it, or set tasks.kind to text."
                )
            return "number"
        if 2 * self._long > self._total:
            return "free"
        return "label" if repeated else "text"

    def _canonical(self, draft: Draft, answer: str, kind: KindName) -> str:
        if kind == "choice":
            return self._letter(draft)
        if kind == "label":
            labels = _by_spelling(draft.labels) or self._labels
            if (
                label := labels.get(answer) or labels.get(answer.rstrip(".")) or labels.get(fold(answer))
            ) is None:
                raise _bad(
                    draft, f"is not among the labels {', '.join(labels.values())}. Add it to tasks.labels"
                )
            return label
        if kind == "json":
            if (found := objects.parse(answer)) is None:
                raise _bad(draft, f"is not a JSON object of at most {objects.MAX_DEPTH} levels. Fix it")
            if self._format.answer_schema and (fault := objects.misfit(self._schema, found)):
                raise _bad(draft, f"does not fit tasks.answer_schema at {fault}")
            return objects.write(found)
        if kind in ("text", "free"):
            return answer
        if kind == "probability":
            answer = _OUTCOMES.get(fold(answer), answer)
        mark, percent = "." if draft.exact else self._mark, 100 if kind == "probability" else 1
        value = _number(answer, mark, percent)
        if value is None or (kind == "probability" and not 0 <= value <= 1):
            raise _bad(
                draft, "is not a number" if kind == "number" else "is not yes, no, 0 to 1 or 0% to 100%"
            )
        return numerals.spell(value if kind == "number" else round(value, 6))

    def _letter(self, draft: Draft) -> str:
        found = self._positions(draft)
        if not found:
            last = LETTERS[len(draft.choices) - 1]
            raise _bad(draft, f"names no option. Write a letter from A to {last}, or the option's text")
        if fitting := {reading: found[reading] for reading in found if reading in self._readings}:
            found = fitting
        elif found.keys() <= {"0", "1"} and self._format.index_base is None:
            raise _bad(draft, "is a position, but the answers fit no one way of counting. Use letters")
        if "letter" not in found and len(set(found.values())) > 1:
            ways = " or ".join(f"{LETTERS[position]} ({_READINGS[how]})" for how, position in found.items())
            raise _bad(draft, f"could be {ways}. Set tasks.index_base to 0 or 1, or write letters")
        return LETTERS[next(iter(found.values()))]

    def _positions(self, draft: Draft) -> dict[str, int]:
        """The option that the answer names, under each way of reading it that names one."""
        answer, count = fold(draft.answer or ""), len(draft.choices)
        base = draft.base if self._format.index_base is None else self._format.index_base
        found = {}
        if letter := _LETTER.fullmatch(answer):
            found["letter"] = ord(letter[1]) - ord("a")
            if self._readings == {"letter"} and found["letter"] < count:
                return found
        if position := _POSITION.fullmatch(answer):
            found |= {str(first): int(position[1]) - first for first in (0, 1) if base in (None, first)}
        texts = list(map(fold, draft.choices))
        if answer in texts and not (position and base is not None):
            exact = [choice.strip() for choice in draft.choices]  # Co is not CO
            found["text"] = exact.index(draft.answer) if draft.answer in exact else texts.index(answer)
        elif (both := _LETTER_AND_TEXT.fullmatch(answer)) and both[2] in texts[ord(both[1]) - ord("a") :][:1]:
            found["letter"] = texts.index(both[2])
        return {reading: position for reading, position in found.items() if 0 <= position < count}


def _case_twins(answers: Iterable[str]) -> tuple[str, ...]:
    """Symbols that a file tells apart by case alone. Beside `Down` or `yes`, `UP` and `NO` are only words."""
    spellings: dict[str, set[str]] = {}
    for answer in answers:
        spellings.setdefault(fold(answer), set()).add(answer.rstrip("."))
    words = [written for written in spellings.values() if any(map(_WORD.fullmatch, written))]
    if words and (len(spellings) == 2 or any(len(written) > 1 for written in words)):
        return ()
    symbols = {key: list(filter(_SYMBOL.fullmatch, written)) for key, written in spellings.items()}
    return tuple(
        sorted(key for key in symbols if len(symbols[key]) > 1 and (key != "no" or "yes" not in symbols))
    )


def _number(answer: str, mark: numerals.Mark, percent: int) -> Fraction | None:
    """A number as a table writes it, or as LaTeX does."""
    if (value := numerals.parse(answer, mark, percent)) is not None:
        return Fraction(value)
    text = notation.plain(answer).strip("$")
    found = notation.numbers(text) if text != answer or _RATIO.fullmatch(answer) else []
    return notation.value_of(found[0]) if found and found[0][0] == text else None


def _by_spelling(labels: tuple[str, ...]) -> dict[str, str]:
    """Each label by its folded text, or by its own where another differs from it only in case."""
    counts = Counter(map(fold, labels))
    return {fold(label) if counts[fold(label)] == 1 else label: label for label in labels}


def _bad(draft: Draft, problem: str) -> InputError:
    return InputError(f"{draft.where}: the answer {quote(draft.answer)} {problem}.")
