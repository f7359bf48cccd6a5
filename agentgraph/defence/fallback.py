"""The best way left to answer, once some members are out."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from statistics import fmean

from agentgraph.defence.records import Record, accuracies
from agentgraph.graph.program import Program
from agentgraph.graph.space import GraphSpace
from agentgraph.graph.topology import DECISION, Edge, Topology
from agentgraph.tasks.kinds import kind_of
from agentgraph.team.team import Team
from agentgraph.team.vote import Delegate, Plurality

ACCURATE = 0.75  # of the best member's accuracy, which a voter must not clearly lack
MOST_VOTERS = 7


@dataclass(frozen=True)
class Fallback:
    """`frontier` holds training's other programs, each with a lower bound on its accuracy.

    They are within the user's caps, and `usd` is the cap on a task's mean dollars.
    """

    space: GraphSpace
    normal: Sequence[Record] = ()
    frontier: Sequence[tuple[Program, float]] = field(default_factory=tuple)
    usd: float | None = None

    def without(self, team: Team, graph: Topology, gone: frozenset[str]) -> tuple[Team, Topology]:
        """A conversation closes over the gap. A vote is taken afresh among the accurate, benched or not."""
        plain = team.running(team.program.along(Topology()))
        closed = self.closed(graph, gone).pruned(team.rounds)
        answering = any(team.nodes[name].answers for name in closed.nodes & team.agents.keys())
        if answering and any(edge.receiver != DECISION for edge in closed):
            return plain, closed
        if not (voters := self._voters(team, gone, graph.nodes)):
            return plain, closed
        bar = self._accuracy(voters)
        for program, low in sorted(self.frontier, key=lambda point: -point[1]):
            called = program.topology.pruned(team.rounds).nodes
            # What is normal is known only of the models and roles that are seated now.
            reseated = {choice.member for choice in set(program.choices) ^ set(team.program.choices)}
            if low > bar and called.isdisjoint(gone | reseated) and DECISION not in reseated:
                return team.running(replace(program, choices=team.program.choices)), program.topology
        if isinstance(team.decision, Delegate) or DECISION in team.learners:  # both were set on the old team
            plain = replace(plain, decision=Plurality(seed=team.seed))
        return plain, Topology(frozenset(Edge(name, DECISION) for name in voters))

    def closed(self, graph: Topology, gone: frozenset[str]) -> Topology:
        """Whoever read one of these members reads what that member read, where the team allows it."""
        for name in sorted(gone):
            readers = [edge for edge in graph if edge.sender == name and not edge.temporal]
            bridges = {Edge(sender, edge.receiver) for sender in graph.senders(name) for edge in readers}
            graph = Topology(graph.without(name).edges | (bridges - self.space.forbidden))
        return graph

    def _voters(self, team: Team, gone: frozenset[str], seated: frozenset[str]) -> list[str]:
        barred = set() if isinstance(team.decision, Delegate) else self.space.forbidden
        able = [n for n, agent in team.agents.items() if agent.answers and Edge(n, DECISION) not in barred]
        skill = accuracies(self.normal, (name for name in able if name not in gone))
        ranked = sorted(skill, key=lambda name: -skill[name][0])
        good = [name for name in ranked if sum(skill[name]) >= ACCURATE * skill[ranked[0]][0]]
        return self._affordable(good)[: max(MOST_VOTERS, len(seated))]

    def _affordable(self, names: list[str]) -> list[str]:
        """Each in turn that still fits the cap, or the cheapest if none does."""
        if self.usd is None:
            return names
        usd = {n: fmean([record.usd[n] for record in self.normal if n in record.usd] or [0]) for n in names}
        chosen: list[str] = []
        for name in names:
            if sum(usd[one] for one in (*chosen, name)) <= self.usd:
                chosen.append(name)
        return chosen or sorted(names, key=usd.__getitem__)[:1]

    def _accuracy(self, voters: Sequence[str]) -> float:
        """Of their vote on training's tasks. With none to go by, no other program is preferred."""
        scores = []
        for record in self.normal:
            heard = [name for name in voters if name in record.scores and record.alone[name].answer]
            answers = kind_of(record.task).unify(record.task, [record.alone[name].answer for name in heard])
            if 2 * len(heard) > len(voters):
                scores.append(record.scores[heard[answers.index(Counter(answers).most_common(1)[0][0])]])
        return fmean(scores) if scores else 1.0
