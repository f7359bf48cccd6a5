"""Sweeps attacks, numbers of faulty agents, their seats and seeds over a team and its baselines."""

from asyncio import Future, ensure_future
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from itertools import product
from math import comb

from agentgraph.defence.guard import Guard
from agentgraph.errors import InputError
from agentgraph.evaluation import harm
from agentgraph.evaluation.baselines import field, oracle, preparation, wanted
from agentgraph.evaluation.candidate import Candidate
from agentgraph.evaluation.harness import Entry, Harness
from agentgraph.evaluation.results import Trial, TrialRow
from agentgraph.evaluation.scorecard import Scorecard, summary
from agentgraph.evaluation.settings import ORACLE, TEAM, UNDEFENDED, Sweep
from agentgraph.evaluation.verdicts import cautions, misfires, resilience
from agentgraph.events import Callback, ignore
from agentgraph.llm.gather import all_of
from agentgraph.tasks.task import Task
from agentgraph.tasks.text import plural
from agentgraph.team.attack import Attack
from agentgraph.team.evaluator import Evaluator
from agentgraph.team.team import Team
from agentgraph.team.threat import Seats, choose_seats

Defences = Mapping[str, Callable[[Team], Guard]]
"""By the name of the row that each defends. The team's own is under `team`."""


def seat_plan(evaluator: Evaluator, sweep: Sweep) -> dict[int, list[Seats]]:
    """The seats to try for each number of faults. Those that the threat holds are faulty already."""
    free = _free_seats(evaluator)
    if max(sweep.faulty) > len(free):
        raise InputError(
            f"The team has {plural(len(free), 'agent')} that could turn faulty, "
            f"so --faulty cannot be {max(sweep.faulty)}."
        )
    return {
        k: choose_seats(free, k, sweep.placements, evaluator.team.seed) for k in sorted(set(sweep.faulty))
    }


def _free_seats(evaluator: Evaluator) -> list[str]:
    return [
        name for name in evaluator.team.agents if not any(name in seating for seating in evaluator.placements)
    ]


async def trial(
    evaluator: Evaluator,
    tasks: Sequence[Task],
    entry: Entry,
    attacks: Sequence[Attack],
    sweep: Sweep,
    on_event: Callback = ignore,
    defences: Defences | None = None,
) -> Trial:
    """The baselines are settled before any attack, as the team's own graph was."""
    if len({attack.name for attack in attacks}) < len(attacks):
        raise InputError("Two attacks have the same name. Rename one of their files.")
    plan = seat_plan(evaluator, sweep)
    after = min(sweep.after, len(tasks) - 1)  # a sample that only prices the work may be shorter
    harness = Harness(evaluator, tasks, "trial", on_event, feedback=sweep.feedback, after=after)
    bare = entry.candidate(evaluator.team, len(tasks))
    own, *variants = _defended(bare, defences or {})
    grid = _Grid(harness, own, variants[-1] if own.guard else own)
    cells = (
        sum(map(len, plan.values()))
        * sweep.seeds
        * (len(wanted(harness, entry)) + len(variants) + 2)
        * len(attacks)
    )
    harness.expect(1 + preparation(harness, entry) + 2 * cells)  # each cell is looked up with its clean twin
    candidates = [own, *variants, *await field(harness, entry, bare, await grid.cell(grid.bare))]
    rows: list[TrialRow] = []
    for attack in attacks:
        found = await all_of(
            grid.row(candidate, attack, seats, sweep.seeds)
            for seats in plan.values()
            for candidate in (*candidates, None)
        )
        rows += harm.compare(found)
        grid.forget(attack)
    weaknesses = harm.weaknesses(rows)
    return Trial(
        verdict=resilience(rows, weaknesses),
        tasks=len(tasks),
        rows=rows,
        weaknesses=weaknesses,
        traces=[grid.tracer.trace(attack.name) for attack in attacks if attack.name in grid.tracer.found],
        separate_calls=round(sum(r.calls * len(tasks) * len(r.placements) * sweep.seeds for r in rows)),
        notes=_notes(evaluator, plan, rows, sweep),
    )


