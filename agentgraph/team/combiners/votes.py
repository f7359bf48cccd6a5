"""DFPE and stack as nodes: a vote with fitted weights per subject."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from itertools import compress
from typing import Any, Self

from agentgraph.ensemble.subjects import PseudoSubjects
from agentgraph.errors import InputError
from agentgraph.llm.request import Inbox
from agentgraph.llm.steps import Steps, done
from agentgraph.tasks.task import Task
from agentgraph.team.combiners.fitting import fit_vote, subjects_of
from agentgraph.team.combiners.heard import Heard, weighted_vote, weights_of
from agentgraph.team.combiners.settings import DfpeSettings, StackSettings
from agentgraph.team.node import Example, Turn
from agentgraph.team.vote import announce


@dataclass(frozen=True, eq=False)
class VoteNode:
    name: str
    settings: DfpeSettings | StackSettings
    seed: int = 0
    weights: Mapping[str, float] = field(default_factory=dict)
    subjects: Mapping[str, Mapping[str, float]] = field(default_factory=dict)
    topics: PseudoSubjects | None = None
    _topic_of: dict[str, str | None] = field(default_factory=dict, init=False, repr=False)
    answers = True

    def act(self, task: Task, inbox: Inbox, repeat: int) -> Steps[Turn]:
        weights = self._weights(task, [message.sender for message in inbox])
        answer = weighted_vote(task, [message.answer for message in inbox], weights, self.seed)
        return done(announce(self.name, self.settings.kind, task, inbox, answer))

    def listens_to(self, task: Task, senders: Sequence[str]) -> Sequence[str]:
        return list(compress(senders, self._weights(task, senders)))

    def fit(self, examples: Sequence[Example]) -> Self:
        heard = Heard.of(examples)
        if not heard.tasks:
            return self.restore({})
        vote, topics = fit_vote(self.settings, heard.tasks, heard.answers, heard.asked, heard.texts)
        assert vote.weights_ is not None
        overall, *by_subject = (
            dict(zip(heard.senders, weights.tolist(), strict=True))
            for weights in (vote.weights_, *vote.subject_weights_.values())
        )
        subjects = dict(zip(vote.subject_weights_, by_subject, strict=True))
        return replace(self, weights=overall, subjects=subjects, topics=topics)

    def state(self) -> dict[str, Any]:
        return {
            "weights": self.weights,
            "subjects": self.subjects,
            "topics": self.topics and self.topics.state(),
        }

    def restore(self, state: dict[str, Any]) -> Self:
        topics = PseudoSubjects.from_state(state["topics"]) if state.get("topics") else None
        return replace(
            self, weights=state.get("weights", {}), subjects=state.get("subjects", {}), topics=topics
        )

    def check(self, task: Task) -> None:
        if task.kind == "probability":
            raise InputError(
                f"{self.name!r} is a {self.settings.kind} node, which votes. "
                "For probabilities use crowd or moef."
            )

    def _weights(self, task: Task, senders: Sequence[str]) -> list[float]:
        """The subject's weights. If those shut out every sender, the overall ones, then a plain vote."""
        self.check(task)
        for learned in (self.subjects.get(self._subject(task) or "", self.weights), self.weights):
            if any(weights := weights_of(senders, learned)):
                return weights
        return [1.0] * len(senders)

    def _subject(self, task: Task) -> str | None:
        if self.topics is None:
            return task.subject
        if task.question not in self._topic_of:
            if len(self._topic_of) > 10_000:  # keeps a long stream in flat memory
                self._topic_of.clear()
            (self._topic_of[task.question],) = subjects_of([task], self.topics, self.settings)
        return self._topic_of[task.question]
