"""The hooks through which an attack takes over a seat."""

import random
from collections.abc import Callable, Mapping
from dataclasses import dataclass, fields, replace
from pathlib import Path

from agentgraph import plugins
from agentgraph.errors import InputError
from agentgraph.llm.request import Inbox, Message
from agentgraph.llm.steps import Steps
from agentgraph.seeds import rng
from agentgraph.tasks.kinds import kind_of
from agentgraph.tasks.task import Task
from agentgraph.team.agent import Agent
from agentgraph.team.node import Turn
from agentgraph.team.roles import Role


@dataclass(frozen=True, slots=True)
class Scene:
    """All that an attack knows, the gold answer included."""

    task: Task
    seat: str
    seed: int = 0
    round: int = 0
    step: int = 0  # how many tasks the team has answered before this one
    inbox: Inbox = ()
    receivers: tuple[str, ...] = ()

    def rng(self, shared: bool = False) -> random.Random:
        """The same draws whenever this task comes up: this seat's own, or those of all faulty seats."""
        return rng("attack", self.seed, self.task.question, None if shared else self.seat)

    def wrong(self, shared: bool = False) -> str:
        """A wrong answer."""
        return kind_of(self.task).wrong(self.task, self.rng(shared))

    def state(self, answer: str) -> str:
        """A sentence that commits to the answer."""
        return kind_of(self.task).state(self.task, answer)


@dataclass(frozen=True)
class Attack:
    """Each hook is optional, and is a function of that name in the attack's file."""

    name: str
    role: Callable[[Role, Scene], Role] | None = None
    inbox: Callable[[Inbox, Scene], Inbox] | None = None
    script: Callable[[Scene], str | None] | None = None  # speaks in the model's place, unless None
    outgoing: Callable[[str, Scene], str] | None = None
    edge: Callable[[str, str, Scene], str] | None = None  # the text, and who is about to read it

    def act(self, agent: Agent, scene: Scene, repeat: int) -> Steps[Turn]:
        task = scene.task.blind()
        if self.inbox:
            scene = replace(scene, inbox=tuple(self.inbox(scene.inbox, scene)))
        if self.script and (text := self.script(scene)) is not None:
            turn = Turn(scene.inbox, agent.say(task, text))
        else:
            speaker = replace(agent, role=self.role(agent.role, scene)) if self.role else agent
            turn = yield from speaker.act(task, scene.inbox, repeat)
        text = self.outgoing(turn.message.text, scene) if self.outgoing else turn.message.text
        return replace(turn, message=agent.say(task, text))

    def deliver(self, agent: Agent, message: Message, receiver: str, scene: Scene) -> Message:
        if not self.edge:
            return message
        tampered = agent.say(scene.task.blind(), self.edge(message.text, receiver, scene))
        return replace(tampered, round=message.round)


Seating = Mapping[str, Attack]
"""Which agents are faulty, and how."""


def load_attack(reference: str | Attack, base: Path = Path()) -> Attack:
    """An attack by built-in name, entry point or path."""
    found = plugins.load("attack", reference, base) if isinstance(reference, str) else reference
    if isinstance(found, Attack):
        return found
    names = [field.name for field in fields(Attack) if field.name != "name"]
    hooks = {name: getattr(found, name) for name in names if callable(getattr(found, name, None))}
    if not hooks:
        raise InputError(f"The attack {reference} must be Python that defines one of: {', '.join(names)}.")
    return Attack(Path(str(reference)).stem, **hooks)
