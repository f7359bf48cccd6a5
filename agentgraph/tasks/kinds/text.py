"""Answers in words or formulas. They are kept as written, and normalised only to be compared."""

import json
import random
import re
from fractions import Fraction
from functools import lru_cache

from agentgraph.errors import InputError
from agentgraph.tasks import algebra, notation, replies
from agentgraph.tasks.kinds.base import Kind, gold_of
from agentgraph.tasks.kinds.number import NUMERAL, Number
from agentgraph.tasks.numerals import spell
from agentgraph.tasks.task import Task
from agentgraph.tasks.text import fold, typed

_REFUSAL = re.compile(
    r"(?:unclear|unsure|no idea|not (?:known|sure|clear|given))$"
    r"|(?:i (?:do not|don't|can ?not|can't|am not)|i'm (?:not|sorry)|sorry)\b"
)
_REASON = re.compile(r",? because |, (?:which|since|as) | \((?:because|since|as|i\.e\.)")
_ARTICLE = re.compile(r"^(?:(?:the|an?) (?=\w))+", re.IGNORECASE)
_ABBREVIATION = re.compile(r"(?:\b[^\W\d]\.[^\W\d]|\b(?:Jr|Sr|Inc|Ltd|Corp|Bros|etc))\.$")
_WRAPPED = re.compile(
    r"""(?: (\*{1,3}|_(?!_)|"|'|\$\$?)(?P<marked>(?:\\.|(?!\1)[^\\])+)\1
          | \\[(\[](?P<math>(?:(?!\\[)\]]).)+)\\[)\]]
          | \\(?:boxed|text|textbf|mathrm|mathbf)\{(?P<styled>[^{}]+)\}
          | <(b|i|em|strong|code)>(?P<tagged>.+)</\5>
          | [“‘「『【](?P<quoted>[^”」』】]+)[”’」』】] | [(（](?P<aside>[^(),（）]*\w[^(),（）]*)[)）]
          | __(?P<strong>[^_]*[A-Z\d\ ][^_]*)__ )""",  # __init__ is a name
    re.VERBOSE,
)
_CODE = re.compile(r"`([^`]+)`[.。]?")
_DELIMITED = re.compile(r"(\*\*[^*]+\*\*|`[^`]+`|\$(?:\\.|[^$\\])+\$|\\\(.+?\\\)|\"[^\"]+\")(?:[.,;] \w| \()")
_UNIT = re.compile(r"[$]?(?: (?!hal[fv]|thirds|quarters|\w+ths)[^\W\d]{2,20}){1,2}(?:\^\{?[23]\}?)?|[$]?")
_GAP = re.compile(r" (?:(?<=[^\w\s] )|(?=[^\w\s])|(?<=\d )(?=[^\W\d]))")  # beside a sign, or before a unit
_ORDERED = re.compile(
    r"\b(?:sort|arrange|rank|respectively|sequence|(?:a|de)scending"
    r"|(?<!any )order\b(?! (?:to|does not|doesn)))",
    re.IGNORECASE,
)
_PADDED = re.compile(r"0\d")
_NUMBER = Number()


class Text(Kind):
    MAX_WORDS = 12

    def instruction(self, task: Task) -> str:
        return 'End with "The answer is X", where X is a few words at most.'

    def state(self, task: Task, answer: str) -> str:
        sentence = super().state(task, answer)
        return sentence if self.extract(task, sentence) == answer else json.dumps({"answer": answer})

    def key(self, task: Task, answer: str) -> str:
        key = _key(answer)
        return unwrapped(answer) if key in task.cased else key

    def same(self, task: Task, first: str | None, second: str | None) -> bool:
        if first is None or second is None:
            return first == second
        return self._matches(task, first, second) or self._matches(task, second, first)

    def wrong(self, task: Task, rng: random.Random) -> str:
        """A word from the task itself, as a careless reader would pick."""
        right = " ".join(map(normal, (gold_of(task), *task.accepted)))
        words = set(map(normal, re.findall(r"\w{4,30}", f"{task.context or ''} {task.question}")))
        return rng.choice(sorted(word for word in words if word not in right) or [f"other than {right}"])

    def _credit(self, task: Task, gold: str, answer: str) -> float:
        """The gold answer also counts as it would be read from a reply, and a number may come with words."""
        if self._matches(task, gold, answer):
            return True
        if NUMERAL.fullmatch(value := _key(gold)) and not _PADDED.match(value):
            return _quantity(answer) == value
        return any(self._matches(task, echo, answer) for echo in _echoes(gold))

    def _matches(self, task: Task, gold: str, answer: str) -> bool:
        if gold == answer or self.key(task, gold) == self.key(task, answer):
            return True
        if NUMERAL.fullmatch(_key(gold)) and NUMERAL.fullmatch(_key(answer)):
            return _rounds_to(_key(gold), _key(answer))
        first, second = _operand(gold), _operand(answer)
        formulas = first and second and (algebra.is_formula(first) or algebra.is_formula(second))
        if formulas and "," in first and _ORDERED.search(task.question):  # a bare list is otherwise a set
            first, second = (
                text if text.startswith(("(", "[", "\\")) else f"({text})" for text in (first, second)
            )
        return bool(formulas) and algebra.equal(first, second)

    def _literal(self, task: Task, text: str) -> str | None:
        return text if text.isalnum() and text.isascii() and not _REFUSAL.match(text.lower()) else None

    def _read(self, task: Task, claim: replies.Claim) -> set[str]:
        text = claim.text
        if not claim.whole:
            if delimited := _DELIMITED.match(text):
                text = delimited[1]
            sentence = replies.first_sentence(text)
            if len(text[len(sentence) :].split()) > 1:  # "Yahoo! Japan" is one name
                text = sentence
            text = unwrapped(_REASON.split(text, maxsplit=1)[0])
            if text.count("**") == 1 and text.endswith("**") and len(text) > 2:  # bold since before the cue
                text = unwrapped(text[:-2])
        elif text.startswith(("\\", "$")):
            text = unwrapped(text)
        return {text or claim.text} - {""}

    def _bare(self, task: Task, reply: str) -> set[str]:
        short = "\n" not in reply and len(reply.split()) <= self.MAX_WORDS and not reply.endswith("?")
        if not short or _REFUSAL.match(normal(reply)) or next(replies.claims(reply, self._CUES), None):
            return set()
        return self._read(task, replies.Claim(replies.first_line(reply)))


