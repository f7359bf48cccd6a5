"""A task's utility from real rollouts, as in the paper."""

from collections.abc import Sequence

import torch
from torch import Tensor

from agentgraph.graph.distribution import GraphDistribution
from agentgraph.graph.space import GraphSpace
from agentgraph.seeds import derive
from agentgraph.selection.eki import divergence, eki, update
from agentgraph.selection.settings import SelectionSettings
from agentgraph.selection.utilities import UTILITIES, utilities
from agentgraph.tasks.task import Task
from agentgraph.team.evaluator import Evaluator


class RolloutUtility:
    """Scores tasks by running graphs on them.

    A particle is a standard normal draw of the edge logits and order scores, and stands for its mode.
    Every task starts from the same particles, so that utilities differ by task and not by draw.
    """

    def __init__(
        self, evaluator: Evaluator, space: GraphSpace, selector: str, settings: SelectionSettings
    ) -> None:
        self.evaluator, self.selector, self.noise = evaluator, selector, settings.noise
        self.iterations = settings.iterations if UTILITIES.get(selector) is eki else 1
        self.graph = GraphDistribution(space)
        generator = torch.Generator().manual_seed(derive("particles", evaluator.team.seed))
        size = len(space.free) + len(space.nodes)
        self.particles = torch.randn(settings.particles, size, generator=generator).double()

    @property
    def calls(self) -> int:
        """About what one task costs if its graphs share no call."""
        turns = sum(len(graph.live(self.evaluator.team.rounds)) for graph in self.graph.modes(self.particles))
        return max(turns, 1) * self.iterations

    async def __call__(self, tasks: Sequence[Task]) -> Tensor:
        """The utilities [T], with NaN for a task that the budget left unfinished."""
        particles = self.particles.expand(len(tasks), -1, -1)
        finished = torch.ones(len(tasks), dtype=torch.bool)
        for _ in range(self.iterations):
            scores, paid = await self._forward(particles, tasks)
            particles = update(particles, scores, self.noise * self.iterations)
            finished &= paid
        if self.iterations == 1:
            worth = utilities(self.selector, self.particles, scores, self.noise)
        else:
            worth = divergence(particles, self.particles)
        return worth.where(finished, torch.nan)

    async def _forward(self, particles: Tensor, tasks: Sequence[Task]) -> tuple[Tensor, Tensor]:
        """Scores [T, J], and which tasks [T] were paid for in full."""
        rollouts = [
            self.evaluator.rollout(graph, task)
            for task, own in zip(tasks, particles, strict=True)
            for graph in self.graph.modes(own)
        ]
        outcomes = await self.evaluator.run(rollouts, "select")
        seen = [o.score if o and not o.failed else torch.nan for o in outcomes]
        scores = torch.tensor(seen, dtype=torch.float64).view(len(tasks), -1)
        # A failed call says nothing about its graph, so it gets the task's mean.
        scores = scores.where(~scores.isnan(), scores.nanmean(1, keepdim=True).nan_to_num())
        return scores, torch.tensor([o is not None for o in outcomes]).view_as(scores).all(1)
