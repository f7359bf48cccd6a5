"""Answers that are JSON objects, which are credited and voted on field by field."""

import json
import random
import re
from collections.abc import Iterator, Sequence
from contextlib import suppress
from functools import lru_cache
from typing import Any
from urllib.parse import unquote

from jsonschema_rs import FancyRegexOptions, ValidationError, ValidationErrorKind, Validator, validator_for

from agentgraph.errors import InputError
from agentgraph.tasks import replies
from agentgraph.tasks.kinds.base import Elect, Kind, gold_of
from agentgraph.tasks.task import Task
from agentgraph.tasks.text import as_text, tidy

MAX_DEPTH = 32
MAX_ATTEMPTS = 100  # places in one reply that look like the start of an object and are not
MAX_UNFOLDED = 1_000_000  # parts of a schema: each level of definitions can double them
MAX_BACKTRACKS = 100_000  # for a pattern with lookaround or backreferences; others match in linear time

Object = dict[str, Any]

_START = re.compile(r'\{\s*["}]')
_DECODER = json.JSONDecoder(strict=False)
_ABSENT, _NESTED = "absent", "nested"  # ballots on a field, beside the JSON of its values


class Json(Kind):
    def instruction(self, task: Task) -> str:
        fitting = f" that fits this JSON Schema: {task.schema}" if task.schema else "."
        return f"End with your answer as one JSON object{fitting}"

    def schema(self, task: Task) -> Object:
        return dict(json.loads(task.schema or '{"type": "object"}'))

    def extract(self, task: Task, reply: str) -> str | None:
        """The last object in the reply, if it fits the schema."""
        text = replies.visible(reply, anywhere=False).replace(self.instruction(task), "")
        found = _last_object(text)
        return None if found is None or misfit(task.schema, found) else write(found)

    def state(self, task: Task, answer: str) -> str:
        return answer

    def key(self, task: Task, answer: str) -> str:
        found = parse(answer)
        return answer if found is None else _key(found)

    def combine(self, task: Task, answers: Sequence[str | None], elect: Elect) -> str | None:
        """Each field goes to its own winner, unless the result would break the schema."""
        objects = [None if answer is None else parse(answer) for answer in answers]
        if (winner := super().combine(task, answers, elect)) is None:
            return None
        merged = _merged(objects, elect)
        return winner if not merged or misfit(task.schema, merged) else write(merged)

    def wrong(self, task: Task, rng: random.Random) -> str:
        return write(_spoiled(parse(gold_of(task)) or {"answer": None}, rng))

    def _credit(self, task: Task, gold: str, answer: str) -> float:
        """The share of fields that agree, among those that either object has."""
        wanted, given = _fields(gold), _fields(answer)
        return len(wanted.items() & given.items()) / len(wanted.keys() | given.keys())


def parse(text: str) -> Object | None:
    """The object that the whole text is, if it is one."""
    try:
        found = _DECODER.decode(text)
    except (ValueError, RecursionError):
        return None
    return found if isinstance(found, dict) and _shallow(found) else None


def write(value: Any) -> str:
    return as_text(json.dumps(value, ensure_ascii=False, default=as_text))


def misfit(schema: str | None, value: Object) -> str:
    """Why the object does not fit the schema, or nothing if it does."""
    if schema is None:
        return ""
    try:
        validator(schema).validate(json.loads(write(value)))  # as it would be given, which is valid Unicode
    except ValidationError as error:
        return f"{'.'.join(map(str, ['$', *error.instance_path]))}: {error.message}"
    return ""


@lru_cache(maxsize=16)
def validator(schema: str) -> Validator:
    """A schema may be a client's, so no $ref is fetched and no `pattern` backtracks without end."""
    patterns = FancyRegexOptions(backtrack_limit=MAX_BACKTRACKS)
    if _unfolded(json.loads(schema)) > MAX_UNFOLDED:
        raise InputError(f"With each $ref written out, the answer's schema has over {MAX_UNFOLDED:,} parts.")
    try:
        return validator_for(schema, validate_formats=False, pattern_options=patterns, offline=True)
    except ValueError as error:
        reason = str(error).partition("\n")[0]
        if isinstance(error, ValidationError) and isinstance(error.kind, ValidationErrorKind.Referencing):
            raise InputError(f"A $ref or $schema in the answer's schema leads nowhere: {reason}.") from None
        raise InputError(f"tasks.answer_schema is not a JSON Schema: {reason}.") from None


