"""Draws the planner's tasks, favouring informative ones, and weighs them to stand for the whole pool."""

from collections.abc import Callable, Sequence

import numpy as np
import torch
from torch import Tensor

from agentgraph.graph.program import Program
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
ROOT = 4  # the surrogate learns this root of worth, or one or two tasks would make the whole fit
FLOOR = 0.05  # of the chance is spread evenly, which bounds every weight
ALIKE = 0.3  # the gap in log-chance within which one task may stand for another

Forward = Callable[[list[Program]], np.ndarray]
"""The scores [drawn tasks, G] that G programs would get."""


class TaskSampler:
    """Takes tasks in a fixed order until a surrogate has been told what some were worth."""

    def __init__(self, problem: Problem, pool: Sequence[Task], adaptive: bool) -> None:
        self.problem, self.pool = problem, pool
        self.drawn: list[int] = []
        self.worth = torch.empty(0)
        self._adaptive = adaptive
        self._surrogate: Surrogate | None = None
        self._seed = problem.evaluator.team.seed
        self._appeal = torch.ones(len(pool), dtype=torch.float64)
        self._exposure = torch.zeros_like(self._appeal)
        dice = rng("tasks", self._seed)
        self._thresholds = self._appeal.new_tensor(sorted(dice.expovariate(1) for _ in pool))

    @classmethod
    async def create(cls, problem: Problem) -> "TaskSampler":
        settings = problem.settings
        if problem.ranking or problem.selector or settings.select in ("eki-rollout", "representative"):
            return cls(problem, [ranked.task for ranked in await rank(problem)], adaptive=False)
        pool = shuffled(problem.tasks, problem.evaluator.team.seed)[: settings.selection.pool or LARGEST_POOL]
        # A graph per task must learn about every kind of task, the easy ones too.
        return cls(problem, pool, settings.select not in PASSIVE and not settings.conditioned)

    def draw(self) -> Task:
        """A task is drawn when its exposure, which grows at the rate of its appeal, reaches its threshold.

        Thresholds are exponential, so each draw is in proportion to appeal. They rise in the pool's order,
        so runs with different selectors share as many tasks, and stored calls, as they can.
        """
        waits = (self._thresholds - self._exposure) / self._appeal
        index = int(waits.argmin())
        self._exposure += waits[index] * self._appeal
        self._thresholds[index] = torch.inf
        self.drawn.append(index)
        return self.pool[index]

    def weights(self) -> Tensor:
        """How much of the pool each drawn task stands for, with a mean of 1.

        That is the inverse of its chance of having been drawn by now, but for luck in how many unlikely
        tasks came up. So each task of the pool shares itself out among drawn ones of about its own chance.
        """
        rarity = -self._chances().log()
        drawn, pool = rarity[self.drawn], rarity.sort().values[:: 1 + len(rarity) // LARGEST_POOL]
        shares = (drawn - ((pool[:, None] - drawn) / ALIKE).square() / 2).softmax(1)
        return (len(drawn) * shares.mean(0)).float().clamp(min=1e-3)

    def _chances(self) -> Tensor:
        return -torch.expm1(-self._exposure)

    def learn(self, programs: list[Program], simulate: Forward) -> None:
        """Values each drawn task by the scores [drawn, G] that the contending programs would get on it."""
        if not self._adaptive or len(programs) < 2:
            return
        parts = [{*map(str, program.topology), *map(str, program.choices)} for program in programs]
        particles = torch.tensor([[part in own for part in sorted(set().union(*parts))] for own in parts])
        settings = self.problem.settings
        if self._surrogate is None:
            embeddings = self.problem.embed([task.question for task in self.pool])
            self._surrogate = Surrogate(embeddings, derive("surrogate", self._seed))
        self.worth = utilities(str(settings.select), particles, simulate(programs), settings.selection.noise)
        # Each Thompson draw of the surrogate asks for tasks in proportion to their worth in it. Sampling
        # from the mean of those wishes keeps every task's chance known.
        self._surrogate.fit(self.drawn, self.worth.clamp(min=0) ** (1 / ROOT))
        draws = self._surrogate.sample(DRAWS, noise=False)
        draws[:, self.drawn] -= self._surrogate.own_pull()  # a weight must not follow its task's own answers
        wishes = draws.clamp(min=1e-9).double() ** ROOT
        self._appeal = FLOOR + (1 - FLOOR) * (wishes / wishes.mean(1, keepdim=True)).mean(0)

    def chosen(self) -> list[ChosenTask]:
        worth, chances = dict(enumerate(self.worth.tolist())), self._chances()
        odds = (chances / chances.mean()).tolist()
        return [
            ChosenTask(
                id=self.pool[index].id,
                question=self.pool[index].question,
                utility=worth.get(number),
                why=f"{odds[index]:.1f} times as likely as at random" if self._surrogate else "next in order",
            )
            for number, index in enumerate(self.drawn)
        ]
