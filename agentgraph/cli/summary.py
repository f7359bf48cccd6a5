"""What the commands that call models say before and after."""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path

import typer

from agentgraph.cli.console import say, show, show_json
from agentgraph.evaluation.money import dollars
from agentgraph.files import writing
from agentgraph.llm.ledger import Tally
from agentgraph.runs.estimate import Cost, CostEstimate
from agentgraph.tasks.text import plural


def preview(estimate: CostEstimate, dry_run: bool, as_json: bool, sampled: bool = False) -> None:
    """Prints the estimate. A dry run ends here. `sampled` work fits itself to the limit."""
    if dry_run and as_json:
        show_json(estimate)
    else:
        write = show if dry_run else say
        write(f"Estimate: {_cost(estimate.total)}. Stored calls are free.")
        for phase, cost in estimate.phases.items() if len(estimate.phases) > 1 else ():
            write(f"  {phase}: {_cost(cost)}")
        for note in estimate.notes:
            write(note)
    if unit := estimate.exceeds:
        cap = f"limit.{unit} = {getattr(estimate.limit, unit):,}"
        plan = (
            "If it does not fit, a sample of the tasks is used"
            if sampled
            else "It will not finish if it needs that much"
        )
        say(f"That is over {cap}. {plan}. Raise it with --set limit.{unit}=N.", "yellow")
    if dry_run:
        raise typer.Exit


@contextmanager
def store_beside(out: Path | None, store: Path | None) -> Iterator[Path | None]:
    """`--store`, or else a file beside `--out` that lasts until the work is finished, or else memory."""
    if store or out is None or (out.exists() and not out.is_file()):
        yield store
        return
    yield (unfinished := Path(f"{out.resolve()}.unfinished.sqlite"))
    with writing(unfinished):
        unfinished.unlink(missing_ok=True)


def spending(tallies: Iterable[Tally]) -> str:
    total = sum(tallies, Tally())
    parts = [
        plural(total.paid, "call"),
        f"{total.tokens:,} tokens",
        *([dollars(total.usd)] if total.usd else []),
    ]
    asides = {
        "answered from the store": total.reused,
        "refused or failed": total.unanswered,
        "attempts failed": total.failed,
        "replies cut off at max_tokens": total.cut_off,
        "of unknown cost": total.unpriced * bool(total.usd),
        "without a token count": total.unknown_usage,
    }
    aside = ", ".join(f"{count:,} {what}" for what, count in asides.items() if count)
    return ", ".join(parts) + (f" ({aside})" if aside else "")


def _cost(cost: Cost) -> str:
    price = "" if cost.usd is None else f", {dollars(cost.usd)}"
    return f"up to {plural(cost.calls, 'call')}, about {cost.tokens:,} tokens{price}"
