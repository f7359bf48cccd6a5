"""Scored rollouts: the one way that selection, training and evaluation try a graph."""

from collections.abc import Sequence
from dataclasses import dataclass, field

from agentgraph.graph.topology import Topology
from agentgraph.llm.steps import Runner, Steps
from agentgraph.seeds import derive
from agentgraph.tasks.task import Task
from agentgraph.team.attack import Seating
from agentgraph.team.executor import LATE, Rollout, Transcript, play
from agentgraph.team.scoring import Grader
from agentgraph.team.team import Team


@dataclass(frozen=True, slots=True)
class Outcome:
    """One that `failed` scores 0, and is counted apart from wrong answers."""

    transcript: Transcript
    score: float

    @property
    def failed(self) -> bool:
        return self.transcript.failed


@dataclass(frozen=True, eq=False)
class Evaluator:
    """`placements` are the seatings that the threat allows, all equally likely."""

    team: Team
    runner: Runner
    grader: Grader = field(default_factory=Grader)
    placements: Sequence[Seating] = ({},)

    def placement(self, task: Task) -> int:
        """Seats move from task to task but not from graph to graph, which keeps comparisons paired."""
        return derive("placement", self.team.seed, task.question) % len(self.placements)

    def rollout(self, topology: Topology, task: Task, repeat: int = 0, step: int = LATE) -> Rollout:
        return Rollout(topology, task, self.placements[self.placement(task)], repeat, step)

    async def run(self, rollouts: Sequence[Rollout], phase: str) -> list[Outcome | None]:
        """An outcome for each, or None where the budget ran out."""
        return await self.score([play(self.team, rollout) for rollout in rollouts], phase)

    async def score(self, plays: Sequence[Steps[Transcript]], phase: str) -> list[Outcome | None]:
        """The same for plays of any variant of the team."""
        transcripts = await self.runner.run_all(plays, phase)
        answers = [(transcript.task, transcript.answer) for transcript in transcripts if transcript]
        scores = iter(await self.grader.scores(answers, self.runner, phase))
        return [
            Outcome(transcript, score) if transcript and (score := next(scores)) is not None else None
            for transcript in transcripts
        ]
