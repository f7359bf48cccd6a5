"""Fixtures for every test folder."""

import asyncio
import inspect
import random
import threading
from contextlib import ExitStack, contextmanager

import pytest
from aiohttp import web

pytest_plugins = ["fixtures_outputs", "fixtures_planner"]


class Endpoint:
    """A real OpenAI-compatible server on loopback, in a thread of its own.

    `reply(body)`, sync or async, returns the reply's text or a whole `aiohttp.web.Response`. A seeded
    share `faults` of requests fails instead. `requests` and `headers` record everything that arrived,
    `calls` counts the texts that were sent back, and `peak` is the most requests open at once.
    """

    def __init__(self, reply=lambda body: "The answer is (A).", faults=0.0, latency=0.0):
        self.reply, self.faults, self.latency = reply, faults, latency
        self.requests, self.headers = [], []
        self.calls = self.open = self.peak = 0
        self._rng = random.Random(0)

    def entry(self, name="test", **settings):
        """An entry for a config's `models`."""
        return {"provider": "openai", "name": name, "base_url": self.url, **settings}

    @staticmethod
    def error(status, code, message, headers=None):
        return web.json_response(
            {"error": {"code": code, "message": message}}, status=status, headers=headers
        )

    async def _chat(self, request):
        body = await request.json()
        self.requests.append(body)
        self.headers.append(request.headers)
        self.open += 1
        self.peak = max(self.peak, self.open)
        try:
            await asyncio.sleep(self.latency)
            if self._rng.random() < self.faults:
                return self._fault(request)
            text = self.reply(body)
            text = await text if inspect.isawaitable(text) else text
        finally:
            self.open -= 1
        if isinstance(text, web.StreamResponse):
            return text
        self.calls += 1
        read = sum(len(message.get("content") or "") for message in body["messages"]) // 4
        choice = {"index": 0, "finish_reason": "stop", "message": {"role": "assistant", "content": text}}
        usage = {"prompt_tokens": read, "completion_tokens": len(text) // 4}
        return web.json_response({"model": body["model"], "choices": [choice], "usage": usage})

    def _fault(self, request):
        faults = [
            self.error(429, "rate_limit_exceeded", "Too many requests", {"retry-after-ms": "5"}),
            self.error(500, "server_error", "Internal error"),
            self.error(200, "upstream", "An error with a status of 200"),
            web.Response(text="<h1>Busy</h1>", content_type="text/html"),
            web.Response(text='{"choices": [{', content_type="application/json"),
            None,
        ]
        if (fault := self._rng.choice(faults)) is not None:
            return fault
        request.transport.abort()
        return web.Response()

    @contextmanager
    def serving(self):
        app = web.Application(client_max_size=2**26)
        app.router.add_post("/v1/chat/completions", self._chat)
        runner = web.AppRunner(app, access_log=None, shutdown_timeout=0.1, handler_cancellation=True)
        loop = asyncio.new_event_loop()
        thread = threading.Thread(target=loop.run_forever, daemon=True)
        thread.start()
        asyncio.run_coroutine_threadsafe(runner.setup(), loop).result()
        site = web.TCPSite(runner, "127.0.0.1", 0, backlog=1024)
        asyncio.run_coroutine_threadsafe(site.start(), loop).result()
        self.url = f"http://127.0.0.1:{runner.addresses[0][1]}/v1"
        try:
            yield self
        finally:
            asyncio.run_coroutine_threadsafe(runner.cleanup(), loop).result()
            loop.call_soon_threadsafe(loop.stop)
            thread.join()
            loop.close()


@pytest.fixture
def endpoint():
    """Starts servers that last for the test: `server = endpoint(reply, faults=0.3, latency=0.01)`."""
    with ExitStack() as servers:
        yield lambda *args, **options: servers.enter_context(Endpoint(*args, **options).serving())


@pytest.fixture(autouse=True, scope="session")
def _isolated(tmp_path_factory):
    """No test reads the user's key or writes to the user's cache."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("AGENTGRAPH_CACHE", str(tmp_path_factory.mktemp("cache")))
        patch.setenv("XDG_STATE_HOME", str(tmp_path_factory.mktemp("state")))
        for name in ("OPENAI_API_KEY", "OPENAI_BASE_URL", "OPENAI_ORG_ID", "OPENAI_PROJECT_ID"):
            patch.delenv(name, raising=False)
        yield
