"""Finds roles, attacks and other parts by built-in name, entry point or path."""

import sys
from functools import cache
from importlib.metadata import entry_points
from importlib.util import module_from_spec, spec_from_file_location
from pathlib import Path
from types import ModuleType
from typing import Any

from agentgraph.errors import InputError, unknown
from agentgraph.neighbours import offer
from agentgraph.seeds import derive

SUFFIXES = (".py", ".yaml", ".yml")
FOLDERS = {"role": "agents", "attack": "attacks"}


def bundled(folder: str) -> Path:
    """`agents`, `attacks` or `experiments`: inside the wheel, or beside the package in a checkout."""
    package = Path(__file__).parent
    packed = package / "_bundled" / folder
    return packed if packed.is_dir() else package.parent / folder


def built_in(kind: str) -> dict[str, Path]:
    files = bundled(FOLDERS[kind]).iterdir() if kind in FOLDERS else ()
    return {file.stem: file for file in sorted(files) if file.suffix in SUFFIXES}


def names(kind: str) -> list[str]:
    """The built-in and installed parts of one kind: role, attack, node, provider or scorer."""
    return sorted({*built_in(kind), *entry_points(group=f"agentgraph.{kind}s").names})


def split_path(reference: str) -> tuple[Path, str] | None:
    """`file.py:name` as a path and a name, which may be empty. None if the reference is no path."""
    file, _, attribute = reference.rpartition(":")
    if not file.lower().endswith(".py"):
        file, attribute = reference, ""
    return (Path(file), attribute) if file.lower().endswith(SUFFIXES) else None


def load(kind: str, reference: str, base: Path = Path()) -> Any:
    """What a reference names: a YAML file's path, a Python file's module, or an object in one."""
    if located := split_path(reference):
        return _load_file(kind, base / located[0].expanduser(), located[1])
    if file := built_in(kind).get(reference):
        return _load_file(kind, file, "")
    for point in entry_points(group=f"agentgraph.{kind}s", name=reference):
        return point.load()
    raise unknown(kind, reference, [*names(kind), "the path of your own file"])


def _load_file(kind: str, path: Path, attribute: str) -> Any:
    if not path.is_file():
        raise InputError(f"The {kind} file {path} does not exist. Paths are relative to the config.")
    if path.suffix.lower() != ".py":
        return path
    module = _import(path.resolve(), path.read_bytes(), *offer(path))
    if attribute and not hasattr(module, attribute):
        raise InputError(f"{path} defines no {attribute!r}.")
    return getattr(module, attribute) if attribute else module


@cache
def _import(path: Path, source: bytes, *_imported: bytes) -> ModuleType:
    """Cached by source, so that an edit to a file or its neighbours in a notebook's lifetime counts."""
    spec = spec_from_file_location(f"agentgraph_plugin_{derive(str(path)):x}", path)
    assert spec is not None
    module = sys.modules[spec.name] = module_from_spec(spec)
    try:
        exec(compile(source, path, "exec"), vars(module))
    except Exception as error:
        raise InputError(f"{path} failed to load: {type(error).__name__}: {error}") from error
    return module
