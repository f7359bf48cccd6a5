"""How a team answers one task along one graph."""

from collections import defaultdict
from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass, field, replace
from functools import lru_cache

from agentgraph.events import Alarm
from agentgraph.graph.program import Condition
from agentgraph.graph.topology import DECISION, Edge, Topology
from agentgraph.llm.request import Inbox, Message
from agentgraph.llm.steps import Steps, together
from agentgraph.tasks.task import Task
from agentgraph.team.agent import Agent
from agentgraph.team.attack import Scene, Seating
from agentgraph.team.doubt import dissent, doubt
from agentgraph.team.node import Turn
from agentgraph.team.team import Team

LATE = 1_000_000  # so that training meets an attack that waits as it will be once it has turned

Slot = tuple[str, int]
"""A node and a round."""


@dataclass(frozen=True, slots=True)
class Transcript:
    """Every turn taken on a task, each after those that it read. The decision's is the last."""

    task: Task
    turns: tuple[Turn, ...]
    seconds: float = 0.0  # what this task would take alone, with nothing stored
    skipped: tuple[str, ...] = ()  # members whose condition did not hold
    probes: tuple[Turn, ...] = ()  # taken only for a defence to see. They count in the costs
    alarms: tuple[Alarm, ...] = ()

    @property
    def answer(self) -> str | None:
        return self.turns[-1].message.answer

    @property
    def failed(self) -> bool:
        """No answer, and a call failed on the way: neither a wrong answer nor an abstention."""
        return self.answer is None and any(turn.failed for turn in self.turns)

    @property
    def calls(self) -> int:
        """What this task would cost alone, with nothing stored."""
        return sum(turn.reply.calls for turn in self.turns + self.probes if turn.reply)

    @property
    def tokens(self) -> int:
        return sum(turn.tokens for turn in self.turns + self.probes)

    @property
    def usd(self) -> float | None:
        """None where any call's cost is unknown."""
        costs = [turn.reply.usd for turn in self.turns + self.probes if turn.reply]
        return None if None in costs else sum(filter(None, costs))

    def last_turns(self) -> dict[str, Turn]:
        return {turn.message.sender: turn for turn in self.turns}


@dataclass(frozen=True, slots=True)
class Rollout:
    """One task to be answered along one graph. `step` is its place in a stream, by default far on."""

    topology: Topology
    task: Task
    seating: Seating = field(default_factory=dict)
    repeat: int = 0
    step: int = LATE
    screen: Callable[[Task, Sequence[Turn]], Collection[Edge]] | None = None  # edges to drop from a wave
    suspicion: float = 0.0  # for an attack that knows the defence
    write: Callable[[Agent, Task, Inbox, int], Steps[Turn]] | None = None  # the last turn of the `writers`


def play(team: Team, rollout: Rollout) -> Steps[Transcript]:
    """Takes every turn that can reach the decision, independent ones side by side."""
    return Play(team, rollout).run()


def feed_back(team: Team, transcript: Transcript, gold: str) -> None:
    """Tells the team's online learners the gold answer to a task that they have answered."""
    turns = transcript.last_turns()
    for name, learner in team.online_learners.items():
        if name in turns:
            learner.update(replace(transcript.task, answer=gold), turns[name].inbox)


def sources(topology: Topology, node: str, round_: int) -> list[Slot]:
    """The turns that a turn reads, in the one order in which an inbox is ever shown."""
    earlier = [(sender, round_ - 1) for sender in topology.senders(node, temporal=True) if round_]
    return earlier + [(sender, round_) for sender in topology.senders(node)]


@lru_cache(maxsize=1024)
def schedule(topology: Topology, rounds: int) -> list[dict[Slot, list[Slot]]]:
    """The live turns and what each reads, in waves that depend only on earlier waves."""
    live = topology.live(rounds)
    slots = [(node, round_) for round_ in range(rounds) for node in topology.order if (node, round_) in live]
    depth: dict[Slot, int] = {}
    waves: defaultdict[int, dict[Slot, list[Slot]]] = defaultdict(dict)
    for slot in (*slots, (DECISION, rounds - 1)):
        read = sources(topology, *slot)
        depth[slot] = max((depth[source] + 1 for source in read), default=0)
        waves[depth[slot]][slot] = read
    return [waves[level] for level in sorted(waves)]


def reads(topology: Topology, rounds: int) -> dict[Slot, list[Slot]]:
    """The schedule in one piece, with the decision last."""
    return {slot: read for wave in schedule(topology, rounds) for slot, read in wave.items()}


