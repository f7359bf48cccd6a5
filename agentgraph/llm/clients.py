"""`openai` clients whose transport hands each request to the run, and opens no socket."""

import asyncio
import json
import queue
from collections.abc import AsyncIterator, Callable, Coroutine, Iterator
from concurrent.futures import Future
from contextlib import suppress
from typing import Any

import httpx2
import openai

from agentgraph.errors import AgentGraphError, InputError, LimitReached, RunError
from agentgraph.llm import responses
from agentgraph.llm.app import App, Json, current_app, current_run
from agentgraph.llm.gather import all_of
from agentgraph.llm.request import Reply

OPTIONS: Json = {"base_url": "http://agentgraph.invalid/v1", "api_key": "unused", "max_retries": 0}
MOST_CHOICES = 128
EVENTS = {"content-type": "text/event-stream"}

Outcome = list[Reply] | httpx2.Response
"""The replies, or the response that says why there are none."""


def client() -> openai.AsyncOpenAI:
    """A client whose chat completions go through the run. `model=` names a seat or an entry of `models`.

    It may be made once, at import time, and serves concurrent tasks. In production, see `use`.
    """
    http = httpx2.AsyncClient(transport=_AsyncTransport(), trust_env=False)
    return openai.AsyncOpenAI(http_client=http, **OPTIONS)


def sync_client() -> openai.OpenAI:
    """The twin of `client` for plain functions."""
    return openai.OpenAI(http_client=httpx2.Client(transport=_Transport(), trust_env=False), **OPTIONS)


def langchain_clients() -> dict[str, Any]:
    """Both clients, for LangChain: `ChatOpenAI(model="writer", **agentgraph.langchain_clients())`."""
    plain, awaited = sync_client(), client()
    return {
        "root_client": plain,
        "client": plain.chat.completions,
        "root_async_client": awaited,
        "async_client": awaited.chat.completions,
        "use_responses_api": False,
        "stream_usage": True,
    }


class _Exchange:
    """One HTTP request, and the app that is to answer it."""

    def __init__(self, app: App | None, request: httpx2.Request) -> None:
        if app is None:
            raise InputError(
                "agentgraph.client() was called outside a run. Name your function in a config's `team` and "
                'use `agentgraph ask` or `train`, or first load a run or a config: agentgraph.use("run").'
            )
        if app.ended:
            raise RunError("The run that this call belongs to has ended.")
        self.app, self.fields = app, _fields(app, request)
        self.count = self.fields.get("n") or 1
        self.live = app.live and self.count == 1 and bool(self.fields.get("stream"))
        # In a run, a call may wait its turn behind other tasks', and the model's own timeout holds.
        self.timeout = request.extensions.get("timeout", {}).get("read") if app.live else None
        self.writer = responses.Writer(app.model(self.fields["model"]), self.fields)

    async def outcome(self, on_delta: Callable[[Json], None] | None = None) -> Outcome:
        try:
            async with asyncio.timeout(self.timeout) as deadline:

                def hear(delta: Json) -> None:
                    assert on_delta
                    if self.timeout and not deadline.expired():
                        with suppress(RuntimeError):  # the app has stopped listening
                            deadline.reschedule(self.app.loop.time() + self.timeout)
                    on_delta(delta)

                if self.count == 1:
                    replies = [await self.app.call(self.fields, on_delta and hear)]
                else:
                    replies = await all_of(self.app.call(self.fields) for _ in range(self.count))
        except TimeoutError:
            raise httpx2.ReadTimeout(f"No reply in {self.timeout:g} s.") from None
        except AgentGraphError as error:
            status = 400 if isinstance(error, InputError) else 429 if isinstance(error, LimitReached) else 503
            return _error(status, type(error).__name__, str(error))
        failed = next((reply for reply in replies if reply.failure not in (None, "refused")), None)
        return _error(*responses.failure(failed)) if failed else replies

    def submit(self, work: Coroutine[Any, Any, Outcome]) -> Future[Outcome]:
        return asyncio.run_coroutine_threadsafe(work, self.app.loop)

    def follow(self, put: Callable[[Json | None], None]) -> Future[Outcome]:
        """Starts the call. `put` gets each delta, and then None."""
        future = self.submit(self.outcome(put))
        future.add_done_callback(lambda _: put(None))
        return future

    def whole(self, outcome: Outcome) -> httpx2.Response:
        if isinstance(outcome, httpx2.Response):
            return outcome
        if self.fields.get("stream"):
            return httpx2.Response(200, headers=EVENTS, content=self.writer.stream(outcome))
        return _json(200, self.writer.completion(outcome))

    def ending(self, outcome: Outcome) -> bytes:
        """The last events of a stream whose deltas have been sent."""
        if isinstance(outcome, httpx2.Response):
            return responses.event(outcome.json())
        return self.writer.ending(outcome)


