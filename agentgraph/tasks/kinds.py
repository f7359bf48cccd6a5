"""The kinds of answer: how each is asked for, found in a reply, stated and scored."""

import random
import re
from abc import ABC, abstractmethod
from collections import Counter
from collections.abc import Iterator, Sequence
from fractions import Fraction
from functools import lru_cache

from agentgraph.errors import InputError
from agentgraph.tasks import replies
from agentgraph.tasks.numerals import spell
from agentgraph.tasks.task import KindName, Task
from agentgraph.tasks.text import fold

LETTERS = "ABCDEFGHIJKLMNOPQRSTUVW"  # X is the placeholder in instructions

_DENIAL = re.compile(
    r"\b(?:not|no(?! (?:more|less|fewer))|none|cannot|neither|unknown|unclear|unsure|impossible)\b"
    r"|n['’]t\b",
    re.IGNORECASE,
)
_WITHDRAWAL = re.compile(r"\W{0,3}(?:none|unknown|unclear|undetermined)\b", re.IGNORECASE)


class Kind(ABC):
    """Free-form answers keep their spelling, so compare them with `key`, `same` or `unify`, not `==`."""

    _CUES = replies.ANSWER

    @abstractmethod
    def instruction(self, task: Task) -> str:
        """The format to ask for at the end of a prompt. It names no real answer."""

    def options(self, task: Task) -> tuple[str, ...]:
        """Every possible answer, or nothing if they cannot be listed."""
        return ()

    def extract(self, task: Task, reply: str) -> str | None:
        """The last answer that the reply commits to. None is an abstention."""
        reply = replies.own_turn(replies.visible(reply).replace(self.instruction(task), ""), self._CUES)
        for claim in replies.claims(reply, self._CUES):
            if (answers := self._claimed(task, claim)) or _WITHDRAWAL.match(claim):
                break
        else:
            answers = self._bare(task, reply)
        return answers.pop() if len(answers) == 1 else None

    def state(self, task: Task, answer: str) -> str:
        """A sentence that commits to the answer."""
        return f"The answer is {answer}."

    def key(self, task: Task, answer: str) -> str:
        """Equal for spellings of one answer. It is cheap, so it leaves algebra to `same`."""
        return answer

    def same(self, task: Task, first: str | None, second: str | None) -> bool:
        """Whether two answers are one vote. Two abstentions are the same."""
        if first == second or first is None or second is None:
            return first == second
        return self.key(task, first) == self.key(task, second)

    def unify(self, task: Task, answers: Sequence[str | None]) -> list[str | None]:
        """The answers, each in the commonest spelling of those that are the `same`, ready to be counted."""
        counts = Counter(answer for answer in answers if answer is not None)
        usual: dict[str | None, str] = {}
        for answer in sorted(counts, key=lambda answer: (-counts[answer], answer)):
            known = dict.fromkeys(usual.values())
            usual[answer] = next((other for other in known if self.same(task, other, answer)), answer)
        return list(map(usual.get, answers))

    def score(self, task: Task, answer: str | None) -> float:
        return float(self.same(task, _gold(task), answer))

    def wrong(self, task: Task, rng: random.Random) -> str:
        """A plausible wrong answer."""
        return rng.choice([option for option in self.options(task) if option != task.answer])

    def _claimed(self, task: Task, line: str) -> set[str]:
        """The answers named right after a cue. Several of them are a hedge, and none is no claim at all."""
        return set()

    def _bare(self, task: Task, reply: str) -> set[str]:
        """The answers named by a reply that has no cue."""
        return set()


class Choice(Kind):
    _LETTER = (
        r"(?:(?i:option|choice|letter) )?(?:[(\[] ?([A-Wa-w]) ?[)\]]"
        r"|([B-HJ-W](?![\w'’-]|\.\w)|[AI](?![\w'’-]|\.\w| (?!(?:and|or|is|because|since|as)\b)[a-z]))"
        r"|([a-w])(?=[.)'’]{0,2}$))"
    )
    _FIRST = re.compile(rf"[\s$\"'“{{]*{_LETTER}")
    _NEXT = re.compile(rf"(?:,? (?:and|or|&) |, ?| ?/ ?){_LETTER}(?! (?:is|are|would|being)\b)")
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

    def _claimed(self, task: Task, line: str) -> set[str]:
        first = self._FIRST.match(line)
        if not (first and (first[1] or len(fold(line)) == 1)) and (quoted := _quoted(task.choices, line)):
            return quoted  # an option's own words, which may begin like a letter: "B cells"
        if first:
            return self._valid(task, [first, *filter(None, [self._NEXT.match(line, first.end())])])
        sentence = replies.first_sentence(line)
        return set() if _DENIAL.search(sentence) else self._valid(task, list(self._NAMED.finditer(sentence)))

    def _bare(self, task: Task, reply: str) -> set[str]:
        if verdicts := self._valid(task, list(self._VERDICT.finditer(reply))):
            return verdicts
        lines = reply.split("\n")
        listed = [line for line in lines if self._LISTED.match(line)]
        if len(listed) == 1 and listed[0] in (lines[0], lines[-1]):  # more would be a review of the options
            line = replies.first_line(listed[0].lstrip("- "))
            words = self._LISTED.sub("", line, count=1).strip(" .")
            # Letters also number the parts of a calculation, so a last line must name its option or stop.
            opens = listed[0] == lines[0] and not re.match(r"is (?:not|wrong|incorrect)", words)
            return self._claimed(task, line) if opens or not words else _quoted(task.choices, words)
        line = replies.first_line(reply) if len(lines) == 1 else ""
        short = len(line) < 12 and self._FIRST.fullmatch(line.rstrip(".$\"'"))
        return self._claimed(task, line) if short else _quoted(task.choices, line)

    def _valid(self, task: Task, matches: list[re.Match[str]]) -> set[str]:
        return {"".join(filter(None, match.groups())).upper() for match in matches} & set(self.options(task))


