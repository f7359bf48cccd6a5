"""The planner's loop: call, update the behaviour model, search it, and choose the next calls."""

from collections.abc import Iterator
from contextlib import contextmanager

import torch

from agentgraph.graph.topology import DECISION, Topology
from agentgraph.seeds import derive, rng
from agentgraph.training.findings import Checkpoint
from agentgraph.training.planner import design
from agentgraph.training.planner.appraisal import Appraiser
from agentgraph.training.planner.audit import Audit, talk
from agentgraph.training.planner.behaviour import Behaviour
from agentgraph.training.planner.cast import Cast
from agentgraph.training.planner.evidence import Evidence
from agentgraph.training.planner.probes import Prober
from agentgraph.training.planner.sampler import TaskSampler
from agentgraph.training.planner.search import changed, climb, moves, sketches
from agentgraph.training.problem import Problem

FIRST_CALLS, FIRST_TASKS = 48, 5
SMALLEST_BATCH, GROWTH = 24, 0.25
AUDIT_SHARE = 0.2  # of each batch, for real rollouts of the finalists
ROUGH, FINE, FINAL = 48, 192, 640  # simulated tasks per chain: to search, to rank, and to decide
SHORTLIST = 40
SETTLED = 0.001  # the expected regret below which more calls would not matter
SURE = 0.8  # the chance of being better that it takes to replace the user's own graph


class Planner:
    """No batch depends on the size of the budget, so a larger one begins by repeating a smaller."""

    def __init__(self, problem: Problem, sampler: TaskSampler) -> None:
        self.problem, self.sampler = problem, sampler
        self.team, self.space, self.budget = problem.lab.team, problem.space, problem.budget
        self.cast = Cast(self.team, problem.lab.placements)
        self.evidence = Evidence(self.cast)
        self.behaviour = Behaviour(self.evidence, derive("behaviour", self.team.seed))
        self.prober = Prober(problem, self.evidence, sampler)
        self.draw = rng("planner", self.team.seed)
        self.incumbent = problem.incumbent and self.space.trim(problem.incumbent)
        self.leader = self.incumbent or self.space.shape("none")
        self.graphs = [self.leader]
        self.curve: list[Checkpoint] = []
        self.settled = False
        self.audit: Audit

    async def run(self) -> Appraiser:
        """Spends the budget, or as much as matters. Returns the appraiser that chose `leader`."""
        solvers = self.cast.solvers
        await self.prober.ask(solvers * max(FIRST_TASKS, FIRST_CALLS // len(solvers)))
        calm = 0
        while self.budget.calls_left and not self.settled:
            seen = self.evidence.size
            calls = max(SMALLEST_BATCH, int(GROWTH * self.budget.spent.calls))
            with computing():
                appraiser = self.think(FINE)
                regret = design.rivals(appraiser, self.graphs, self.leader)[2].sum()
                finalists = self.finalists(appraiser)
                audit_calls = int(AUDIT_SHARE * calls) if finalists else 0
                wanted = min(calls - audit_calls, self.budget.calls_left)
                pool = len(self.sampler.pool)
                plan = design.plan(
                    self.behaviour, appraiser, self.graphs, self.leader, wanted, pool, self.draw
                )
                self.value_tasks()
            calm = calm + 1 if regret < SETTLED else 0
            if calm < 2:
                await self.prober.ask(plan.solos, plan.hearings)
                for finalist in finalists:
                    await self.prober.roll_out(finalist, audit_calls // len(finalists))
            self.settled = self.evidence.size == seen
        with computing():
            return self.think(FINAL)

    def think(self, size: int) -> Appraiser:
        """Updates the posterior and finds the leader under it."""
        self.behaviour.update(self.sampler.weights())
        self.audit = Audit(self.team, self.prober.real, self.revisit(), self.behaviour.weights)
        rough, fine = self.appraiser(ROUGH), self.appraiser(size)
        kept = [graph for graph in (self.leader, self.incumbent) if graph]
        graphs = list(dict.fromkeys([*kept, *sketches(rough, self.cast, self.behaviour.listening.traits)]))
        ranked = sorted(graphs, key=rough.utility, reverse=True)
        talking = [
            graph for graph in ranked if bool(talk(self.team, graph)) != bool(talk(self.team, ranked[0]))
        ]
        starts = dict.fromkeys([ranked[0], *talking[:1], self.leader])
        peaks = [climb(self.space, start, rough.utility, self.draw) for start in starts]
        nearby = [
            move
            for move in moves(self.space, peaks[0])
            if move[0] in peaks[0].edges or move[0].receiver == DECISION
        ]
        self.draw.shuffle(nearby)
        graphs = list(dict.fromkeys([*graphs, *peaks, *changed(self.space, peaks[0], nearby[:SHORTLIST])]))
        # Only graphs that lead on average or in some draw earn the finer simulation.
        best = max(graphs, key=rough.utility)
        hopes = rough.advantages(graphs, best).clamp(min=0).square().mean(0)
        hopeful = [graphs[index] for index in hopes.argsort(descending=True, stable=True)[:SHORTLIST]]
        likely = sorted(graphs, key=rough.utility, reverse=True)[: SHORTLIST // 4]
        self.graphs = list(dict.fromkeys([*kept, *peaks, *likely, *hopeful]))
        self.leader = max(self.graphs, key=fine.utility)
        if size == FINAL:
            self.leader = climb(self.space, self.leader, fine.utility, self.draw)
        if self.incumbent and (fine.advantages([self.leader], self.incumbent) > 0).float().mean() < SURE:
            self.leader = self.incumbent
        spent, accuracy = self.budget.spent, float(fine.accuracy(self.leader).mean().clamp(0, 1))
        edges = list(map(str, self.leader))
        self.curve.append(Checkpoint(calls=spent.calls, tokens=spent.tokens, edges=edges, accuracy=accuracy))
        return fine

    def finalists(self, appraiser: Appraiser) -> list[Topology]:
        """The graphs to try for real. A vote of agents who read nobody is known from their solo answers."""
        return [g for g in dict.fromkeys([self.leader, self.incumbent]) if g and talk(self.team, g)]

    def value_tasks(self) -> None:
        """Tells the sampler how the contending graphs would fare on each task that it drew."""
        if len(self.graphs) > 1:
            edges = sorted({edge for graph in self.graphs for edge in graph.edges})
            particles = torch.tensor([[edge in graph.edges for edge in edges] for graph in self.graphs])
            self.sampler.learn(particles, self.task_scores(self.graphs))

    def task_scores(self, graphs: list[Topology]) -> torch.Tensor:
        """The expected score [T, G] of each graph on each recorded task."""
        simulator = self.revisit()
        return torch.stack([simulator.scores(graph).mean(0) for graph in graphs], dim=1)

    def appraiser(self, size: int) -> Appraiser:
        return Appraiser(self.problem, self.evidence, self.behaviour.imagine(size), self.audit)

    def revisit(self):
        return self.behaviour.revisit(
            [self.problem.lab.placement(record.task) for record in self.evidence.records]
        )


@contextmanager
def computing() -> Iterator[None]:
    """The planner's tensors are small, and threads would only slow them and make sums machine-specific."""
    threads = torch.get_num_threads()
    torch.set_num_threads(1)
    try:
        with torch.no_grad():
            yield
    finally:
        torch.set_num_threads(threads)
