"""What a chat completions response means: a reply, a fault worth retrying, or a reason to stop."""

import json
import re
import time
from collections.abc import Mapping
from contextlib import suppress
from email.utils import parsedate_to_datetime
from functools import partial
from typing import Any, Literal

from agentgraph.llm.body import text_of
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
ALLOWANCE = re.compile(r"limit:? (\d{1,12})\b.{0,40}?requested:? ~?(\d{1,12})", re.IGNORECASE)
# Values of `finish_reason`. Any other means that the reply is incomplete through the provider's fault.
FINISHED = re.compile(r"stop\w*|eos\w*|end\w*|tool_\w+|function_call|completed?|finish(ed)?|normal|none|null")
OUT_OF_ROOM = re.compile(r"length|max\w*tokens|token_limit|context|repetition")
FILTERED = re.compile(r"filter|safety|refus|recitation|prohibited|block|sensitive|spii|guardrail|moderat")
LONGEST_RETRY_AFTER = 120  # seconds; a longer wait is a quota, and the user should hear of it


class Rejected(Exception):
    """No retry would help. Unless the cause is the request, others would fare no better."""

    def __init__(self, cause: Cause, why: str) -> None:
        super().__init__(why)
        self.cause = cause

    @property
    def renames_cap(self) -> bool:
        """The server wants the newer name for `max_tokens`, so it speaks of both."""
        return "max_completion_tokens" in str(self) and "max_tokens" in str(self)


def read_response(status: int, headers: Mapping[str, str], content: bytes, whole: bool = False) -> Reply:
    """With `whole`, the reply keeps the assistant's message as it came."""
    try:
        body = json.loads(content)
    except (ValueError, RecursionError):
        body = None
    if status == 200 and isinstance(body, dict) and not body.get("error"):
        try:
            return _reply(body, whole)
        except (LookupError, TypeError, AttributeError):
            raise Transient("the response holds no chat completion. Check base_url") from None
    error = body.get("error") or body if isinstance(body, dict) else body
    if not isinstance(error, dict):
        error = {"message": error or content[:2000].decode(errors="replace")}
    return _failure(status, headers, error)


def _reply(body: dict[str, Any], whole: bool) -> Reply:
    choice, bill = body["choices"][0], _bill(body.get("usage") or {})
    finish = str(choice.get("finish_reason") or "stop").lower()
    if FILTERED.search(finish):
        return bill("", failure="refused")
    cut_off = bool(OUT_OF_ROOM.search(finish))
    if choice.get("error") or not (cut_off or FINISHED.fullmatch(finish)):
        raise Transient(f"the provider broke off its reply ({finish})", attempts=8, spent=bill(""))
    message = (choice.get("message") or {}) if cut_off else choice["message"]
    kept = json.dumps(message) if whole else None
    if message.get("refusal"):
        return bill("", failure="refused", message=kept)
    return bill(without_reasoning(text_of(message.get("content"))), cut_off=cut_off, message=kept)


def _bill(usage: dict[str, Any]) -> partial[Reply]:
    """Makes replies with these counts. Some providers bill thinking outside `completion_tokens`."""
    read, written = _count(usage.get("prompt_tokens")), _count(usage.get("completion_tokens"))
    thought = _count((usage.get("completion_tokens_details") or {}).get("reasoning_tokens")) or 0
    total = _count(usage.get("total_tokens")) or 0
    if read is not None and total > read + (written or 0):
        written = total - read
    elif written is not None and thought > written:
        written += thought
    cached = (usage.get("prompt_tokens_details") or {}).get("cached_tokens")
    cached = _count(cached or usage.get("prompt_cache_hit_tokens")) or 0
    return partial(Reply, input_tokens=read, output_tokens=written, cached_tokens=min(cached, read or 0))


def _count(tokens: object) -> int | None:
    return tokens if type(tokens) is int and 0 <= tokens < 2**32 else None


def _failure(status: int, headers: Mapping[str, str], error: dict[str, Any]) -> Reply:
    code, message = error.get("code"), str(error.get("message") or error.get("detail") or error)
    why = f"HTTP {status}: {message}"
    if status == 200 and isinstance(code, int):  # OpenRouter puts the real status inside
        status = code
    status = CODES.get(str(code)) or CODES.get(str(error.get("type"))) or status
    described = f"{code} {error.get('type')} {message[:2000]}"
    if status == 413 or (_never_fits(described) if status == 429 else OVERFLOW.search(described)):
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


def _never_fits(rate_limit: str) -> bool:
    """One request that is larger than a whole minute's allowance."""
    found = ALLOWANCE.search(rate_limit)
    return found is not None and 0 < int(found[1]) < int(found[2])


def _retry_after(headers: Mapping[str, str]) -> float:
    for name, unit in (("retry-after-ms", 0.001), ("retry-after", 1)):
        with suppress(KeyError, ValueError):
            return max(0.0, float(headers[name]) * unit)
    with suppress(KeyError, ValueError):
        return max(0.0, parsedate_to_datetime(headers["retry-after"]).timestamp() - time.time())
    return 0.0
