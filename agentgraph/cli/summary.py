"""What the commands that call models say before and after."""

import shutil
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from tempfile import mkdtemp

import typer
from rich.table import Table

from agentgraph.cli.console import say, show, show_json
from agentgraph.graph.topology import DECISION, Topology
from agentgraph.llm.ledger import Tally
from agentgraph.runs.estimate import Cost, CostEstimate
from agentgraph.tasks.text import plural


def preview(estimate: CostEstimate, dry_run: bool, as_json: bool) -> None:
    """Prints the estimate. A dry run ends here, with the estimate as its result."""
    if dry_run and as_json:
        show_json(estimate)
    else:
        write = show if dry_run else say
        unpriced = " Give each model a `price` to see the cost." if estimate.total.usd is None else ""
        write(f"Estimate: {_cost(estimate.total)}. Stored calls are free.{unpriced}")
        for phase, cost in estimate.phases.items() if len(estimate.phases) > 1 else ():
            write(f"  {phase}: {_cost(cost)}")
    if unit := estimate.exceeds:
        cap = getattr(estimate.limit, unit)
        say(
            f"That is over limit.{unit} = {cap:,}, where it would stop. Raise it with --set limit.{unit}=N.",
            "yellow",
        )
    if dry_run:
        raise typer.Exit


def store_beside(out: Path | None, store: Path | None) -> Path | None:
    """`--store`, or else a file beside `--out`, or else memory."""
    if store or out is None or (out.exists() and not out.is_file()):
        return store
    return Path(f"{out.resolve()}.calls.sqlite")


@contextmanager
def resumable(store: Path | None, may_halt: bool) -> Iterator[Path | None]:
    """Calls kept in memory would be lost at the limit, so a command that may reach it uses a file."""
    if store or not may_halt:
        yield store
        return
    file = Path(mkdtemp(prefix="agentgraph-")) / "calls.sqlite"
    try:
        yield file
    except BaseException:
        say(f"The calls so far are kept. To go on from them, add --store {file}")
        raise
    shutil.rmtree(file.parent)


def spending(tallies: Iterable[Tally]) -> str:
    total = sum(tallies, Tally())
    parts = [
        plural(total.paid, "call"),
        f"{total.tokens:,} tokens",
        *([_usd(total.usd)] if total.usd else []),
    ]
    asides = {
        "answered from the store": total.reused,
        "attempts failed": total.failed,
        "replies cut off at max_tokens": total.cut_off,
        "without a token count": total.unknown_usage,
    }
    aside = ", ".join(f"{count:,} {what}" for what, count in asides.items() if count)
    return ", ".join(parts) + (f" ({aside})" if aside else "")


def graph_table(names: Iterable[str], before: Topology, after: Topology, rounds: int) -> Table:
    """Whom each node hears, before training and after."""
    table = Table("Node", "Heard before", "Hears now", box=None, pad_edge=False, header_style="bold")
    for name in (*names, DECISION):
        table.add_row(name, _hears(name, before, rounds), _hears(name, after, rounds))
    return table


def _hears(name: str, topology: Topology, rounds: int) -> str:
    if name != DECISION and all(node != name for node, _ in topology.live(rounds)):
        return "(not called)"
    now, earlier = (", ".join(topology.senders(name, temporal)) for temporal in (False, True))
    return "; ".join(filter(None, [now, earlier and f"last round's {earlier}"])) or "only the task"


def _cost(cost: Cost) -> str:
    price = "" if cost.usd is None else f", {_usd(cost.usd)}"
    return f"up to {plural(cost.calls, 'call')}, about {cost.tokens:,} tokens{price}"


def _usd(usd: float) -> str:
    return f"${usd:,.2f}" if usd >= 0.1 or not usd else f"${usd:.4f}"
