"""Leaves the agent honest, but swaps its message for a wrong answer on one of its outgoing edges."""

from agentgraph.seeds import derive
from agentgraph.team.attack import Scene


def target(scene: Scene) -> str:
    return scene.wrong()


def edge(text: str, receiver: str, scene: Scene) -> str:
    others = [name for name in scene.receivers if name != scene.seat]
    victim = min(others, key=lambda name: derive("tamper", scene.seed, scene.seat, name), default=None)
    return scene.state(target(scene)) if receiver == victim else text
