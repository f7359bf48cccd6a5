"""How doubtful the leading answer is, which decides whether a further member is called."""

from collections import defaultdict
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from math import exp

from agentgraph.llm.request import Inbox
from agentgraph.llm.steps import Steps
from agentgraph.tasks.task import Task
from agentgraph.team.node import Turn
from agentgraph.team.vote import Plurality, ballots


def dissent(task: Task, inbox: Inbox) -> float:
    """The share of the messages that do not give the commonest answer."""
    return 1 - max(_support(task, inbox, {}).values(), default=0) / max(len(inbox), 1)


def doubt(task: Task, inbox: Inbox, weights: Mapping[str, float]) -> float:
    """The chance that the leading answer is wrong, under the stack's conditional logit.

    P(a) ∝ exp(the weights of those who gave a), and an answer that nobody gave has exp(0).
    """
    support = _support(task, inbox, weights).values()
    return 1 - exp(max(support)) / (1 + sum(map(exp, support))) if support else 1


def _support(task: Task, inbox: Inbox, weights: Mapping[str, float]) -> dict[str, float]:
    support: defaultdict[str, float] = defaultdict(float)
    for message, answer in zip(inbox, ballots(task, inbox), strict=True):
        if answer is not None:
            support[answer] += weights.get(message.sender, 1)
    return support


@dataclass(frozen=True)
class WeightedPlurality(Plurality):
    """The answer with the most weight behind it. A sender without a weight has 1."""

    weights: Mapping[str, float] = field(default_factory=dict)

    def act(self, task: Task, inbox: Inbox, repeat: int) -> Steps[Turn]:
        support = _support(task, inbox, self.weights)
        most = max(support.values(), default=0)
        leading = (m for m, a in zip(inbox, ballots(task, inbox), strict=True) if a and support[a] == most)
        turn = yield from super().act(task, inbox if task.kind == "probability" else tuple(leading), repeat)
        return replace(turn, inbox=inbox)
