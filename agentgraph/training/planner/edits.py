"""Improves a graph by paired real rollouts of small edits, which share their upstream calls.

This needs no model of the agents, so it serves pipelines, free text and probabilities.
"""

from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import product
from statistics import fmean

from agentgraph.graph.topology import DECISION, Edge, Topology
from agentgraph.tasks.task import Task
from agentgraph.team.evaluator import Evaluator, Outcome
from agentgraph.team.executor import Slot, reads
from agentgraph.team.vote import Plurality
from agentgraph.training.findings import CurvePoint
from agentgraph.training.planner.contrast import Contrast, Stratum
from agentgraph.training.planner.learners import fit_on
from agentgraph.training.planner.moves import funnel, moves
from agentgraph.training.problem import Problem

FIRST_TASKS, MORE_TASKS, FITTING_TASKS = 16, 8, 24
FEW = 6  # tasks
GAINS, SAVINGS = 4, 1  # edits of each sort in a batch
PROOF = 2.5  # standard errors that a gain must clear, since many edits are looked at many times
LAST_PROOF = 1.65  # and when no calls are left to do better
WORTHWHILE = 0.015  # a gain or loss smaller than this is not worth more calls
TOLERABLE = 0.05  # the loss that a saving must rule out then


class Editor:
    def __init__(self, problem: Problem, tasks: Sequence[Task], start: Topology | None) -> None:
        self.problem, self.space, self.team = problem, problem.space, problem.evaluator.team
        # Learners are fitted on tasks that no edit is scored on.
        spare = min(FITTING_TASKS, len(tasks) // 3) if self.team.learners else 0
        self.fitting, self.tasks = tasks[:spare], tasks[spare:]
        panel = all(member.answers for member in self.team.members) and isinstance(
            self.team.decision, Plurality
        )
        # The draft keeps edges that carry nothing at present, since an edit may bring them to life.
        self.draft = start or self.space.shape("none" if panel else "complete")
        self.scores: defaultdict[Topology, dict[int, float]] = defaultdict(dict)
        self.tokens: defaultdict[Topology, list[int]] = defaultdict(list)
        self.curve: list[CurvePoint] = []
        self.settled = False
        self._failures: Counter[frozenset[Edge]] = Counter()  # tasks on which each change did not help before
        self._labs: dict[Topology, Evaluator] = {}

    @property
    def base(self) -> Topology:
        return self.space.trim(self.draft)

    async def run(self) -> None:
        visited = {self.base}
        while True:
            await self._extend(FIRST_TASKS - len(self.scores[self.base]))
            if not self.scores[self.base]:
                return
            drafts = {graph: draft for graph, draft in self._edits() if graph not in visited}
            winner = await self._race(drafts)
            self.curve.append(self.problem.checkpoint(self.base, fmean(self.scores[self.base].values())))
            if winner is None:
                return
            for graph, contrast in self.contrasts(list(drafts)).items():
                self._failures[drafts[graph].edges ^ self.draft.edges] += sum(
                    gap <= 0 for gap in contrast.bad.tried
                )
            self.draft = drafts[winner]
            visited.add(winner)

    def contrasts(self, graphs: Sequence[Topology]) -> dict[Topology, Contrast]:
        base = self.scores[self.base]
        gaps = [
            abs(score - base[task]) for g in graphs for task, score in self.scores[g].items() if task in base
        ]
        # Graded scores may move little. Until that is seen, assume that an edit could move one all the way.
        swing = min(1, 1.5 * max(gaps, default=0)) or 1
        return {
            g: Contrast.of(self.scores[g], base, swing if len(self.scores[g]) >= FEW else 1) for g in graphs
        }

    async def _race(self, drafts: dict[Topology, Topology]) -> Topology | None:
        """The first edit shown to be better, or as good and cheaper."""
        base, thrifty = self.base, self.problem.settings.cost_weight > 0
        graphs = list(drafts)
        cheaper = sorted((g for g in graphs if thrifty and self._size(g) < self._size(base)), key=self._size)
        doubt = {graph: self._doubt(graph, draft.edges ^ self.draft.edges) for graph, draft in drafts.items()}
        while True:
            found = self.contrasts(graphs)
            best = max(graphs, key=lambda graph: found[graph].proof, default=base)
            if best in found and found[best].proof > PROOF:
                return best
            if harmless := [graph for graph in cheaper if _rules_out(found[graph], WORTHWHILE)]:
                return harmless[0]
            promise = {
                g: c.hope * (1 + max(0, c.proof)) / doubt[g] for g, c in found.items() if c.hope > WORTHWHILE
            }
            bar = max(promise.values(), default=0) / 2
            hopeful = sorted((g for g in promise if promise[g] >= bar), key=promise.__getitem__, reverse=True)
            thrift = [graph for graph in cheaper if _might_match(found[graph])]
            trials = [
                (graph, _for_gain(found[graph]), found[graph].tried) for graph in _distinct(hopeful, base)
            ]
            checks = [
                (graph, _for_loss(found[graph]), found[graph].tried) for graph in _distinct(thrift, base)
            ]
            if not await self._step(trials, checks):
                self.settled = not trials and not checks
                if best in found and found[best].proof > LAST_PROOF:
                    return best
                return next((graph for graph in cheaper if _rules_out(found[graph], TOLERABLE)), None)

    async def _step(self, *queues: list[tuple[Topology, Stratum, int]]) -> bool:
        """Tries the head of each queue on a few more tasks. False if nothing was learned."""
        heads = list(zip(queues, (GAINS, SAVINGS), strict=True))
        starved = any(not stratum.untried for queue, size in heads for _, stratum, _ in queue[:size])
        grew = starved and await self._extend(MORE_TASKS)
        ready = [[entry for entry in queue if entry[1].untried][:size] for queue, size in heads]
        games = [
            (graph, task)
            for graph, stratum, tried in (*ready[0], *ready[1])
            for task in stratum.untried[: 3 + tried // 4]
        ]
        return await self._play(list(dict.fromkeys(games))) or grew

    async def _extend(self, count: int) -> bool:
        """Runs the base on more tasks. They are taken in order, or its strata would be biased."""
        base = self.base
        fresh = sorted(set(range(len(self.tasks))) - self.scores[base].keys())
        return await self._play([(base, task) for task in fresh[: max(count, 0)]])

    async def _play(self, games: list[tuple[Topology, int]]) -> bool:
        by_team: defaultdict[Evaluator, list[tuple[Topology, int]]] = defaultdict(list)
        for graph, task in games:
            by_team[await self._evaluator(graph)].append((graph, task))
        learned = False
        for evaluator, batch in by_team.items():
            outcomes = await evaluator.run(
                [evaluator.rollout(graph, self.tasks[task]) for graph, task in batch], "train"
            )
            for (graph, task), outcome in zip(batch, outcomes, strict=True):
                if outcome:
                    self._note(graph, task, outcome)
                    learned = True
        return learned

    def _note(self, graph: Topology, task: int, outcome: Outcome) -> None:
        self.tokens[graph].append(outcome.transcript.tokens)
        self.scores[graph][task] = outcome.score

    async def _evaluator(self, graph: Topology) -> Evaluator:
        evaluator = self.problem.evaluator
        if self.fitting and graph not in self._labs:
            self._labs[graph] = replace(evaluator, team=await fit_on(evaluator, graph, self.fitting))
        return self._labs.get(graph, evaluator)

    def _edits(self) -> Iterator[tuple[Topology, Topology]]:
        """Each edit as it would run, and as a draft."""
        draft, space = self.draft, self.space
        live = {node for node, _ in draft.live(space.rounds)}
        drafts = [draft.toggled(*move) for move in moves(space, draft)]
        for node in sorted(live):  # a bypass
            readers = [edge.receiver for edge in draft if edge.sender == node and not edge.temporal]
            links = [Edge(*pair) for pair in product(draft.senders(node), readers)]
            drafts.append(space.conform([*draft.without(node), *links]))
        for node, reader in product(space.nodes, [*sorted(live), DECISION]):  # a further step
            if node not in live and draft.senders(reader):
                feeds = [Edge(sender, node) for sender in draft.senders(reader)]
                drafts.append(space.conform([*draft, Edge(node, reader), *feeds]))
        drafts += [
            funnel(self.team, space, [name]) for name, agent in self.team.agents.items() if agent.answers
        ]
        for edit in reversed(drafts):  # so that the plainest draft of a graph is the one that stays
            if edit.senders(DECISION) and space.allows(edit):
                yield space.trim(edit), edit

    def _size(self, graph: Topology) -> tuple[int, int]:
        return len(graph.live(self.space.rounds)), len(graph)

    def _doubt(self, graph: Topology, change: frozenset[Edge]) -> float:
        """What divides an edit's hope: its calls a task, its size, and its record on earlier bases."""
        before, fresh = reads(self.base, self.space.rounds), set[Slot]()
        for slot, read in reads(graph, self.space.rounds).items():
            if before.get(slot) != read or fresh.intersection(read):
                fresh.add(slot)
        adds = bool(graph.edges - self.base.edges)
        return (len(fresh) * len(change)) ** 0.5 * (1 + self._failures[change] / 3) * (1 if adds else 1.5)


def _distinct(graphs: list[Topology], base: Topology) -> Iterator[Topology]:
    """Leaves out an edit while one ahead of it adds the same edge, or only removes and shares one."""
    taken: set[Edge] = set()
    for graph in graphs:
        if taken.isdisjoint(point := graph.edges - base.edges or base.edges - graph.edges):
            taken |= point
            yield graph


def _rules_out(contrast: Contrast, loss: float) -> bool:
    return (
        contrast.tried >= 2 * FEW
        and contrast.mean > -WORTHWHILE
        and contrast.mean - LAST_PROOF * contrast.error > -loss
    )


def _might_match(contrast: Contrast) -> bool:
    return contrast.mean + min(contrast.error, contrast.hope - contrast.mean) > -WORTHWHILE


def _for_gain(contrast: Contrast) -> Stratum:
    """Where the graph does well matters only once the edit has helped where it does badly."""
    return _for_loss(contrast) if sum(contrast.bad.tried) > 0 else contrast.bad


def _for_loss(contrast: Contrast) -> Stratum:
    """The stratum in which one more task would remove the most variance."""
    bad, good = contrast
    return good if contrast.risk**2 / (len(good.tried) + 3) >= bad.error**2 / (len(bad.tried) + 3) else bad
