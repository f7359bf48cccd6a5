"""The planner's loop: update the beliefs, search them, and share the next calls among three proposers."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from itertools import accumulate

import numpy as np
import torch
from threadpoolctl import ThreadpoolController

from agentgraph.graph.program import Program
from agentgraph.graph.programs import ProgramSpace
from agentgraph.seeds import rng
from agentgraph.team.vote import Plurality
from agentgraph.training.comparison import duel_share
from agentgraph.training.findings import CurvePoint, FrontierPoint
from agentgraph.training.objective import Objective
from agentgraph.training.planner.acquisition import (
    Offer,
    Stakes,
    price,
    rollout_offers,
    screening,
    solo_offers,
    solo_prices,
)
from agentgraph.training.planner.behaviour import Behaviour
from agentgraph.training.planner.choice import choose, frontier, goals
from agentgraph.training.planner.escalation import Order
from agentgraph.training.planner.observations import Observations, Trial
from agentgraph.training.planner.posterior import Posterior, Residuals
from agentgraph.training.planner.probes import Prober
from agentgraph.training.planner.search import candidates, conversation
from agentgraph.training.problem import Problem
from agentgraph.training.sampler import Forward, TaskSampler

FIRST_CALLS, FIRST_TASKS = 48, 4  # alone, for the team and at least for each agent
FIRST_ROLLOUTS, TRIED = 3, 10  # of each option on a menu, and of a program before it can be chosen
SMALLEST_BATCH, GROWTH = 32, 0.3  # typical calls, and of what has been spent
PROBE_BATCH = 20  # typical calls between updates of the motifs
ROUTING_SHARE = 0.8  # of each batch, for answers to many tasks, when the graph depends on the task
LEADER_SHARE = 0.25  # of each batch, for a conversation to meet new tasks and show where it fails
MEASURING_SHARE = 0.08  # of the budget, to measure what each part of a conversation is worth
ROUGH, FINE, FINAL = 32, 128, 512  # imagined tasks per chain: to search, to rank, and to decide
SETTLED = 0.001  # the accuracy left to gain, below which more calls would not matter
SCREEN = 0.9  # every agent answers this many tasks alone, times the root of the calls spent on each
# How far the offers of rollouts and probes are believed, where those of solo calls have 1. Their priors are
# hopeful, so that nothing is ruled out untried. These were set on simulated teams, with and without talents.
RACING, PROBING = 0.01, 0.04
POWER = 0.8  # under 1, so that a proposer whose offers look poor still gets to show otherwise
_THREADS = ThreadpoolController()


@contextmanager
def one_thread() -> Iterator[None]:
    """The planner's arrays are small. Threads would slow them, and tie their sums to the core count."""
    threads = torch.get_num_threads()
    torch.set_num_threads(1)
    try:
        with _THREADS.limit(limits=1):
            yield
    finally:
        torch.set_num_threads(threads)


