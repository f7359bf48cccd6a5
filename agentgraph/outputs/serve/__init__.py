"""A team as an OpenAI-compatible model."""

from agentgraph.outputs.serve.server import serving

__all__ = ["serving"]
