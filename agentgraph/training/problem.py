"""The seam between a run and a trainer."""

from collections.abc import Awaitable, Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import astuple, dataclass, field
from typing import Any, Literal

import numpy as np
from torch import nn

from agentgraph.events import Callback, ignore
from agentgraph.graph.space import GraphSpace
from agentgraph.graph.topology import Topology
from agentgraph.llm.budget import Budget
from agentgraph.llm.settings import Caps, scaled
from agentgraph.tasks.task import Task
from agentgraph.team.evaluator import Evaluator
from agentgraph.team.team import Team
from agentgraph.training.findings import CurvePoint, Findings
from agentgraph.training.settings import PerTask, TrainSettings


def share_of(caps: Caps, *spent: float) -> float:
    """Of calls, tokens and dollars, the one that takes the most of its cap."""
    limits = caps.calls, caps.tokens, caps.usd
    return max(
        (own / cap if cap else 1 for own, cap in zip(spent, limits, strict=True) if own and cap is not None),
        default=0,
    )


@dataclass(frozen=True)
class Problem:
    """What a trainer or selector is given: the graphs of `space`, and labelled `tasks` to try them on.

    `evaluator` runs the team and spends through `budget`. The `incumbent` is the user's own graph.
    """

    evaluator: Evaluator
    budget: Budget
    space: GraphSpace
    tasks: Sequence[Task]
    settings: TrainSettings
    embed: Callable[[Sequence[str]], np.ndarray]
    incumbent: Topology | None = None
    objective: Literal["mean", "worst"] = "mean"  # over the evaluator's placements
    caps: PerTask = field(default_factory=PerTask)  # on the cost of the program to be deployed
    within: float | None = None  # points below the best, for the cheapest such program
    ranking: Sequence[Task] | None = None  # from a file that `select` wrote, best first
    on_event: Callback = ignore
    unlabelled: Sequence[Task] = ()  # more questions in random order, which can show cost and agreement
    selector: "Selector | None" = None  # a plug-in, in the place of the one that `settings` names

    @property
    def seed(self) -> int:
        """The config's. Draw only from it, or a resumed run pays for its calls again."""
        return self.evaluator.team.seed

    @property
    def budget_share(self) -> float:
        """How much of the budget has been spent, under the cap that is nearest."""
        return share_of(self.budget.caps, *astuple(self.budget.spent))

    @contextmanager
    def spending(self, share: float) -> Iterator[None]:
        """Meanwhile, the budget ends at this share of itself."""
        whole = self.budget.caps
        self.budget.caps = scaled(whole, share)
        try:
            yield
        finally:
            self.budget.caps = whole

    def checkpoint(self, topology: Topology, accuracy: float) -> CurvePoint:
        """A point on the learning curve, at what has been spent so far."""
        spent, edges = self.budget.spent, list(map(str, topology))
        return CurvePoint(
            calls=spent.calls, tokens=spent.tokens, edges=edges, accuracy=min(max(accuracy, 0), 1)
        )


@dataclass(frozen=True)
class Trained:
    """`graph` is a `GraphDistribution`, or a `ConditionedGraph` whose best fixed graph is `topology`."""

    graph: nn.Module
    topology: Topology
    team: Team  # with its learners fitted
    findings: Findings


Trainer = Callable[[Problem], Awaitable[Any]]
"""Proposes a `GraphDistribution`, `Topology` or `Program`, alone or paired with its `Findings`."""

Selector = Callable[[Problem], Awaitable[Any]]
"""Gives a utility for each of the problem's tasks. The highest is trained on first."""
