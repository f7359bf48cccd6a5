"""The `agentgraph` command."""
