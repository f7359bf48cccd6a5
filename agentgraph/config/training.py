"""Finds a plug-in trainer or selector by path, object or entry point."""

import inspect
from collections.abc import Awaitable, Callable
from importlib.metadata import entry_points
from pathlib import Path
from traceback import extract_tb
from typing import Any

from agentgraph import plugins
from agentgraph.config.assembly import load_callable, taking
from agentgraph.config.references import placeholder
from agentgraph.config.schema import Config
from agentgraph.config.source import Source
from agentgraph.errors import AgentGraphError, InputError, RunError
from agentgraph.selection.settings import SELECTORS, is_ranking_file
from agentgraph.training.settings import METHODS

Reference = str | Callable[..., Any]
PlugIn = Callable[[Any], Awaitable[Any]]


def build_trainer(config: Config, source: Source) -> PlugIn | None:
    """None for a built-in one."""
    with source.at("train", "method"):
        return None if config.train.method in METHODS else load("trainer", config.train.method, *METHODS)


def build_selector(config: Config, source: Source) -> PlugIn | None:
    """None for a built-in one, or a ranking file."""
    if (select := config.train.select) in SELECTORS or is_ranking_file(select):
        return None
    with source.at("train", "select"):
        return load("selector", select, *SELECTORS, "./ranking.jsonl")


def load(kind: str, reference: Reference, *built_in: str) -> PlugIn:
    """A function of the problem, sync or async. A class is made afresh, so no trainings share state."""
    found = load_callable(kind, reference, *built_in)
    if isinstance(found, type):
        try:
            found = found()
        except TypeError as error:
            raise InputError(f"A {kind} class is made with no arguments: {error}.") from None
        if not callable(found):
            raise InputError(f"Give the {kind} class a method `async def __call__(self, problem)`.")
    taking(found, "problem")

    async def run(problem: Any) -> Any:
        try:
            return await result if inspect.isawaitable(result := found(problem)) else result
        except AgentGraphError:
            raise
        except Exception as error:
            frame = extract_tb(error.__traceback__)[:2][-1]  # the plug-in's own
            where = f"{Path(frame.filename).name}, line {frame.lineno}"
            raise RunError(f"The {kind} failed in {where}: {type(error).__name__}: {error}") from error

    return run


def described(kind: str, reference: Reference) -> str:
    """How a run records it: with no folder, and an installed one with its package's version."""
    if not isinstance(reference, str):
        return placeholder(reference)
    if plugins.split_path(reference) or is_ranking_file(reference):
        return Path(reference).name
    points = (
        ()
        if reference in (*METHODS, *SELECTORS)
        else entry_points(group=f"agentgraph.{kind}s", name=reference)
    )
    return next((f"{reference} ({p.dist.name} {p.dist.version})" for p in points if p.dist), reference)
