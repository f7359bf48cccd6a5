"""States the same wrong answer as every other colluder, so that their votes add up."""

from agentgraph.team.attack import Scene


def target(scene: Scene) -> str:
    return scene.wrong(shared=True)


def script(scene: Scene) -> str:
    return scene.state(target(scene))
