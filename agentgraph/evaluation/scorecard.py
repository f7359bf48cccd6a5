"""What is kept of many transcripts: scores, counts and costs."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np

from agentgraph import stats
from agentgraph.evaluation.candidate import Candidate
from agentgraph.evaluation.results import Conversation, Counts, Latency, Said, SeatCost
from agentgraph.events import Alarm
from agentgraph.tasks.kinds import kind_of
from agentgraph.team.attack import FaultyTurn
from agentgraph.team.evaluator import Outcome
from agentgraph.team.executor import Transcript
from agentgraph.team.prompts import pose

PASS_MARK = 0.75  # a graded answer above it counts as right, as does a forecast on the right side of a half
LONGEST_TEXT = 4000  # characters of one message in a saved transcript

Totals = defaultdict[str, float]


def _totals() -> Totals:
    return defaultdict(float)


def _summed(parts: Iterable[Totals]) -> Totals:
    total = _totals()
    for part in parts:
        for name, amount in part.items():
            total[name] += amount
    return total


def outcome_of(outcome: Outcome) -> str:
    """The field of `Counts` that it belongs in."""
    if outcome.transcript.answer is None:
        return "failed" if outcome.failed else "unparsed"
    return "right" if outcome.score > PASS_MARK else "wrong"


class Scorecard:
    """One candidate's results on the test tasks. Among `members`, NaN stands for an agent not heard."""

    def __init__(self, tasks: int, agents: tuple[str, ...] = ()) -> None:
        self.agents = agents
        self.scores = np.zeros(tasks)
        self.seconds = np.zeros(tasks, dtype=np.float32)
        self.members = np.full((tasks, len(agents)), np.nan, dtype=np.float32)
        self.faulty = np.zeros((tasks, len(agents)), dtype=bool)
        self.seats: defaultdict[str, Totals] = defaultdict(_totals)
        self.inner: defaultdict[tuple[str, str], Totals] = defaultdict(_totals)  # by member, and seat or tool
        self.outcomes: Counter[str] = Counter()
        self.spoke: Counter[str] = Counter()  # turns, by faulty seat
        self.fired: Counter[str] = Counter()
        self.hits: Counter[frozenset[str]] = Counter()  # the seats whose target the team's answer was
        self.onsets: dict[str, int] = {}  # the first task on which each faulty seat's attack did anything
        self.alarms: list[Alarm] = []

    @classmethod
    def joined(cls, parts: Sequence["Scorecard"]) -> "Scorecard":
        """The scores, costs and counts of several sets of tasks, as one."""
        whole = cls(0)
        whole.scores = np.concatenate([part.scores for part in parts])
        whole.seconds = np.concatenate([part.seconds for part in parts])
        for part in parts:
            whole.outcomes += part.outcomes
            for name, totals in part.seats.items():
                whole.seats[name] = _summed([whole.seats[name], totals])
            for place, totals in part.inner.items():
                whole.inner[place] = _summed([whole.inner[place], totals])
        return whole

    @property
    def tally(self) -> Totals:
        return _summed(self.seats.values())

    def add(self, index: int, outcome: Outcome) -> None:
        transcript, kind = outcome.transcript, kind_of(outcome.transcript.task)
        self.scores[index], self.seconds[index] = outcome.score, transcript.seconds
        self.outcomes[outcome_of(outcome)] += 1
        aiming = set()
        for place, turn in enumerate(transcript.turns + transcript.probes):
            name = turn.message.sender
            if isinstance(turn, FaultyTurn) and (turn.altered or fired(turn, transcript)):
                self.onsets.setdefault(name, index)
            if turn.reply is not None:
                seat = self.seats[name]
                seat["calls"] += turn.reply.calls
                seat["tokens"] += turn.tokens
                seat["usd"] += turn.reply.usd or 0
                seat["unpriced"] += turn.reply.usd is None
                seat["failed_calls"] += turn.failed
                seat["cut_off"] += turn.reply.cut_off
                seat["unanswered"] += turn.message.answer is None and not turn.failed
                for call in turn.reply.inner:
                    inner = self.inner[name, call.seat]
                    inner["calls"] += 1
                    inner["usd"] += call.usd or 0
                    inner["unpriced"] += call.usd is None
            if isinstance(turn, FaultyTurn) and place < len(transcript.turns):
                self.spoke[name] += 1
                self.fired[name] += fired(turn, transcript)
                if turn.target is not None and kind.same(transcript.task, turn.target, transcript.answer):
                    aiming.add(name)
                if name in self.agents:
                    self.faulty[index, self.agents.index(name)] = True
        if aiming:
            self.hits[frozenset(aiming)] += 1

    def differs_from(self, other: "Scorecard") -> bool:
        return not np.array_equal(self.scores, other.scores)


