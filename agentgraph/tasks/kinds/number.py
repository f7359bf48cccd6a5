"""Answers that are numbers or probabilities."""

import random
import re
from fractions import Fraction
from typing import Any

from agentgraph.tasks import algebra, notation, replies
from agentgraph.tasks.kinds.base import DENIAL, OR, Kind, gold_of
from agentgraph.tasks.numerals import spell
from agentgraph.tasks.task import Task

NUMERAL = re.compile(r"-?[0-9]{1,999}(?:/[1-9][0-9]{0,999}|(?:\.[0-9]{1,999})?(?:e[-+][0-9]{1,3})?)")

_DECIMAL = re.compile(r"\$?(0|[1-9][0-9]{0,29})(?:\.([0-9]{1,6}))?\.?")
_FACTORIAL = re.compile(r"\$?\d{1,9}!\$?\.?")
_HEDGE = re.compile(rf"\$?(?: \w{{1,12}})?,? \(?(?:{OR}|to) \$?|-")
_LISTED = re.compile(r", -?[\d./]+\$?\.?")
_SETTING = r" (?:when|where|if|since|because|given|(?:at|for|with)(?= \$?[a-z]\w{0,9} ?=))\b"
_CONDITION = re.compile(_SETTING)
_ASIDE = re.compile(rf"{_SETTING}|[,;] |\((?=[^()]{{0,99}}=)|≈|\\approx| (?:as|which)\b")
_ARITHMETIC = re.compile(r"\d[^=,]{0,20}[-+*/x] ?\$?\d[^=]{0,40}=")
_APPROXIMATELY = re.compile(r"≈|\\approx")
_FUNCTION = r"\\(?!approx)[a-zA-Z]+|(?<![a-z])(?:log|ln|sin|cos|tan|exp)(?![a-z])"
_FORMULA = re.compile(
    rf"(?:{_FUNCTION}|[-+*/^_<>{{}}()\[\]\d ]|[.,](?= ?-?\d|\\)|:(?=\d)|(?<![A-Za-z'])[a-z](?![A-Za-z']))+"
)
_OPERATOR_BEFORE = re.compile(rf"{_FUNCTION}|\^|[a-z] ?[-+*/<>] ?$")
_OPERATOR_AFTER = re.compile(
    rf" ?(?:{_FUNCTION}|[-+*/^_x] ?[-({{]*(?:\$?\d|{_FUNCTION})|[-+*^] ?\{{?[b-z]\b)"
    r"|[einxyz]\b|[a-z] ?[-+*] ?\d|\.\\|\(-?\d|, ?-?\d+ ?[)\]]|:(?!00)\d"
)


class Number(Kind):
    """A numeral has one spelling for each value. A formula, such as `7\\sqrt{2}`, is kept as one."""

    _JSON_TYPE = "number"
    _CONCLUSION = re.compile(r"^(?:so|therefore|thus|hence|in total|altogether|overall)\b", re.IGNORECASE)

    def instruction(self, task: Task) -> str:
        return 'End with "The answer is X", where X is a number.'

    def same(self, task: Task, first: str | None, second: str | None) -> bool:
        if first == second or first is None or second is None:
            return first == second
        if NUMERAL.fullmatch(first) and NUMERAL.fullmatch(second):
            # Extraction spells each value one way, so only a plug-in's 2.50 can equal another numeral.
            return "0" in (first[-1], second[-1]) and Fraction(first) == Fraction(second)
        return algebra.equal(first, second)

    def wrong(self, task: Task, rng: random.Random) -> str:
        gold, *others = map(Fraction, (gold_of(task), *task.accepted))
        slips = {gold + 1, gold + 2, gold + 10, gold - 1, gold * 2, gold * 10} - {gold, *others}
        return spell(
            rng.choice(sorted(slip for slip in slips if slip * gold >= 0) or [max(gold, *others) + 1])
        )

    def _credit(self, task: Task, gold: str, answer: str) -> float:
        """Exact, except that a fraction with no end may be rounded to two or more places."""
        if ("/" in answer) == ("/" in gold) or not (NUMERAL.fullmatch(answer) and NUMERAL.fullmatch(gold)):
            return self.same(task, gold, answer)
        decimal, fraction = sorted((answer, gold), key=lambda number: "/" in number)
        places = len(decimal.partition(".")[2])
        return round(Fraction(fraction), max(places, 2)) == Fraction(decimal)

    def _literal(self, task: Task, text: str) -> str | None:
        if not (decimal := _DECIMAL.fullmatch(text)):
            return None
        return f"{decimal[1]}.{decimal[2] or ''}".rstrip("0").removesuffix(".")

    def _read(self, task: Task, claim: replies.Claim) -> set[str]:
        line = replies.plain(claim.text)
        if _FACTORIAL.fullmatch(line) and (claim.whole or not claim.text.endswith("!")):  # else a cheer
            return {line.strip("$.")}
        sentence = replies.first_sentence(line)
        if not (found := notation.numbers(sentence)):
            return {sentence.strip("$. ")} if sentence.lstrip("$-").startswith(("\\sqrt", "\\pi")) else set()
        if "=" in sentence and (result := _result(line, sentence, found[0])):
            found = notation.numbers(result) or found
        if DENIAL.search(found[0].string, 0, found[0].start()):
            return set()
        if found[0].start():  # in a sentence, a sum of money is the answer and the rest is its setting
            found = [number for number in found if number["currency"]] or found
        first, *others = found
        listed = _LISTED.fullmatch(first.string, first.end())
        if others and (listed or _HEDGE.fullmatch(first.string, first.end(), others[0].start())):
            value, other = notation.value_of(first), notation.value_of(others[0])
            if not (others[0]["percent"] and value is not None and value * 100 == other):  # "0.08, or 8%"
                return self._value(first) | self._value(others[0])
        if formula := _formula_around(first):
            about = _APPROXIMATELY.search(first.string, first.end())
            rounded = [number for number in others if about and number.start() >= about.end()]
            return self._value(rounded[0]) if rounded else {formula}
        return self._value(first)

    def _bare(self, task: Task, reply: str) -> set[str]:
        """A closing sentence with one number in it, or one result of a calculation."""
        written = replies.last_sentence(reply)
        sentence = replies.plain(written)
        found = notation.numbers(sentence.rpartition("=")[2].strip())
        if not found or DENIAL.search(sentence):
            return set()
        if formula := _formula_around(found[0]):
            return {formula} if written == reply and formula == sentence.strip("$. ") else set()
        before = sentence.partition(found[0][0])[0].strip("([$ ")
        alone = not before and len(sentence.split()) <= 3 + found[0][0].count(" ")
        whole = written == reply and reply.endswith(".")
        concluding = sentence.endswith((".", "!")) and self._CONCLUSION.search(sentence)
        return self._value(found[0]) if len(found) == 1 and (alone or whole or concluding) else set()

    def _value(self, number: re.Match[str]) -> set[str]:
        value = notation.value_of(number)
        return set() if value is None else {spell(value)}


