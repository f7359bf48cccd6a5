"""What goes to a model and what comes back."""

from dataclasses import dataclass, field
from typing import Literal

from agentgraph.tasks.task import Task

Chat = tuple[tuple[str, str], ...]
"""(role, content) pairs, as in the chat completions API."""

Failure = Literal["overflow", "refused", "rejected", "cut_off", "error"]
"""The prompt was too long; the model or its filter declined; the endpoint turned this request down for
another reason; the reply stopped at `max_tokens`, short of an answer; or a function raised."""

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
    body: str = ""  # a chat completions request as JSON, whose fields win over `chat` and the model's own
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
    usd: float | None = field(default=None, compare=False)  # at today's prices; None if there are none
    seconds: float = field(default=0.0, compare=False)  # that the call took when it was made
    cached_tokens: int = 0  # those of `input_tokens` that the provider read from its cache
    message: str | None = None  # the assistant's whole message as JSON, for a request with a `body`
    error: str = ""  # what the function or the endpoint said about a failure
