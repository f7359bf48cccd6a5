"""The planner's loop: call, update the behaviour model, search it, and choose the next calls."""

from collections.abc import Iterator
from contextlib import contextmanager

import torch
from torch import Tensor

from agentgraph.graph.topology import DECISION, Topology
from agentgraph.seeds import derive, rng
from agentgraph.training.findings import CurvePoint
from agentgraph.training.planner import design
from agentgraph.training.planner.appraisal import Appraiser
from agentgraph.training.planner.audit import Audit, talk
from agentgraph.training.planner.behaviour import Behaviour
from agentgraph.training.planner.cast import Cast
from agentgraph.training.planner.evidence import UNSEEN, Evidence
from agentgraph.training.planner.moves import climb
from agentgraph.training.planner.probes import Prober
from agentgraph.training.planner.rivals import Rivals
from agentgraph.training.planner.sampler import TaskSampler
from agentgraph.training.planner.search import LIKELY, candidates, sketches
from agentgraph.training.planner.simulator import Simulator
from agentgraph.training.problem import Problem

FIRST_CALLS, FIRST_TASKS = 48, 5
SMALLEST_BATCH, GROWTH = 24, 0.25
AUDIT_SHARE = 0.2  # of each batch, for real rollouts of the finalists
TRUSTED, DOUBTED = 0.05, 0.2  # chances that the model is far off. Below the first, half that share will do
ROUTING_SHARE = 0.8  # of each batch, for solo answers to many tasks, when the graph depends on the task
ROUGH, FINE, FINAL = 48, 192, 512  # simulated tasks per chain: to search, to rank, and to decide
SETTLED = 0.001  # the expected regret below which more calls would not matter
PATIENCE = 3  # batches
SURE = 0.8  # the chance of being better that it takes to replace the user's own graph
WORTH_TALKING = 0.75  # and the best graph in which no member reads another