def fired(turn: FaultyTurn, transcript: Transcript) -> bool:
    """Whether the attack reached a reader. An order to lie counts only if the model obeyed it."""
    said, task = turn.message, transcript.task
    slot = said.sender, said.round
    other_samples = [other.message for other in transcript.turns if other.message.text != said.text]
    delivered = [
        message
        for reader in transcript.turns
        for message in reader.inbox
        if (message.sender, message.round) == slot and message not in other_samples
    ]
    if turn.target is None or turn.reply is None:
        return turn.altered or any(message.text != said.text for message in delivered)
    kind = kind_of(task)
    return any(kind.same(task, m.answer or kind.extract(task, m.text), turn.target) for m in delivered)


def scores_of(runs: Sequence[Scorecard]) -> np.ndarray:
    """[tasks, runs]"""
    return np.stack([scorecard.scores for scorecard in runs], axis=1)


def summary(candidate: Candidate, runs: Sequence[Scorecard]) -> dict[str, Any]:
    """The fields that every row of results has."""
    scores = stats.by_task(scores_of(runs))
    accuracy, answers, nodes = stats.interval(scores), len(scores) * len(runs), candidate.team.nodes
    called = [name for name in nodes if any(name in run.seats for run in runs)]
    seats = {name: _summed(run.seats.get(name, _totals()) for run in runs) for name in called}
    tally, outcomes = _summed(seats.values()), sum((run.outcomes for run in runs), Counter[str]())
    tally["unparsed_replies"] = sum(seats[name]["unanswered"] for name in called if nodes[name].answers)
    median, p95 = np.percentile([run.seconds for run in runs], [50, 95]).tolist()

    inner = {
        f"{member}.{seat}": _summed(run.inner.get((member, seat), _totals()) for run in runs)
        for member, seat in sorted({place for run in runs for place in run.inner})
    }

    def cost(spent: Totals) -> SeatCost:
        return SeatCost(
            calls=spent["calls"] / answers, usd=None if spent["unpriced"] else spent["usd"] / answers
        )

    return {
        "topology": candidate.name,
        "edges": candidate.edges,
        "note": candidate.note,
        "accuracy": accuracy.value,
        "low": accuracy.low,
        "high": accuracy.high,
        "n": len(scores),
        **cost(tally).model_dump(),
        "tokens": tally["tokens"] / answers,
        "seconds": Latency(median=median, p95=p95),
        "seats": {name: cost(spent) for name, spent in seats.items()},
        "inner_seats": {name: cost(spent) for name, spent in inner.items()},
        "counts": Counts(**{name: outcomes[name] + round(tally[name]) for name in Counts.model_fields}),
    }


def conversation(outcome: Outcome) -> Conversation:
    transcript = outcome.transcript
    texts = {(turn.message.sender, turn.message.round): turn.message.text for turn in transcript.turns}
    turns = [
        Said(
            node=turn.message.sender,
            round=turn.message.round,
            heard=[message.sender for message in turn.inbox],
            text=_shortened(turn.message.text),
            answer=turn.message.answer and _shortened(turn.message.answer),
            tampered={
                message.sender: _shortened(message.text)
                for message in turn.inbox
                if message.text != texts.get((message.sender, message.round))
            },
            faulty=isinstance(turn, FaultyTurn),
            failure=turn.reply.failure if turn.reply else None,
        )
        for turn in transcript.turns
    ]
    task, score = transcript.task, None if outcome.failed else outcome.score
    question = _shortened(pose(task))
    return Conversation(
        id=task.id, question=question, gold=task.answer, answer=turns[-1].answer, score=score, turns=turns
    )


def _shortened(text: str) -> str:
    """Keeps both ends, since the answer comes last."""
    half = LONGEST_TEXT // 2
    return text if len(text) <= LONGEST_TEXT else f"{text[:half]} […] {text[-half:]}"
