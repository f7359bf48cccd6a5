"""`--set a.b=value`: changes to a config before it is checked."""

from collections.abc import Iterable, Mapping
from typing import Any

from agentgraph.errors import InputError, unknown
from agentgraph.tasks.documents import parse_yaml

Overrides = Mapping[str, Any] | Iterable[str] | None


def parse_overrides(overrides: Overrides) -> dict[str, Any]:
    """Dotted keys and their values. In `key=value` text, the value is YAML."""
    if isinstance(overrides, Mapping):
        return dict(overrides)
    parsed: dict[str, Any] = {}
    for text in [overrides] if isinstance(overrides, str) else overrides or ():
        key, equals, value = (part.strip() for part in text.partition("="))
        if not equals or not all(key.split(".")):
            raise InputError(f"--set {key} needs the form key=value, as in --set train.budget.calls=300.")
        parsed.pop(key, None)  # the last one given is the last one applied
        parsed[key] = parse_yaml(value, f"--set {key}")
    return parsed


def override(data: Any, key: str, value: Any) -> Any:
    """A copy with that key set. A list's item goes by its index or by its `name`."""
    if not key:
        return value
    if not isinstance(data, list):
        section = dict(data) if isinstance(data, Mapping) else {}
        head = _head(key, map(str, section))
        return section | {head: override(section.get(head), key[len(head) + 1 :], value)}
    places = {str(index): index for index in range(len(data))}
    places |= {
        str(item["name"]): n for n, item in enumerate(data) if isinstance(item, Mapping) and "name" in item
    }
    if (head := _head(key, places)) not in places:
        raise unknown("list item in --set:", head, places)
    rest = key[len(head) + 1 :]
    return [override(item, rest, value) if n == places[head] else item for n, item in enumerate(data)]


def _head(key: str, names: Iterable[str]) -> str:
    """The key's first part. A name that exists, such as a model's, may hold dots."""
    fitting = (name for name in names if f"{key}.".startswith(f"{name}."))
    return max(fitting, key=len, default=key.partition(".")[0])
