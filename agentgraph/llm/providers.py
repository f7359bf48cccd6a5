"""Builds the model that a config entry names. Nothing is loaded or contacted until the first call."""

from hashlib import sha256
from pathlib import Path

from agentgraph import plugins
from agentgraph.errors import InputError, unknown
from agentgraph.files import code_digest
from agentgraph.llm.model import Model
from agentgraph.llm.settings import READS, ModelSettings


def make_model(settings: ModelSettings, base: Path = Path()) -> Model:
    """`base` is the folder that paths are relative to. A plug-in is called as `provider(settings, base)`."""
    model = _build(settings, base)
    vars(model)["origin"] = origin(settings, base)
    return model


def origin(settings: ModelSettings, base: Path) -> bytes:
    """Tells apart what answers to the same name: an endpoint by its address, a plug-in by its code."""
    if settings.same_model:
        return b""
    where = settings.url if settings.provider == "openai" else settings.base_url or ""
    if located := plugins.split_path(settings.provider):
        where += code_digest(base / located[0].expanduser()) + located[1]
    return sha256(where.encode()).digest()[:8] if where else b""


def _build(settings: ModelSettings, base: Path) -> Model:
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
    # These are the caller's business, so they hold whether or not the plug-in reads them.
    chosen = settings.model_dump(include={"price", "max_concurrency"}, exclude_defaults=True)
    vars(model).update({name: getattr(settings, name) for name in chosen})
    if model.max_tokens is None:
        vars(model)["max_tokens"] = settings.max_tokens
    return model
