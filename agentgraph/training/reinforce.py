"""REINFORCE over graphs, the published way to train them: one reward from each run of the team."""

from collections import deque
from copy import deepcopy
from dataclasses import replace
from itertools import cycle, islice
from math import sqrt
from statistics import fmean

import torch

from agentgraph.graph.distribution import GraphDistribution
from agentgraph.seeds import derive
from agentgraph.training.findings import Findings
from agentgraph.training.problem import Problem
from agentgraph.training.ranking import rank
from agentgraph.training.reward import Reward

TASKS, GRAPHS = 2, 4  # per step, and per task
RATE = 3.0  # for advantages scaled to a root mean square of 1
DECAY = 0.003  # per step, so that an early lucky streak is forgotten
AVERAGING = 8  # the result averages about the last eighth of the steps
LIMIT = 4.0  # on a logit, so that no edge is ever past reconsidering
LEAN = 1.0  # the first logits' lean towards the user's own graph
PATIENCE = 200  # steps over which the run must average a new call per task
CURVE_GROWTH, RECENT = 1.1, 400  # in calls between points of the curve, and the rollouts behind each
MOST_CHOSEN = 100


async def propose(problem: Problem) -> tuple[GraphDistribution, Findings]:
    """No step depends on the size of the budget, so a larger one replays these steps for free."""
    ranked, space, findings = (
        (await rank(problem))[: problem.settings.selection.keep],
        problem.space,
        Findings(),
    )
    tasks = [entry.task for entry in ranked]
    reward, stream = Reward(replace(problem, tasks=tasks)), cycle(tasks)
    graph = (
        GraphDistribution.around(space, problem.incumbent, LEAN)
        if problem.incumbent
        else GraphDistribution(space)
    )
    ascent, generator = _Ascent(graph), torch.Generator().manual_seed(derive("reinforce", problem.seed))
    spent, curve = deque[int](maxlen=PATIENCE), findings.curve

    def mark() -> None:
        """The accuracy is that of the graphs sampled lately, which still explore."""
        curve.append(
            problem.checkpoint(space.trim(ascent.average.mode()), fmean(reward.scores[-RECENT:] or [0]))
        )

    while True:
        draws = graph.sample(TASKS * GRAPHS, generator)
        graphs = iter(graph.topologies(draws))
        rows = [await reward(list(islice(graphs, GRAPHS)), task) for task in islice(stream, TASKS)]
        if len(paid := [row - row.mean() for row in rows if row is not None]) < TASKS:
            break
        ascent.step(torch.cat(paid), graph.log_prob(draws))
        spent.append(problem.budget.spent.calls)
        if not curve or spent[-1] > curve[-1].calls * CURVE_GROWTH:
            mark()
        if len(spent) == PATIENCE and spent[-1] - spent[0] < PATIENCE * TASKS:
            findings.notes.append("Training stopped early: its graphs mostly repeated stored calls.")
            break

    if not ascent.steps:
        findings.notes.append("The budget did not cover one training step. Raise train.budget.")
        return GraphDistribution.around(space, problem.incumbent or space.shape("none")), findings
    curve[:] = [point for point in curve if point.calls < problem.budget.spent.calls]
    mark()
    findings.chosen_tasks = [entry.chosen() for entry in ranked[: min(ascent.steps * TASKS, MOST_CHOSEN)]]
    return ascent.average, findings


class _Ascent:
    """Plain gradient ascent. Adam would move an edge that does nothing as fast as one that matters."""

    def __init__(self, graph: GraphDistribution) -> None:
        self.parameters, self.average = list(graph.parameters()), deepcopy(graph)
        self.steps, self.energy = 0, 0.0  # the advantages' mean squares, summed over the steps

    def step(self, advantages: torch.Tensor, log_probs: torch.Tensor) -> None:
        self.steps += 1
        self.energy += float(advantages.square().mean())
        rate = RATE / (sqrt(self.energy / self.steps) + 1e-6)
        slopes = torch.autograd.grad((advantages * log_probs).mean(), self.parameters)
        with torch.no_grad():
            for parameter, slope, mean in zip(
                self.parameters, slopes, self.average.parameters(), strict=True
            ):
                parameter.add_(slope, alpha=rate).mul_(1 - DECAY).clamp_(-LIMIT, LIMIT)
                mean.lerp_(parameter, min(AVERAGING / self.steps, 1))
