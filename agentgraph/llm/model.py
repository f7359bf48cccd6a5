"""What the rest of the library needs from a model."""

from abc import abstractmethod
from hashlib import sha256
from typing import Protocol

from agentgraph.errors import RunError
from agentgraph.llm.request import Reply, Request
from agentgraph.llm.settings import Price

DIGEST = 16  # bytes
ATTEMPTS = 25  # enough to outlast a minute's outage; at 30% faults, one call in 1e13 needs more


class Model(Protocol):
    """Subclass it to inherit the defaults. Storing, retrying and accounting are the caller's job."""

    price: Price | None = None
    price_assumed: bool = False  # a list price, where the config gave none
    max_tokens: int | None = None  # the longest reply, without which no worst case can be reserved
    max_concurrency: int = 64
    reuse: bool = True
    origin: bytes = b""  # a digest of the endpoint or the code that replies, which `make_model` sets
    spare: bool = False  # in no seat, and there only in case a function asks for it by name

    @abstractmethod
    def identity(self, request: Request) -> str:
        """Everything that decides the reply, other than the request's `model`, `chat` and `sample`."""

    @abstractmethod
    async def complete(self, request: Request) -> Reply:
        """Makes one attempt. Raises `Transient` if another might work, and `RunError` if none would."""

    async def close(self) -> None:
        """Lets go of connections and threads. A later call opens them again."""
        return


class Transient(Exception):
    """An attempt failed, and the next may not."""

    def __init__(
        self,
        why: str,
        *,
        wait: float = 0,
        billed: bool = True,
        attempts: int = ATTEMPTS,
        spent: Reply | None = None,
    ) -> None:
        super().__init__(why)
        self.wait = wait  # seconds that the provider asked for
        self.billed = billed  # False only where the provider certainly did no work
        self.attempts = attempts
        self.spent = spent  # the token counts, where the provider billed a reply that it did not finish


class FunctionError(RunError):
    """The user's function raised, which may be this one call's fault."""


def call_key(model: Model, request: Request) -> bytes:
    """The name of a call in the store: a digest of what is asked, then the model's `origin`."""
    parts = [request.model, model.identity(request), str(request.sample)]
    for message in request.chat:
        parts += message
    if request.body:
        parts.append(request.body)
    # Lengths keep one field's text from posing as the next field.
    text = f"{list(map(len, parts))}{''.join(parts)}"
    return sha256(text.encode(errors="surrogatepass")).digest()[:DIGEST] + getattr(model, "origin", b"")


def version(name: str, model: Model) -> str:
    """Changes when the model's stored replies stop counting."""
    return call_key(model, Request(name, ())).hex()


def is_function(model: Model) -> bool:
    """It writes no tokens itself."""
    return model.max_tokens == 0


def is_spare(model: Model) -> bool:
    return getattr(model, "spare", False)


def without_reasoning(text: str) -> str:
    """Drops a leading `<think>` block, whose opening tag some chat templates put in the prompt."""
    thought, closed, answer = text.partition("</think>")
    opened = thought.lstrip().startswith("<think>")
    if closed and (opened or "<think>" not in thought):
        return answer.strip()
    return "" if opened else text.strip()
