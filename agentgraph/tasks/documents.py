"""Reads the YAML of configs and role files, by the rules of YAML 1.2 and within stated limits."""

import re
from pathlib import Path
from typing import Any

import yaml

from agentgraph.errors import InputError
from agentgraph.tasks.rows import reading
from agentgraph.tasks.text import as_text

MAX_BYTES = 2**20
MAX_DEPTH = 32
MAX_VALUES = 100_000  # with aliases written out

_TAG = "tag:yaml.org,2002:"
_SCALARS = {
    "null": r"~|null|Null|NULL|",
    "bool": r"true|True|TRUE|false|False|FALSE",
    "int": r"[-+]?(?:0|[1-9][0-9]*(?:_[0-9]{3})*)",  # 007 stays text
    "float": r"[-+]?(?:(?:[0-9]+\.[0-9]*|\.[0-9]+)(?:[eE][-+]?[0-9]+)?|[0-9]+[eE][-+]?[0-9]+|\.inf)",
    "merge": r"<<",
}


class _Loader(yaml.SafeLoader):
    """Leaves `no`, `on`, `12:30` and dates as text, reads `1e-3` as a number, and measures as it goes."""

    yaml_implicit_resolvers = {  # noqa: RUF012 (PyYAML's own class attribute)
        None: [(_TAG + name, re.compile(rf"(?:{pattern})\Z")) for name, pattern in _SCALARS.items()]
    }

    def __init__(self, text: str) -> None:
        super().__init__(text)
        self._depth = 0
        self._extent: dict[yaml.Node, tuple[int, int]] = {}  # how many values, and how deep

    def construct_scalar(self, node: Any) -> str:
        return as_text(super().construct_scalar(node))  # joins the surrogate pairs that JSON writes

    def compose_node(self, parent: Any, index: Any) -> Any:
        event = self.peek_event()
        self._depth += 1
        _require(self._depth <= MAX_DEPTH, f"nested over {MAX_DEPTH} levels deep", event)
        node = super().compose_node(parent, index)
        self._depth -= 1
        assert node is not None
        if isinstance(event, yaml.AliasEvent):
            _require(node in self._extent, "an alias refers to the value that holds it", event)
            return node
        children = [] if isinstance(node, yaml.ScalarNode) else node.value
        if isinstance(node, yaml.MappingNode):
            children = [child for pair in node.value for child in pair]
            _check_keys([key for key, _ in node.value])
        size = 1 + sum(self._extent[child][0] for child in children)
        depth = 1 + max((self._extent[child][1] for child in children), default=0)
        _require(
            max(size, len(self._extent)) <= MAX_VALUES, f"over {MAX_VALUES:,} values, aliases included", event
        )
        _require(depth <= MAX_DEPTH, f"nested over {MAX_DEPTH} levels deep, aliases included", event)
        self._extent[node] = size, depth
        return node


def _check_keys(keys: list[yaml.Node]) -> None:
    lines: dict[str, int] = {}
    for key in keys:
        _require(
            isinstance(key, yaml.ScalarNode), "a key must be plain text; put quotes around {braces}", key
        )
        _require("\xa0" not in key.value, "a key holds a no-break space; type a plain space", key)
        _require(key.value not in lines, f"{key.value!r} is already set on line {lines.get(key.value)}", key)
        lines[key.value] = key.start_mark.line + 1


def _require(condition: bool, problem: str, place: Any) -> None:
    if not condition:
        raise yaml.MarkedYAMLError(problem=problem, problem_mark=place.start_mark)


def parse_yaml(text: str, source: Path | str) -> Any:
    """`source` names the text in error messages."""
    if text.startswith("{"):  # JSON, where a tab outside a string is only a space
        text = text.replace("\t", " ")
    try:
        return yaml.load(text, _Loader)
    except yaml.MarkedYAMLError as error:
        line = error.problem_mark.line if error.problem_mark else 0
        written = "".join(text.split("\n")[line : line + 1])
        raise InputError(
            f"{source}, line {line + 1}: {error.problem}.{_hint(error, written, text)}"
        ) from None
    except (yaml.YAMLError, ValueError, KeyError, AttributeError) as error:  # tags like !!int raise these
        raise InputError(f"{source} is not valid YAML: {error}") from None


def _hint(error: yaml.MarkedYAMLError, line: str, text: str) -> str:
    if type(error) is yaml.MarkedYAMLError:
        return ""
    if line.startswith("```"):
        return " Delete the code fence."
    if "\t" in line:
        return " Indent with spaces, not tabs."
    if "\xa0" in text:
        return " The file holds a no-break space; type a plain space."
    return " Check the indentation, and put quotes around text that holds a colon or starts with a symbol."


def read_yaml(path: Path | str) -> Any:
    """The document in a YAML or JSON file, or None if it is empty."""
    path = Path(path)
    with reading(path), path.open(encoding="utf-8-sig") as file:
        text = file.read(MAX_BYTES + 1)
    if len(text) > MAX_BYTES:
        raise InputError(f"{path} is over the limit of {MAX_BYTES // 2**20} MB for a config or role file.")
    return parse_yaml(text, path)
