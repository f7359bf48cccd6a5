"""What is believed of any program: its simulated accuracy, corrected by real rollouts, and its cost."""

from collections.abc import Hashable, Sequence
from functools import cache, cached_property

import numpy as np
import torch
from torch import Tensor

from agentgraph.graph.program import Program
from agentgraph.graph.topology import Topology
from agentgraph.team.vote import Delegate, Plurality
from agentgraph.training.objective import Cost, talk
from agentgraph.training.planner.behaviour import Behaviour
from agentgraph.training.planner.escalation import Cascades, Played
from agentgraph.training.planner.mcmc import CHAINS
from agentgraph.training.planner.observations import Observations
from agentgraph.training.planner.simulator import Simulator
from agentgraph.training.planner.surrogate import ProgramSurrogate

DRAWS = 4 * CHAINS
LARGE = 0.3  # an effect on accuracy
NOISE = 0.5  # the most that the standard deviation of a score can be


def exact(observations: Observations) -> bool:
    """Whether the simulator knows how every node combines answers, so that solo answers settle a vote."""
    team = observations.team
    known = all(
        name in team.readers or isinstance(node, Plurality | Delegate) for name, node in team.nodes.items()
    )
    return known and observations.comparable and not team.conditions


class Residuals:
    """Real rollouts beside the simulator's view of the same tasks, and the surrogate fitted to the gaps."""

    def __init__(self, observations: Observations, behaviour: Behaviour | None) -> None:
        self.observations, self.behaviour, team = observations, behaviour, observations.team
        self.exact = behaviour is not None and exact(observations)
        self.simulator = Simulator.revisiting(behaviour) if behaviour else None
        own = observations.problem.incumbent and observations.space.trim(observations.problem.incumbent)
        weights = observations.sampler.weights().numpy()

        @cache
        def doubted(program: Program) -> set[Hashable]:
            heard = [e for e in talk(team, program) if e.receiver not in team.learners]
            edges = [
                e for e in (heard if self.exact else program.topology) if e not in observations.space.required
            ]
            return {*edges, *(edge.receiver for edge in edges)}

        residuals: dict[Program, dict[int, float]] = {}
        for program, scores in observations.scores.items():
            expected = self.expected(program)
            expected = (
                expected if self.exact else np.full(len(weights), np.average(expected, weights=weights))
            )
            residuals[program] = {task: score - expected[task] for task, score in scores.items()}
        claims = Simulator.imagining(behaviour, 32) if behaviour else None

        @cache
        def reach(program: Program) -> float:
            """The simulator may be as wrong as it claims an effect, or as rollouts show it to be.

            About the user's own graph it may be wholly wrong.
            """
            if not self.exact or claims is None or program.topology == own:
                return 1
            if not (edges := doubted(program) & program.topology.edges):
                return 0
            silent = Topology(program.topology.edges.difference(edges))
            effect = float((claims.scores(program.topology) - claims.scores(silent)).mean())
            gaps = list(residuals.get(program, {}).values())
            shown = (abs(sum(gaps)) - NOISE * len(gaps) ** 0.5) / max(len(gaps), 1)
            return min(max(abs(effect) / LARGE, 2 * shown / LARGE, 0.1), 1)

        self.doubted = doubted
        self.surrogate = ProgramSurrogate(
            residuals, weights, doubted, reach, team.menus, self.exact and not team.menus
        )

    def expected(self, program: Program) -> np.ndarray:
        """Its simulated score on each recorded task."""
        if self.simulator is None:
            return np.full(len(self.observations.records), 0.5)
        return self.simulator.scores(program.topology).mean(0).numpy()

    def task_scores(self, programs: Sequence[Program]) -> np.ndarray:
        """[T, G]: real where there is no simulation of a program's own choices, and else simulated."""
        table = np.stack([self.expected(program) for program in programs], 1) + self.surrogate.mean(programs)
        if not self.exact:
            real = np.full(table.shape, np.nan)
            for column, program in zip(real.T, programs, strict=True):
                scores = self.observations.scores.get(program, {})
                column[list(scores)] = list(scores.values())
            gaps = np.nansum(real - table, 1) / (1 + (~np.isnan(real)).sum(1))
            table = np.where(np.isnan(real), table + gaps[:, None], real)
        return np.asarray(table.clip(0, 1))


