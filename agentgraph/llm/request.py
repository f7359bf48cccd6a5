"""What goes to a model and what comes back."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, Literal, NamedTuple

from agentgraph.tasks.task import Task

if TYPE_CHECKING:
    from agentgraph.llm.limit import Purse

Chat = tuple[tuple[str, str], ...]
"""(role, content) pairs, as in the chat completions API."""

Failure = Literal["overflow", "refused", "rejected", "cut_off", "error", "unavailable", "over_budget"]
"""The prompt was too long; the model or its filter declined; the endpoint turned this request down for
another reason; the reply stopped at `max_tokens`, short of an answer; a function raised; a server went on
without a model that was down or late; or the training budget ran out in the middle of an app's run."""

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

    `on_delta` hears each piece of the assistant's message as an endpoint writes it. It hears nothing of a
    reply that is stored, shared or from another provider. A call that breaks off after that is not retried.
    """

    model: str
    chat: Chat
    options: tuple[str, ...] = ()  # the only valid answers, for a model that can score them
    sample: tuple[int, int] = (0, 0)  # which of several identical agents, which repeat
    choices: tuple[tuple[str, str], ...] = ()  # for an app: the model in each seat, and each switch
    body: str = ""  # a chat completions request as JSON, whose fields win over `chat` and the model's own
    task: Task | None = field(default=None, compare=False)
    inbox: Inbox = field(default=(), compare=False)
    member: str = field(default="", compare=False)  # who asks
    on_delta: Callable[[dict[str, Any]], None] | None = field(default=None, compare=False)
    purse: "Purse | None" = field(default=None, compare=False)  # what the calls that a function makes draw on


class InnerCall(NamedTuple):
    """A call that an app, or an agent with tools, made on the way to its reply.

    Tokens are counted as in `Usage`. Where the provider gave no count, `used` has a guess and `charged` has
    the worst case.
    """

    seat: str  # the name that the code asked for
    model: str
    key: str = ""
    version: str = ""  # of the model's settings
    used: tuple[int, ...] = (0, 0)
    charged: tuple[int, ...] = (0, 0)
    worst: tuple[int, ...] = (0, 0)
    usd: float | None = None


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
    inner: tuple[InnerCall, ...] = field(default=(), compare=False)  # whose sums its tokens and usd are

    @property
    def calls(self) -> int:
        return len(self.inner) or 1