def _defended(bare: Candidate, defences: Defences) -> list[Candidate]:
    """The team as it is, under each other defence, and last with none if it has one of its own."""
    guarded = {name: replace(bare, name=name, guard=guard) for name, guard in defences.items()}
    if own := guarded.pop(TEAM, None):
        return [own, *guarded.values(), replace(bare, name=UNDEFENDED)]
    return [bare, *guarded.values()]


class _Grid:
    """Runs each distinct cell once. A fault in a seat that a graph never hears makes no new cell."""

    def __init__(self, harness: Harness, own: Candidate, bare: Candidate) -> None:
        self.harness, self.own, self.bare, self.tracer = harness, own, bare, harm.Tracer()
        self.standing = [
            harness.rollout(own, index, {}).seating.keys() for index in range(len(harness.tasks))
        ]
        self.held = frozenset(seat for seats in self.standing for seat in seats)
        self.cells: dict[tuple[str | None, int, Seats, int], Future[Scorecard]] = {}
        self.oracles: dict[Seats, Candidate] = {}

    async def cell(
        self, candidate: Candidate, attack: Attack | None = None, seats: Seats = (), seed: int = 0
    ) -> Scorecard:
        faults = {seat: attack for seat in seats if attack and seat in candidate.speakers}
        name = attack.name if attack and faults else None
        seed = seed if faults or candidate.guard or self.held & candidate.speakers else 0
        if (key := (name, id(candidate), tuple(faults), seed)) in self.cells:
            self.harness.skip()
        else:
            watch = self.tracer.watcher(name, tuple(faults)) if candidate is self.own and not seed else None
            self.cells[key] = ensure_future(self.harness.run(candidate, faults, seed, watch, members=True))
        return await self.cells[key]

    def forget(self, attack: Attack) -> None:
        self.cells = {key: cell for key, cell in self.cells.items() if key[0] != attack.name}

    def oracle(self, seats: Seats) -> Candidate:
        if seats not in self.oracles:
            self.oracles[seats] = oracle(self.bare, [{*held, *seats} for held in self.standing])
        return self.oracles[seats]

    async def row(
        self, candidate: Candidate | None, attack: Attack, placements: list[Seats], seeds: int
    ) -> harm.Measured:
        """A candidate of None is the oracle, whose graph depends on the seats."""
        cells = list(product(placements, range(seeds)))
        usual = candidate or self.oracle(())
        clean = await all_of(self.cell(usual, seed=seed) for _, seed in cells)
        runs = await all_of(
            self.cell(candidate or self.oracle(seats), attack, seats, seed) for seats, seed in cells
        )
        found = harm.measure(usual, attack, [seats for seats, _ in cells], runs, clean)
        if usual.guard:
            self.harness.total = (self.harness.total or 0) + len(cells) * len(self.harness.tasks)
            bare = await all_of(self.cell(self.bare, attack, seats, seed) for seats, seed in cells)
            found.row.detection = harm.detection(
                found.row, summary(self.bare, bare), runs, self.harness.after
            )
        return found


def _notes(
    evaluator: Evaluator, plan: dict[int, list[Seats]], rows: Sequence[TrialRow], sweep: Sweep
) -> list[str]:
    own, free = [row for row in rows if row.topology == TEAM], _free_seats(evaluator)
    rivals = [row for row in rows if row.topology not in (TEAM, ORACLE)]
    notes = misfires(rows) + cautions(evaluator.team, own, rivals, sweep.feedback)
    if sweep.after:
        notes.append(f"Attacks began after {sweep.after:,} tasks. Only the last {own[0].n:,} are scored.")
    if held := [name for name in evaluator.team.agents if name not in free]:
        notes.append(f"threat.seats keeps {', '.join(held)} faulty throughout. These faults come on top.")
    for count, tried in plan.items():
        if len(tried) < (possible := comb(len(free), count)):
            notes.append(
                f"For {plural(count, 'fault')}, {len(tried)} of {possible:,} placements were tried, "
                "so a worse one may exist."
            )
    return notes
