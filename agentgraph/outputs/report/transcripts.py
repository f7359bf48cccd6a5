"""How the kept transcripts are sorted, counted and filtered."""

from collections import Counter
from typing import NamedTuple

from agentgraph.evaluation.results import Conversation, Evaluation
from agentgraph.evaluation.scorecard import PASS_MARK
from agentgraph.graph.edge import Edge

OUTCOMES = {"failed": "failed", "wrong": "wrong", "unparsed": "no answer", "right": "right"}


class Share(NamedTuple):
    outcome: str
    kept: int
    total: int


def outcome(conversation: Conversation) -> str:
    """The field of `Counts` that it was counted in."""
    if conversation.score is None:
        return "failed"
    if conversation.answer is None:
        return "unparsed"
    return "right" if conversation.score > PASS_MARK else "wrong"


def misses_first(evaluation: Evaluation) -> list[Conversation]:
    return sorted(evaluation.transcripts, key=lambda one: list(OUTCOMES).index(outcome(one)))


def shares(evaluation: Evaluation) -> list[Share]:
    kept, totals = Counter(map(outcome, evaluation.transcripts)), evaluation.team.counts.model_dump()
    return [Share(name, kept[name], totals[name]) for name in OUTCOMES if totals[name]]


def heard_edges(evaluation: Evaluation) -> list[Edge]:
    turns = (said for one in evaluation.transcripts for said in one.turns)
    return sorted({Edge(sender, said.node) for said in turns for sender in said.heard})
