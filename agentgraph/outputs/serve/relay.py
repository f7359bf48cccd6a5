"""Sends a completion as server-sent events: what can be, as it is written, and the rest at the end."""

import asyncio
import json
import time
from collections.abc import Awaitable
from typing import TypeVar

from aiohttp import web

from agentgraph.errors import RunError
from agentgraph.outputs.serve.chat import Json
from agentgraph.tasks.kinds.objects import parse
from agentgraph.tasks.replies import visible

THOUGHT_OPENERS, LONGEST_MARK = ("<", "[", "◁"), 32

T = TypeVar("T")


class Relay:
    """The response begins with the first piece, so that an earlier failure still gets its HTTP status."""

    def __init__(self, request: web.Request, id_: str, model: str, as_json: bool) -> None:
        self._request, self._as_json = request, as_json
        self._head = {
            "id": id_,
            "object": "chat.completion.chunk",
            "created": int(time.time()),
            "model": model,
        }
        self.response = web.StreamResponse(
            headers={
                "Content-Type": "text/event-stream",
                "Cache-Control": "no-cache",
                "X-Accel-Buffering": "no",
            }
        )
        self._deltas: asyncio.Queue[Json | None] = asyncio.Queue()
        self._said: list[str] = []
        self._held, self._checked, self._called = "", 0, False

    def hear(self, delta: Json) -> None:
        if isinstance(text := delta.get("content"), str) and (text := self._released(text)):
            self._said.append(text)
            self._deltas.put_nowait({"content": text})
        if calls := delta.get("tool_calls"):
            self._called = True
            self._deltas.put_nowait({"tool_calls": calls})

    def _released(self, piece: str) -> str:
        """Holds back what the answer may turn out not to have: thoughts, a code fence and outer space."""
        text = self._held = self._held + piece
        if not self._said:
            text = text.lstrip()
            if text.startswith(THOUGHT_OPENERS):
                if len(text) < max(
                    LONGEST_MARK, 1.05 * self._checked
                ):  # a long thought is not reread each time
                    return ""
                self._checked, space = len(text), text[len(text.rstrip()) :]
                text = visible(text, anywhere=False) + space
            if not text.strip() or (self._as_json and not text.startswith("{")):
                return ""
        self._held = text[len(released := text.rstrip()) :]
        return released

    async def during(self, work: Awaitable[T]) -> T:
        job = asyncio.ensure_future(work)
        job.add_done_callback(lambda _: self._deltas.put_nowait(None))
        try:
            while delta := await self._deltas.get():
                await self._delta(delta)
            return job.result()
        finally:
            job.cancel()

    async def finish(self, whole: Json, with_usage: bool) -> None:
        (choice,) = whole["choices"]
        rest, said = dict(choice["message"]), "".join(self._said)
        calls = rest.pop("tool_calls", ())
        if said and not calls and self._as_json and parse(said) is None:
            raise RunError("A streamed reply was not the JSON that `response_format` asked for.")
        if said:
            del rest["content"]
        if calls and not self._called:
            rest["tool_calls"] = [call | {"index": index} for index, call in enumerate(calls)]
        if rest.keys() - {"role"}:
            await self._delta(rest)
        marks = {"degraded": whole["degraded"]} if "degraded" in whole else {}
        await self._chunk([{"index": 0, "delta": {}, "finish_reason": choice["finish_reason"]}], **marks)
        if with_usage:
            await self._chunk([], usage=whole["usage"])
        await self.send("[DONE]")

    async def _delta(self, delta: Json) -> None:
        delta = {name: value for name, value in delta.items() if name != "role"}
        first = {} if self.response.prepared else {"role": "assistant"}
        await self._chunk([{"index": 0, "delta": first | delta, "finish_reason": None}])

    async def _chunk(self, choices: list[Json], **fields: object) -> None:
        await self.send(json.dumps(self._head | {"choices": choices, **fields}))

    async def send(self, data: str) -> None:
        await self.response.prepare(self._request)
        await self.response.write(f"data: {data}\n\n".encode())
