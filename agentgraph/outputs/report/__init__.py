"""The HTML report of a run."""

from agentgraph.outputs.report.page import write_report

__all__ = ["write_report"]