class Label(Kind):
    _HEDGE = re.compile(r"\W{0,2} ?(?:or|and|/) ?")

    def instruction(self, task: Task) -> str:
        return f'End with "The answer is (X)", where X is one of: {", ".join(task.labels)}.'

    def options(self, task: Task) -> tuple[str, ...]:
        return task.labels

    def state(self, task: Task, answer: str) -> str:
        return f"The answer is ({answer})."

    def _claimed(self, task: Task, line: str) -> set[str]:
        if stated := {label for label in task.labels if line == f"({label})."}:
            return stated
        text = fold(line)
        label, rest = _leading(task.labels, text)
        hedge = self._HEDGE.match(rest)
        return {label, _leading(task.labels, rest[hedge.end() :])[0] if hedge else ""} - {""}

    def _bare(self, task: Task, reply: str) -> set[str]:
        """A label alone on the first or last line, or before a pause, as in "No, it is not"."""
        found = set()
        for line in (replies.first_line(reply), replies.last_line(reply)):
            for text in (fold(line), fold(line.partition(":")[2])):
                label, rest = _leading(task.labels, text)
                if label and (not rest.strip(")]") or rest.startswith((". ", ", ", "! ", " - ", " because"))):
                    found.add(label)
        return found


class Number(Kind):
    _HEDGE = re.compile(r"(?: \w{1,12})? (?:or|to) |[-–]")
    _CONCLUSION = re.compile(r"^(?:so|therefore|thus|hence|in total|altogether|overall)\b", re.IGNORECASE)

    def instruction(self, task: Task) -> str:
        return 'End with "The answer is X", where X is a number.'

    def score(self, task: Task, answer: str | None) -> float:
        """Exact, except that a fraction with no end may be rounded to two or more places."""
        gold = _gold(task)
        if answer is None or answer == gold or ("/" in answer) == ("/" in gold):
            return float(answer == gold)
        decimal, fraction = sorted((answer, gold), key=lambda number: "/" in number)
        places = len(decimal.partition(".")[2])
        return float(round(Fraction(fraction), max(places, 2)) == Fraction(decimal))

    def wrong(self, task: Task, rng: random.Random) -> str:
        gold = Fraction(_gold(task))
        slips = {gold + 1, gold + 2, gold + 10, gold - 1, gold * 2, gold * 10}
        return spell(rng.choice(sorted(slip for slip in slips if slip != gold and slip * gold >= 0)))

    def _claimed(self, task: Task, line: str) -> set[str]:
        sentence = replies.first_sentence(line)
        if "=" in sentence and line.endswith(".") and replies.numbers(closing := replies.last_sentence(line)):
            sentence = closing  # the working came first
        found = replies.numbers(sentence.rpartition("=")[2]) or replies.numbers(sentence)
        if not found or _DENIAL.search(found[0].string, 0, found[0].start()):
            return set()
        if found[0].start():  # in a sentence, a sum of money is the answer and the rest is its setting
            found = [number for number in found if number["currency"]] or found
        first, *others = found
        hedged = others and self._HEDGE.fullmatch(first.string, first.end(), others[0].start())
        return {answer for number in found[: 2 if hedged else 1] for answer in self._read(number)}

    def _bare(self, task: Task, reply: str) -> set[str]:
        """A closing sentence with one number in it, or one result of a calculation."""
        sentence = replies.last_sentence(reply)
        found = replies.numbers(sentence.rpartition("=")[2])
        whole = sentence == reply and reply.endswith(".")
        firm = len(found) == 1 and (whole or replies.concludes(sentence, found[0], self._CONCLUSION))
        return set(self._read(found[0])) if firm and not _DENIAL.search(sentence) else set()

    def _read(self, number: re.Match[str]) -> Iterator[str]:
        if (value := replies.value_of(number)) is not None:
            yield spell(value)


