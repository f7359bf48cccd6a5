"""How many calls an evaluation or a trial will make, worked out without making any.

Two turns are one call if the same agent reads the same turns. The real count is usually lower, since
different turns often say the same thing.
"""

from collections import Counter
from collections.abc import Hashable, Sequence
from dataclasses import replace
from itertools import product

from agentgraph.evaluation import baselines
from agentgraph.evaluation.candidate import Candidate
from agentgraph.evaluation.harness import Entry, Harness
from agentgraph.evaluation.settings import Sweep
from agentgraph.evaluation.trial import seat_plan
from agentgraph.tasks.task import Task
from agentgraph.team.agent import Agent
from agentgraph.team.attack import Attack, Seating
from agentgraph.team.evaluator import Evaluator
from agentgraph.team.executor import Slot, reads
from agentgraph.team.scoring import ModelScorer

SAMPLE = 7  # tasks whose calls stand for all


def evaluation_calls(evaluator: Evaluator, tasks: Sequence[Task], entry: Entry) -> Counter[str]:
    """Calls by model. With no graph yet, the team counts as a complete graph that shares no call."""
    count = _Count(evaluator, tasks, entry)
    for candidate in count.candidates:
        count.add(candidate, {}, apart=candidate is count.own and entry.topologies is None)
    return count.total()


def trial_calls(
    evaluator: Evaluator, tasks: Sequence[Task], entry: Entry, attacks: Sequence[Attack], sweep: Sweep
) -> Counter[str]:
    count = _Count(evaluator, tasks, entry)
    for candidate in count.candidates:
        count.add(candidate, {})
    for seats in (seats for placements in seat_plan(evaluator, sweep).values() for seats in placements):
        count.add(
            baselines.oracle(count.own, [{*seats, *evaluator.placements[0]}] * len(count.harness.tasks)), {}
        )
        for candidate, attack, seed in product(count.candidates, attacks, range(sweep.seeds)):
            count.add(candidate, dict.fromkeys(seats, attack), seed)
    return count.total()


class _Count:
    def __init__(self, evaluator: Evaluator, tasks: Sequence[Task], entry: Entry) -> None:
        team, names = evaluator.team, baselines.wanted(Harness(evaluator, tasks, ""), entry)
        own, stride = entry.candidate(team, len(tasks)), -(-len(tasks) // SAMPLE)
        self.own = replace(own, topologies=own.topologies[::stride])
        self.harness = Harness(evaluator, tasks[::stride], "")
        self.scale = len(tasks) / len(self.harness.tasks)
        self.turns: dict[Hashable, int] = {}
        self.calls: dict[Hashable, str] = {}
        self.candidates = [self.own]
        self.candidates += [baselines.shaped(n, entry, self.own) for n in names if n not in baselines.PICKED]
        if baselines.PICKED.intersection(names):
            self.candidates.append(baselines.shaped("plain-vote", entry, self.own))  # every agent alone
        if "self-consistency" in names:
            skill = baselines.known_skill(team, entry.solo) or [dict.fromkeys(baselines.solvers(team), 1.0)]
            best = baselines.pick(team, skill, len(self.harness.tasks))["best-agent"]
            graph = max(self.own.graphs.values(), key=len)
            samples = (len(graph.nodes) + len(graph) // 2) * team.rounds  # a message is about half a call
            repeats = tuple(range(min(max(samples, 1), baselines.MOST_SAMPLES)))
            self.candidates.append(replace(best, repeats=repeats))

    def add(self, candidate: Candidate, faults: Seating, seed: int = 0, apart: bool = False) -> None:
        team = candidate.team
        for index, repeat in product(range(len(self.harness.tasks)), candidate.repeats):
            rollout = self.harness.rollout(candidate, index, faults)
            said: dict[Slot, int] = {}
            for slot, read in reads(rollout.topology, team.rounds).items():
                node, attack = team.nodes[slot[0]], rollout.seating.get(slot[0])
                fault = attack and (attack.name, seed)
                prompted = attack and (attack.role or attack.inbox) and fault
                call = (index, repeat, node.name, prompted, apart, *map(said.get, read))
                said[slot] = self.turns.setdefault((call, fault, slot), len(self.turns))
                if isinstance(node, Agent):
                    self.calls[call] = node.model

    def total(self) -> Counter[str]:
        calls = Counter(self.calls.values())
        if isinstance(judge := self.harness.evaluator.grader.scorer, ModelScorer):
            calls[judge.model] += len(self.calls)
        return Counter({model: round(count * self.scale) for model, count in calls.items()})
