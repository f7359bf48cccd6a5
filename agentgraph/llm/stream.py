"""Puts the chunks of a streamed chat completion back together."""

from collections.abc import Callable
from typing import Any

from agentgraph.llm.model import Transient

Json = dict[str, Any]

WHOLE = ("role", "id", "type", "name")  # never split, though some servers repeat them in every chunk


class Stream:
    """Passes on each delta that says something. `begun` tells whether there has been one."""

    def __init__(self, on_delta: Callable[[Json], None]) -> None:
        self.on_delta, self.begun = on_delta, False
        self._message: Json = {"role": "assistant", "content": None}
        self._calls: list[Json] = []
        self._places: dict[object, int] = {}  # of each call, by the server's own index
        self._choice: Json = {}
        self._rest: Json = {}

    def add(self, chunk: Any) -> None:
        try:
            delta = self._take(chunk)
        except (LookupError, TypeError, AttributeError):
            raise Transient("the stream holds no chat completion. Check base_url") from None
        if delta:
            self.begun = True
            self.on_delta(delta)

    def completion(self) -> Json:
        """The response as it would have been without streaming."""
        choice = {"finish_reason": "unfinished"} | self._choice
        calls = {"tool_calls": self._calls} if self._calls else {}
        return self._rest | {"choices": [choice | {"message": self._message | calls}]}

    def _take(self, chunk: Json) -> Json:
        self._rest |= {key: chunk[key] for key in ("usage", "error") if chunk.get(key)}
        choice = (chunk.get("choices") or [{}])[0]
        self._choice |= {key: choice[key] for key in ("finish_reason", "error") if choice.get(key)}
        delta = {key: value for key, value in (choice.get("delta") or {}).items() if value and key != "role"}
        calls = [self._take_call(piece) for piece in delta.pop("tool_calls", ())]
        _extend(self._message, delta)
        return delta | {"tool_calls": calls} if calls else delta

    def _take_call(self, piece: Json) -> Json:
        """Some servers give every call the same index, or none. A new id then starts a new call."""
        index, id_ = piece.pop("index", None), piece.get("id")
        place = self._places.get(index)
        if place is None or (id_ and id_ != self._calls[place].get("id", id_)):
            place = self._places[index] = len(self._calls)
            self._calls.append({})
        return {"index": place, **_extend(self._calls[place], piece)}


def _extend(whole: Json, piece: Json) -> Json:
    """Adds the piece in place, and returns what was new in it."""
    new = {}
    for key, value in piece.items():
        if value is None or (key in WHOLE and whole.get(key)):
            continue
        if isinstance(value, dict):
            new[key] = _extend(whole.setdefault(key, {}), value)
        else:
            joins = isinstance(value, str | list) and whole.get(key)
            whole[key], new[key] = whole[key] + value if joins else value, value
    return new