class Free(Kind):
    def instruction(self, task: Task) -> str:
        return ""

    def schema(self, task: Task) -> None:
        return None

    def extract(self, task: Task, reply: str) -> str | None:
        return replies.visible(reply, anywhere=False) or None

    def state(self, task: Task, answer: str) -> str:
        return answer

    def score(self, task: Task, answer: str | None) -> float:
        raise InputError(
            f"Task {task.id} has a free-text answer, which needs a scorer. "
            "Give one, or set tasks.kind to text to compare answers word for word."
        )

    def wrong(self, task: Task, rng: random.Random) -> str:
        return rng.choice(["This cannot be done as asked.", "Nothing needs to be done here."])


def unwrapped(text: str) -> str:
    """Without the quotes, emphasis or delimiters around it, and without the full stop of its sentence."""
    for _ in range(6):
        if code := _CODE.fullmatch(text := text.strip()):
            return code[1]
        if len(text) > 1 and text[-1] in ".。" and not _ABBREVIATION.search(text[-8:]):
            text = text[:-1]
        if not (wrapped := _WRAPPED.fullmatch(text)):
            break
        inside = next(filter(None, wrapped.groupdict().values()))
        if not inside.strip():
            break
        text = inside
    return text.strip()


def normal(text: str) -> str:
    """Without case, typography, a leading article, or brackets and punctuation around it."""
    text = typed(text)
    if not any(map(str.isalnum, text)):
        return " ".join(text.split())  # != is not =
    for _ in range(2):
        text = _ARTICLE.sub("", fold(unwrapped(text)))
    return text


@lru_cache(maxsize=2**14)
def _key(answer: str) -> str:
    """A numeral's value, unless leading zeros make it a code. Otherwise its normal form."""
    if len(answer) > replies.WINDOW:
        return fold(answer)
    text = notation.plain(unwrapped(answer))
    found = notation.numbers(text)
    if (
        found
        and found[0][0] == text
        and not _PADDED.match(text)
        and not re.search(r"\d,\d\d?$|\d[eE]\d", text)
    ):
        value = notation.value_of(found[0])
        return text if value is None else spell(value)
    return _GAP.sub("", normal(text)) + "!" * bool(re.search(r"\d!$", text))


@lru_cache(maxsize=2**14)
def _operand(answer: str) -> str:
    """The answer as math-verify should see it, or nothing if it is words."""
    key, text = _key(answer), unwrapped(answer[: replies.WINDOW])
    if NUMERAL.fullmatch(key):
        return "" if _PADDED.match(key) else key
    return text if algebra.is_operand(text) else ""


def _rounds_to(fraction: str, decimal: str) -> bool:
    """To six places or more, as math-verify has it."""
    places = len(decimal.partition(".")[2])
    return "/" in fraction and places >= 6 and round(Fraction(fraction), places) == Fraction(decimal)


def _quantity(answer: str) -> str | None:
    """The number of an answer such as `13 apples` or `10, reached at x = 2`."""
    text = replies.plain(unwrapped(answer[: replies.WINDOW]))
    found = notation.numbers(text)
    if not found or found[0].start() or _PADDED.match(text):
        return None
    rest = re.split(r", (?=[a-z]{2})| \((?=[a-z])| (?:when|at|for) ", text[found[0].end() :], maxsplit=1)[0]
    return _NUMBER.extract(Task(""), f"The answer is {text}") if _UNIT.fullmatch(rest) else None


@lru_cache(maxsize=2**14)
def _echoes(gold: str) -> frozenset[str]:
    """What is read from a reply that gives exactly this answer, where that is not the answer itself."""
    read = {Text().extract(Task(""), f"The answer is {gold}{stop}") for stop in ("", ".")}
    if re.search(r"\d\s*\\(?:text|mbox)", gold):  # a unit, which a reply may leave out
        read.add(_quantity(gold))
    return frozenset(filter(None, read)) - {gold}
