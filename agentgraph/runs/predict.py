"""The `predict` and `ask` workflows: a team at work, under no threat."""

from collections import Counter
from collections.abc import AsyncGenerator, Iterable, Iterator
from contextlib import aclosing
from dataclasses import asdict, dataclass
from itertools import chain, islice
from pathlib import Path
from typing import Any

from agentgraph.events import Alarm
from agentgraph.graph.topology import Topology
from agentgraph.llm.caller import Caller
from agentgraph.llm.request import Failure
from agentgraph.runs.defence import cautions, further_calls, open_guard
from agentgraph.runs.estimate import IF_NEEDED, SAMPLE, CostEstimate, calls_per_task, estimate
from agentgraph.runs.setup import Setup
from agentgraph.tasks.task import Task
from agentgraph.team.executor import Rollout, Transcript, feed_back, gated, play

ROUTED_TOGETHER = 256  # tasks that are embedded at once, where each has its own graph


@dataclass(frozen=True, slots=True)
class Prediction:
    """`answer` is None where the team abstained, or where a call failed as `failure` says.

    `cut_off` means that `max_tokens` ended the reply: free text is then incomplete, and other answers absent.
    """

    id: str
    answer: str | None
    failure: Failure | None = None
    cut_off: bool = False
    alarms: tuple[Alarm, ...] = ()  # that the defence raised after this task

    @classmethod
    def of(cls, transcript: Transcript) -> "Prediction":
        answer, replies = transcript.answer, [(t.message, t.reply) for t in transcript.turns if t.reply]
        if answer is None:
            failure = next((reply.failure for _, reply in replies if reply.failure), None)
            return cls(transcript.task.id, None, failure, failure == "cut_off", transcript.alarms)
        last = [reply.cut_off for message, reply in replies if message.answer == answer][-1:]
        return cls(transcript.task.id, answer, None, any(last), transcript.alarms)

    def record(self) -> dict[str, Any]:
        notes: dict[str, Any] = {"failure": self.failure, "finish_reason": self.cut_off and "length"}
        notes["alarms"] = list(map(asdict, self.alarms))
        return {"id": self.id, "answer": self.answer} | {name: note for name, note in notes.items() if note}


def estimate_prediction(setup: Setup, tasks: Iterable[Task]) -> tuple[CostEstimate, int]:
    """The cost and the number of tasks, in one pass that keeps only a few."""
    remaining = iter(tasks)
    sample = list(islice(remaining, SAMPLE))
    graphs = Counter(sure_graphs(setup, chain(sample, remaining)))
    count, sure = graphs.total(), Counter[str]()
    for graph, times in graphs.items():
        sure.update({model: each * times for model, each in calls_per_task(setup, graph).items()})
    widest = calls_per_task(setup, setup.space.shape("complete") if setup.conditioned else setup.topology)
    if setup.defence:
        widest += further_calls(setup)
    spare = Counter({model: each * count for model, each in widest.items()}) - sure
    cost = estimate(setup, sample, {"predict": sure} | ({IF_NEEDED: spare} if spare else {}), capped=False)
    cost.notes += cautions(setup, setup.defence)
    return cost, count


def sure_graphs(setup: Setup, tasks: Iterable[Task]) -> Iterator[Topology]:
    """For each task, the part of its graph that no condition, gate or routing can skip."""
    team, graph = setup.team, setup.topology
    if setup.conditioned:
        graph = Topology(frozenset.intersection(*(one.edges for one in setup.graph.choices)))
    graph = graph.without(*(condition.member for condition in team.conditions))
    learning = team.online_learners
    moved = Topology(frozenset(edge for edge in graph.edges if edge.receiver not in learning))
    for task in tasks:
        # A gate may have to embed the task, which is worth it only where a limit hangs on the count.
        yield gated(team, graph, task.blind()) if team.learners and setup.config.limit else graph
        if learning and task.answer is not None:  # from here on, nobody knows whom their gates will hear
            graph = moved


async def answer(setup: Setup, tasks: Iterable[Task], caller: Caller) -> AsyncGenerator[Transcript, None]:
    """Transcripts in the tasks' order, in flat memory.

    An online learner hears a task's gold answer once the team's own is out, and the next task waits for
    that. It learns on a copy, so the team that was passed in stays as it was.
    """
    team, rollouts = setup.team.forked(), _rollouts(setup, tasks)
    if guard := open_guard(setup):
        async with aclosing(guard.stream(caller, rollouts, "predict", feedback=True)) as transcripts:
            async for transcript in transcripts:
                yield transcript
        return
    learners = team.online_learners
    for first in rollouts:
        stretch = _until_feedback(first, rollouts) if learners else chain([first], rollouts)
        async with aclosing(caller.stream((play(team, one) for one in stretch), "predict")) as transcripts:
            async for transcript in transcripts:
                yield transcript
                if learners and transcript.task.answer is not None:
                    feed_back(team, transcript, transcript.task.answer)


async def answer_one(setup: Setup, task: Task, store: Path | str | None = None) -> Transcript:
    async with setup.calling(store, capped=False) as caller:
        return await caller.run(play(setup.team, Rollout(setup.graphs([task])[0], task)), "predict")


def _rollouts(setup: Setup, tasks: Iterable[Task]) -> Iterator[Rollout]:
    remaining = iter(tasks)
    while batch := list(islice(remaining, ROUTED_TOGETHER)):
        yield from map(Rollout, setup.graphs(batch), batch)


def _until_feedback(rollout: Rollout | None, rest: Iterator[Rollout]) -> Iterator[Rollout]:
    """Up to the first labelled task. These all meet the same weights, so they can run side by side."""
    while rollout is not None:
        yield rollout
        rollout = next(rest, None) if rollout.task.answer is None else None
