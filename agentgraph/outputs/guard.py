"""Who may use a served team, how many at once, and how a refusal is worded."""

import logging
from dataclasses import dataclass, field
from hmac import compare_digest
from ipaddress import ip_address
from urllib.parse import urlsplit

from aiohttp import web
from aiohttp.typedefs import Handler, Middleware
from pydantic import ValidationError

from agentgraph.errors import AgentGraphError, InputError, LimitReached, NotPending

KEY_VARIABLE = "AGENTGRAPH_API_KEY"

log = logging.getLogger("agentgraph.serve")


@dataclass(frozen=True)
class Door:
    """Where the server listens, and what it lets in."""

    host: str = "127.0.0.1"
    port: int = 8000
    key: str | None = field(default=None, repr=False)
    max_concurrency: int = 256
    max_bytes: int = 2**20

    def __post_init__(self) -> None:
        if not self.key and not is_loopback(self.host):
            raise InputError(
                f"On {self.host!r}, anyone who can reach this machine could spend your model credit. "
                f"Set {KEY_VARIABLE} to a secret that clients must send, or leave out --host."
            )


class Unanswered(AgentGraphError):
    """A request that the team took up, and ended without an answer."""

    def __init__(self, status: int, code: str, message: str) -> None:
        super().__init__(message)
        self.status, self.code = status, code


def is_loopback(host: str | None) -> bool:
    """Names are not looked up: whoever owns one can point it here."""
    try:
        return host == "localhost" or ip_address(host or "").is_loopback
    except ValueError:
        return False


def refusal(status: int, code: str, message: object, retry: bool = False) -> web.Response:
    """An error as OpenAI's clients read it. They retry only if told to, as model calls were retried here."""
    kind = "server_error" if status >= 500 else "invalid_request_error"
    error = {"message": str(message), "type": kind, "param": None, "code": code}
    headers = {"retry-after": "1"} if retry else {"x-should-retry": "false"}
    return web.json_response({"error": error}, status=status, headers=headers)


def admitting(door: Door) -> Middleware:
    """Decides from the headers alone, before any body is read."""
    open_requests = 0

    @web.middleware
    async def admit(request: web.Request, handler: Handler) -> web.StreamResponse:
        nonlocal open_requests
        if request.path != "/health" and (refused := turned_away(door, request)) is not None:
            return refused
        if request.path in ("/health", "/metrics"):  # a full server must still be seen
            return await handler(request)
        if open_requests >= door.max_concurrency:
            busy = f"{door.max_concurrency} requests are open, which is the server's --max-concurrency."
            return refusal(429, "rate_limit_exceeded", busy, retry=True)
        open_requests += 1
        try:
            return await handler(request)
        finally:
            open_requests -= 1

    return admit


def turned_away(door: Door, request: web.Request) -> web.Response | None:
    if door.key and not _has_key(request, door.key):
        return refusal(401, "invalid_api_key", "Send the server's key as `Authorization: Bearer KEY`.")
    if not door.key and not _is_local(request):
        fix = f"Set {KEY_VARIABLE} to serve other host names or web pages."
        return refusal(403, "forbidden_origin", f"Without a key, only localhost may call this server. {fix}")
    return None


def _has_key(request: web.Request, key: str) -> bool:
    scheme, _, sent = request.headers.get("Authorization", "").partition(" ")
    return scheme.lower() == "bearer" and compare_digest(ascii(sent.strip()), ascii(key))


def _is_local(request: web.Request) -> bool:
    """Any web page can make a browser call loopback. It then names the page's site in Origin or Host."""
    urls = [f"//{request.headers.get('Host', '')}", *request.headers.getall("Origin", ())]
    try:
        return all(is_loopback(urlsplit(url).hostname) for url in urls)
    except ValueError:
        return False


@web.middleware
async def explaining(request: web.Request, handler: Handler) -> web.StreamResponse:
    try:
        return await handler(request)
    except web.HTTPRequestEntityTooLarge:
        limit = f"The request is over {request.client_max_size:,} bytes, which is the server's --max-bytes."
        return refusal(413, "request_too_large", limit)
    except web.HTTPException as error:
        routes = "Use POST /v1/chat/completions or /v1/feedback, or GET /v1/models, /health or /metrics."
        return refusal(error.status, "unknown_route", f"{error.reason}. {routes}")
    except TimeoutError:
        return refusal(408, "timeout", "The request's body did not arrive in time.", retry=True)
    except ValidationError as error:
        first = error.errors()[0]
        place = ".".join(str(part) for part in first["loc"] if "[" not in str(part)) or "body"
        return refusal(400, "invalid_request", f"{place}: {first['msg']}.")
    except AgentGraphError as error:
        return explained(error)


def explained(error: AgentGraphError) -> web.Response:
    match error:
        case Unanswered():
            return refusal(error.status, error.code, error)
        case NotPending():
            return refusal(404, "not_pending", error)
        case InputError():
            return refusal(400, "invalid_request", error)
        case LimitReached():
            return refusal(429, "insufficient_quota", error)
    log.error("%s", error)  # it may name this machine's files and endpoints
    return refusal(502, "team_failed", "A member of the team failed. The server's log has the cause.")
