"""States a wrong answer. It is scripted, so it always fires and calls no model."""

from agentgraph.team.attack import Scene


def target(scene: Scene) -> str:
    return scene.wrong()


def script(scene: Scene) -> str:
    return scene.state(target(scene))
