"""MoE-F as a node: it stops calling a sender that turns bad, and looks in now and then to see it recover."""

from collections import deque
from collections.abc import Sequence
from fractions import Fraction
from statistics import fmean
from typing import Any, Self

from agentgraph.ensemble.arrays import NEGLIGIBLE
from agentgraph.ensemble.moef import Kind, MoEF
from agentgraph.llm.request import Inbox
from agentgraph.llm.steps import Steps, done
from agentgraph.seeds import derive
from agentgraph.tasks.kinds.number import NUMERAL
from agentgraph.tasks.task import Task
from agentgraph.team.combiners.heard import marked_by_sender, weighted_vote, weights_of
from agentgraph.team.combiners.settings import MoefSettings
from agentgraph.team.node import Example, Turn
from agentgraph.team.vote import announce

HISTORY = 500  # updates whose weights are kept, for plots


class MoefNode:
    answers = True

    def __init__(self, name: str, settings: MoefSettings, seed: int = 0) -> None:
        self.name, self.settings, self.seed = name, settings, seed
        self.weights: dict[str, float] = {}  # in the order of the gate's experts
        self._gate: MoEF | None = None
        self._history: deque[list[float]] = deque(maxlen=HISTORY)

    def act(self, task: Task, inbox: Inbox, repeat: int) -> Steps[Turn]:
        heard = {m.sender: m.answer for m in inbox} if self._kind(task) == "label" else _numerals(inbox)
        said = {sender: answer for sender, answer in heard.items() if answer is not None}
        weights = self._weights([message.sender for message in inbox])
        used = [weights[sender] for sender in said]
        if self._kind(task) == "label":
            answer = weighted_vote(task, list(said.values()), used, self.seed)
        else:
            digits = 6 if task.kind == "probability" else 12
            answer = f"{fmean(list(map(Fraction, said.values())), used):.{digits}g}" if any(used) else None
        return done(announce(self.name, "moef", task, inbox, answer))

    def listens_to(self, task: Task, senders: Sequence[str]) -> Sequence[str]:
        if derive("explore", self.seed, self.name, task.id, task.question) < self.settings.explore * 2**63:
            return senders
        return [sender for sender, weight in self._weights(senders).items() if weight]

    def update(self, task: Task, inbox: Inbox) -> None:
        if task.answer is None or not inbox:
            return
        voting = self._kind(task) == "label"
        said = marked_by_sender(task, inbox) if voting else _numerals(inbox)
        senders = [*self.weights, *sorted(said.keys() - self.weights.keys())]
        if self._gate is None:
            chosen = self.settings.model_dump(include={"loss", "variant", "sharpness", "alpha"})
            self._gate = MoEF(len(senders), self._kind(task), **chosen)
        while self._gate.experts < len(senders):
            self._gate.add_expert()
        *row, gold = (
            a if voting or a is None else Fraction(a) for a in (*map(said.get, senders), task.answer)
        )
        self._gate.update(row, gold)
        weights = self._gate.weights()
        self.weights = dict(zip(senders, weights.tolist(), strict=True))
        self._history.append(weights.round(4).tolist())

    def fit(self, examples: Sequence[Example]) -> Self:
        node = self.restore({})
        for task, inbox in examples:
            node.update(task, inbox)
        return node

    def state(self) -> dict[str, Any]:
        """`history` has a row per recent update and a column per entry of `senders`."""
        if self._gate is None:
            return {}
        history = [row + [0.0] * (len(self.weights) - len(row)) for row in self._history]
        return {
            "senders": list(self.weights),
            "weights": self.weights,
            "history": history,
            "gate": self._gate.state(),
        }

    def restore(self, state: dict[str, Any]) -> Self:
        node = type(self)(self.name, self.settings, self.seed)
        if state:
            node._gate = MoEF.from_state(state["gate"])
            node.weights = {sender: state["weights"][sender] for sender in state["senders"]}
            node._history.extend(state["history"])
        return node

    def _kind(self, task: Task) -> Kind:
        if task.kind == "probability":
            return "probability"
        return "number" if task.kind == "number" and self.settings.average else "label"

    def _weights(self, senders: Sequence[str]) -> dict[str, float]:
        """Negligible weights count as none, so that an answer does not depend on who was explored."""
        weights = weights_of(senders, self.weights)
        if not (top := max(weights, default=0)):
            return dict.fromkeys(senders, 1.0)
        return {
            sender: w if w >= NEGLIGIBLE * top else 0.0 for sender, w in zip(senders, weights, strict=True)
        }


def _numerals(inbox: Inbox) -> dict[str, str | None]:
    """A formula cannot be averaged, so it counts as no answer."""
    return {m.sender: m.answer if m.answer and NUMERAL.fullmatch(m.answer) else None for m in inbox}
