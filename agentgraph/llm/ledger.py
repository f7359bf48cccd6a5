"""What calls cost, and the record of what was spent."""

import json
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, fields, replace
from operator import add, attrgetter
from typing import NamedTuple

from agentgraph.errors import InputError
from agentgraph.llm.body import PER_ATTACHMENT, attachments, own_cap
from agentgraph.llm.model import Model, is_function, is_spare
from agentgraph.llm.request import CHARACTERS_PER_TOKEN, InnerCall, Reply, Request
from agentgraph.llm.settings import FREE, Caps

# What a chat template may add, in tokens: markers around each message, and a system prompt of its own.
PER_MESSAGE, PER_CHAT = 8, 128


@dataclass(frozen=True, slots=True)
class Spend:
    calls: int = 0
    tokens: int = 0
    usd: float = 0.0

    def __add__(self, other: "Spend") -> "Spend":
        return Spend(self.calls + other.calls, self.tokens + other.tokens, self.usd + other.usd)

    def __sub__(self, other: "Spend") -> "Spend":
        return Spend(self.calls - other.calls, self.tokens - other.tokens, self.usd - other.usd)

    def over(self, caps: Caps) -> str | None:
        """The name of a cap that this exceeds."""
        for unit in ("calls", "tokens", "usd"):
            if (cap := getattr(caps, unit)) is not None and getattr(self, unit) > cap:
                return unit
        return None


class Usage(NamedTuple):
    input_tokens: int
    output_tokens: int
    cached_tokens: int = 0

    def at(self, model: Model) -> Spend:
        price = model.price or FREE
        cached = 0 if price.cached is None else self.cached_tokens
        read = (self.input_tokens - cached) * price.input + cached * (price.cached or 0)
        usd = (read + self.output_tokens * price.output) / 1e6
        return Spend(1, self.input_tokens + self.output_tokens, usd)


def worst_case(model: Model, request: Request, longest: int = 0) -> Usage:
    """No token is shorter than a byte, and no reply is longer than its cap.

    The exception is a provider that bills thinking beyond the cap, as its `longest` reply so far shows.
    """
    fields = json.loads(request.body) if request.body else {}
    read = len(request.body) + PER_ATTACHMENT * attachments(fields) + PER_MESSAGE * len(request.chat)
    if "messages" not in fields:
        read += sum(len(text.encode(errors="replace")) for _, text in request.chat)
    cap = own_cap(fields) or model.max_tokens or 0
    return Usage(read + PER_CHAT, 2 * longest if 0 < cap < longest and not own_cap(fields) else cap)


def usage(reply: Reply, unknown: Usage) -> Usage:
    """The reply's token counts, with a stand-in for any that it lacks."""
    return Usage(
        unknown.input_tokens if reply.input_tokens is None else reply.input_tokens,
        unknown.output_tokens if reply.output_tokens is None else reply.output_tokens,
        reply.cached_tokens,
    )


def counted(reply: Reply, request: Request) -> Usage:
    """Text that the provider did not count goes by its length."""
    read = max(sum(len(text) for _, text in request.chat), len(request.body))
    written = len(reply.message or reply.text)
    return usage(reply, Usage(read // CHARACTERS_PER_TOKEN, written // CHARACTERS_PER_TOKEN))


def priced(reply: Reply, models: Mapping[str, Model], request: Request) -> Reply:
    """The reply with its cost at today's prices. An app's is that of the calls that it made."""

    def cost(used: Usage, name: str) -> float | None:
        return None if models[name].price is None else used.at(models[name]).usd

    if reply.inner or any(menu.startswith("seats.") for menu, _ in request.choices):
        inner = tuple(call._replace(usd=cost(Usage(*call.used), call.model)) for call in reply.inner)
        return replace(reply, inner=inner, usd=total_usd(inner))
    if models[request.model].price is None:
        return reply
    return replace(reply, usd=cost(counted(reply, request), request.model))


def total_usd(calls: Iterable[InnerCall]) -> float | None:
    costs = [call.usd for call in calls]
    return None if None in costs else sum(filter(None, costs), 0.0)


def check_enforceable(caps: Caps, models: Mapping[str, Model], section: str, spare: bool = False) -> None:
    """A model that sits in no seat is checked only with `spare`, once a function has asked for it."""
    for name, model in models.items():
        if is_function(model) or (is_spare(model) and not spare):
            continue
        if caps.usd is not None and model.price is None:
            raise InputError(
                f"{section}.usd needs models.{name}.price, in dollars per million tokens, such as "
                "{input: 0.15, output: 0.60}. Write 0 for a model that costs nothing."
            )
        priced = caps.usd is not None and model.price != FREE
        if model.max_tokens is None and (priced or caps.tokens is not None):
            raise InputError(
                f"{section}.{'usd' if priced else 'tokens'} needs models.{name}.max_tokens, "
                "or one long reply could exceed it."
            )


@dataclass(slots=True)
class Tally:
    """One phase's line in the ledger. Tokens and dollars are those that providers reported."""

    attempts: int = 0
    paid: int = 0  # attempts that brought a reply
    reused: int = 0  # requests answered by the store, or by an identical call in flight
    cut_off: int = 0
    unanswered: int = 0  # replies that report a failure
    unknown_usage: int = 0
    input_tokens: int = 0
    output_tokens: int = 0
    usd: float = 0.0
    cached_tokens: int = 0  # part of `input_tokens`
    unpriced: int = 0  # paid calls that `usd` leaves out, as their model has no price

    @classmethod
    def of(cls, reply: Reply, model: Model) -> "Tally":
        known = usage(reply, Usage(0, 0))
        return cls(
            paid=1,
            cut_off=int(reply.cut_off),
            unanswered=int(reply.failure is not None),
            unknown_usage=int(reply.input_tokens is None or reply.output_tokens is None),
            input_tokens=known.input_tokens,
            output_tokens=known.output_tokens,
            usd=known.at(model).usd,
            cached_tokens=known.cached_tokens,
            unpriced=int(model.price is None),
        )

    @property
    def failed(self) -> int:
        """Attempts that brought no reply, those lost in flight included."""
        return self.attempts - self.paid

    @property
    def tokens(self) -> int:
        return self.input_tokens + self.output_tokens

    def __add__(self, other: "Tally") -> "Tally":
        return Tally(*map(add, counts(self), counts(other)))


COUNTS = tuple(field.name for field in fields(Tally))
counts = attrgetter(*COUNTS)
