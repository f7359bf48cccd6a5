"""The objective as a reward for single rollouts, for trainers that follow a gradient."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from math import exp, nan

import torch
from torch import Tensor

from agentgraph.errors import InputError
from agentgraph.graph.program import Program
from agentgraph.graph.topology import DECISION, Topology
from agentgraph.seeds import rng
from agentgraph.tasks.task import Task
from agentgraph.team.evaluator import Outcome
from agentgraph.training.comparison import side_by_side
from agentgraph.training.learners import CrossFitted
from agentgraph.training.objective import Choices, Cost, Objective
from agentgraph.training.problem import Problem

COSTED = 200  # rollouts with the same choices, after which their mean costs are known well enough
MEMORY = 0.9  # of a placement's running score, per visit
SOFTNESS = 0.1  # a placement that scores this much lower is drawn e times as often


class Reward:
    """Runs graphs on a problem's tasks, within its budget. Make one per training, and await it per task.

    reward = score − the objective's penalty for cost − the share by which `max_per_task` is exceeded

    No reward comes from a learning node that knows the task's label. For the worst case, faulty seats are
    drawn in favour of those that hurt most, as in group distributionally robust optimisation.
    """

    def __init__(self, problem: Problem) -> None:
        self._problem, self._objective = problem, Objective(problem)
        self._teams = CrossFitted(problem, problem.tasks)
        # Fitting for every graph would cost more than trying it, so learners are fitted hearing everyone.
        hearers = {*problem.evaluator.team.learners, DECISION}
        self._fitting = problem.space.conform(e for e in problem.space.edges if e.receiver in hearers)
        self._costed: Counter[Choices] = Counter()
        self._standing = [0.0] * len(problem.evaluator.placements)  # zero, so that each is tried
        self._draw = rng("hard placements", problem.seed)
        self.scores: list[float] = []  # of every rollout so far

    async def __call__(self, graphs: Sequence[Topology | Program], task: Task) -> Tensor | None:
        """A reward for each graph, or None if the budget cannot pay for them all.

        A rollout that a failed call left without an answer gets the others' mean, and so no advantage.
        """
        programs = [as_program(self._problem, graph) for graph in graphs]
        fitted = [await self._teams.team(program.along(self._fitting), task) for program in programs]
        teams = [team.running(program) for team, program in zip(fitted, programs, strict=True)]
        seat = self._problem.evaluator.placement(task)
        if self._problem.objective == "worst":
            odds = [exp(-score / SOFTNESS) for score in self._standing]
            (seat,) = self._draw.choices(range(len(odds)), odds)
        if not (rows := await side_by_side(self._problem, teams, [task], seats=[seat] * len(teams))):
            return None
        (row,) = rows
        for program, outcome in zip(programs, row, strict=True):
            if self._costed[program.choices] < COSTED:
                self._costed[program.choices] += 1
                self._objective.note(program, outcome.transcript.turns)
        self._standing[seat] += (1 - MEMORY) * (sum(o.score for o in row) / len(row) - self._standing[seat])
        self.scores += [outcome.score for outcome in row if not outcome.failed]
        rewards = torch.tensor(list(map(self._of, programs, row)))
        return rewards.nan_to_num(float(rewards.nanmean().nan_to_num()))

    def _of(self, program: Program, outcome: Outcome) -> float:
        told, caps, objective = outcome.transcript, self._problem.caps, self._objective
        dear = objective.cost(program).usd / caps.usd if caps.usd else 0
        slow = objective.seconds(program) / caps.seconds if caps.seconds else 0
        penalty = objective.penalty(program, Cost(told.calls, told.tokens, told.usd or 0))
        return nan if outcome.failed else outcome.score - penalty - min(max(dear, slow, 1) - 1, 1)


def as_program(problem: Problem, graph: Topology | Program) -> Program:
    """Without the edges that no message travels along. Refuses a graph from outside the problem's space."""
    program = graph if isinstance(graph, Program) else Program(graph)
    problem.space.check_edges(program.topology.edges)
    if not problem.space.allows(program.topology):
        raise InputError(f"{program.topology} lacks a required edge, or has a forbidden one or a cycle.")
    return replace(program, topology=problem.space.trim(program.topology))
