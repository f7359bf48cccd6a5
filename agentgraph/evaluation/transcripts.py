"""Which transcripts an evaluation keeps. People open them to see what went wrong."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from itertools import chain, zip_longest

from agentgraph.evaluation.results import Conversation
from agentgraph.evaluation.scorecard import conversation, outcome_of
from agentgraph.team.evaluator import Outcome

KEPT = 60
RIGHT = 10  # places saved for right answers, to compare with
MISSES = ("failed", "wrong", "unparsed")


class Transcripts:
    def __init__(self) -> None:
        self.kept: defaultdict[str, list[Outcome]] = defaultdict(list)

    @classmethod
    def joined(cls, parts: Sequence["Transcripts"]) -> "Transcripts":
        whole = cls()
        for kind, outcomes in chain.from_iterable(part.kept.items() for part in parts):
            whole.kept[kind] += outcomes
        return whole

    def watch(self, index: int, outcome: Outcome) -> None:
        if len(self.kept[kind := outcome_of(outcome)]) < KEPT:
            self.kept[kind].append(outcome)

    def _chosen(self) -> list[Outcome]:
        """The kinds of miss take turns, so that a common one does not crowd out a rare one."""
        misses = filter(None, chain.from_iterable(zip_longest(*(self.kept[kind] for kind in MISSES))))
        right = self.kept["right"]
        return [*list(misses)[: KEPT - len(right[:RIGHT])], *right][:KEPT]

    def chosen(self) -> list[Conversation]:
        return list(map(conversation, self._chosen()))

    def counts(self) -> dict[str, int]:
        return dict(Counter(map(outcome_of, self._chosen())))
