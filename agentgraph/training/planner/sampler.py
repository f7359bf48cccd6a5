"""Draws the planner's tasks, favouring informative ones, and weighs them so that this biases nothing."""

from collections.abc import Callable, Sequence

import torch
from torch import Tensor

from agentgraph.graph.topology import Topology
from agentgraph.seeds import derive, rng
from agentgraph.selection.settings import PASSIVE
from agentgraph.selection.surrogate import Surrogate
from agentgraph.selection.utilities import utilities
from agentgraph.tasks.split import shuffled
from agentgraph.tasks.task import Task
from agentgraph.training.findings import ChosenTask
from agentgraph.training.problem import Problem
from agentgraph.training.ranking import rank

LARGEST_POOL = 2000  # a random part of a larger training set, so that little needs embedding
DRAWS = 256
FLOOR = 0.12  # of the chance is spread evenly, which bounds every weight


class TaskSampler:
    """Takes tasks in a fixed order until a surrogate has been told what some were worth."""

    def __init__(self, problem: Problem, pool: Sequence[Task], adaptive: bool) -> None:
        self.problem, self.pool = problem, pool
        self.drawn: list[int] = []
        self.worth = torch.empty(0)
        self._chances: list[float] = []  # with which each was drawn, relative to an even draw
        self._appeal: Tensor | None = None
        self._adaptive = adaptive
        self._surrogate: Surrogate | None = None
        self._seed = problem.lab.team.seed

    @classmethod
    async def create(cls, problem: Problem) -> "TaskSampler":
        settings = problem.settings
        if problem.ranking is not None or settings.select in ("eki-rollout", "representative"):
            return cls(problem, [ranked.task for ranked in await rank(problem)], adaptive=False)
        pool = shuffled(problem.tasks, problem.lab.team.seed)[: settings.selection.pool or LARGEST_POOL]
        # A graph per task must learn about every kind of task, the easy ones too.
        return cls(problem, pool, settings.select not in PASSIVE and not settings.conditioned)

    def draw(self) -> Task:
        index, chance = len(self.drawn), 1.0
        if self._appeal is not None:
            appeal, dice = self._appeal, rng("task", self._seed, len(self.drawn))
            (index,) = dice.choices(range(len(appeal)), cum_weights=appeal.double().cumsum(0).tolist())
            chance = float(appeal[index] / appeal.sum()) * (len(self.pool) - len(self.drawn))
            appeal[index] = 0
        self.drawn.append(index)
        self._chances.append(chance)
        return self.pool[index]

    def weights(self) -> Tensor:
        """Under these, a mean over the drawn tasks is unbiased for the pool's (Farquhar et al. 2021)."""
        pool, drawn = len(self.pool), len(self.drawn)
        left = (pool - torch.arange(1, drawn + 1)).clamp(min=1)
        return (1 + (pool - drawn) / left * (1 / torch.tensor(self._chances) - 1)).clamp(min=1e-3)

    def learn(self, graphs: list[Topology], simulate: Callable[[list[Topology]], Tensor]) -> None:
        """Values each drawn task by the scores [drawn, G] that the contending graphs would get on it."""
        if not self._adaptive or len(graphs) < 2:
            return
        edges = sorted({edge for graph in graphs for edge in graph.edges})
        particles = torch.tensor([[edge in graph.edges for edge in edges] for graph in graphs])
        settings = self.problem.settings
        if self._surrogate is None:
            embeddings = self.problem.embed([task.question for task in self.pool])
            self._surrogate = Surrogate(embeddings, derive("surrogate", self._seed))
        self.worth = utilities(settings.select, particles, simulate(graphs), settings.selection.noise)
        # Drawing in proportion to √worth minimises a weighted mean's variance (Neyman). Each Thompson draw
        # of the surrogate asks for its own such shares, and sampling from their mean keeps chances known.
        self._surrogate.fit(self.drawn, self.worth.clamp(min=0).sqrt())
        wishes = self._surrogate.sample(DRAWS, noise=False).clamp(min=1e-9)
        self._appeal = FLOOR + (1 - FLOOR) * (wishes / wishes.mean(1, keepdim=True)).mean(0)
        self._appeal[self.drawn] = 0

    def chosen(self) -> list[ChosenTask]:
        worth = dict(enumerate(self.worth.tolist()))
        return [
            ChosenTask(
                id=self.pool[index].id,
                question=self.pool[index].question,
                utility=worth.get(number),
                why="next in order" if chance == 1 else f"{chance:.1f} times as likely as at random",
            )
            for number, (index, chance) in enumerate(zip(self.drawn, self._chances, strict=True))
        ]