class Probability(Number):
    _CUES = replies.PROBABILITY
    _CONCLUSION = re.compile(r"probability|chance|likel|estimate|forecast", re.IGNORECASE)

    def instruction(self, task: Task) -> str:
        return 'End with "The probability is X", where X is a number from 0 to 1.'

    def schema(self, task: Task) -> dict[str, Any] | None:
        schema = super().schema(task) or {}
        schema["properties"]["answer"]["description"] = "A probability from 0 to 1"
        return schema

    def extract(self, task: Task, reply: str) -> str | None:
        answer = super().extract(task, reply)
        return answer if answer and NUMERAL.fullmatch(answer) and 0 <= float(answer) <= 1 else None

    def state(self, task: Task, answer: str) -> str:
        return f"The probability is {answer}."

    def same(self, task: Task, first: str | None, second: str | None) -> bool:
        return first == second

    def wrong(self, task: Task, rng: random.Random) -> str:
        doubt = Fraction(rng.randint(2, 15), 100)
        return spell(doubt if float(gold_of(task)) >= 0.5 else 1 - doubt)

    def _credit(self, task: Task, gold: str, answer: str) -> float:
        """One minus the Brier score."""
        return 1 - (float(answer) - float(gold)) ** 2

    def _value(self, number: re.Match[str]) -> set[str]:
        value = notation.value_of(number)
        return set() if value is None else {spell(round(value / (100 if number["percent"] else 1), 6))}


def _result(line: str, sentence: str, first: re.Match[str]) -> str:
    """Where the first number only opens a calculation, its outcome. In "10, reached at x = 2" it does not."""
    clause = _ASIDE.split(sentence[first.end() :], maxsplit=1)[0]
    working = sentence[: first.end()] + _CONDITION.split(sentence[first.end() :], maxsplit=1)[0]
    leads = len(sentence[: first.start()].split()) < 2
    if "=" not in clause and (leads or not _ARITHMETIC.search(working)):
        return ""
    if (
        line.endswith(".")
        and (closing := replies.last_sentence(line)) != sentence
        and notation.numbers(closing)
    ):
        working = closing
    return working.rpartition("=")[2].strip()


def _formula_around(number: re.Match[str]) -> str:
    """The formula of which a numeral is only a part, if there is one."""
    text, start = number.string, number.start("top" if number["top"] else "plain")
    after = _OPERATOR_AFTER.match(text, number.end())
    if not after and not _OPERATOR_BEFORE.search(text, 0, start):
        return ""
    start -= text.count("$", 0, start)
    text = re.sub(r"(?<=\d) x (?=\d)", " * ", text.replace("$", ""))
    run = next(run for run in _FORMULA.finditer(text) if run.end() > start)
    return run[0].strip() if after or _OPERATOR_BEFORE.search(text, run.start(), start) else ""
