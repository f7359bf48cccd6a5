"""How many calls an evaluation or a trial will make, worked out without making any.

Two turns are one call if the same agent reads the same turns. The real count is usually lower, since
different turns often say the same thing.
"""

from collections import Counter
from collections.abc import Hashable, Sequence
from dataclasses import replace
from itertools import product

from agentgraph.evaluation import baselines
from agentgraph.evaluation.bench import Bench, Entry
from agentgraph.evaluation.contender import Contender
from agentgraph.evaluation.settings import Sweep
from agentgraph.evaluation.trial import seat_plan
from agentgraph.tasks.task import Task
from agentgraph.team.agent import Agent
from agentgraph.team.attack import Attack, Seating
from agentgraph.team.executor import Slot, reads
from agentgraph.team.lab import Lab
from agentgraph.team.scoring import ModelScorer

SAMPLE = 7  # tasks whose calls stand for all


def evaluation_calls(lab: Lab, tasks: Sequence[Task], entry: Entry) -> Counter[str]:
    """Calls by model. With no graph yet, the team counts as a complete graph that shares no call."""
    count = _Count(lab, tasks, entry)
    for contender in count.contenders:
        count.add(contender, {}, apart=contender is count.own and entry.topologies is None)
    return count.total()


def trial_calls(
    lab: Lab, tasks: Sequence[Task], entry: Entry, attacks: Sequence[Attack], sweep: Sweep
) -> Counter[str]:
    count = _Count(lab, tasks, entry)
    for contender in count.contenders:
        count.add(contender, {})
    for seats in (seats for placements in seat_plan(lab, sweep).values() for seats in placements):
        count.add(baselines.oracle(count.own, [{*seats, *lab.placements[0]}] * len(count.bench.tasks)), {})
        for contender, attack, seed in product(count.contenders, attacks, range(sweep.seeds)):
            count.add(contender, dict.fromkeys(seats, attack), seed)
    return count.total()


class _Count:
    def __init__(self, lab: Lab, tasks: Sequence[Task], entry: Entry) -> None:
        team, names = lab.team, baselines.wanted(Bench(lab, tasks, ""), entry)
        own, stride = entry.contender(team, len(tasks)), -(-len(tasks) // SAMPLE)
        self.own = replace(own, topologies=own.topologies[::stride])
        self.bench = Bench(lab, tasks[::stride], "")
        self.scale = len(tasks) / len(self.bench.tasks)
        self.turns: dict[Hashable, int] = {}
        self.calls: dict[Hashable, str] = {}
        self.contenders = [self.own]
        self.contenders += [baselines.shaped(n, entry, self.own) for n in names if n not in baselines.PICKED]
        if baselines.PICKED.intersection(names):
            self.contenders.append(baselines.shaped("plain-vote", entry, self.own))  # every agent alone
        if "self-consistency" in names:
            skill = baselines.known_skill(team, entry.solo) or [dict.fromkeys(baselines.solvers(team), 1.0)]
            best = baselines.pick(team, skill, len(self.bench.tasks))["best-agent"]
            graph = max(self.own.graphs.values(), key=len)
            samples = (len(graph.nodes) + len(graph) // 2) * team.rounds  # a message is about half a call
            repeats = tuple(range(min(max(samples, 1), baselines.MOST_SAMPLES)))
            self.contenders.append(replace(best, repeats=repeats))

    def add(self, contender: Contender, faults: Seating, seed: int = 0, apart: bool = False) -> None:
        team = contender.team
        for index, repeat in product(range(len(self.bench.tasks)), contender.repeats):
            rollout = self.bench.rollout(contender, index, faults)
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
        if isinstance(judge := self.bench.lab.grader.scorer, ModelScorer):
            calls[judge.model] += len(self.calls)
        return Counter({model: round(count * self.scale) for model, count in calls.items()})
