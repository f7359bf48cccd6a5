"""Reads a config from a file, a bundled experiment or a dict, and remembers where each key came from."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field
from os.path import abspath
from pathlib import Path
from typing import Any

from pydantic import ValidationError

from agentgraph import plugins
from agentgraph.config.mistakes import explain, locate
from agentgraph.config.overrides import override
from agentgraph.config.references import Reference, relocated, texts
from agentgraph.config.schema import Config
from agentgraph.errors import InputError, unknown
from agentgraph.files import MANIFEST
from agentgraph.tasks.documents import read_yaml


def experiments() -> dict[str, Path]:
    """The bundled experiments' configs, by name."""
    return {file.stem: file for file in sorted(plugins.bundled("experiments").glob("*.yaml"))}


def find_config(name: str | Path) -> Path:
    """A file of that name comes before an experiment of that name."""
    path = Path(name).expanduser()
    if path.is_file():
        return path
    if file := experiments().get(str(name)):
        return file
    if path.is_dir():
        configs = [str(file) for file in sorted(path.glob("*.y*ml"))]
        hint = f", such as {configs[0]}" if configs else ""
        what = "a run folder" if (path / MANIFEST).is_file() else "a folder, but no run folder"
        raise InputError(f"{path} is {what}. Name a config file{hint}.")
    if path.suffix or path.parent != Path():
        raise InputError(f"{path} does not exist. Check the path, or start a project with `agentgraph init`.")
    raise unknown("config, run folder or experiment", str(name), experiments())


@dataclass(frozen=True)
class Source:
    """A config as written, and the overrides to it."""

    data: Any
    file: Path | None = None
    overrides: Mapping[str, Any] = field(default_factory=dict)

    @classmethod
    def read(cls, file: Path, overrides: Mapping[str, Any]) -> "Source":
        if not isinstance(data := read_yaml(file), dict):
            raise InputError(f"{file} is not a config, which has `models:` and `team:` sections.")
        return cls(data, file, overrides)

    @property
    def base(self) -> Path:
        """The folder that paths are relative to."""
        return self.file.parent if self.file else Path()

    def config(self) -> Config:
        """Checked, and with every path made absolute."""
        data = self.data
        for key, value in self.overrides.items():
            data = override(data, key, value)
        data = _plain(data)
        try:
            config = Config.model_validate(data)
        except ValidationError as error:
            raise explain(error, Config, data, self.file, self.overrides) from None
        typed = set(texts(dict(self.overrides)))
        typed_paths = {located[0] if (located := plugins.split_path(text)) else Path(text) for text in typed}

        def anchor(reference: Reference) -> str | None:
            path = self.base / reference.path.expanduser()
            if reference.path in typed_paths and not path.exists():  # as a shell would complete it
                path = reference.path
            if reference.use == "model" and not (_is_local(config, reference) and path.is_dir()):
                return None
            return reference.at(abspath(path))  # noqa: PTH100 (resolving links would rename a role)

        return Config.model_validate(relocated(config.resolved(), anchor))

    @contextmanager
    def at(self, *place: str | int) -> Iterator[None]:
        """Adds the file, line and key to an error about that key's value."""
        try:
            yield
        except InputError as error:
            raise InputError(f"{locate(place, self.file, self.overrides)}: {error}") from error.__cause__


def _is_local(config: Config, reference: Reference) -> bool:
    return reference.place[-1] == "embedding" or config.models[str(reference.place[1])].provider == "local"


def _plain(data: Any) -> Any:
    """Paths as text and tuples as lists, as they would be in a file."""
    if isinstance(data, Mapping) and not hasattr(data, "is_directed"):
        return {str(key): _plain(value) for key, value in data.items()}
    if isinstance(data, list | tuple):
        return list(map(_plain, data))
    return str(data) if isinstance(data, Path) else data
