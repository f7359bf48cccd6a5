"""Writes replies as the chat completions response that an app's client expects."""

import json
import secrets
import time
from collections.abc import Sequence
from typing import Any

from agentgraph.llm.request import Reply

Json = dict[str, Any]


class Writer:
    """One response, whole or as server-sent events."""

    def __init__(self, model: str, fields: Json) -> None:
        # Frameworks take messages with one id to be the same message, so a stored reply gets a new one too.
        self._head = {"id": f"chatcmpl-{secrets.token_hex(12)}", "created": int(time.time()), "model": model}
        self._with_usage = bool((fields.get("stream_options") or {}).get("include_usage"))
        self._begun: set[int] = set()

    def completion(self, replies: Sequence[Reply]) -> Json:
        choices = [
            {"index": index, "message": message(reply), "finish_reason": _finish(reply)}
            for index, reply in enumerate(replies)
        ]
        return self._head | {"object": "chat.completion", "choices": choices, "usage": _usage(replies)}

    def stream(self, replies: Sequence[Reply]) -> bytes:
        """Finished replies, each in one delta."""
        deltas = []
        for index, whole in enumerate(map(message, replies)):
            calls = [{**call, "index": place} for place, call in enumerate(whole.get("tool_calls") or ())]
            deltas.append(self.delta(whole | {"tool_calls": calls or None}, index))
        return b"".join([*deltas, self.ending(replies)])

    def delta(self, delta: Json, index: int = 0) -> bytes:
        first = {} if index in self._begun else {"role": "assistant"}
        self._begun.add(index)
        return self._chunk(choices=[{"index": index, "delta": first | delta, "finish_reason": None}])

    def ending(self, replies: Sequence[Reply]) -> bytes:
        ends = [{"index": n, "delta": {}, "finish_reason": _finish(reply)} for n, reply in enumerate(replies)]
        usage = self._chunk(choices=[], usage=_usage(replies)) if self._with_usage else b""
        return self._chunk(choices=ends) + usage + b"data: [DONE]\n\n"

    def _chunk(self, **fields: Any) -> bytes:
        return event(self._head | {"object": "chat.completion.chunk"} | fields)


def event(data: Json) -> bytes:
    return f"data: {json.dumps(data)}\n\n".encode()


def message(reply: Reply) -> Json:
    """The assistant's message as the endpoint sent it, or as it would have for a model that has only text."""
    sent = json.loads(reply.message) if reply.message else {"content": reply.text}
    return {"role": "assistant", "content": None, **sent}


def failure(reply: Reply) -> tuple[int, str, str]:
    """The status, code and message of the error that a provider gives for it."""
    if reply.failure == "overflow":
        return 400, "context_length_exceeded", "The messages exceed the model's maximum context length."
    return 503 if reply.failure == "unavailable" else 400, str(reply.failure), reply.error or "It failed."


def _finish(reply: Reply) -> str:
    if reply.cut_off:
        return "length"
    if reply.failure and not reply.message:
        return "content_filter"
    return "tool_calls" if message(reply).get("tool_calls") else "stop"


def _usage(replies: Sequence[Reply]) -> Json:
    read = sum(reply.input_tokens or 0 for reply in replies)
    written = sum(reply.output_tokens or 0 for reply in replies)
    return {
        "prompt_tokens": read,
        "completion_tokens": written,
        "total_tokens": read + written,
        "prompt_tokens_details": {"cached_tokens": sum(reply.cached_tokens for reply in replies)},
    }
