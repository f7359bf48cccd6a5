"""Has one candidate answer the test tasks, and keeps its scorecard."""

from asyncio import Semaphore
from collections.abc import AsyncGenerator, Callable, Iterator, Mapping, Sequence
from contextlib import aclosing
from dataclasses import dataclass, field, replace
from itertools import islice

from agentgraph.errors import InputError, LimitReached, RunError
from agentgraph.evaluation.candidate import Candidate
from agentgraph.evaluation.scorecard import Scorecard
from agentgraph.evaluation.settings import BASELINES, TEAM
from agentgraph.events import Callback, Event, ignore
from agentgraph.graph.space import GraphSpace
from agentgraph.graph.topology import Topology
from agentgraph.llm.steps import Steps, T, together
from agentgraph.tasks.task import Task
from agentgraph.team.attack import Seating
from agentgraph.team.evaluator import Evaluator, Outcome
from agentgraph.team.executor import Rollout, Transcript, feed_back, play
from agentgraph.team.isolation import isolated
from agentgraph.team.team import Team

BATCH = 256  # tasks in flight for one candidate, which bounds memory
SIDE_BY_SIDE = 12  # candidates in flight

Watcher = Callable[[int, Outcome], None]
"""Is shown each task's position and outcome, in order."""


@dataclass(frozen=True)
class Entry:
    """The graph under test, and what its baselines are built from.

    `topologies` is one graph, or one for each task. It is None only for an estimate made before training.
    `solo` is each agent's accuracy alone, which must come from other tasks than those to be scored.
    Without it, agents are ranked on the `others`, which are labelled tasks that are not scored here.
    """

    topologies: Topology | Sequence[Topology] | None
    space: GraphSpace
    incumbent: Topology | None = None
    solo: Mapping[str, float] | None = None
    baselines: Sequence[str] = BASELINES
    others: Sequence[Task] = ()

    def on(self, places: Sequence[int]) -> "Entry":
        """The entry for a sample of its tasks."""
        if self.topologies is None or isinstance(self.topologies, Topology):
            return self
        return replace(self, topologies=[self.topologies[place] for place in places])

    def candidate(self, team: Team, tasks: int) -> Candidate:
        graphs = self.topologies or self.space.shape("complete")
        return Candidate(TEAM, team, (graphs,) * tasks if isinstance(graphs, Topology) else tuple(graphs))


