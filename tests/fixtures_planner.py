"""Scripted teams whose best graph is known by construction."""

import random

import numpy as np
import pytest

from agentgraph.graph.topology import Edge, Topology
from agentgraph.llm.budget import Budget
from agentgraph.llm.caller import Caller
from agentgraph.llm.model import Model
from agentgraph.llm.request import Reply
from agentgraph.llm.settings import Caps
from agentgraph.tasks.task import Task
from agentgraph.team.agent import Agent
from agentgraph.team.evaluator import Evaluator
from agentgraph.team.roles import Role
from agentgraph.team.scoring import Grader
from agentgraph.team.team import Team
from agentgraph.team.vote import Plurality
from agentgraph.training.planner.train import train
from agentgraph.training.problem import Problem
from agentgraph.training.settings import TrainSettings


class Scripted(Model):
    def __init__(self, rule, log):
        self.rule, self.log = rule, log

    def identity(self, request):
        return ""

    async def complete(self, request):
        self.log.append(request)
        return Reply(self.rule(request.task, request.inbox), 100 + 50 * len(request.inbox), 50)


class Stage:
    """Task n has the gold answer `gold(task)`, and the subject n mod 2."""

    LETTERS = "ABCDEF"

    def __init__(self):
        self.log = []

    def gold(self, task):
        return self.LETTERS[int(task.id) % 5]

    def luck(self, *names):
        return random.Random(repr(names)).random()

    def tasks(self, count=300):
        return [
            Task(
                f"{n % 2} Question {n}", str(n), None, tuple(self.LETTERS), self.LETTERS[n % 5], kind="choice"
            )
            for n in range(count)
        ]

    def solver(self, name, accuracy, follows=0.8):
        def rule(task, inbox):
            votes = [message.answer for message in inbox if message.answer]
            if votes and self.luck(name, task.id, votes) < follows:
                return f"The answer is ({votes[int(self.luck(task.id, votes) * len(votes))]})."
            chance = accuracy(task) if callable(accuracy) else accuracy
            wrong = self.LETTERS.replace(self.gold(task), "")[int(5 * self.luck(task.id, name))]
            return f"The answer is ({self.gold(task) if self.luck(name, task.id) < chance else wrong})."

        return rule

    def checker(self, name):
        def rule(task, inbox):
            seen = self.gold(task) in [message.answer for message in inbox]
            return f"The answer is ({self.gold(task)})." if seen else self.solver(name, 0.2)(task, inbox)

        return rule

    def embed(self, texts):
        """Tells the two subjects apart, among noise."""
        rows = [
            [3.0 * text.startswith("1"), *np.random.default_rng(list(text.encode())).normal(size=7)]
            for text in texts
        ]
        return np.array(rows, dtype="float32") / 3

    async def train(
        self, rules, calls, *, tasks=None, quiet=(), decision=None, nodes=(), rounds=1, incumbent=None,
        require=(), forbid=(), scorer=None, placements=({},), objective="mean", store=None, **settings,
    ):  # fmt: skip
        agents = {name: Agent(name, Role(prompt=name, answers=name not in quiet), name) for name in rules}
        decision = agents.pop("decision", decision or Plurality())
        team = Team([*agents.values(), *nodes], decision, rounds)
        self.space = team.space(map(Edge.parse, require), map(Edge.parse, forbid))
        async with Caller({name: Scripted(rule, self.log) for name, rule in rules.items()}, store) as caller:
            self.budget = Budget(caller, Caps(calls=calls))
            evaluator = Evaluator(team, self.budget, Grader(scorer), placements)
            settings = TrainSettings(**{"select": "random"} | settings)
            own = incumbent and Topology.of(incumbent)
            return await train(
                Problem(
                    evaluator,
                    self.budget,
                    self.space,
                    tasks or self.tasks(),
                    settings,
                    self.embed,
                    own,
                    objective,
                )
            )


@pytest.fixture
def stage():
    return Stage()
