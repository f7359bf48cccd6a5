"""Failures that a user can act on. Each message names the cause and the fix."""

from collections.abc import Iterable
from difflib import get_close_matches


class AgentGraphError(Exception):
    """Shown by the command as one message, without a traceback."""

    exit_status = 1


class InputError(AgentGraphError, ValueError):
    """A file, config or argument is wrong."""

    exit_status = 2


class NotPending(InputError):
    """No answer with this id is waiting for feedback."""


class RunError(AgentGraphError):
    """The work cannot go on for now. Running it again resumes it."""


class LimitReached(RunError):
    """The next call could exceed the spending limit."""


def unknown(what: str, name: str, valid: Iterable[str]) -> InputError:
    """The error for a name that is not on offer."""
    names = sorted(valid)
    hint = "".join(f" Did you mean {match!r}?" for match in get_close_matches(name, names, n=1))
    return InputError(f"Unknown {what} {name!r}.{hint} Choose from: {', '.join(names)}.")
