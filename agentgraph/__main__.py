"""`python -m agentgraph`."""

from agentgraph.cli.app import main

main()