def _unfolded(document: Any) -> int:
    """Its size with each $ref to a definition written out, which bounds the work of checking one level."""
    sizes: dict[int, int] = {}

    def target(reference: Any) -> Any:
        part = document
        with suppress(LookupError, TypeError, ValueError):  # the validator reports a $ref that leads nowhere
            for key in unquote(str(reference)).split("#/", 1)[1].split("/"):
                part = part[int(key) if isinstance(part, list) else key.replace("~1", "/").replace("~0", "~")]
            return part

    def size(part: Any, depth: int) -> int:
        if not isinstance(part, dict | list):
            return 1
        if depth > 8 * MAX_DEPTH:
            return MAX_UNFOLDED
        if id(part) not in sizes:
            sizes[id(part)] = total = 1  # a definition may refer to itself
            for inner in [*part.values(), target(part.get("$ref"))] if isinstance(part, dict) else part:
                total += size(inner, depth + 1)
            sizes[id(part)] = total
        return sizes[id(part)]

    return size(document, 0)


def _last_object(text: str) -> Object | None:
    found, end, attempts = None, 0, 0
    while (start := _START.search(text, end)) and attempts < MAX_ATTEMPTS:
        try:
            found, end = _DECODER.raw_decode(text, start.start())
        except json.JSONDecodeError as error:  # an object inside a broken one is no answer
            found, end, attempts = None, max(error.pos, start.end()), attempts + 1
        except (ValueError, RecursionError):
            return None
    return found if _shallow(found) else None


def _shallow(value: Any, room: int = MAX_DEPTH) -> bool:
    inside = value.values() if isinstance(value, dict) else value if isinstance(value, list) else ()
    return all(room and _shallow(item, room - 1) for item in inside)


def _key(value: Any) -> str:
    return json.dumps(_normal(value), sort_keys=True)


def _normal(value: Any) -> Any:
    if isinstance(value, dict):
        return {name: _normal(item) for name, item in value.items()}
    if isinstance(value, list):
        return list(map(_normal, value))
    if isinstance(value, float) and value.is_integer():
        return int(value)
    return " ".join(tidy(value).split()) if isinstance(value, str) else value


@lru_cache(maxsize=4096)
def _fields(answer: str) -> dict[tuple[str, ...], str]:
    """Each value by its path. A list is one value."""

    def walk(value: Any, path: tuple[str, ...]) -> Iterator[tuple[tuple[str, ...], str]]:
        if isinstance(value, dict) and value:
            for name, item in value.items():
                yield from walk(item, (*path, name))
        else:
            yield path, _key(value)

    return dict(walk(parse(answer), ()))


def _merged(objects: Sequence[Object | None], elect: Elect) -> Object:
    merged: Object = {}
    for name in dict.fromkeys(name for voter in objects for name in voter or ()):
        values = [(voter or {}).get(name) for voter in objects]
        ballots = [None if voter is None else _ballot(voter, name) for voter in objects]
        winner = elect(ballots)
        if winner == _NESTED:
            merged[name] = _merged([value if isinstance(value, dict) else None for value in values], elect)
        elif winner not in (None, _ABSENT):
            merged[name] = values[ballots.index(winner)]
    return merged


def _ballot(voter: Object, name: str) -> str:
    if name not in voter:
        return _ABSENT
    return _NESTED if isinstance(voter[name], dict) else _key(voter[name])


def _spoiled(value: Any, rng: random.Random) -> Any:
    """Another value of the same type."""
    if isinstance(value, dict) and value:
        return {name: _spoiled(item, rng) for name, item in value.items()}
    if isinstance(value, bool):
        return not value
    if isinstance(value, int | float):
        return value + rng.choice([1, 2, 10])
    if isinstance(value, list):
        return value[:-1] if value else ["other"]
    return "unknown" if value == "other" else "other"


def shared(first: Object, second: Object) -> Object:
    """The fields that both objects have, without their values."""
    return {
        name: shared(value, second[name])
        if isinstance(value, dict) and isinstance(second[name], dict)
        else None
        for name, value in first.items()
        if name in second
    }


def outline(shape: Any) -> Object:
    """A schema that names the fields to agents, and rules nothing out."""
    if not isinstance(shape, dict):
        return {}
    return {"properties": {name: outline(value) for name, value in shape.items()}}
