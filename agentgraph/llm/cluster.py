"""Joining a Ray cluster. None is ever started here, because starting one opens ports."""

import socket
from typing import Any
from urllib.parse import urlsplit

from agentgraph.errors import InputError, RunError


def connect(address: str) -> Any:
    """The `ray` module, joined to the cluster at `host:port` or `ray://host:port`, unless it is in one."""
    try:
        import ray
    except ImportError:
        raise InputError('This needs Ray. Install it with: pip install "ray>=2.40"') from None
    if ray.is_initialized():
        return ray
    try:
        parts = urlsplit(address if "//" in address else f"//{address}")
        if not (parts.hostname and parts.port):
            raise ValueError
        socket.create_connection((parts.hostname, parts.port), timeout=3).close()  # Ray would try for minutes
    except ValueError:
        raise InputError(f"A Ray address is host:port or ray://host:port, not {address!r}.") from None
    except OSError as error:
        raise RunError(
            f"No Ray cluster answers at {address} ({error}). Start one with `ray start`."
        ) from None
    ray.init(address, logging_level="error")
    return ray


def unwrapped(error: BaseException) -> BaseException:
    """The first error as it was raised, without the wrappers of Ray and of task groups."""
    from ray.exceptions import RayTaskError

    while isinstance(error, RayTaskError | BaseExceptionGroup):
        error = error.cause if isinstance(error, RayTaskError) else error.exceptions[0]
    return error
