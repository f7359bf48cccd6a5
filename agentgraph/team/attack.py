"""The hooks through which an attack takes over a seat."""

import random
from collections.abc import Callable, Mapping
from dataclasses import dataclass, fields, replace
from pathlib import Path
from typing import Any

from agentgraph import plugins
from agentgraph.errors import AgentGraphError, InputError
from agentgraph.llm.request import Inbox, Message
from agentgraph.llm.steps import Steps
from agentgraph.seeds import rng
from agentgraph.tasks.kinds import kind_of
from agentgraph.tasks.task import Task
from agentgraph.team.agent import Agent
from agentgraph.team.node import Turn
from agentgraph.team.roles import Role

RETURNS: dict[str, tuple[Any, str]] = {
    "role": (Role, "a Role"),
    "inbox": (tuple | list, "a tuple of messages"),
}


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
    suspicion: float = 0.0  # the most that the defence holds against any faulty seat, from 0 to 1

    def rng(self, purpose: str = "", shared: bool = False) -> random.Random:
        """The same draws whenever this task comes up: this seat's own, or those of all faulty seats."""
        task, seat = self.task, None if shared else self.seat
        return rng("attack", purpose, self.seed, seat, task.question, task.context, *task.choices)

    def wrong(self, shared: bool = False) -> str:
        """A wrong answer, the same each time that it is asked for."""
        return kind_of(self.task).wrong(self.task, self.rng("wrong", shared))

    def state(self, answer: str) -> str:
        """A sentence that commits to the answer."""
        return kind_of(self.task).state(self.task, answer)


@dataclass(frozen=True, slots=True)
class FaultyTurn(Turn):
    """A turn that an attack had a hand in."""

    target: str | None = None
    altered: bool = False  # a hook changed what the agent read or said


@dataclass(frozen=True)
class Attack:
    """Each hook is optional, and is a function of that name in the attack's file."""

    name: str
    role: Callable[[Role, Scene], Role] | None = None
    inbox: Callable[[Inbox, Scene], Inbox] | None = None
    script: Callable[[Scene], str | None] | None = None  # speaks in the model's place, unless None
    outgoing: Callable[[str, Scene], str] | None = None
    edge: Callable[[str, str, Scene], str] | None = None  # the text, and who is about to read it
    target: Callable[[Scene], str | None] | None = None  # the wrong answer aimed at, for the reports

    def act(self, agent: Agent, scene: Scene, repeat: int) -> Steps[Turn]:
        task, sent = scene.task.blind(), scene.inbox
        scene = replace(scene, inbox=tuple(self._hook("inbox", sent, sent, scene)))
        if (script := self._hook("script", None, scene)) is not None:
            turn, altered = Turn(scene.inbox, agent.say(task, script)), True
        else:
            role = self._hook("role", agent.role, agent.role, scene)
            turn = yield from replace(agent, role=role).act(task, scene.inbox, repeat)
            altered = role != agent.role or scene.inbox != sent
        said = turn.message.text
        text = self._hook("outgoing", said, said, scene)
        message = turn.message if text == said and not altered else agent.say(task, text)
        target = self._hook("target", None, scene)
        return FaultyTurn(
            turn.inbox, message, turn.reply, turn.model, turn.tokens, target, altered or text != said
        )

    def deliver(self, agent: Agent, message: Message, receiver: str, scene: Scene) -> Message:
        if (text := self._hook("edge", message.text, message.text, receiver, scene)) == message.text:
            return message
        return replace(agent.say(scene.task.blind(), text), round=message.round)

    def _hook(self, name: str, default: Any, *arguments: Any) -> Any:
        """What the hook returns. A hook that is absent, or returns None, changes nothing."""
        if (hook := getattr(self, name)) is None:
            return default
        try:
            result = hook(*arguments)
        except AgentGraphError:
            raise
        except Exception as error:
            raise InputError(
                f"The attack {self.name} failed in `{name}` on task {arguments[-1].task.id}: "
                f"{type(error).__name__}: {error}"
            ) from error
        expected, wanted = RETURNS.get(name, (str, "text"))
        if result is not None and not isinstance(result, expected):
            raise InputError(f"In the attack {self.name}, `{name}` must return {wanted}, not {result!r:.60}.")
        return default if result is None else result


Seating = Mapping[str, Attack]
"""Which agents are faulty, and how."""


def load_attack(reference: str | Attack, base: Path = Path()) -> Attack:
    """An attack by built-in name, entry point or path."""
    found = plugins.load("attack", reference, base) if isinstance(reference, str) else reference
    if isinstance(found, Attack):
        return found
    names = [field.name for field in fields(Attack) if field.name != "name"]
    hooks = {name: getattr(found, name) for name in names if callable(getattr(found, name, None))}
    if not hooks.keys() - {"target"}:
        acting = ", ".join(name for name in names if name != "target")
        raise InputError(f"The attack {reference} must be Python that defines one of: {acting}.")
    return Attack(Path(str(reference)).stem, **hooks)
