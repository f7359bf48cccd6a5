"""Runs graphs on tasks for REINFORCE and turns what happens into rewards."""

from collections.abc import Sequence
from dataclasses import replace
from math import exp, nan

import numpy as np

from agentgraph.graph.topology import Topology
from agentgraph.seeds import derive, rng
from agentgraph.tasks.task import Task
from agentgraph.team.evaluator import Outcome, fit_learners
from agentgraph.team.executor import Transcript
from agentgraph.team.team import Team
from agentgraph.training.problem import Problem

REFIT_GROWTH = 1.25  # learners are refitted whenever their examples have grown by this factor
MEMORY = 0.9  # of a placement's running score, per visit
SOFTNESS = 0.1  # a placement that scores this much lower is drawn e times as often


class Referee:
    """A reward is the score less `cost_weight` times the cost, in units of every agent speaking once.

    Learners are cross-fitted: tasks fall in two halves, and each half is played by a team that was
    fitted on the other. So no reward comes from a learner that knows the task's label.
    """

    def __init__(self, problem: Problem) -> None:
        self.problem, self.evaluator = problem, problem.evaluator
        self._labs = [self.evaluator, self.evaluator]
        self._examples: dict[Task, Transcript] = {}
        self._fitted_on = 0
        self._lone_tokens = self._lone_calls = 0
        self._standing = [0.0] * len(self.evaluator.placements)  # zero, so that each is tried
        self._draw = rng("hard placements", self.evaluator.team.seed)

    @property
    def worst_case(self) -> bool:
        return self.problem.objective == "worst" and len(self._standing) > 1

    def hardest(self, count: int) -> list[int]:
        """The placements with the lowest running scores."""
        return sorted(range(len(self._standing)), key=self._standing.__getitem__)[:count]

    async def play(
        self, games: Sequence[tuple[Task, Sequence[Topology]]], placement: int | None = None
    ) -> list[list[Outcome]]:
        """The outcomes of each task's graphs, for the tasks that the budget paid for in full.

        All the graphs of a task meet the same faulty seats. For the worst case those are drawn in favour
        of the placements that hurt most, as in group distributionally robust optimisation.
        """
        seats = [self._placement() if placement is None else placement for _ in games]
        played: dict[tuple[int, Topology], Outcome | None] = {}
        for half, evaluator in enumerate(self._labs):
            rollouts = {
                (index, graph): evaluator.rollout(graph, task)
                for index, (task, graphs) in enumerate(games)
                if self._half(task) == half
                for graph in graphs
            }
            for key, rollout in rollouts.items():
                if (seat := seats[key[0]]) is not None:
                    rollouts[key] = replace(rollout, seating=evaluator.placements[seat])
            played.update(zip(rollouts, await evaluator.run(list(rollouts.values()), "train"), strict=True))
        rows = []
        for index, (_, graphs) in enumerate(games):
            row = [outcome for graph in graphs if (outcome := played[index, graph])]
            rows.append(row if len(row) == len(graphs) else [])
            if rows[-1]:
                self._note(row, seats[index])
        self._refit()
        return rows

    def rewards(self, outcomes: Sequence[Outcome]) -> np.ndarray:
        """NaN for a rollout that a failed call left without an answer."""
        weight = self.problem.settings.cost_weight / max(len(self.evaluator.team.agents), 1)
        return np.array([nan if o.failed else o.score - weight * self._turns(o.transcript) for o in outcomes])

    async def fitted(self, topology: Topology) -> Team:
        """The team with its learners fitted on every task seen, as heard along this graph where possible."""
        if not self.evaluator.team.learners:
            return self.evaluator.team
        games = [(task, [topology]) for task in self._examples]
        await self.play(games)
        return fit_learners(self.evaluator.team, list(self._examples.values()))

    def _turns(self, transcript: Transcript) -> float:
        """Cost in lone turns of an agent. Where nothing counts tokens, a call is a turn."""
        if self._lone_tokens:
            return transcript.tokens * self._lone_calls / self._lone_tokens
        return transcript.calls

    def _half(self, task: Task) -> int:
        return derive("half", task.question) % 2 if self.evaluator.team.learners else 0

    def _placement(self) -> int | None:
        if not self.worst_case:
            return None
        odds = [exp(-score / SOFTNESS) for score in self._standing]
        return self._draw.choices(range(len(odds)), odds)[0]

    def _note(self, row: Sequence[Outcome], seat: int | None) -> None:
        lone = [turn.tokens for o in row for turn in o.transcript.turns if turn.reply and not turn.inbox]
        self._lone_tokens += sum(lone)
        self._lone_calls += len(lone)
        if seat is not None:
            score = sum(outcome.score for outcome in row) / len(row)
            self._standing[seat] = MEMORY * self._standing[seat] + (1 - MEMORY) * score
        if self.evaluator.team.learners:
            fullest = max((outcome.transcript for outcome in row), key=lambda told: len(told.turns))
            self._examples[fullest.task] = fullest

    def _refit(self) -> None:
        if len(self._examples) <= REFIT_GROWTH * self._fitted_on:
            return
        self._fitted_on = len(self._examples)
        for half in (0, 1):
            others = [told for task, told in self._examples.items() if self._half(task) != half]
            self._labs[half] = replace(self.evaluator, team=fit_learners(self.evaluator.team, others))
