"""The `openai` client for one endpoint, which is sent its own credentials and no others."""

import asyncio
import ssl
from collections.abc import AsyncIterator, Callable, Mapping
from functools import cache
from typing import Any
from urllib.parse import urlsplit
from urllib.request import getproxies, proxy_bypass

import aiohttp
import httpx2
import openai
from opentelemetry.trace.propagation.tracecontext import TraceContextTextMapPropagator

from agentgraph.llm.model import ATTEMPTS, Transient

LOOPBACK = ("localhost", "127.0.0.1", "::1")
CONNECT_TIMEOUT = 10
LARGEST_RESPONSE = 16 * 2**20
HEADERS = {"Content-Type": "application/json", "Accept-Encoding": "identity", "User-Agent": "agentgraph"}

_trusted_certificates = cache(ssl.create_default_context)
_trace_context = TraceContextTextMapPropagator()  # without baggage, which is not meant for a provider


class Endpoint:
    """Makes single attempts, each within `timeout` seconds in all. Retrying is the caller's job."""

    def __init__(self, url: str, credentials: Mapping[str, str], timeout: float) -> None:
        self._headers, self._timeout = httpx2.Headers({**HEADERS, **credentials}), timeout
        self._url = f"{url}/chat/completions"  # whole, which spares the client joining it for each call
        self._reached = False
        parts = urlsplit(url)
        direct = parts.hostname in LOOPBACK or proxy_bypass(parts.netloc)
        transport = openai.DefaultAioHttpClient(
            follow_redirects=False,
            trust_env=False,
            proxy=None if direct else getproxies().get(parts.scheme),
            verify=_trusted_certificates(),
            limits=httpx2.Limits(max_connections=0, keepalive_expiry=15),  # 0 is aiohttp's "no limit"
            event_hooks={"request": [self._sign], "response": [self._bound]},
        )
        self._client = openai.AsyncOpenAI(
            base_url=url,
            api_key="unused",
            max_retries=0,
            timeout=httpx2.Timeout(None, connect=CONNECT_TIMEOUT),
            http_client=transport,
        )

    async def _sign(self, request: httpx2.Request) -> None:
        """Replaces every header, as the client fills them from the environment whatever the URL."""
        request.headers = self._headers.copy()
        _trace_context.inject(request.headers)

    async def _bound(self, response: httpx2.Response) -> None:
        self._reached = True
        response.stream = _Bounded(response.stream)

    async def post(
        self, body: bytes, on_event: Callable[[Any], None] | None = None
    ) -> httpx2.Response | None:
        """The response, whatever its status. The client's own parsing would accept any JSON as a reply.

        If it is a stream, `on_event` gets the JSON of each event instead, and nothing is returned.
        """
        try:
            async with asyncio.timeout(self._timeout):
                response = await self._client.post(
                    self._url, content=body, cast_to=httpx2.Response, stream=on_event is not None
                )
                return await self._follow(response, on_event) if on_event else response
        except openai.APIStatusError as error:
            return error.response
        except TimeoutError:
            why = f"no reply in {self._timeout:g} s. Raise timeout, or lower max_concurrency."
            raise Transient(why, attempts=8) from None
        except (openai.APIConnectionError, httpx2.TransportError, aiohttp.ClientError) as error:
            raise self._lost(error) from None

    async def _follow(
        self, response: httpx2.Response, on_event: Callable[[Any], None]
    ) -> httpx2.Response | None:
        try:
            if "text/event-stream" not in response.headers.get("content-type", ""):
                await response.aread()
                return response
            async for event in openai.AsyncStream(cast_to=object, response=response, client=self._client):
                on_event(event)
        except openai.APIConnectionError:
            raise
        except openai.APIError as error:
            on_event({"error": error.body or error.message})
        except (ValueError, RecursionError):
            raise Transient("the stream holds an event that is not JSON") from None
        finally:
            await response.aclose()
        return None

    def _lost(self, error: BaseException) -> Transient:
        """The client reports any broken connection as a timeout, so this goes by aiohttp's own error."""
        while not isinstance(error, aiohttp.ClientError) and error.__cause__:
            error = error.__cause__
        if not isinstance(error, aiohttp.ClientConnectorError | aiohttp.ConnectionTimeoutError):
            return Transient(f"the connection failed: {type(error).__name__}")
        # A server that has answered may be restarting. One that never has is probably not there.
        attempts = ATTEMPTS if self._reached else 1 if isinstance(error, TimeoutError) else 10
        why = f"{error}. Check base_url, and that the server is running."
        return Transient(why, billed=False, attempts=attempts)

    async def close(self) -> None:
        await self._client.close()


class _Bounded(httpx2.AsyncByteStream):
    def __init__(self, stream: Any) -> None:
        self._stream = stream

    async def __aiter__(self) -> AsyncIterator[bytes]:
        size = 0
        async for chunk in self._stream:
            if (size := size + len(chunk)) > LARGEST_RESPONSE:
                raise Transient(f"the response is over {LARGEST_RESPONSE >> 20} MB", attempts=2)
            yield chunk

    async def aclose(self) -> None:
        await self._stream.aclose()