class _AsyncTransport(httpx2.AsyncBaseTransport):
    def __init__(self) -> None:
        self._born_in = current_run()

    async def handle_async_request(self, request: httpx2.Request) -> httpx2.Response:
        exchange, loop = _Exchange(current_app(self._born_in), request), asyncio.get_running_loop()
        if not exchange.live:
            work, here = exchange.outcome(), loop is exchange.app.loop
            return exchange.whole(await (work if here else asyncio.wrap_future(exchange.submit(work))))
        deltas: asyncio.Queue[Json | None] = asyncio.Queue()

        def put(delta: Json | None) -> None:
            with suppress(RuntimeError):  # the app's loop has closed
                loop.call_soon_threadsafe(deltas.put_nowait, delta)

        future = exchange.follow(put)
        if (first := await deltas.get()) is None:
            return exchange.whole(future.result())

        async def events(delta: Json | None) -> AsyncIterator[bytes]:
            while delta is not None:
                yield exchange.writer.delta(delta)
                delta = await deltas.get()
            yield exchange.ending(future.result())

        return httpx2.Response(200, headers=EVENTS, content=events(first))


class _Transport(httpx2.BaseTransport):
    def __init__(self) -> None:
        self._born_in = current_run()

    def handle_request(self, request: httpx2.Request) -> httpx2.Response:
        exchange = _Exchange(current_app(self._born_in), request)
        if _running_loop() is exchange.app.loop:
            raise exchange.app.refuse(
                InputError(
                    "A blocking call in an `async def` would hold up the whole run. Await "
                    "agentgraph.client() (in LangChain, `ainvoke`), or make the member a plain `def`."
                )
            )
        if not exchange.live:
            return exchange.whole(exchange.submit(exchange.outcome()).result())
        deltas: queue.SimpleQueue[Json | None] = queue.SimpleQueue()
        future = exchange.follow(deltas.put)
        if (first := deltas.get()) is None:
            return exchange.whole(future.result())

        def events() -> Iterator[bytes]:
            yield from map(exchange.writer.delta, [first])
            yield from map(exchange.writer.delta, iter(deltas.get, None))
            yield exchange.ending(future.result())

        return httpx2.Response(200, headers=EVENTS, content=events())


def _running_loop() -> asyncio.AbstractEventLoop | None:
    try:
        return asyncio.get_running_loop()
    except RuntimeError:
        return None


def _fields(app: App, request: httpx2.Request) -> Json:
    """The request's JSON. What no model could be sent, or no reply could hold, is refused."""
    if request.method != "POST" or not (path := request.url.path).endswith("/chat/completions"):
        path = request.url.path.removeprefix("/v1")
        fix = (
            'With the Agents SDK, call set_default_openai_api("chat_completions").'
            if path.startswith("/responses")
            else "Use a client of your own for that, which the run does not count."
        )
        raise app.refuse(InputError(f"agentgraph.client() makes chat completions, and not {path}. {fix}"))
    fields: Json = json.loads(request.content)
    messages = fields.get("messages")
    if not isinstance(fields.get("model"), str):
        problem = "`model` must name a seat or an entry of `models`"
    elif not (messages and isinstance(messages, list) and all(map(_is_message, messages))):
        problem = "`messages` must be a list of messages, each with a `role` and text or parts as `content`"
    elif fields.get("n") not in (None, *range(1, MOST_CHOICES + 1)):
        problem = f"`n` must be from 1 to {MOST_CHOICES}"
    elif fields.get("logprobs"):
        problem = "`logprobs` are not kept with a reply, so leave them out"
    else:
        return fields
    raise app.refuse(InputError(f"In a call through agentgraph.client(), {problem}."))


def _is_message(message: Any) -> bool:
    if not isinstance(message, dict) or not isinstance(message.get("role"), str):
        return False
    if isinstance(content := message.get("content"), list):
        return all(
            isinstance(part, dict) and (part.get("type") != "text" or isinstance(part.get("text"), str))
            for part in content
        )
    return isinstance(content, str | None)


def _json(status: int, body: Json) -> httpx2.Response:
    headers = {"content-type": "application/json", "x-should-retry": "false"}  # the run has retried already
    return httpx2.Response(status, headers=headers, content=json.dumps(body).encode())


def _error(status: int, code: str, message: str) -> httpx2.Response:
    return _json(status, {"error": {"message": message, "type": "agentgraph", "code": code}})
