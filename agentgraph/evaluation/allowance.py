"""Fits work that can be sampled to what may be spent."""

from asyncio import Lock
from collections.abc import Awaitable, Callable, Sequence
from dataclasses import replace
from math import inf

from agentgraph.errors import LimitReached
from agentgraph.events import Callback, Event
from agentgraph.llm.budget import Budget
from agentgraph.llm.caller import Caller
from agentgraph.llm.ledger import Spend
from agentgraph.llm.settings import Caps
from agentgraph.llm.steps import Runner, Steps, T
from agentgraph.seeds import rng
from agentgraph.team.team import Team

UNITS = ("calls", "tokens", "usd")
PILOT = 2  # tasks that show what a task costs, where only its calls can be foreseen
GROWTH = 8  # how many times larger a sample may be than the one whose cost it goes by
MARGIN = 0.85  # of the room left that one step aims to use, since a step that overruns is lost
WORTHWHILE = 0.04  # the least growth, as a share of the sample, that is worth another step


class Allowance:
    """A `Runner` that knows its room under the caller's limit, and under a budget if it is given one.

    The limit counts what is really paid. A budget counts stored calls too, so a rerun draws the same sample.
    """

    def __init__(self, caller: Caller, budget: Budget | None = None) -> None:
        self.caller, self.budget = caller, budget
        caller.tolerate_errors = True  # baselines and attacks give functions inboxes that are new to them
        self._turn = Lock()

    async def run_all(self, work: Sequence[Steps[T]], phase: str) -> Sequence[T | None]:
        if self.budget is None:
            return await self.caller.run_all(work, phase)
        async with self._turn:  # a budget admits one wave at a time
            return await self.budget.run_all(work, phase)

    def left(self) -> list[tuple[str, float]]:
        """The unit of each cap, and the room under it."""
        meters: list[tuple[Caps, Spend]] = [(self.caller.limit.caps, self.caller.limit.spent)]
        meters += [(self.budget.caps, self.budget.spent)] if self.budget else []
        return [
            (unit, cap - getattr(spent, unit))
            for caps, spent in meters
            for unit in UNITS
            if (cap := getattr(caps, unit)) is not None
        ]


def left(runner: Runner) -> list[tuple[str, float]]:
    return runner.left() if isinstance(runner, Allowance) else []


def safe_size(runner: Runner, tasks: int, calls: int) -> int:
    """How many of the tasks surely fit, where all of them take about this many calls."""
    sizes = [tasks * room / max(2 * calls, 1) if unit == "calls" else PILOT for unit, room in left(runner)]
    return max(int(min([tasks, *sizes])), 1)


async def fit(
    work: Callable[[int], Awaitable[T]], runner: Runner, tasks: int, calls: int, whole: bool = False
) -> T:
    """The result of `work(n)` for the most tasks that can be paid for. Raises `LimitReached` if none can.

    The sample grows in steps, each sized by what the last one cost. Earlier tasks' calls are stored, so a
    step pays only for its new tasks. With `whole`, only all the tasks will do, and it gives up early.
    """
    size, step, results = 0, safe_size(runner, tasks, calls), []
    while step:
        before = left(runner)
        try:
            results.append(await work(size + step))
        except LimitReached:
            if whole or not results:
                raise
            break
        size += step
        rooms = [(room, was - room) for (_, was), (_, room) in zip(before, left(runner), strict=True)]
        affordable = min((step * room / used for room, used in rooms if used > 0), default=inf)
        if whole and affordable < tasks - size:
            raise LimitReached("The remaining tasks would cost more than is left.")
        step = int(min(tasks - size, GROWTH * size, affordable * (1 if whole else MARGIN)))
        if size + step < tasks and step < WORTHWHILE * size:
            break
    return results[-1]


def sample(team: Team, tasks: int, size: int) -> Sequence[int]:
    """Positions of tasks. Each sample holds the smaller ones, and an online learner's stream stays whole."""
    if size == tasks or team.online_learners:
        return range(size)
    return rng("sample", team.seed).sample(range(tasks), tasks)[:size]


def as_part(on_event: Callback, share: float) -> Callback:
    """Shows a sample's progress against the whole of the work."""

    def scaled(event: Event) -> None:
        on_event(replace(event, total=event.total and event.total / share))

    return on_event if share == 1 else scaled


def sampled_note(size: int, tasks: int, cap: str) -> list[str]:
    note = f"To stay within {cap}, {size:,} of the {tasks:,} tasks were sampled. Raise it to score more."
    return [note] if size < tasks else []
