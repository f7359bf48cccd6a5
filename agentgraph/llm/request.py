"""What goes to a model and what comes back."""

from dataclasses import dataclass, field
from typing import Literal

from agentgraph.tasks.task import Task

Chat = tuple[tuple[str, str], ...]
"""(role, content) pairs, as in the chat completions API."""

Failure = Literal["overflow", "refused", "error"]

CHARACTERS_PER_TOKEN = 4  # where no tokenizer has counted them


@dataclass(frozen=True, slots=True)
class Message:
    """What one node tells those who listen to it. `answer` is None where it commits to nothing."""

    sender: str
    text: str
    answer: str | None = None
    role: str = ""
    round: int = 0


Inbox = tuple[Message, ...]


@dataclass(frozen=True, slots=True)
class Request:
    """One model call.

    `task` (without its gold answer) and `inbox` are what `chat` was written from, for models that
    read structure instead of text.
    """

    model: str
    chat: Chat
    options: tuple[str, ...] = ()  # the only valid answers, for a model that can score them
    sample: tuple[int, int] = (0, 0)  # which of several identical agents, which repeat
    choices: tuple[tuple[str, str], ...] = ()  # for an app: the model in each seat, and each switch
    task: Task | None = field(default=None, compare=False)
    inbox: Inbox = field(default=(), compare=False)


@dataclass(frozen=True, slots=True)
class Reply:
    """Token counts are None where the provider gave none. A `failure` belongs to this request alone."""

    text: str
    input_tokens: int | None = None
    output_tokens: int | None = None
    cut_off: bool = False
    failure: Failure | None = None
    usd: float | None = None  # at today's prices, or None where the model has none
    seconds: float = 0.0  # that the call took when it was made
