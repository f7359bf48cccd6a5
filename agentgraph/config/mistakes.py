"""Turns a config's validation error into one message with the file, line, key and fix."""

from collections.abc import Collection, Iterator, Sequence
from pathlib import Path
from typing import Any, get_args

import yaml
from pydantic import BaseModel, ValidationError
from pydantic_core import ErrorDetails

from agentgraph.errors import InputError, unknown

Place = tuple[str | int, ...]
"""The keys and indices that lead to a value."""

MOST_SHOWN = 5


class Mistake(InputError):
    """A wrong value that only shows beside the rest of the config."""

    def __init__(self, place: Place, problem: object) -> None:
        super().__init__(str(problem))
        self.place = place


def explain(
    error: ValidationError, schema: type[BaseModel], data: Any, file: Path | None, overridden: Collection[str]
) -> InputError:
    # A misspelt key is also a missing one, and only the first of those says what to do.
    details = error.errors()
    misspelt = {detail["loc"][:-1] for detail in details if detail["type"] == "extra_forbidden"}
    problems: dict[Place, str] = {}
    for detail in details:
        if detail["type"] != "missing" or detail["loc"][:-1] not in misspelt:
            problems.setdefault(_place(detail, data), _problem(detail, schema))
    # Where a value may take several forms, the form that got furthest says the most.
    outer = {place[:depth] for place in problems for depth in range(len(place))}
    shown = [(place, problem) for place, problem in problems.items() if place not in outer][:MOST_SHOWN]
    return InputError("\n".join(f"{locate(place, file, overridden)}: {problem}" for place, problem in shown))


def locate(place: Place, file: Path | None, overridden: Collection[str] = ()) -> str:
    key = ".".join(map(str, place))
    if any(f"{key}.".startswith(f"{name}.") or name.startswith(f"{key}.") for name in overridden):
        return f"--set {key}"
    line = _line(file, place) if file else None
    return ", ".join(filter(None, [str(file or "The config"), f"line {line}" if line else "", key]))


def _place(detail: ErrorDetails, data: Any) -> Place:
    """Pydantic's location, without the names of union members that it adds."""
    cause = detail.get("ctx", {}).get("error")
    location = (*detail["loc"], *(cause.place if isinstance(cause, Mistake) else ()))
    place: list[str | int] = []
    for depth, part in enumerate(location, 1):
        items = dict(enumerate(data)) if isinstance(data, list) else data
        if isinstance(items, dict) and part in items:
            place.append(part)
            data = items[part]
        elif depth == len(location) and (detail["type"] == "missing" or isinstance(cause, Mistake)):
            place.append(part)
    return tuple(place)


def _problem(detail: ErrorDetails, schema: type[BaseModel]) -> str:
    """Never the value itself, which could be a key pasted into the wrong place."""
    match detail["type"]:
        case "extra_forbidden":
            return str(unknown("key", str(detail["loc"][-1]), _keys(schema, detail["loc"][:-1])))
        case "missing":
            return "This key is required. Add it."
        case "model_type" | "dict_type" | "model_attributes_type":
            keys = ", ".join(_keys(schema, detail["loc"]))
            return f"Write this as `key: value` entries{f' (keys: {keys})' if keys else ''}."
    return detail["msg"].removeprefix("Value error, ").rstrip(".") + "."


def _keys(schema: type[BaseModel], location: Sequence[str | int]) -> list[str]:
    sections = [schema]
    for part in location:
        if tagged := [section for section in sections if section.__name__ == part]:
            sections = tagged
        elif fields := [s.model_fields[str(part)] for s in sections if part in s.model_fields]:
            sections = [section for field in fields for section in _sections(field.annotation)]
    return list(dict.fromkeys(key for section in sections for key in section.model_fields))


def _sections(annotation: Any) -> Iterator[type[BaseModel]]:
    if isinstance(annotation, type) and issubclass(annotation, BaseModel):
        yield annotation
    for argument in get_args(annotation):
        yield from _sections(argument)


def _line(file: Path, place: Place) -> int | None:
    """Where the deepest part of the place that the file holds is written."""
    try:
        node, line = yaml.compose(file.read_bytes(), yaml.SafeLoader), None
    except yaml.YAMLError:
        return None
    for part in place:
        if isinstance(node, yaml.MappingNode):
            found = [(key, value) for key, value in node.value if key.value == str(part)]
        elif isinstance(node, yaml.SequenceNode) and isinstance(part, int):
            found = [(item, item) for item in node.value[part : part + 1]]
        else:
            break
        if not found:
            break
        line, node = found[0][0].start_mark.line + 1, found[0][1]
    return line
