"""What every kind of answer can do."""

import random
import re
from abc import ABC, abstractmethod
from collections import Counter
from collections.abc import Callable, Sequence
from typing import Any

from agentgraph.errors import InputError
from agentgraph.tasks import replies
from agentgraph.tasks.task import Task

Elect = Callable[[Sequence[str | None]], str | None]
"""The winner among ballots that can be compared with `==`, given one for each voter."""

DENIAL = re.compile(
    r"\b(?:not|no(?! (?:more|less|fewer))|none|cannot|neither|unknown|unclear|unsure|impossible)\b"
    r"|n['’]t\b",
    re.IGNORECASE,
)
_WITHDRAWAL = re.compile(r"\W{0,3}(?:none|unknown|unclear|undetermined)\b", re.IGNORECASE)


OR = r"(?:or|and/or)(?:,? (?:possibly|maybe|perhaps|probably|else|even|also|alternatively),?)?"  # of a hedge


class Kind(ABC):
    """Free-form answers keep their spelling, so compare them with `key`, `same` or `unify`, not `==`."""

    _CUES = replies.ANSWER
    _JSON_TYPE = "string"

    @abstractmethod
    def instruction(self, task: Task) -> str:
        """The format to ask for at the end of a prompt. It names no real answer."""

    def options(self, task: Task) -> tuple[str, ...]:
        """Every possible answer, or nothing if they cannot be listed."""
        return ()

    def schema(self, task: Task) -> dict[str, Any] | None:
        """The JSON Schema of a reply that `extract` reads without guessing, for structured output."""
        answer = {"type": self._JSON_TYPE} | (
            {"enum": list(listed)} if (listed := self.options(task)) else {}
        )
        fields = {"reasoning": {"type": "string"}, "answer": answer}
        return {"type": "object", "properties": fields, "required": [*fields], "additionalProperties": False}

    def extract(self, task: Task, reply: str) -> str | None:
        """The last answer that the reply commits to. None is an abstention."""
        if len(reply) < 40 and (literal := self._literal(task, reply)):
            return literal
        reply = replies.own_turn(replies.visible(reply).replace(self.instruction(task), ""), self._CUES)
        for claim in replies.claims(reply, self._CUES):
            if literal := self._literal(task, claim.text):
                return literal
            if (answers := self._read(task, claim)) or _WITHDRAWAL.match(claim.text):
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
        if len(counts) < 2 or self.options(task):
            return list(answers)
        usual: dict[str | None, str] = {}
        for answer in sorted(counts, key=lambda answer: (-counts[answer], answer)):
            known = dict.fromkeys(usual.values())
            usual[answer] = next((other for other in known if self.same(task, other, answer)), answer)
        return list(map(usual.get, answers))

    def combine(self, task: Task, answers: Sequence[str | None], elect: Elect) -> str | None:
        """The result of a vote on the answers."""
        return elect(self.unify(task, answers))

    def score(self, task: Task, answer: str | None) -> float:
        """From 0 to 1, against the gold answer that it matches best."""
        gold = gold_of(task)
        if answer is None:
            return 0.0
        credit = self._credit(task, gold, answer)
        for other in task.accepted:
            credit = credit if credit == 1 else max(credit, self._credit(task, other, answer))
        return float(credit)

    def wrong(self, task: Task, rng: random.Random) -> str:
        """A plausible wrong answer."""
        right = (task.answer, *task.accepted)
        return rng.choice(
            [option for option in self.options(task) if option not in right] or self.options(task)
        )

    def _credit(self, task: Task, gold: str, answer: str) -> float:
        return self.same(task, gold, answer)

    def _literal(self, task: Task, text: str) -> str | None:
        """The answer, if the text is nothing else. Most are, and so skip the slower rules."""
        return None

    def _read(self, task: Task, claim: replies.Claim) -> set[str]:
        """The answers named right after a cue. Several of them are a hedge, and none is no claim at all."""
        return set()

    def _bare(self, task: Task, reply: str) -> set[str]:
        """The answers named by a reply that has no cue."""
        return set()


def gold_of(task: Task) -> str:
    if task.answer is None:
        raise InputError(f"Task {task.id} has no answer. Training and evaluation need one for every task.")
    return task.answer
