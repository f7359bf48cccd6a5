"""Which column holds which field of a task: by the user's settings, a published layout or the usual names."""

import re
from collections.abc import Callable, Mapping, Sequence
from functools import cache, lru_cache
from itertools import chain
from pathlib import Path
from typing import Any, NamedTuple

from agentgraph.errors import InputError
from agentgraph.tasks import notation
from agentgraph.tasks.documents import read_yaml
from agentgraph.tasks.kinds import LETTERS
from agentgraph.tasks.options import option_columns, unpacked
from agentgraph.tasks.settings import Columns
from agentgraph.tasks.text import as_text, column_key, find_column, list_columns, quote

NAMES = {
    "question": ("question", "query", "prompt", "problem", "instruction", "input", "text", "sentence"),
    "id": ("id", "task_id", "question_id"),
    "context": ("context", "passage", "story", "paragraph"),
    "choices": ("choices", "options", "alternatives"),
    "answer": (
        *("answer", "gold", "answer_key", "correct_answer", "label", "target", "outcome", "answers"),
        *(
            "final_answer",
            "ideal",
            "expected",
            "expected_answer",
            "expected_output",
            "ground_truth",
            "output",
        ),
    ),
    "subject": ("subject", "category", "topic"),
}
_DISTRACTOR = re.compile(r"(?:distractor|(?:incorrect|wrong)(?:answer|option|choice)?)s?\d?")
_ASSERTION = re.compile(
    r"(?:not-)?(?:i?contains|is|starts|llm|model|answer|context)[\w-]*(?=[:(])|is-\w+$"
    r"|(?:not-)?(?:regex|javascript|python|fn|eval|grade|similar|factuality|levenshtein|file|not-equals)(?=[:(])"
)

Field = tuple[str, ...]  # a column, then the keys that lead into it
Parts = dict[str, Any]  # a record's cells by the field that they hold, and its `extra` columns


class Layout(NamedTuple):
    fields: dict[str, list[Field]]
    others: list[str]  # the columns that no field uses
    unexplained: list[str]  # those of them that nothing rules out as a part of the question
    read: Callable[[Parts], None] | None
    base: int | None
    answer_name: str  # as `column_key` writes it


def layout_of(record: Mapping[str, Any], columns: Columns) -> Layout:
    names = tuple(record)
    for name, paths in _candidates(names):
        if not paths or all(cell_at(record, path) is not None for path in paths):
            return _layout(names, columns, name)
    return _layout(names, columns, "")


def cell_at(record: Mapping[str, Any], field: Field) -> Any:
    """A key into a list of mappings reaches into each of them. What is not there is None."""
    cell = record[field[0]]
    for key in field[1:]:
        cell = unpacked(cell)
        if isinstance(cell, list | tuple) and re.fullmatch(r"-?[0-9]{1,9}", key):
            cell = cell[int(key)] if -len(cell) <= int(key) < len(cell) else None
        elif isinstance(cell, list | tuple):
            cell = [item[key] for item in cell if isinstance(item, dict) and key in item] or None
        else:
            cell = cell.get(find_column(cell, [key])) if isinstance(cell, dict) else None
    return cell


def known_columns() -> list[str]:
    """Names by which a header is told from the rows around it."""
    questions = [layout["columns"].get("question") for layout in _published().values()]
    return [*chain.from_iterable(NAMES.values()), *(name for name in questions if isinstance(name, str))]


@cache
def _published() -> dict[str, dict[str, Any]]:
    return dict(read_yaml(Path(__file__).with_suffix(".yaml")))


@lru_cache(maxsize=256)
def _candidates(names: tuple[str, ...]) -> list[tuple[str, list[Field]]]:
    """The layouts that these columns allow, each with the nested fields that a record must have too."""
    found = []
    for name, layout in _published().items():
        fields = [_field(names, path) for path in layout["has"]]
        if all(fields) and not (layout.get("lacks") and find_column(names, NAMES[layout["lacks"]])):
            found.append((name, [field for field in fields if len(field) > 1]))
    return found


def _field(names: Sequence[str], path: str) -> Field:
    if name := find_column(names, [path]):
        return (name,)
    column, *keys = re.sub(r"\[(-?\d+)\]", r".\1", path).split(".")
    return (name, *keys) if (name := find_column(names, [column])) else ()


