"""REINFORCE over graphs, the published way to train them: one reward from each run of the team."""

from collections import deque
from collections.abc import Sequence
from copy import deepcopy
from itertools import cycle, islice
from math import sqrt
from statistics import fmean

import numpy as np
import torch

from agentgraph.errors import InputError
from agentgraph.graph.distribution import GraphDistribution
from agentgraph.graph.topology import Topology
from agentgraph.seeds import derive, rng
from agentgraph.stats import paired
from agentgraph.tasks.task import Task
from agentgraph.training.findings import Findings
from agentgraph.training.problem import Problem, Trained
from agentgraph.training.ranking import rank
from agentgraph.training.referee import Referee

TASKS, GRAPHS = 2, 4  # per step, and per task
RATE = 3.0  # for advantages scaled to a root mean square of 1
DECAY = 0.003  # per step, so that an early lucky streak is forgotten
AVERAGING = 8  # the result averages about the last eighth of the steps
LIMIT = 4.0  # on a logit, so that no edge is ever past reconsidering
LEAN = 1.0  # the first logits' lean towards the user's own graph
PATIENCE = 200  # steps over which the run must average a new call per task
CHECKPOINT_GROWTH = 1.1
DUEL_SHARE = 0.25  # of the calls and the tasks, kept for the comparison with the user's own graph
DUEL_BATCH, DUEL_PLACEMENTS = 8, 6
DUEL_P = 0.2  # two-sided, so an equal graph replaces the user's one time in ten
MOST_CHOSEN = 100


async def train(problem: Problem) -> Trained:
    """Selects tasks, follows the policy gradient until the budget ends, and returns the best graph."""
    if not problem.tasks:
        raise InputError("There are no tasks to train on. Give tasks.train some with answers.")
    ranked = await rank(problem)
    tasks = [entry.task for entry in ranked[: problem.settings.selection.keep]]
    unseen: list[Task] = []
    if problem.incumbent is not None:
        tasks, unseen = _hold_back(problem, tasks)

    run = _Run(problem)
    await run.learn(tasks, reserve=DUEL_SHARE if unseen else 0)
    graph, topology = run.average, run.best()
    if not run.steps:
        run.findings.notes.append("The budget did not cover one training step. Raise train.budget.")
    if not run.steps or not await run.beats(topology, problem.incumbent, unseen):
        topology = problem.incumbent or problem.space.shape("none")
        graph = GraphDistribution.around(problem.space, topology)
    team = await run.referee.fitted(topology)
    run.checkpoint(topology)

    used = set(tasks[: run.steps * TASKS])
    run.findings.chosen_tasks = [entry.chosen() for entry in ranked if entry.task in used][:MOST_CHOSEN]
    return Trained(graph, topology, team, run.findings)


def _hold_back(problem: Problem, tasks: list[Task]) -> tuple[list[Task], list[Task]]:
    """Tasks to train on, and a random sample of others on which graphs can be compared fairly."""
    shuffled = rng("duel", problem.evaluator.team.seed).sample(problem.tasks, len(problem.tasks))
    training = set(tasks)
    spare = [task for task in shuffled if task not in training]
    count = int(DUEL_SHARE * len(shuffled))
    unseen = spare if len(spare) >= count else shuffled[:count]
    held = set(unseen)
    return [task for task in tasks if task not in held] or tasks, unseen


