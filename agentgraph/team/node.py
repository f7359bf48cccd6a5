"""What it takes to hold a seat in the graph."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Protocol, Self, runtime_checkable

from agentgraph.llm.request import Inbox, Message, Reply
from agentgraph.llm.steps import Steps
from agentgraph.tasks.task import Task


@dataclass(frozen=True, slots=True)
class Turn:
    """What one node read and said. `reply` is None where no model was called."""

    inbox: Inbox
    message: Message
    reply: Reply | None = None
    model: str = ""
    tokens: int = 0  # estimated from the text's length where the provider gave no count

    @property
    def failed(self) -> bool:
        return self.reply is not None and self.reply.failure is not None


class Node(Protocol):
    """An agent, or a rule that combines answers."""

    @property
    def name(self) -> str: ...

    @property
    def answers(self) -> bool:
        """False for a step such as retrieval, whose message commits to no answer."""

    def act(self, task: Task, inbox: Inbox, repeat: int) -> Steps[Turn]:
        """Reads the inbox and speaks. The task comes without its gold answer."""


Example = tuple[Task, Inbox]
"""A task with its gold answer, and what a node heard on it."""


@runtime_checkable
class Learner(Node, Protocol):
    """A combining node with weights. Until it is fitted it weighs all senders alike."""

    def fit(self, examples: Sequence[Example]) -> Self:
        """A copy fitted afresh on these examples. Senders may be missing from any of them."""

    def listens_to(self, task: Task, senders: Sequence[str]) -> Sequence[str]:
        """The gate: senders left out are not called on this node's account."""

    def state(self) -> dict[str, Any]:
        """All that was learned, as JSON."""

    def restore(self, state: dict[str, Any]) -> Self:
        """A copy with that state."""


@runtime_checkable
class OnlineLearner(Learner, Protocol):
    """A learner that keeps adapting on a stream."""

    def update(self, task: Task, inbox: Inbox) -> None:
        """Learns in place from a gold answer, after its own answer to that task is out."""
