"""The places where a config points outside itself: at files, or at Python objects."""

import inspect
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any, Literal, NamedTuple

from agentgraph import plugins
from agentgraph.config.mistakes import Place
from agentgraph.files import digest
from agentgraph.selection.settings import is_ranking_file
from agentgraph.tasks.hub import PREFIX

IN_MEMORY = "python:"  # how a saved config names an object that was passed in, and cannot be saved


class Reference(NamedTuple):
    """A `part` is copied into a run folder, `data` is needed only to train, and a `model` may be on a hub."""

    place: Place
    use: Literal["part", "data", "model"]
    path: Path
    attribute: str = ""  # the name after `file.py:`

    @property
    def is_code(self) -> bool:
        return self.use == "part" and self.path.suffix.lower() == ".py"

    @property
    def is_model_folder(self) -> bool:
        """A language model's folder has been made absolute. An embedding model's may be found from here."""
        nearby = self.place[-1] == "embedding" and self.path.is_dir()
        return self.use == "model" and (self.path.is_absolute() or nearby)

    def at(self, path: Path | str) -> str:
        """The same reference to a file in another place."""
        return Path(path).as_posix() + (f":{self.attribute}" if self.attribute else "")


def relocated(data: Any, move: Callable[[Reference], str | None], place: Place = ()) -> Any:
    """A copy of `Config.resolved()` with each file named as `move` says. None leaves one as it is."""
    if isinstance(data, dict):
        return {key: relocated(value, move, (*place, key)) for key, value in data.items()}
    if isinstance(data, list | tuple):
        return [relocated(item, move, (*place, index)) for index, item in enumerate(data)]
    reference = _reference(place, data) if isinstance(data, str) else None
    return (reference and move(reference)) or data


def references(data: Any) -> list[Reference]:
    found: list[Reference] = []
    relocated(data, found.append)
    return found


def _reference(place: Place, text: str) -> Reference | None:
    match place:
        case (
            ("team", _, "role" | "function" | "kind")
            | ("team", _, "role" | "tools", _)
            | ("decision", "role" | "kind")
            | ("train", "method")
            | ("defence", "kind")
            | ("models", _, "provider")
            | ("threat", "attacks", _)
            | ("scorer",)
        ):
            located = plugins.split_path(text)
            return located and Reference(place, "part", *located)
        case ("models", _, "table"):
            return Reference(place, "part", Path(text))
        case ("tasks", "train" | "test") if not text.startswith(PREFIX):
            return Reference(place, "data", Path(text))
        case ("train", "select") if located := plugins.split_path(text):
            return Reference(place, "part", *located)
        case ("train", "select") if is_ranking_file(text):
            return Reference(place, "data", Path(text))
        case ("models", _, "name") | ("embedding",) | ("decision", "embedding") | ("team", _, "embedding"):
            return Reference(place, "model", Path(text))
    return None


def texts(data: Any) -> Iterator[str]:
    """Every string in nested data."""
    if isinstance(data, str | Path):
        yield str(data)
    elif isinstance(data, dict | list | tuple):
        for value in data.values() if isinstance(data, dict) else data:
            yield from texts(value)


def source_digest(function: Callable[..., Any]) -> str:
    """Changes with the function's source and the plain values bound to it, but not with what it calls."""
    target = inspect.unwrap(getattr(function, "func", function))
    try:
        source = inspect.getsource(target if inspect.isroutine(target) else type(target))
    except (OSError, TypeError):  # typed at a prompt, or not written in Python
        code = getattr(target, "__code__", None)
        constants = [value for value in code.co_consts if not inspect.iscode(value)] if code else None
        source = repr(code and (code.co_code, code.co_names, constants))
    bound = [*getattr(function, "args", ()), *getattr(function, "keywords", {}).values()]
    if inspect.isfunction(target):
        seen = inspect.getclosurevars(target)
        bound += [*seen.nonlocals.values(), *seen.globals.values(), *(target.__defaults__ or ())]
    plain = [value for value in bound if isinstance(value, str | int | float)]
    return digest(ascii((source, plain)).encode())[:16]


def placeholder(function: Callable[..., Any]) -> str:
    return f"{IN_MEMORY}{getattr(function, '__name__', type(function).__name__)}@{source_digest(function)}"
