"""A crowd of forecasters as a node: the clipped mean probability of the best team of senders."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from itertools import compress
from typing import Any, Self

import numpy as np

from agentgraph.ensemble.crowd import Crowd
from agentgraph.ensemble.forecasts import pool, regulars
from agentgraph.errors import InputError
from agentgraph.llm.request import Inbox
from agentgraph.llm.steps import Steps, done
from agentgraph.tasks.task import Task
from agentgraph.team.combiners.heard import Heard, weights_of
from agentgraph.team.combiners.settings import CrowdSettings
from agentgraph.team.node import Example, Turn
from agentgraph.team.vote import announce


@dataclass(frozen=True, eq=False)
class CrowdNode:
    name: str
    settings: CrowdSettings
    weights: Mapping[str, float] = field(default_factory=dict)  # seats on the team
    answers = True

    def act(self, task: Task, inbox: Inbox, repeat: int) -> Steps[Turn]:
        weights = np.array(self._weights(task, [message.sender for message in inbox]))
        forecasts = np.array([[message.answer for message in inbox]], dtype=float)
        answer = f"{pool(forecasts, weights)[0]:.6g}" if weights[~np.isnan(forecasts[0])].any() else None
        return done(announce(self.name, "crowd", task, inbox, answer))

    def listens_to(self, task: Task, senders: Sequence[str]) -> Sequence[str]:
        return list(compress(senders, self._weights(task, senders)))

    def fit(self, examples: Sequence[Example]) -> Self:
        heard, settings = Heard.of(examples), self.settings
        if not heard.tasks:
            return self.restore({})
        self.check(heard.tasks[0])
        forecasts = np.array(heard.answers, dtype=float)
        kept = regulars(forecasts)
        senders, cap = list(compress(heard.senders, kept)), settings.cap or settings.budget
        prices = [settings.prices.get(sender, 0.0) for sender in senders] if settings.prices else None
        crowd = Crowd(
            min(settings.budget, cap * len(senders)), cap, prices=prices, max_price=settings.max_price
        )
        crowd.fit(forecasts[:, kept], np.array([task.answer for task in heard.tasks], dtype=float))
        seats = dict(zip(senders, crowd.team_.tolist(), strict=True))
        return replace(self, weights=dict.fromkeys(heard.senders, 0) | seats)

    def state(self) -> dict[str, Any]:
        return {"weights": self.weights}

    def restore(self, state: dict[str, Any]) -> Self:
        return replace(self, weights=state.get("weights", {}))

    def _weights(self, task: Task, senders: Sequence[str]) -> list[float]:
        self.check(task)
        if self.settings.prices and (unpriced := sorted(set(senders) - set(self.settings.prices))):
            raise InputError(
                f"The crowd node {self.name!r} has no price for {unpriced[0]!r}. Add it to `prices`."
            )
        weights = weights_of(senders, self.weights)
        return weights if any(weights) else [1.0] * len(senders)

    def check(self, task: Task) -> None:
        if task.kind != "probability":
            raise InputError(
                f"{self.name!r} is a crowd node, which averages probabilities, but the tasks are of kind "
                f"{task.kind!r}. Set their kind to probability, or use stack, dfpe or moef."
            )