@dataclass
class Harness:
    """The evaluator's threat applies throughout."""

    evaluator: Evaluator
    tasks: Sequence[Task]
    phase: str
    on_event: Callback = ignore
    total: int | None = None  # answers expected, for progress
    done: int = 0
    feedback: bool = True
    after: int = 0  # tasks before `faults` begin. They are answered, and not scored
    _slots: Semaphore = field(default_factory=lambda: Semaphore(SIDE_BY_SIDE))

    def __post_init__(self) -> None:
        if not self.tasks:
            raise InputError("There are no tasks to score. Give a file with at least one.")
        if self.evaluator.grader.scorer is None and (blank := [t.id for t in self.tasks if t.answer is None]):
            raise InputError(f"Task {blank[0]} has no answer to score against. Give every task one.")

    def expect(self, runs: int) -> None:
        self.total = runs * len(self.tasks)

    def skip(self) -> None:
        """Counts a run that was not needed."""
        self.advance(len(self.tasks))

    def advance(self, answers: int) -> None:
        self.done += answers
        self.on_event(Event(self.phase, self.done, self.total, unit="answers"))

    def rollout(self, candidate: Candidate, index: int, faults: Seating) -> Rollout:
        graph = candidate.graphs[candidate.topologies[index]]
        rollout = self.evaluator.rollout(graph, self.tasks[index], step=index)
        faulty = faults and index >= self.after
        return replace(rollout, seating={**rollout.seating, **faults}) if faulty else rollout

    async def run(
        self,
        candidate: Candidate,
        faults: Seating | None = None,
        seed: int = 0,
        watch: Watcher | None = None,
        members: bool = False,
    ) -> Scorecard:
        """`faults` come on top of the threat, `seed` redraws attacks, and `members` also grades each agent.

        Nodes and defences start afresh. With `feedback`, online learners hear each gold answer afterwards.
        """
        team = replace(isolated(candidate.team), seed=candidate.team.seed + seed)
        scorecard, start = Scorecard(len(self.tasks) - self.after, tuple(team.agents) if members else ()), 0
        early = self.after
        rollouts = (self.rollout(candidate, index, faults or {}) for index in range(len(self.tasks)))
        async with self._slots, aclosing(self._batches(team, candidate, rollouts)) as batches:
            async for transcripts in batches:
                if candidate.name == TEAM and not faults:
                    _stop_at_error(transcripts)
                scorecard.alarms += [alarm for script in transcripts for alarm in script.alarms]
                transcripts, early = transcripts[early:], max(early - len(transcripts), 0)
                scores = await self._grade([(script.task, script.answer) for script in transcripts])
                for index, outcome in enumerate(map(Outcome, transcripts, scores), start):
                    scorecard.add(index, outcome)
                    if watch:
                        watch(index, outcome)
                if members:
                    await self._grade_members(scorecard, start, transcripts)
                start += len(transcripts)
        return scorecard

    async def _batches(
        self, team: Team, candidate: Candidate, rollouts: Iterator[Rollout]
    ) -> AsyncGenerator[list[Transcript], None]:
        runner, learning = self.evaluator.runner, self.feedback and bool(team.online_learners)
        if candidate.guard:
            guard = candidate.guard(team)
            while batch := list(islice(rollouts, BATCH)):
                yield [script async for script in guard.stream(runner, batch, self.phase, learning)]
                self.advance(len(batch))
        while batch := list(islice(rollouts, 1 if learning else BATCH)):
            work = [self._answer(team, candidate, rollout) for rollout in batch]
            yield (transcripts := _finished(await runner.run_all(work, self.phase)))
            if learning and (gold := transcripts[0].task.answer) is not None:
                feed_back(team, transcripts[0], gold)

    def _answer(self, team: Team, candidate: Candidate, rollout: Rollout) -> Steps[Transcript]:
        if len(candidate.repeats) == 1:
            transcript = yield from play(team, rollout)
        else:
            samples = yield from together(play(team, replace(rollout, repeat=r)) for r in candidate.repeats)
            votes = tuple(message for sample in samples for message in sample.turns[-1].inbox)
            verdict = yield from team.decision.act(rollout.task.blind(), votes, 0)
            turns = (*(sample.turns[0] for sample in samples), verdict)
            transcript = Transcript(rollout.task, turns, max(sample.seconds for sample in samples))
        self.advance(1)
        return transcript

    async def _grade(self, answers: list[tuple[Task, str | None]]) -> list[float]:
        return _finished(await self.evaluator.grader.scores(answers, self.evaluator.runner, self.phase))

    async def _grade_members(self, scorecard: Scorecard, start: int, transcripts: list[Transcript]) -> None:
        answers = {
            (index, scorecard.agents.index(name)): (transcript.task, turn.message.answer)
            for index, transcript in enumerate(transcripts, start)
            for name, turn in transcript.last_turns().items()
            if name in scorecard.agents and self.evaluator.team.agents[name].answers and not turn.failed
        }
        for place, score in zip(answers, await self._grade(list(answers.values())), strict=True):
            scorecard.members[place] = score


def _stop_at_error(transcripts: Sequence[Transcript]) -> None:
    """A function may raise on a baseline's graph. On the team's own, it would stop `predict` too."""
    for turn in (turn for transcript in transcripts for turn in transcript.turns):
        if turn.reply and turn.reply.failure == "error":
            raise RunError(turn.reply.error)


def _finished(results: Sequence[T | None]) -> list[T]:
    if any(result is None for result in results):
        raise LimitReached("The budget ran out before every test task was answered.")
    return [result for result in results if result is not None]