class Planner:
    """Only the last batch depends on the budget's size, so a larger one begins by repeating a smaller."""

    posterior: Posterior

    def __init__(self, problem: Problem, sampler: TaskSampler) -> None:
        self.problem, self.sampler, self.team = problem, sampler, problem.evaluator.team
        self.space, self.objective = ProgramSpace(problem.space, self.team.menus), Objective(problem)
        self.seen = Observations(problem, self.objective, sampler)
        self.draw = rng("planner", self.team.seed)
        self.incumbent = Program(problem.space.trim(problem.incumbent)) if problem.incumbent else None
        self.leader = self.incumbent or Program(problem.space.trim(problem.space.shape("none")))
        self.programs = [self.leader]
        # With one graph to run, only the menus are left to learn, and no model of the agents is needed.
        graphs = self.space.moved(self.leader.topology, self.space.moves(self.leader.topology))
        varied = len(self.seen.roster) and any(graph != self.leader.topology for graph in graphs)
        self.behaviour = Behaviour(self.seen) if varied else None
        self.prober = self.behaviour and Prober(self.space, self.behaviour, self.draw)
        self.curve: list[CurvePoint] = []
        self.settled = self.informed = False
        self._orders: list[Order] = []

    async def run(self) -> None:
        """Spends the budget, less what is kept to check the result, or as much of it as matters."""
        await self._open()
        self.seen.typical = self._spent() / max(self.problem.budget.spent.calls, 1) or 1e-3
        self.informed = self._room() > 0 or len(self.seen) >= FIRST_CALLS
        if not self.informed:
            return
        while self._room() > 2 * self.seen.typical:
            self.think(final=False)
            self._checkpoint()
            if not await self.explore():
                break
        self.think(final=True)
        await self._confirm()
        self._checkpoint()

    @one_thread()
    def think(self, final: bool) -> None:
        """Updates the beliefs, and finds the candidates and the leader under them."""
        if self.behaviour:
            self.behaviour.update(self.leader.along(self.leader.topology))
        residuals = Residuals(self.seen, self.behaviour)
        # More calls tell finer differences apart, which the simulation's own noise must not drown.
        size = FINAL if final else min(int(FINE * max(1, len(self.seen) / 600) ** 0.5), FINAL)
        kept = [program for program in (self.leader, self.incumbent) if program]
        rough = Posterior(residuals, FINE if final else ROUGH)
        self.programs = candidates(self.space, rough, kept, self.draw)
        self.posterior = Posterior(residuals, size)
        if self._escalates():
            self.programs = list(dict.fromkeys([*self.programs, *self._cascades(rough, final)]))
        self.leader = choose(self.posterior, self.programs, self.incumbent)

    def frontier(self, chosen: Program) -> list[FrontierPoint]:
        return frontier(self.posterior, list(dict.fromkeys([chosen, *self._proven()])))

    async def explore(self) -> bool:
        """Makes the next batch of calls. False if there was nothing left worth asking."""
        seen, posterior, programs, before = self.seen, self.posterior, self.programs, self._progress()
        batch = min(max(SMALLEST_BATCH * seen.typical, GROWTH * self._spent()), self._room())
        end = self._spent() + batch
        with one_thread():
            utility = posterior.draws(programs) - posterior.penalties(programs)
            stakes = Stakes.of(utility, goals(posterior, programs))
            self._aim(stakes)
            self.sampler.learn(*self._contenders(utility.mean(0)))
        hope = stakes.regret + (self.prober.hope() if self.prober else 0)
        if hope < SETTLED and not self._due(0) and not self.problem.settings.conditioned:
            self.settled = True
            return False
        await self._run(self._due(batch), end)
        await self._share(stakes, end, batch)
        if self._progress() == before:
            self.settled = hope < 10 * SETTLED  # otherwise it is tasks or room that ran out
        return self._progress() > before

    async def _confirm(self) -> None:
        """A conversation that leads untried is run whole, until one survives that or the calls run out."""
        while conversation(self.posterior, self.leader) and self._lacking(self.leader):
            before = self._progress()
            await self._run(self._trying(), 1 - self._duel_share())
            with one_thread():
                if self._progress() == before:
                    self.leader = choose(self.posterior, self._proven() or self.programs, self.incumbent)
                    return
                if self.behaviour:
                    self.behaviour.update(self.leader.along(self.leader.topology))
                self.posterior = Posterior(Residuals(self.seen, self.behaviour), FINAL)
                self.leader = choose(self.posterior, self.programs, self.incumbent)

    async def _share(self, stakes: Stakes, end: float, batch: float) -> None:
        """Solo calls, rollouts and probes each get a part of the batch, by the regret that they remove."""
        seen, room = self.seen, end - self._spent()
        with one_thread():
            solos = solo_offers(self.posterior, self.programs, stakes, room)
            rollouts = rollout_offers(self.posterior, self.programs, stakes, room)
            probes = self.prober.offers(min(room, PROBE_BATCH * seen.typical)) if self.prober else []
        # A probe of an agent that answers afresh measures it as well as a solo call does.
        stale = 1 - float(self.behaviour.listening.manner.freshness.mean()) if self.behaviour else 1
        rates = np.array([stale**2 * _rate(solos), RACING * _rate(rollouts), PROBING * _rate(probes)])
        shares = room * rates**POWER / (np.sum(rates**POWER) or 1)
        await self._run([*_head(solos, shares[0]), *_head(rollouts, shares[1])], end)
        trials = _head(probes, end - self._spent()) if shares[2] else []
        while self.prober and trials:
            known = len(seen)
            await self._run(trials, end)
            with one_thread():
                self.prober.behaviour.update_reading(sorted({trial.listener or "" for trial in trials}))
                room = min(end - self._spent(), max(PROBE_BATCH * seen.typical, batch / 5))
                more = self.prober.offers(room) if room > seen.typical and len(seen) > known else []
            trials = [offer.trial for offer in more]

    async def _open(self) -> None:
        """Everyone answers a few tasks alone, and the user's graph and every option on a menu are tried."""
        seen, count = self.seen, max(FIRST_TASKS, min(FIRST_CALLS // max(len(self.seen.roster), 1), 8))
        trials = screening(seen, self.leader, [count] * len(seen.roster)) if self.behaviour else []
        programs = [self.leader] if self.incumbent or self.space.menus or not trials else []
        programs = list(dict.fromkeys([*programs, *self.space.covering(self.leader, self.draw)]))
        # Members who give no answer, and so have no solo turn, run once to show what they cost.
        if self.team.agents.keys() - set(seen.roster.graded):
            trials.append(Trial(Program(self.problem.space.trim(self.problem.space.shape("complete"))), 0))
        tasks = range(min(FIRST_ROLLOUTS, len(self.sampler.pool)))
        await self._run([*trials, *(Trial(program, task) for task in tasks for program in programs)], 1)

    def _due(self, batch: float) -> list[Trial]:
        """Calls that are made whatever the beliefs: a few unlucky tasks can hide a good agent from them."""
        seen, trials = self.seen, []
        if self.behaviour:
            prices = solo_prices(seen, self.behaviour.program)
            each = self._spent() / len(self.team.agents) / prices.clip(min=seen.typical)
            due = FIRST_TASKS + SCREEN * np.sqrt(each)
            if self.problem.settings.conditioned:
                able = (self.behaviour.accuracy >= self.behaviour.accuracy.max() / 4).numpy()
                due = np.maximum(due, able * ROUTING_SHARE * (self._spent() + batch) / prices[able].sum())
            trials = screening(seen, self.behaviour.program, due.astype(int).tolist())
        if conversation(self.posterior, self.leader) or not self.posterior.residuals.exact:
            trials += self._trying()
        # Until an option has run beside the leader's others, even its cost is a guess.
        trials += [Trial(other, 0) for other in self.space.rechosen(self.leader) if other not in seen.scores]
        if conversation(self.posterior, self.leader):
            count = LEADER_SHARE * batch / price(seen, [self.objective.cost(self.leader)])
            tasks = range(len(seen.records), len(self.sampler.pool))[: round(count)]
            trials += [Trial(self.leader, task) for task in tasks]
        return trials

    def _proven(self) -> list[Program]:
        """The candidates that may be deployed. No conversation is, on the simulator's word alone."""
        return [p for p in self.programs if not conversation(self.posterior, p) or not self._lacking(p)]

    def _lacking(self, program: Program) -> int:
        return max(min(TRIED, len(self.sampler.pool)) - len(self.seen.scores.get(program, ())), 0)

    def _trying(self) -> list[Trial]:
        """The rollouts that the leader lacks, on the first tasks, where most calls are stored."""
        done = self.seen.scores.get(self.leader, ())
        trials = [Trial(self.leader, task) for task in range(TRIED) if task not in done]
        return trials[: self._lacking(self.leader)]

    async def _run(self, trials: Sequence[Trial], end: float) -> None:
        """As many of them as should fit before that share of the budget has been spent."""
        planned, fitting, spent = set[tuple[int, int]](), [], self._spent()
        for trial in trials:
            if spent >= end:
                break
            for key, cost in self.seen.unpaid(trial).items():
                spent += self.objective.share(cost) * ((key, trial.task) not in planned)
                planned.add((key, trial.task))
            fitting.append(trial)
        self.seen.open(1 + max((trial.task for trial in fitting), default=-1))
        await self.seen.run(fitting)

    def _aim(self, stakes: Stakes) -> None:
        if self.prober:
            self.prober.leading = float(self.posterior.accuracy(self.programs).max())
            readers = {edge.receiver for edge in self.leader.topology.edges}
            self.prober.contested = dict.fromkeys(readers, stakes.regret)

    def _contenders(self, utility: np.ndarray) -> tuple[list[Program], Forward]:
        programs = [self.programs[index] for index in np.argsort(-utility, kind="stable")[:48]]
        return [p for p in programs if not p.escalation], self.posterior.residuals.task_scores

    def _escalates(self) -> bool:
        """Among voters whose answers compare, and unasked only where the saving is in dollars."""
        settings = self.problem.settings
        wanted = self.objective.priced if settings.escalate is None else settings.escalate
        possible = isinstance(self.team.decision, Plurality) and not self.problem.space.required
        return wanted and possible and self.posterior.residuals.exact and not settings.conditioned

    def _cascades(self, rough: Posterior, final: bool) -> list[Program]:
        count, tries = (24, 100) if final else (8, 30)
        found = rough.cascades.search(self._orders, count, tries, self.draw)
        self._orders, cascades = list(dict.fromkeys(found)), self.posterior.cascades
        prices = rough.cascades.prices(count)
        return [
            cascades.program(order, prices[k])
            for n, order in enumerate(found)
            for k in range(max(n - 1, 0), min(n + 2, count))
        ]

    def _checkpoint(self) -> None:
        with one_thread():
            accuracy = float(self.posterior.accuracy([self.leader])[0])
        self.curve.append(self.problem.checkpoint(self.leader.topology, accuracy))

    def _spent(self) -> float:
        return self.problem.budget_share

    def _room(self) -> float:
        """What is left to explore with, after what the final checks of the leader will need."""
        if not self.curve:
            return 1 - self._spent()
        switches = self.space.reduced(self.leader).keys() - set(map(str, self.leader.topology))
        kept = MEASURING_SHARE
        if not switches and not conversation(self.posterior, self.leader):
            # The last probes may yet find a conversation, which must then be run whole.
            kept = min(kept, 2 * TRIED * self.seen.typical) if self.prober else 0
        return 1 - kept - self._duel_share() - self._spent()

    def _duel_share(self) -> float:
        if not self.incumbent or self.leader == self.incumbent:
            return 0
        pair = [self.leader, self.incumbent]
        each = sum(self.objective.share(self.posterior.cost(program)) for program in pair)
        return duel_share(float(np.subtract(*self.posterior.accuracy(pair))), each)

    def _progress(self) -> int:
        return len(self.seen) + sum(map(len, self.seen.scores.values()))


def _rate(offers: Sequence[Offer]) -> float:
    """The regret that its better half removes, for each share of the budget."""
    best = offers[: len(offers) // 2 + 1]
    return sum(offer.value for offer in best) / (sum(offer.share for offer in best) or 1)


def _head(offers: Sequence[Offer], share: float) -> list[Trial]:
    totals = accumulate(offer.share for offer in offers)
    return [
        offer.trial for offer, total in zip(offers, totals, strict=True) if total - offer.share / 2 < share
    ]
