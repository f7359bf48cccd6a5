"""Any endpoint that speaks OpenAI's chat completions protocol.

It posts with aiohttp, not the `openai` client, which spends several times as long on each call and
attaches the user's OpenAI credentials to any URL.
"""

import asyncio
import json
import os
import re
from collections.abc import Mapping
from typing import Any
from urllib.parse import urlsplit
from urllib.request import getproxies, proxy_bypass

import aiohttp

from agentgraph.errors import InputError, RunError
from agentgraph.llm.completions import Rejected, read_response
from agentgraph.llm.model import ATTEMPTS, Model, Transient
from agentgraph.llm.request import Reply, Request
from agentgraph.llm.settings import ModelSettings

OPENAI = "https://api.openai.com/v1"
ACCOUNT = {"OpenAI-Organization": "OPENAI_ORG_ID", "OpenAI-Project": "OPENAI_PROJECT_ID"}
LOOPBACK = ("localhost", "127.0.0.1", "::1")
CONNECT_TIMEOUT = 10
LARGEST_RESPONSE = 16 * 2**20


class OpenAIModel(Model):
    def __init__(self, settings: ModelSettings) -> None:
        self.settings = settings
        self.price, self.max_tokens = settings.price, settings.max_tokens
        self.max_concurrency = settings.max_concurrency
        self.url = settings.base_url or os.environ.get("OPENAI_BASE_URL", "").rstrip("/") or OPENAI
        self.key_env = settings.api_key_env or (None if settings.base_url else "OPENAI_API_KEY")
        self._key = os.environ.get(self.key_env, "").strip() if self.key_env else ""
        sampling = {} if settings.temperature is None else {"temperature": settings.temperature}
        self._fields = {"model": settings.name, **sampling, **settings.params}
        self._identity = json.dumps([self._fields, settings.max_tokens], sort_keys=True)
        # Ollama and older llama.cpp ignore the newer name, while a server that needs it says so.
        self._cap_field = "max_completion_tokens" if self.url == OPENAI else "max_tokens"
        self._session: aiohttp.ClientSession | None = None
        self._reached = False

    def __reduce__(self) -> tuple[Any, ...]:
        """A copy for another process leaves the key and the connections behind."""
        return OpenAIModel, (self.settings,)

    def identity(self, request: Request) -> str:
        return self._identity

    async def complete(self, request: Request) -> Reply:
        body = {**self._fields, "messages": [{"role": role, "content": text} for role, text in request.chat]}
        if self.max_tokens:
            body[self._cap_field] = self.max_tokens
        try:
            reply = read_response(*await self._post(body))
        except Transient as fault:
            fault.args = (self._quote(str(fault)),)
            raise fault from None
        except Rejected as rejection:
            if "max_tokens" in body and "max_completion_tokens" in str(rejection):
                self._cap_field = "max_completion_tokens"
                raise Transient(self._quote(str(rejection)), billed=False) from None
            raise RunError(self._explain(rejection, request)) from None
        if self._lost_text(request, reply.input_tokens):
            return Reply("", reply.input_tokens, reply.output_tokens, failure="overflow")
        return reply

    async def _post(self, body: dict[str, Any]) -> tuple[int, Mapping[str, str], bytes]:
        self._session = self._session or self._open()
        url, data = f"{self.url}/chat/completions", json.dumps(body).encode()
        try:
            async with (
                asyncio.timeout(self.settings.timeout),
                self._session.post(url, data=data, allow_redirects=False) as response,
            ):
                self._reached = True
                content = bytearray()
                async for chunk in response.content.iter_any():
                    content += chunk
                    if len(content) > LARGEST_RESPONSE:
                        raise Transient(f"the response is over {LARGEST_RESPONSE >> 20} MB", attempts=2)
                # Some servers quote the key. One as short as "ollama" is a placeholder, and maybe a word.
                if len(self._key) >= 8:
                    content = content.replace(self._key.encode(), b"[key]")
                return response.status, response.headers, bytes(content)
        except (aiohttp.ClientConnectorError, aiohttp.ConnectionTimeoutError) as error:
            why = f"{error}. Check base_url, and that the server is running."
            # A server that has answered may be restarting. One that never has is probably not there.
            attempts = ATTEMPTS if self._reached else 1 if isinstance(error, TimeoutError) else 10
            raise Transient(why, billed=False, attempts=attempts) from None
        except TimeoutError:
            why = f"no reply in {self.settings.timeout:g} s. Raise timeout, or lower max_concurrency."
            raise Transient(why, attempts=8) from None
        except aiohttp.ClientError as error:
            raise Transient(f"the connection failed: {type(error).__name__}") from None

    def _open(self) -> aiohttp.ClientSession:
        headers = {"Content-Type": "application/json", "User-Agent": "agentgraph"}
        if self.key_env:
            if not re.fullmatch(r"[!-~]+", self._key):
                raise InputError(
                    f"Model {self.settings.name!r} needs its key in the environment variable {self.key_env}, "
                    f"which {'holds something else' if self._key else 'is not set'}."
                )
            headers["Authorization"] = f"Bearer {self._key}"
        if not self.settings.base_url:
            headers |= {header: value for header, name in ACCOUNT.items() if (value := os.environ.get(name))}
        # aiohttp's own trust_env would also send passwords from ~/.netrc.
        parts = urlsplit(self.url)
        direct = parts.hostname in LOOPBACK or proxy_bypass(parts.netloc)
        return aiohttp.ClientSession(
            headers=headers,
            proxy=None if direct else getproxies().get(parts.scheme),
            connector=aiohttp.TCPConnector(limit=0),
            cookie_jar=aiohttp.DummyCookieJar(),
            timeout=aiohttp.ClientTimeout(sock_connect=CONNECT_TIMEOUT),
        )

    def _lost_text(self, request: Request, read: int | None) -> bool:
        """Ollama cuts a prompt to fit without saying so. The count of tokens read gives it away."""
        if read is None:
            return False
        if self.settings.context_tokens and read >= self.settings.context_tokens:
            return True
        if read < 1000 or 6 * read >= sum(len(text) for _, text in request.chat):
            return False
        return read < 0.9 * sum(len(text.split()) for _, text in request.chat)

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
        session, self._session = self._session, None
        if session:
            await session.close()
