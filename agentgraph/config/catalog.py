"""What a config may name. Installed plug-ins are not imported, so a broken one cannot break the list."""

import ast
from importlib.metadata import entry_points
from itertools import takewhile
from pathlib import Path

from agentgraph import plugins
from agentgraph.config.source import experiments
from agentgraph.defence.settings import MONITOR, MonitorSettings
from agentgraph.selection.settings import SELECTORS
from agentgraph.team.combiners.settings import COMBINERS
from agentgraph.team.roles import load_role
from agentgraph.training.settings import METHODS

NODES = {
    "vote": "The commonest answer, or the mean of probabilities.",
    "judge": "A model reads the messages and decides. For the decision only.",
    "agent": "One named member's word. For the decision only.",
}
PROVIDERS = {
    "openai": "Any OpenAI-compatible endpoint, hosted or your own.",
    "local": "A transformers model in this process, with no key or server.",
    "replay": "Recorded replies from a table.",
}
SCORERS = {"tests": "Runs an answer's code against its task's tests, in a sandbox."}


def on_offer() -> dict[str, dict[str, str]]:
    """A line about each part, by kind and name."""
    built_in = {
        "roles": {name: load_role(name).description for name in plugins.built_in("role")},
        "attacks": {name: _docstring(file) for name, file in plugins.built_in("attack").items()},
        "nodes": NODES | {kind: _summary(settings.__doc__) for kind, settings in COMBINERS.items()},
        "defences": {MONITOR: _summary(MonitorSettings.__doc__)},
        "trainers": METHODS,
        "selectors": SELECTORS,
        "providers": PROVIDERS,
        "scorers": SCORERS,
    }
    offered = {kind: parts | _installed(kind, parts) for kind, parts in built_in.items()}
    return offered | {"experiments": {name: _first_comment(file) for name, file in experiments().items()}}


def _installed(kind: str, taken: dict[str, str]) -> dict[str, str]:
    points = [point for point in entry_points(group=f"agentgraph.{kind}") if point.name not in taken]
    return {point.name: f"From {point.dist.name if point.dist else point.module}." for point in points}


def _docstring(file: Path) -> str:
    return _summary(ast.get_docstring(ast.parse(file.read_bytes())))


def _first_comment(file: Path) -> str:
    """Its first line, and the next ones as far as the sentence goes."""
    words: list[str] = []
    for line in takewhile(lambda line: line.startswith("# "), file.read_text(encoding="utf-8").splitlines()):
        words += line.split()[1:]
        if line.endswith("."):
            break
    return " ".join(words)


def _summary(text: str | None) -> str:
    return " ".join((text or "").partition("\n\n")[0].split())