class _Run:
    def __init__(self, problem: Problem) -> None:
        self.problem, self.referee = problem, Referee(problem)
        self.space, self.budget = problem.space, problem.budget
        self.graph = GraphDistribution(self.space)
        if problem.incumbent is not None:
            self.graph = GraphDistribution.around(self.space, problem.incumbent, LEAN)
        self.average = deepcopy(self.graph)
        self.energy = 0.0  # the advantages' mean squares, summed over the steps
        self.generator = torch.Generator().manual_seed(derive("reinforce", problem.evaluator.team.seed))
        self.steps = 0
        self.recent: deque[float] = deque(maxlen=100 * GRAPHS)  # scores of sampled graphs
        self.findings = Findings()

    def best(self) -> Topology:
        return self.space.trim(self.average.mode())

    async def learn(self, tasks: Sequence[Task], reserve: float) -> None:
        """No step depends on the size of the budget, so a larger one replays these steps for free."""
        stream, spent = cycle(tasks), deque[int](maxlen=PATIENCE)
        due = 0.0  # the calls at which the next checkpoint falls
        while self.budget.calls_left >= reserve * self.budget.calls_total:
            if not await self.step(list(islice(stream, TASKS))):
                return
            spent.append(self.budget.spent.calls)
            if spent[-1] > due:
                self.checkpoint(self.best())
                due = spent[-1] * CHECKPOINT_GROWTH
            if len(spent) == PATIENCE and spent[-1] - spent[0] < PATIENCE * TASKS:
                self.findings.notes.append("Training stopped early: its graphs mostly repeated stored calls.")
                return

    async def step(self, tasks: Sequence[Task]) -> bool:
        """One update, with each task's other graphs as the baseline. False once the budget has ended."""
        draws = self.graph.sample(len(tasks) * GRAPHS, self.generator)
        graphs = [self.space.trim(graph) for graph in self.graph.topologies(draws)]
        rows = await self.referee.play([(t, graphs[k * GRAPHS :][:GRAPHS]) for k, t in enumerate(tasks)])
        if not all(rows):
            return False
        rewards = torch.tensor(np.array([self.referee.rewards(row) for row in rows]))
        advantages = (rewards - rewards.nanmean(1, keepdim=True)).nan_to_num().flatten()
        self.ascend(advantages, self.graph.log_prob(draws))
        self.recent.extend(o.score for row in rows for o in row if not o.failed)
        return True

    def ascend(self, advantages: torch.Tensor, log_probs: torch.Tensor) -> None:
        """Plain gradient ascent. Adam would move an edge that does nothing as fast as one that matters."""
        self.steps += 1
        self.energy += float(advantages.square().mean())
        rate = RATE / (sqrt(self.energy / self.steps) + 1e-6)
        parameters = list(self.graph.parameters())
        slopes = torch.autograd.grad((advantages * log_probs).mean(), parameters)
        with torch.no_grad():
            for parameter, slope, mean in zip(parameters, slopes, self.average.parameters(), strict=True):
                parameter.add_(slope, alpha=rate).mul_(1 - DECAY).clamp_(-LIMIT, LIMIT)
                mean.lerp_(parameter, min(AVERAGING / self.steps, 1))

    async def beats(self, challenger: Topology, incumbent: Topology | None, tasks: Sequence[Task]) -> bool:
        """Whether the challenger's reward is credibly higher on tasks that neither was trained on."""
        if incumbent is None:
            return True
        if challenger == self.space.trim(incumbent):
            self.findings.notes.append("Training arrived at your own graph.")
            return False
        seats = self.referee.hardest(DUEL_PLACEMENTS) if self.referee.worst_case else [None]
        rewards: list[np.ndarray] = []  # [placement, graph] for each task
        for start in range(0, len(tasks), DUEL_BATCH):
            games = [(task, [challenger, incumbent]) for task in tasks[start : start + DUEL_BATCH]]
            played = [await self.referee.play(games, seat) for seat in seats]
            whole = [rows for rows in zip(*played, strict=True) if all(rows)]
            rewards += [np.array([self.referee.rewards(row) for row in rows]) for rows in whole]
            if len(whole) < len(games):
                break
        table = np.array([task for task in rewards if not np.isnan(task).any()]).reshape(-1, len(seats), 2)
        worst = table.sum(0).argmin(0)
        gap = paired(table[:, worst[0], 0], table[:, worst[1], 1])
        won = gap.value > 0 and gap.p < DUEL_P
        verdict = "The trained graph replaces yours" if won else "Your graph is kept"
        self.findings.notes.append(
            f"{verdict}: on {gap.n} paired tasks, training changed the score less cost by "
            f"{100 * gap.value:+.1f} points ({100 * gap.low:+.1f} to {100 * gap.high:+.1f})."
        )
        return won

    def checkpoint(self, topology: Topology) -> None:
        """Its accuracy is that of the graphs sampled lately, which still explore."""
        curve = self.findings.curve
        if curve and curve[-1].calls == self.budget.spent.calls:
            curve.pop()
        curve.append(self.problem.checkpoint(topology, fmean(self.recent or [0])))
