"""How doubtful the leading answer is, which decides whether a further member is called."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from math import exp, log1p

from agentgraph.graph.program import Reliability
from agentgraph.llm.request import CHARACTERS_PER_TOKEN, Inbox
from agentgraph.llm.steps import Steps
from agentgraph.tasks.task import Task
from agentgraph.team.node import Turn
from agentgraph.team.vote import Plurality, ballots


def length(turn: Turn) -> float:
    """ln(1 + tokens written), thinking included."""
    counted = turn.reply and turn.reply.output_tokens
    return log1p(counted or len(turn.message.text) / CHARACTERS_PER_TOKEN)


def dissent(task: Task, turns: Sequence[Turn]) -> float:
    """The share of these turns that do not give the commonest answer."""
    support = _support(task, tuple(turn.message for turn in turns), {})
    return 1 - max(support.values(), default=0) / max(len(turns), 1)


def doubt(task: Task, turns: Sequence[Turn], reliabilities: Mapping[str, Reliability]) -> float:
    """The chance that the leading answer is wrong, under the stack's conditional logit with an unseen answer.

    P(a) ∝ exp Σ_{m gave a} weightₘ        P(none of them) ∝ exp Σₘ (unseenₘ + lengthₘ · ln(1 + tokensₘ))
    """
    weights = {name: reliability.weight for name, reliability in reliabilities.items()}
    support = _support(task, tuple(turn.message for turn in turns), weights).values()
    if not support:
        return 1.0
    known = [(reliabilities[turn.message.sender], length(turn)) for turn in turns]
    unseen = sum(reliability.unseen + reliability.length * written for reliability, written in known)
    top = max(unseen, *support)
    return 1 - exp(max(support) - top) / sum(exp(odds - top) for odds in (unseen, *support))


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
