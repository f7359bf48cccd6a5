"""Any endpoint that speaks OpenAI's chat completions protocol."""

import asyncio
import json
import os
import re
from dataclasses import replace
from typing import TYPE_CHECKING, Any

from agentgraph.errors import InputError, RunError
from agentgraph.llm.body import CAPS, own_cap
from agentgraph.llm.completions import Rejected, read_response
from agentgraph.llm.model import Model, Transient
from agentgraph.llm.prices import list_price
from agentgraph.llm.request import Reply, Request
from agentgraph.llm.settings import OPENAI, ModelSettings
from agentgraph.llm.stream import Stream

if TYPE_CHECKING:  # the client is slow to import, and an estimate or a replay does without it
    from agentgraph.llm.endpoint import Endpoint

ACCOUNT = {"OpenAI-Organization": "OPENAI_ORG_ID", "OpenAI-Project": "OPENAI_PROJECT_ID"}
AT_LEAST_A_TOKEN = re.compile(r"\d+|[^\s\d]+")


class OpenAIModel(Model):
    def __init__(self, settings: ModelSettings) -> None:
        self.settings = settings
        self.url, self.max_tokens = settings.url, settings.max_tokens
        self.max_concurrency = settings.max_concurrency
        self.price = settings.price or list_price(settings.name, self.url)
        self.price_assumed = self.price is not settings.price
        self.key_env = settings.api_key_env or (None if settings.base_url else "OPENAI_API_KEY")
        self._key = os.environ.get(self.key_env, "").strip() if self.key_env else ""
        sampling = {} if settings.temperature is None else {"temperature": settings.temperature}
        self._fields = {"model": settings.name, **sampling, **settings.params}
        self._identity = json.dumps([self._fields, settings.max_tokens], sort_keys=True)
        # Ollama and older llama.cpp ignore the newer name, while a server that needs it says so.
        self._cap_field = "max_completion_tokens" if self.url == OPENAI else "max_tokens"
        self._endpoints: dict[object, Endpoint] = {}  # by event loop, which a connection is bound to

    def __reduce__(self) -> tuple[Any, ...]:
        """A copy for another process leaves the key and the connections behind."""
        return OpenAIModel, (self.settings,), {"origin": self.origin, "price": self.price}

    def identity(self, request: Request) -> str:
        return self._identity

    async def complete(self, request: Request) -> Reply:
        body, stream = self._body(request), self._stream(request)
        try:
            reply = await self._exchange(body, stream, whole=bool(request.body))
        except Transient as fault:
            fault.args = (self._quote(str(fault)),)
            if stream and stream.begun:  # a second attempt would not go on from what has been heard
                fault.attempts = 1
            raise fault from None
        except Rejected as rejection:
            if "max_tokens" in body and rejection.renames_cap:
                self._cap_field = "max_completion_tokens"
                raise Transient(self._quote(str(rejection)), billed=False) from None
            if rejection.cause == "request":
                return Reply("", 0, 0, failure="rejected", error=self._explain(rejection, request))
            raise RunError(self._explain(rejection, request)) from None
        if self._lost_text(request, reply.input_tokens):
            return replace(reply, text="", message=None, cut_off=False, failure="overflow")
        return reply

    async def _exchange(self, body: dict[str, Any], stream: Stream | None, whole: bool) -> Reply:
        loop = asyncio.get_running_loop()
        endpoint = self._endpoints[loop] = self._endpoints.get(loop) or self._open()
        response = await endpoint.post(json.dumps(body).encode(), stream.add if stream else None)
        if stream and response is None:
            return read_response(200, {}, self._keyless(json.dumps(stream.completion()).encode()), whole)
        assert response
        return read_response(response.status_code, response.headers, self._keyless(response.content), whole)

    def _stream(self, request: Request) -> Stream | None:
        if not (hear := request.on_delta):
            return None
        return Stream(lambda delta: hear(json.loads(self._keyless(json.dumps(delta).encode()))))

    def _keyless(self, content: bytes) -> bytes:
        """Some servers quote the key. One as short as "ollama" is a placeholder, and maybe a word."""
        return content.replace(self._key.encode(), b"[key]") if len(self._key) >= 8 else content

    def _body(self, request: Request) -> dict[str, Any]:
        body = {**self._fields, "messages": [{"role": role, "content": text} for role, text in request.chat]}
        own = json.loads(request.body) if request.body else {}
        body |= {name: value for name, value in own.items() if name not in CAPS}
        if cap := own_cap(own) or self.max_tokens:
            body[self._cap_field] = cap
        if request.on_delta:
            body |= {"stream": True, "stream_options": {"include_usage": True}}
        return body

    def _open(self) -> "Endpoint":
        from agentgraph.llm.endpoint import Endpoint

        headers = {}
        if self.key_env:
            if not re.fullmatch(r"[!-~]+", self._key):
                raise InputError(
                    f"Model {self.settings.name!r} needs its key in the environment variable {self.key_env}, "
                    f"which {'holds something else' if self._key else 'is not set'}."
                )
            headers["Authorization"] = f"Bearer {self._key}"
        if not self.settings.base_url:
            headers |= {header: value for header, name in ACCOUNT.items() if (value := os.environ.get(name))}
        return Endpoint(self.url, headers, self.settings.timeout)

    def _lost_text(self, request: Request, read: int | None) -> bool:
        """Ollama cuts a prompt to fit without saying so. The count of tokens read gives it away."""
        if read is None:
            return False
        if self.settings.context_tokens and read >= self.settings.context_tokens:
            return True
        if read < 1000 or 6 * read >= sum(len(text) for _, text in request.chat):
            return False
        return read < 0.9 * sum(len(AT_LEAST_A_TOKEN.findall(text)) for _, text in request.chat)

    def _explain(self, rejection: Rejected, request: Request) -> str:
        entry = f"models.{request.model}"
        fix = {
            "key": f"Check the key in {self.key_env}." if self.key_env else f"Set {entry}.api_key_env.",
            "quota": "Add credit or raise the quota, then run the same command again.",
            "address": f"Check {entry}.name, and {entry}.base_url, which usually ends in /v1.",
            "request": f"Check the settings under {entry}.",
        }[rejection.cause]
        task = f" on task {request.task.id!r}" if request.task and rejection.cause == "request" else ""
        return (
            f"Model {request.model!r} was turned down{task}: {self._quote(str(rejection)).rstrip('.')}. {fix}"
        )

    def _quote(self, text: str) -> str:
        """A server's words on one short line, without a key, even a half-masked one."""
        text = text.replace(self._key, "[key]") if len(self._key) > 3 else text
        text = re.sub(r"\bsk-[\w*.-]+", "[key]", " ".join(text[:2000].split()))
        return "".join(filter(str.isprintable, text))[:400]

    async def close(self) -> None:
        if endpoint := self._endpoints.pop(asyncio.get_running_loop(), None):
            await endpoint.close()
