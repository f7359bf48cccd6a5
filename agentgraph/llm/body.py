"""Requests that are written in the chat completions format itself: tools, images, schemas, sampling."""

import json
from collections.abc import Mapping
from typing import Any

from agentgraph.llm.request import Request

CAPS = ("max_tokens", "max_completion_tokens")
NOT_THE_REQUESTS = ("model", "stream", "stream_options", "n")  # the seat names the model; a call is one reply
PER_ATTACHMENT = 50_000  # tokens; a link to an image is short, and the dearest is billed as about this many


def to_body(fields: Mapping[str, Any]) -> str:
    """For `Request.body`. Keys inside keep their order, since a model fills in a schema in that order."""
    kept = {name: fields[name] for name in sorted(fields) if name not in NOT_THE_REQUESTS}
    return json.dumps(kept, separators=(",", ":"))


def raw_request(model: str, fields: Mapping[str, Any], **rest: Any) -> Request:
    """A whole chat completions request. A model that reads only text gets that of its `messages`."""
    chat = tuple((message["role"], text_of(message.get("content"))) for message in fields["messages"])
    return Request(model, chat, body=to_body(fields), **rest)


def text_of(content: Any) -> str:
    """A message's content is a string, nothing, or a list of parts."""
    if isinstance(content, list):
        return "".join(part["text"] for part in content if part.get("type") == "text")
    return content or ""


def own_cap(fields: Mapping[str, Any]) -> int | None:
    """The request's own limit on its reply, under either name."""
    return min((fields[name] for name in CAPS if fields.get(name)), default=None)


def attachments(fields: Mapping[str, Any]) -> int:
    contents = [message.get("content") for message in fields.get("messages", ())]
    return sum(part.get("type") != "text" for parts in contents if isinstance(parts, list) for part in parts)