class Planner:
    """No batch depends on the size of the budget, so a larger one begins by repeating a smaller."""

    audit: Audit
    appraiser: Appraiser

    def __init__(self, problem: Problem, sampler: TaskSampler) -> None:
        self.problem, self.sampler = problem, sampler
        self.team, self.space, self.budget = problem.evaluator.team, problem.space, problem.budget
        self.evidence = Evidence(Cast(self.team, problem.evaluator.placements, self.space.forbidden))
        self.behaviour = Behaviour(self.evidence, derive("behaviour", self.team.seed))
        self.prober = Prober(problem, self.evidence, sampler)
        self.draw = rng("planner", self.team.seed)
        self.incumbent = problem.incumbent and self.space.trim(problem.incumbent)
        self.leader = self.incumbent or self.space.trim(self.space.shape("none"))
        self.graphs = [self.leader]
        self.curve: list[CurvePoint] = []
        self.settled = False

    async def run(self) -> None:
        """Spends the budget, or as much of it as matters."""
        solvers, calm = self.evidence.cast.solvers, 0
        await self.prober.ask(solvers * max(FIRST_TASKS, FIRST_CALLS // len(solvers)))
        if self.incumbent and talk(self.team, self.incumbent):
            await self.prober.roll_out(
                [self.incumbent], FIRST_TASKS * len(self.incumbent.live(self.team.rounds))
            )
        while self.budget.calls_left:
            with one_thread():
                self.think(FINE)
                # As the posterior narrows, it takes more cases to tell it from the simulation's noise.
                size = int(FINE * max(1, self.evidence.size / 600) ** 0.7)
                self.appraiser = self.imagine(size, wary=False)
                rivals = Rivals.of(self.appraiser, self.graphs, self.leader)
            calm = calm + 1 if rivals.regret < SETTLED and not self.problem.settings.conditioned else 0
            self.settled = calm == PATIENCE
            if self.settled or not await self.explore(rivals):
                break
        with one_thread():
            self.think(FINAL)

    def think(self, size: int) -> None:
        """Updates the posterior, and finds the leader under it."""
        self.behaviour.update(self.sampler.weights())
        self.audit = Audit(self.team, self.prober.real, self.revisit(), self.behaviour.weights)
        kept = [graph for graph in (self.leader, self.incumbent) if graph]
        self.graphs = candidates(
            self.imagine(ROUGH),
            self.imagine(ROUGH, wary=False),
            self.behaviour.listening.traits,
            kept,
            self.draw,
        )
        # A fresh simulation, or the search's luck would pass for merit.
        self.appraiser = appraiser = self.imagine(size)
        self.leader = max(self.graphs[:LIKELY], key=appraiser.utility)
        if size == FINAL:
            self.leader = climb(self.space, self.leader, appraiser.utility, self.draw)
            self.leader = self.safest()
        if self.incumbent and not self.beats(self.incumbent):
            self.leader = self.incumbent
        self.curve.append(self.problem.checkpoint(self.leader, float(appraiser.accuracy(self.leader).mean())))

    def safest(self) -> Topology:
        """The leader, unless it rests on a doubtful conversation. Noisy agents can show talents by chance."""
        appraiser, leader = self.appraiser, self.leader
        if not appraiser.ventures(leader):
            return leader
        graphs = [*self.graphs, *sketches(appraiser, self.behaviour.listening.traits)]
        quiet = [graph for graph in graphs if not appraiser.ventures(graph)]
        if not quiet:
            return leader
        fallback = max(quiet, key=appraiser.utility)
        return leader if self.chance_ahead(fallback) >= WORTH_TALKING else fallback

    def chance_ahead(self, other: Topology) -> float:
        return float((self.appraiser.advantages([self.leader], other) > 0).float().mean())

    @property
    def informed(self) -> bool:
        """Whether every agent has been heard at all often. Until then the posterior is mostly the prior."""
        answers = (self.evidence.solo_table()[:, self.evidence.cast.solvers] != UNSEEN).sum(0)
        return int(answers.min()) >= FIRST_TASKS

    def beats(self, incumbent: Topology) -> bool:
        tried = incumbent in self.prober.real or not talk(self.team, incumbent)
        return self.informed and tried and self.chance_ahead(incumbent) >= SURE

    async def explore(self, rivals: Rivals) -> bool:
        """Makes the next batch of calls. False if there was nothing left to ask."""
        seen, calls = self.evidence.size, max(SMALLEST_BATCH, GROWTH * self.budget.spent.calls)
        routing: list[int] = []
        if self.problem.settings.conditioned:
            able = self.able()
            routing, calls = able * int(ROUTING_SHARE * calls / len(able)), (1 - ROUTING_SHARE) * calls
        finalists = self.finalists()
        audit = AUDIT_SHARE * calls * bool(finalists) / (2 if self.audit.doubt < TRUSTED else 1)
        designed = min(calls - audit, self.budget.calls_left)
        with one_thread():
            plan = design.plan(
                self.behaviour, self.appraiser, rivals, designed, len(self.sampler.pool), self.draw
            )
            self.sampler.learn(self.graphs, self.task_scores)
        await self.prober.ask(plan.solos + routing, plan.hearings)
        await self.prober.roll_out(finalists, audit)
        return self.evidence.size > seen

    def finalists(self) -> list[Topology]:
        """The graphs to run for real. A vote of agents who read nobody is known from their solo answers."""
        leader = self.leader
        if DECISION in self.team.readers and len(leader) == 1:
            # A lone message shows little of how the decision weighs several, so try its best rival instead.
            panels = [graph for graph in self.graphs if len(graph.senders(DECISION)) > 2]
            leader = max(panels, key=self.appraiser.utility, default=leader)
        elif self.audit.doubt > DOUBTED and not talk(self.team, leader):
            # Or a few unlucky rollouts would count against every conversation for good.
            talks = [graph for graph in self.graphs if talk(self.team, graph)]
            leader = max(talks, key=self.appraiser.utility, default=leader)
        return [
            graph for graph in dict.fromkeys([leader, self.incumbent]) if graph and talk(self.team, graph)
        ]

    def able(self) -> list[int]:
        """The personas that are right often enough to be the best on some kind of task."""
        solvers = self.evidence.cast.solvers
        accuracy = self.appraiser.persona_accuracy(solvers).mean(0)
        return [who for who, own in zip(solvers, accuracy, strict=True) if own >= 0.25 * accuracy.max()]

    def task_scores(self, graphs: list[Topology]) -> Tensor:
        """The expected score [T, G] of each graph on each recorded task."""
        simulator = self.revisit()
        return torch.stack([simulator.scores(graph).mean(0) for graph in graphs], dim=1)

    def imagine(self, size: int, wary: bool = True) -> Appraiser:
        size *= 2 if self.problem.objective == "worst" else 1  # each placement is then judged apart
        return Appraiser(self.problem, self.evidence, self.behaviour.imagine(size, wary), self.audit)

    def revisit(self) -> Simulator:
        return self.behaviour.revisit(
            [self.problem.evaluator.placement(r.task) for r in self.evidence.records]
        )


@contextmanager
def one_thread() -> Iterator[None]:
    """The planner's tensors are small. Threads would slow them, and tie their sums to the core count."""
    threads = torch.get_num_threads()
    torch.set_num_threads(1)
    try:
        yield
    finally:
        torch.set_num_threads(threads)
