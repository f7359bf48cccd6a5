"""The planner's calls. Each is a rollout of some small graph, and all that it shows is noted."""

from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import replace
from itertools import compress

from agentgraph.graph.topology import DECISION, Edge, Topology
from agentgraph.team.executor import Rollout, Transcript, play, reads
from agentgraph.team.node import Turn
from agentgraph.team.team import Team
from agentgraph.team.vote import Plurality
from agentgraph.training.planner.evidence import Evidence, Hearing
from agentgraph.training.planner.learners import fit_on
from agentgraph.training.planner.sampler import TaskSampler
from agentgraph.training.problem import Problem

PHASE = "train"


class Prober:
    def __init__(self, problem: Problem, evidence: Evidence, sampler: TaskSampler) -> None:
        self.problem, self.evidence, self.sampler = problem, evidence, sampler
        self.cast, self.evaluator = evidence.cast, problem.evaluator
        self.real: dict[Topology, dict[int, float]] = {}  # scores of whole graphs, by task number
        self._voting = replace(self.evaluator.team, decision=Plurality())

    async def ask(self, solos: Iterable[int], hearings: Sequence[Hearing] = ()) -> None:
        """Each solo goes to the first task that its persona has not answered, so that answers pair up."""
        wanted, records = Counter(solos), self.evidence.records
        lone = [who for who in self.cast.agents if who not in self.cast.solvers]
        # A hearing is read against what its listener says alone.
        first = dict.fromkeys(Hearing(*h[:2]) for h in hearings if h.listener not in records[h.task].solo)
        asked, number, calls_left = [*first, *hearings], 0, self.problem.budget.calls_left
        while +wanted and number < len(self.sampler.pool):
            if number == len(records):
                if asked and sum(self.evidence.call_share(h.listener) for h in asked) >= calls_left:
                    break
                self.evidence.open(self.sampler.draw())
            due = [
                who
                for who in +wanted
                if who not in records[number].solo and Hearing(who, number) not in first
            ]
            wanted.subtract(due)
            # Those who give no answer are heard on fewer tasks: only their effect on readers is measured.
            due += [
                who for who in lone if number < 12 + len(records) // 3 and who not in records[number].solo
            ]
            asked += [Hearing(who, number) for who in due]
            number += 1
        await self._run([self._stage(hearing) for hearing in asked])

    async def roll_out(self, graphs: Sequence[Topology], calls: float) -> None:
        """Runs whole graphs for about this many calls in all, on the recorded tasks least used for that."""
        used = Counter(number for scores in self.real.values() for number in scores)
        order = sorted(range(len(self.evidence.records)), key=used.__getitem__)
        for graph in graphs:
            await self._roll_out(graph, order, calls / len(graphs))

    async def _roll_out(self, topology: Topology, order: Sequence[int], calls: float) -> None:
        known, records = self.real.get(topology, {}), self.evidence.records
        turns = reads(topology, self.evaluator.team.rounds)
        agents = [
            slot
            for slot in turns
            if slot[0] in self.evaluator.team.readers - self.evaluator.team.learners.keys()
        ]
        rollouts: dict[int, Rollout] = {}
        solos = []
        # A learner is fitted on the even tasks and tried on the odd, so that it never sees its own labels.
        learns = bool(self.evaluator.team.learners.keys() & {node for node, _ in turns})
        for number in range(1, len(records), 2) if learns else order:
            if calls > 0 and number not in known:
                rollouts[number] = rollout = self.evaluator.rollout(topology, records[number].task)
                cast = {self.cast.at(node, rollout.seating) for node, _ in agents}
                missing = sorted(cast - records[number].solo.keys())
                solos += [self._stage(Hearing(who, number)) for who in missing]
                calls -= (1 + learns) * max(1, len(missing) + sum(bool(turns[slot]) for slot in agents))
        await self._run(solos)
        fitting = [record.task for record in records[: max(rollouts, default=0) : 2]] if learns else []
        evaluator = replace(self.evaluator, team=await fit_on(self.evaluator, topology, fitting))
        for (number, rollout), outcome in zip(
            rollouts.items(), await evaluator.run([*rollouts.values()], PHASE), strict=True
        ):
            if outcome:
                self.evidence.note(rollout.task, outcome.transcript.turns, rollout.seating)
                self.real.setdefault(topology, {})[number] = outcome.score
        await self._grade()

    def _stage(self, hearing: Hearing) -> tuple[Team, Rollout]:
        """The smallest graph in which the listener gets this inbox."""
        listener = self.cast.node(hearing.listener)
        edges = [Edge(self.cast.node(sender), listener) for sender in hearing.senders]
        cast = [hearing.listener, *hearing.senders]
        if hearing.primer is not None:
            primer = self.cast.node(hearing.primer)
            edges += [Edge(primer, edge.sender) for edge in compress(edges, hearing.informed)]
            cast.append(hearing.primer)
        if listener != DECISION:
            edges.append(Edge(listener, DECISION))
        seating = self.cast.seating(cast)
        rollout = Rollout(Topology(frozenset(edges)), self.evidence.records[hearing.task].task, seating)
        return self.evaluator.team if listener == DECISION else self._voting, rollout

    async def _run(self, staged: Sequence[tuple[Team, Rollout]]) -> None:
        transcripts = await self.evaluator.runner.run_all([play(*scene) for scene in staged], PHASE)
        for (team, rollout), transcript in zip(staged, transcripts, strict=True):
            if transcript:
                turns = _before_the_vote(transcript) if team is self._voting else transcript.turns
                self.evidence.note(rollout.task, turns, rollout.seating)
        await self._grade()

    async def _grade(self) -> None:
        """Has the user's scorer, if there is one, put a value on each new answer."""
        if self.evaluator.grader.scorer is None:
            return
        new = [
            (r, answer, code)
            for r in self.evidence.records
            for answer, code in r.codes.items()
            if code not in r.credit
        ]
        scores = await self.evaluator.grader.scores(
            [(r.task, answer) for r, answer, _ in new], self.evaluator.runner, PHASE
        )
        for (record, _, code), score in zip(new, scores, strict=True):
            if score is not None:
                record.credit[code] = score


def _before_the_vote(transcript: Transcript) -> list[Turn]:
    """With the listener's message as it arrived, which differs from what it said if its edge is attacked."""
    *earlier, listener, vote = transcript.turns
    return [*earlier, replace(listener, message=next(iter(vote.inbox), listener.message))]
