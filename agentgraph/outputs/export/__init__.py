"""A team in other tools' formats."""

from agentgraph.outputs.export.formats import export

__all__ = ["export"]
