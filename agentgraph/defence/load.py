"""Finds a defence by built-in name, entry point or path."""

import inspect
from collections.abc import Callable
from functools import partial
from pathlib import Path

from agentgraph import plugins
from agentgraph.defence.base import Briefing, Defence
from agentgraph.defence.settings import MONITOR, NONE, DefenceSettings
from agentgraph.errors import InputError, unknown

Maker = Callable[[Briefing], Defence]
"""Makes a defence that has seen nothing yet."""


def load_defence(settings: DefenceSettings) -> Maker:
    kind = settings.kind
    if kind == NONE:
        return Defence
    if kind == MONITOR:
        from agentgraph.defence.monitor import Monitor

        return partial(Monitor, **settings.options)
    if not plugins.split_path(kind) and kind not in (installed := plugins.names("defence")):
        raise unknown("defence", kind, [MONITOR, NONE, *installed, "your_file.py:Name"])
    found = plugins.load("defence", kind)
    if not (isinstance(found, type) and issubclass(found, Defence)):
        raise InputError(f"Name a subclass of agentgraph.Defence, as in {Path(kind).stem}.py:MyDefence.")
    try:
        inspect.signature(found).bind(None, **settings.options)
    except TypeError as error:
        raise InputError(f"The defence {kind} does not take these settings: {error}.") from None
    return partial(found, **settings.options)
