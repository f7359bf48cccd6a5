"""What a chat completions response means: a reply, a fault worth retrying, or a reason to stop."""

import json
import re
import time
from collections.abc import Mapping
from contextlib import suppress
from email.utils import parsedate_to_datetime
from typing import Any, Literal

from agentgraph.llm.model import Transient, without_reasoning
from agentgraph.llm.request import Reply

Cause = Literal["key", "quota", "address", "request"]

CAUSES: dict[int, Cause] = {401: "key", 402: "quota", 403: "key", 404: "address", 405: "address"}
CODES = {"insufficient_quota": 402, "invalid_api_key": 401, "model_not_found": 404}
OVERFLOW = re.compile(
    r"context_length_exceeded|exceed_context_size|string_above_max_length|maximum context length"
    r"|maximum model length|(exceeds?|longer than) the .{0,30}(context|maximum number of tokens)"
    r"|(prompt|input) is too long|reduce the length of the messages",
    re.IGNORECASE,
)
REFUSAL = re.compile(r"content_filter|content_policy|invalid_prompt|was flagged", re.IGNORECASE)
LONGEST_RETRY_AFTER = 120  # seconds; a longer wait is a quota, and the user should hear of it


class Rejected(Exception):
    """No retry would help, and other requests would fare no better."""

    def __init__(self, cause: Cause, why: str) -> None:
        super().__init__(why)
        self.cause = cause


def read_response(status: int, headers: Mapping[str, str], content: bytes) -> Reply:
    try:
        body = json.loads(content)
    except (ValueError, RecursionError):
        body = None
    if status == 200 and isinstance(body, dict) and not body.get("error"):
        try:
            return _reply(body)
        except (LookupError, TypeError, AttributeError):
            raise Transient("the response holds no chat completion. Check base_url") from None
    error = body.get("error") or body if isinstance(body, dict) else body
    if not isinstance(error, dict):
        error = {"message": error or content[:2000].decode(errors="replace")}
    return _failure(status, headers, error)


def _reply(body: dict[str, Any]) -> Reply:
    choice, usage = body["choices"][0], body.get("usage") or {}
    message, finish = choice["message"], choice.get("finish_reason")
    if finish == "error":
        raise Transient("the provider failed part-way through its reply")
    read, written = _count(usage.get("prompt_tokens")), _count(usage.get("completion_tokens"))
    if finish == "content_filter" or message.get("refusal"):
        return Reply("", read, written, failure="refused")
    text = message.get("content") or ""
    if isinstance(text, list):
        text = "".join(part["text"] for part in text if part.get("type") == "text")
    return Reply(without_reasoning(text), read, written, cut_off=finish == "length")


def _count(tokens: object) -> int | None:
    return tokens if type(tokens) is int and 0 <= tokens < 2**32 else None


def _failure(status: int, headers: Mapping[str, str], error: dict[str, Any]) -> Reply:
    code, message = error.get("code"), str(error.get("message") or error.get("detail") or error)
    why = f"HTTP {status}: {message}"
    if status == 200 and isinstance(code, int):  # OpenRouter puts the real status inside
        status = code
    status = CODES.get(str(code)) or CODES.get(str(error.get("type"))) or status
    described = f"{code} {error.get('type')} {message[:2000]}"
    if status == 413 or (status != 429 and OVERFLOW.search(described)):
        return Reply("", 0, 0, failure="overflow")
    if status in (200, 400, 403) and REFUSAL.search(described):
        return Reply("", 0, 0, failure="refused")
    if status in (200, 408, 409, 429) or status >= 500:
        if (wait := _retry_after(headers)) > LONGEST_RETRY_AFTER:
            raise Rejected("quota", f"{why} It asks for a wait of {wait:,.0f} s.")
        if status == 429:
            raise Transient(why, wait=wait or 1, billed=False)
        raise Transient(why, wait=wait)
    raise Rejected("address" if 300 <= status < 400 else CAUSES.get(status, "request"), why)


def _retry_after(headers: Mapping[str, str]) -> float:
    for name, unit in (("retry-after-ms", 0.001), ("retry-after", 1)):
        with suppress(KeyError, ValueError):
            return max(0.0, float(headers[name]) * unit)
    with suppress(KeyError, ValueError):
        return max(0.0, parsedate_to_datetime(headers["retry-after"]).timestamp() - time.time())
    return 0.0
