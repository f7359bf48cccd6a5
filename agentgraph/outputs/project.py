"""Writes the starter project."""

import operator
from pathlib import Path

from agentgraph.errors import InputError, unknown
from agentgraph.files import write_text
from agentgraph.seeds import rng

STARTER = Path(__file__).parent / "starter"
TEMPLATES = {"team": STARTER, "app": STARTER.with_name("starter_app")}
SUMS = {"addition": ("plus", operator.add), "subtraction": ("minus", operator.sub)}
SUMS |= {"multiplication": ("times", operator.mul)}
TASKS_PER_SUBJECT = 100


def write_project(folder: Path, template: str = "team") -> list[Path]:
    """The files written. If any of them exists already, none is touched."""
    if (home := TEMPLATES.get(template)) is None:
        raise unknown("template", template, TEMPLATES)
    sources = sorted(file for file in home.rglob("*") if file.suffix in (".py", ".yaml"))
    files = {folder / file.relative_to(home): file.read_text(encoding="utf-8") for file in sources}
    files[folder / "tasks.csv"] = _tasks()
    for path in files:
        blocking = [path] if path.exists() or path.is_symlink() else [p for p in path.parents if p.is_file()]
        if blocking:
            raise InputError(f"{blocking[0]} exists already, and nothing was changed. Name a new folder.")
    for path, text in files.items():
        write_text(path, text)
    return list(files)


def _tasks() -> str:
    pairs = [(first, second) for first in range(11, 100) for second in range(2, first)]
    drawn = iter(rng("starter").sample(pairs, TASKS_PER_SUBJECT * len(SUMS)))
    rows = [
        f"What is {first} {word} {second}?,{operation(first, second)},{subject}\n"
        for _ in range(TASKS_PER_SUBJECT)
        for (subject, (word, operation)), (first, second) in zip(SUMS.items(), drawn, strict=False)
    ]
    return "".join(["question,answer,subject\n", *rows])
