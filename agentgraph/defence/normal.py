"""Records how a team behaved in training, from the calls that training paid for. It makes none."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import cast

from agentgraph.defence.records import Record
from agentgraph.graph.topology import Topology
from agentgraph.llm.request import Reply, Request
from agentgraph.llm.steps import Steps, T
from agentgraph.tasks.task import Task
from agentgraph.team.executor import Rollout, play
from agentgraph.team.isolation import isolated
from agentgraph.team.scoring import Grader
from agentgraph.team.team import Team

MOST_TASKS = 200


@dataclass(frozen=True)
class _Replay:
    """A `Runner` that has only these replies."""

    replies: Mapping[Request, Reply]

    async def run_all(self, work: Sequence[Steps[T]], phase: str) -> list[T | None]:
        return [self.run(steps) for steps in work]

    def run(self, steps: Steps[T]) -> T | None:
        try:
            requests = next(steps)
            while all(request in self.replies for request in requests):
                requests = steps.send([self.replies[request] for request in requests])
        except StopIteration as stop:
            return cast(T, stop.value)
        return None


async def record_normal(
    team: Team, graph: Topology, tasks: Sequence[Task], paid: Mapping[Request, Reply], grader: Grader
) -> list[Record]:
    """Each member alone and the team along its graph, on the tasks that training asked about most."""
    replay, asked, team = _Replay(paid), Counter(request.task for request in paid), isolated(team)
    records = []
    for task in sorted(tasks, key=lambda task: -asked[task.blind()])[:MOST_TASKS]:
        solo = (agent.act(task.blind(), (), 0) for agent in team.agents.values() if agent.answers)
        alone = [turn for turn in map(replay.run, solo) if turn]
        together = replay.run(play(team, Rollout(graph, task)))
        if alone or together:
            found = await grader.scores([(task, turn.message.answer) for turn in alone], replay, "train")
            scored = zip((turn.message.sender for turn in alone), found, strict=True)
            scores = {name: score for name, score in scored if score is not None and score >= 0}
            record = Record.of(task, together.turns if together else (), alone)
            usd = {turn.message.sender: turn.reply.usd for turn in alone if turn.reply and turn.reply.usd}
            records.append(replace(record, scores=scores, usd=usd))
    return records
