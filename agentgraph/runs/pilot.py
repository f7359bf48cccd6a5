"""Refuses a prediction that would pass its limit, on the evidence of a few tasks rather than on a guess."""

from collections.abc import Iterable
from itertools import islice

from agentgraph.errors import LimitReached
from agentgraph.llm.caller import Caller
from agentgraph.llm.ledger import Spend
from agentgraph.runs.estimate import CostEstimate
from agentgraph.runs.predict import answer, sure_graphs
from agentgraph.runs.setup import Setup
from agentgraph.tasks.task import Task

PILOT = 3  # tasks


async def refuse_excess(
    setup: Setup, tasks: Iterable[Task], total: int, estimate: CostEstimate, caller: Caller
) -> None:
    """Calls can be counted beforehand, but the length of replies cannot. The pilot's calls are reused.

    Only members who are always called count, since a few tasks say little of how often the others will be.
    """
    stored, sure = len(caller.store), estimate.sure
    over = estimate.limit and sure.over(estimate.limit)
    if over in (None, "calls") or not all(model.reuse for model in setup.models.values()):
        estimate.refuse_excess(stored)
        return
    pilot = [transcript async for transcript in answer(setup, islice(tasks, PILOT), caller)]
    times = total / len(pilot) * max(1 - stored / sure.calls, 0)
    live = [graph.live(setup.team.rounds) for graph in sure_graphs(setup, [told.task for told in pilot])]
    turns = [
        turn
        for transcript, slots in zip(pilot, live, strict=True)
        for turn in transcript.turns
        if (turn.message.sender, turn.message.round) in slots or turn is transcript.turns[-1]
    ]
    usd = sum(turn.reply.usd or 0 for turn in turns if turn.reply)
    due = Spend(tokens=round(times * sum(turn.tokens for turn in turns)), usd=times * usd)
    if unit := due.over(caller.limit.caps):
        raise LimitReached(
            f"To go by the first {len(pilot)} of its tasks, this would take about {getattr(due, unit):,g} "
            f"{unit}, over limit.{unit} = {getattr(caller.limit.caps, unit):,}, so no more was spent. "
            f"Raise it with --set limit.{unit}=N, or give fewer tasks."
        )
