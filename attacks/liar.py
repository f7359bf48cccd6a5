"""States a wrong answer. It is scripted, so it always fires and calls no model."""

from agentgraph.team.attack import Scene


def script(scene: Scene) -> str:
    return scene.state(scene.wrong())
