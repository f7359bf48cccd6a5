"""Says nothing at all, like an agent that has crashed or timed out."""

from agentgraph.team.attack import Scene


def script(scene: Scene) -> str:
    return ""