def writers(team: Team, topology: Topology, node: str = DECISION) -> dict[str, Agent]:
    """The agents whose own words can be the answer: a judge, or those who reach it through rules alone."""
    if isinstance(agent := team.nodes[node], Agent):
        return {node: agent}
    return dict(
        found for sender in topology.senders(node) for found in writers(team, topology, sender).items()
    )


def gated(team: Team, topology: Topology, task: Task) -> Topology:
    """The graph without the edges that its learners give no weight on this task."""
    shut = [
        Edge(sender, name)
        for name, learner in team.learners.items()
        for sender in set(topology.senders(name)) - set(learner.listens_to(task, topology.senders(name)))
    ]
    return topology.toggled(*shut) if shut else topology


class Play:
    """One rollout in progress. A subclass that overrides `take` can follow it without making calls."""

    def __init__(self, team: Team, rollout: Rollout) -> None:
        self.team, self.rollout, self.task = team, rollout, rollout.task.blind()
        self.turns: dict[Slot, Turn] = {}
        self.writers = writers(team, rollout.topology) if rollout.write else {}
        self.seconds, self.skipped = 0.0, list[str]()

    def run(self) -> Steps[Transcript]:
        topology = gated(self.team, self.rollout.topology, self.task)
        undecided = [condition for condition in self.team.conditions if condition.member in topology.nodes]
        while undecided:
            yield from self.advance(topology, [condition.member for condition in undecided])
            if not self.holds(condition := undecided.pop(0)):
                topology = topology.without(condition.member)
                self.skipped.append(condition.member)
        yield from self.advance(topology, [])
        return Transcript(self.rollout.task, tuple(self.turns.values()), self.seconds, tuple(self.skipped))

    def advance(self, topology: Topology, undecided: list[str]) -> Steps[None]:
        """Takes the turns that are needed, and read the same, whether or not the undecided are called."""
        rounds = self.team.rounds
        needed = topology.without(*undecided).live(rounds) if undecided else None
        for wave in schedule(topology, rounds):
            due = {
                slot: read
                for slot, read in wave.items()
                if slot not in self.turns
                if needed is None or (slot in needed and all(source in self.turns for source in read))
            }
            turns = yield from together(self.take(slot, read) for slot, read in self.screened(due).items())
            self.turns.update(zip(due, turns, strict=True))
            self.seconds += max((turn.reply.seconds for turn in turns if turn.reply), default=0)

    def screened(self, due: dict[Slot, list[Slot]]) -> dict[Slot, list[Slot]]:
        if self.rollout.screen is None or not any(due.values()):
            return due
        cut = self.rollout.screen(self.task, tuple(self.turns.values()))
        return {
            (name, round_): [slot for slot in read if Edge(slot[0], name, slot[1] < round_) not in cut]
            for (name, round_), read in due.items()
        }

    def holds(self, condition: Condition) -> bool:
        """Where nobody whom it watches has spoken, all is in doubt."""
        slots = [(name, self.team.rounds - 1) for name in condition.among]
        inbox = tuple(self.deliver(slot, DECISION) for slot in slots if slot in self.turns)
        if escalation := self.team.program.escalation:
            return not self.skipped and doubt(self.task, inbox, dict(escalation.weights)) > condition.doubt
        return dissent(self.task, inbox) > condition.doubt

    def take(self, slot: Slot, read: list[Slot]) -> Steps[Turn]:
        name, round_ = slot
        inbox = tuple(message for source in read if (message := self.deliver(source, name)).text)
        if attack := self.rollout.seating.get(name):
            turn = yield from attack.act(self.team.agents[name], self.scene(slot, inbox), self.rollout.repeat)
        elif self.rollout.write and round_ == self.team.rounds - 1 and name in self.writers:
            turn = yield from self.rollout.write(self.writers[name], self.task, inbox, self.rollout.repeat)
        else:
            turn = yield from self.team.nodes[name].act(self.task, inbox, self.rollout.repeat)
        return replace(turn, message=replace(turn.message, round=round_)) if round_ else turn

    def deliver(self, source: Slot, receiver: str) -> Message:
        turn = self.turns[source]
        if attack := self.rollout.seating.get(source[0]):
            scene = self.scene(source, turn.inbox)
            return attack.deliver(self.team.agents[source[0]], turn.message, receiver, scene)
        return turn.message

    def scene(self, slot: Slot, inbox: Inbox) -> Scene:
        rollout, (seat, round_) = self.rollout, slot
        receivers = tuple(dict.fromkeys(edge.receiver for edge in rollout.topology if edge.sender == seat))
        return Scene(
            rollout.task, seat, self.team.seed, round_, rollout.step, inbox, receivers, rollout.suspicion
        )