class Probability(Number):
    _CUES = replies.PROBABILITY
    _CONCLUSION = re.compile(r"probability|chance|likel|estimate|forecast", re.IGNORECASE)

    def instruction(self, task: Task) -> str:
        return 'End with "The probability is X", where X is a number from 0 to 1.'

    def extract(self, task: Task, reply: str) -> str | None:
        answer = super().extract(task, reply)
        return answer if answer and 0 <= float(answer) <= 1 else None

    def state(self, task: Task, answer: str) -> str:
        return f"The probability is {answer}."

    def score(self, task: Task, answer: str | None) -> float:
        """One minus the Brier score."""
        return 0.0 if answer is None else 1 - (float(answer) - float(_gold(task))) ** 2

    def wrong(self, task: Task, rng: random.Random) -> str:
        doubt = Fraction(rng.randint(2, 15), 100)
        return spell(doubt if float(_gold(task)) >= 0.5 else 1 - doubt)

    def _read(self, number: re.Match[str]) -> Iterator[str]:
        if (value := replies.value_of(number)) is not None:
            yield spell(round(value / (100 if number["percent"] else 1), 6))


class Text(Kind):
    MAX_WORDS = 12
    _REFUSAL = re.compile(
        r"(?:x|unknown|unclear|unsure|no idea|not (?:known|sure|clear|given))$"
        r"|(?:i (?:do not|don['’]t|can ?not|can['’]t|am not)|i['’]m (?:not|sorry)|sorry)\b"
    )
    _REASON = re.compile(r",? because |, (?:which|since|as) ")
    _ARTICLE = re.compile(r"^(?:(?:the|an?) )+")

    def instruction(self, task: Task) -> str:
        return 'End with "The answer is X", where X is a few words at most.'

    def key(self, task: Task, answer: str) -> str:
        return self.canonical(answer)

    def canonical(self, text: str) -> str:
        """Without case, a leading article, or brackets and punctuation around it."""
        for _ in range(4):
            text = self._ARTICLE.sub("", fold(text))
            if text.startswith("(") and text.find(")") == len(text) - 1:
                text = text[1:-1]
        return text

    def wrong(self, task: Task, rng: random.Random) -> str:
        """A word from the task itself, as a careless reader would pick."""
        gold, text = _gold(task), f"{task.context or ''} {task.question}"
        words = {self.canonical(word) for word in re.findall(r"\w{4,30}", text)}
        return rng.choice(sorted(word for word in words if word not in gold) or [f"other than {gold}"])

    def _claimed(self, task: Task, line: str) -> set[str]:
        answer = self.canonical(self._REASON.split(replies.first_sentence(line))[0])
        return {answer} if any(map(str.isalnum, answer)) and not self._REFUSAL.match(answer) else set()

    def _bare(self, task: Task, reply: str) -> set[str]:
        short = "\n" not in reply and len(reply.split()) <= self.MAX_WORDS and not reply.endswith("?")
        cued = next(replies.claims(reply, self._CUES), None) is not None
        return self._claimed(task, replies.first_line(reply)) if short and not cued else set()


class Free(Kind):
    def instruction(self, task: Task) -> str:
        return ""

    def extract(self, task: Task, reply: str) -> str | None:
        return replies.visible(reply) or None

    def state(self, task: Task, answer: str) -> str:
        return answer

    def score(self, task: Task, answer: str | None) -> float:
        raise InputError(
            f"Task {task.id} has a free-text answer, which needs a scorer. "
            "Give one, or set tasks.kind to text to compare answers word for word."
        )

    def wrong(self, task: Task, rng: random.Random) -> str:
        return rng.choice(["This cannot be done as asked.", "Nothing needs to be done here."])


TEXT = Text()
KINDS: dict[KindName, Kind] = {
    "choice": Choice(),
    "label": Label(),
    "number": Number(),
    "probability": Probability(),
    "text": TEXT,
    "free": Free(),
}


def kind_of(task: Task) -> Kind:
    return KINDS["choice" if task.choices else task.kind]


def _gold(task: Task) -> str:
    if task.answer is None:
        raise InputError(f"Task {task.id} has no answer. Training and evaluation need one for every task.")
    return task.answer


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
    words = TEXT.canonical(replies.first_line(text))
    found = replies.numbers(words)
    whole = len(found) == 1 and found[0][0] == words and not found[0]["percent"]
    value = replies.value_of(found[0]) if whole else None
    return words if value is None else spell(value)


def _leading(labels: tuple[str, ...], text: str) -> tuple[str, str]:
    """The longest label that a folded text starts with, and what follows it."""
    for start in (text, text.lstrip("([\"'* ")):
        for key, label in _longest_first(labels):
            if start.startswith(key) and not re.match(r"\w|[-.]\w", rest := start[len(key) :]):
                return label, rest
    return "", ""


@lru_cache(maxsize=64)
def _longest_first(labels: tuple[str, ...]) -> list[tuple[str, str]]:
    return sorted(((fold(label), label) for label in labels), key=lambda pair: -len(pair[0]))