class Posterior:
    """It imagines `size` tasks for each chain. A fresh one keeps a search's luck from passing for merit."""

    def __init__(self, residuals: Residuals, size: int) -> None:
        self.residuals, self.surrogate = residuals, residuals.surrogate
        self.observations, self.objective = residuals.observations, residuals.observations.objective
        size *= 2 if self.observations.problem.objective == "worst" else 1  # each placement is judged apart
        self.simulator = Simulator.imagining(residuals.behaviour, size) if residuals.behaviour else None
        self._halves: dict[Program, np.ndarray] = {}
        self._played = cache(self._play)

    @cached_property
    def cascades(self) -> Cascades:
        assert self.simulator is not None
        return Cascades(self.simulator)

    def scores(self, program: Program) -> Tensor:
        """On the imagined tasks [chains, Q], weighted so that their mean is the objective."""
        if self.simulator is None:
            return torch.full((CHAINS, 2), 0.5)
        if program.escalation:
            return self.simulator.objective(torch.from_numpy(self._played(program).right).view(CHAINS, -1))
        return self.simulator.objective(self.simulator.scores(program.topology))

    def accuracy(self, programs: Sequence[Program]) -> np.ndarray:
        """The mean [G]."""
        return np.asarray(np.array(list(map(self.simulated, programs))) + self.surrogate.mean(programs))

    def simulated(self, program: Program) -> float:
        """Its accuracy before real rollouts correct it."""
        return float(self._by_half(program).mean())

    def draws(self, programs: Sequence[Program]) -> np.ndarray:
        """Joint draws of the accuracy [DRAWS, G]."""
        strengths, axes = np.linalg.eigh(self.surrogate.covariance(programs))
        root = axes * np.sqrt(strengths.clip(min=0)) @ axes.T
        normal = np.random.default_rng(len(self.observations)).normal(size=(DRAWS // 2, len(programs)))
        simulated = np.tile(self._spread(programs), (DRAWS // CHAINS, 1))
        return np.asarray(self.accuracy(programs) + simulated + np.vstack([normal, -normal]) @ root)

    def covariance(self, programs: Sequence[Program]) -> np.ndarray:
        spread = self._spread(programs)
        return np.asarray(self.surrogate.covariance(programs) + spread.T @ spread / CHAINS)

    def cost(self, program: Program) -> Cost:
        return self._played(program).cost if program.escalation else self.objective.cost(program)

    def seconds(self, program: Program) -> float:
        return self.objective.seconds(program, self._played(program).depths if program.escalation else None)

    def penalties(self, programs: Sequence[Program]) -> np.ndarray:
        return np.array([self.objective.penalty(program, self.cost(program)) for program in programs])

    def utility(self, programs: Sequence[Program]) -> np.ndarray:
        return np.asarray(self.accuracy(programs) - self.penalties(programs))

    def _play(self, program: Program) -> Played:
        assert program.escalation is not None
        return self.cascades.play(program.escalation)

    def _by_half(self, program: Program) -> np.ndarray:
        """The simulated accuracy [2, chains] on each half of the tasks. Their gap shows its noise."""
        key = program if program.escalation else Program(program.topology)
        if key not in self._halves:
            self._halves[key] = self.scores(key).view(CHAINS, 2, -1).mean(2).T.numpy()
        return self._halves[key]

    def _spread(self, programs: Sequence[Program]) -> np.ndarray:
        """Each chain's departure from the mean [chains, G], with noise shrunk out of its leads."""
        halves = np.stack([self._by_half(program) for program in programs], -1).astype(float)
        best = int(halves.mean((0, 1)).argmax())
        halves -= halves.mean((0, 1))
        first, second = halves - halves[..., best, None]
        leads = (first + second) / 2
        reliability = (first * second).mean(0) / ((leads**2).mean(0) + 1e-12)
        return np.asarray(halves[..., best, None].mean(0) + leads * np.sqrt(reliability.clip(0, 1)))
