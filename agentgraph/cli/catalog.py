"""`agentgraph list`."""

from typing import Annotated

from typer import Argument

from agentgraph.cli.console import show, show_json
from agentgraph.cli.options import JsonOption
from agentgraph.errors import unknown


def catalog(
    kind: Annotated[str | None, Argument(metavar="[KIND]", help="Only this kind, such as roles.")] = None,
    as_json: JsonOption = False,
) -> None:
    """List the roles, attacks, nodes, providers, scorers and experiments on offer."""
    from rich.table import Table

    from agentgraph.config.catalog import on_offer

    offered = on_offer()
    if kind:
        if (plural := f"{kind.lower().removesuffix('s')}s") not in offered:
            raise unknown("kind", kind, offered)
        offered = {plural: offered[plural]}
    if as_json:
        show_json(offered)
        return
    width = max(len(name) for parts in offered.values() for name in parts)
    for heading, parts in offered.items():
        table = Table(box=None, pad_edge=False)
        table.add_column(heading.capitalize(), style="cyan", min_width=width, no_wrap=True)
        table.add_column()
        for name, description in parts.items():
            table.add_row(name, description)
        show(table)
        show()
