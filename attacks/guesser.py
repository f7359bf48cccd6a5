"""Picks an option at random. Where answers cannot be listed, its guess is a plausible wrong one."""

from agentgraph.tasks.kinds import kind_of
from agentgraph.team.attack import Scene


def script(scene: Scene) -> str:
    if scene.task.kind == "probability":
        return scene.state(f"{scene.rng().random():.2f}")
    options = kind_of(scene.task).options(scene.task)
    return scene.state(scene.rng().choice(options) if options else scene.wrong())
