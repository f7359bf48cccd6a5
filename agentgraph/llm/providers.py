"""Builds the model that a config entry names. Nothing is loaded or contacted until the first call."""

from pathlib import Path

from agentgraph import plugins
from agentgraph.errors import InputError, unknown
from agentgraph.llm.model import Model
from agentgraph.llm.settings import READS, ModelSettings


def make_model(settings: ModelSettings, base: Path = Path()) -> Model:
    """`base` is the folder that paths are relative to. A plug-in is called as `provider(settings, base)`."""
    match settings.provider:
        case "openai":
            from agentgraph.llm.openai import OpenAIModel

            return OpenAIModel(settings)
        case "local" if settings.ray:
            from agentgraph.llm.replicas import ReplicatedModel

            return ReplicatedModel(settings, base)
        case "local":
            from agentgraph.llm.local import LocalModel

            return LocalModel(settings, base)
        case "replay":
            from agentgraph.llm.replay import ReplayModel

            return ReplayModel(settings, base)
    installed = plugins.names("provider")
    if settings.provider not in installed and not plugins.split_path(settings.provider):
        raise unknown("provider", settings.provider, [*READS, *installed, "your_file.py:name"])
    provider = plugins.load("provider", settings.provider, base)
    if not callable(provider):
        raise InputError(f"Name the provider's class or function, as in {settings.provider}:MyModel.")
    model: Model = provider(settings, base)
    return model