@lru_cache(maxsize=256)
def _layout(names: tuple[str, ...], columns: Columns, published: str) -> Layout:
    entry = _published().get(published, {})
    given = {field: paths for field, paths in columns if paths is not None}
    fields = {field: _fields(names, field, paths, True) for field, paths in given.items()}
    claimed = {path for field in fields.values() for path in field}
    for field, paths in entry.get("columns", {}).items():
        found = _fields(names, field, paths, False)
        if field not in given and (found or not paths) and not claimed.intersection(found):
            fields[field] = found

    def free() -> list[str]:
        used = {path[0] for field in fields.values() for path in field}
        return [name for name in names if name not in used]

    for field, aliases in NAMES.items():
        if field not in fields and (name := find_column(free(), aliases)):
            fields[field] = [(name,)]
    if not fields.get("question"):
        raise InputError(
            f"there is no question column. {list_columns(names)} Name one in tasks.columns.question."
        )
    if "choices" not in fields and "distractors" not in fields:
        fields["choices"] = [(name,) for name in option_columns(free())]
        wrong: list[Field] = [(name,) for name in free() if _DISTRACTOR.fullmatch(column_key(name))]
        fields["distractors"] = [] if fields["choices"] else wrong
    settled = "context" in given or isinstance(entry.get("columns", {}).get("context"), list)
    nested = {path[0] for field in fields.values() for path in field if len(path) > 1}
    shown = {path[0] for field, paths in fields.items() if field != "answer" for path in paths}
    return Layout(
        {field: paths for field, paths in fields.items() if paths},
        [*free(), *(name for name in names if name in nested - shown)],
        [] if settled else free(),
        None if "answer" in given else READERS.get(entry.get("read", "")),
        entry.get("base"),
        column_key(fields["answer"][0][-1]) if fields.get("answer") else "",
    )


def _fields(names: Sequence[str], field: str, paths: str | Sequence[str], needed: bool) -> list[Field]:
    """A file of tasks to predict has no answers, and may still be read with the training file's columns."""
    found = {path: _field(names, path) for path in ([paths] if isinstance(paths, str) else paths)}
    for path in found:
        if needed and not found[path] and field not in ("answer", "id", "subject"):
            raise InputError(f"there is no column {path!r}. {list_columns(names)}")
    return list(filter(None, found.values()))


def _first(parts: Parts) -> None:
    parts["answer"] = next((cell for cell in parts["answer"] if as_text(cell)), None)


def _boxed(parts: Parts) -> None:
    """The last box of a worked solution. A solution without one is the answer itself."""
    parts["extra"]["solution"] = solution = as_text(parts["answer"])
    for box in list(re.finditer(r"\\(?:boxed|fbox)(?: ?(?=\{)| ([^$\s]+))", solution))[-1:]:
        parts["answer"] = box[1] or notation.braced(solution[box.end() :])


def _marked(parts: Parts) -> None:
    """A mark for each option, highest for the right ones."""
    marks = parts["answer"] or ()
    if not all(isinstance(mark, int | float) for mark in marks):
        raise InputError(f"the options' scores must be numbers, not {quote(marks)}.")
    parts["answer"] = [letter for letter, mark in zip(LETTERS, marks, strict=False) if mark == max(marks)]


def _scores(parts: Parts) -> None:
    """A mapping from each option to its mark. Parquet adds other rows' options, marked None."""
    if not isinstance(scores := unpacked(parts["answer"]), dict):
        raise InputError(f"target_scores must give each option its score, not {quote(scores)}.")
    scores = {option: mark for option, mark in scores.items() if mark is not None}
    parts["choices"], parts["answer"] = list(scores), list(scores.values())
    _marked(parts)


def _asserts(parts: Parts) -> None:
    """Only the tests give the function's name, so agents are shown them, as in the MBPP paper."""
    extra = parts["extra"]
    tests = unpacked(extra.get(find_column(extra, ["test_list"])))
    tests = "\n".join(map(as_text, tests)) if isinstance(tests, list) else as_text(tests)
    setup = [*(unpacked(extra.get("test_imports")) or ()), as_text(extra.get("test_setup_code"))]
    parts["question"] = f"{as_text(parts['question'])}\n\nYour code should pass these tests:\n{tests}"
    extra |= {"test": "\n".join([*setup, tests]).strip(), "entry_point": ""}


def _assertion(parts: Parts) -> None:
    text = as_text(parts["answer"]).strip()
    if _ASSERTION.match(text):
        raise InputError(
            f"{quote(text)} is a check, not an answer. Write the answer itself, or set tasks.columns.answer "
            "to __expected and give a scorer."
        )
    parts["answer"] = text.removeprefix("equals:")


READERS: dict[str, Callable[[Parts], None]] = {
    "first": _first,
    "boxed": _boxed,
    "marked": _marked,
    "scores": _scores,
    "asserts": _asserts,
    "assertion": _assertion,
}
