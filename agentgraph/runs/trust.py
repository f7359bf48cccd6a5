"""Someone else's run folder runs no Python and uses no key until the user has approved it.

What this user has trained with or approved is remembered outside the folder, as digests.
"""

import os
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path

from agentgraph.config.references import Reference, references, relocated
from agentgraph.config.schema import Config
from agentgraph.errors import InputError
from agentgraph.files import code_digest, digest
from agentgraph.neighbours import neighbours
from agentgraph.runs.copies import is_copy
from agentgraph.runs.credentials import WITHHELD
from agentgraph.runs.folder import FILES, Run


def check(run: Run, config: Config, trust: bool) -> None:
    """`config` is the run's own after the user's overrides, which need no approval."""
    theirs = _powers(run, run.config)
    subjects = {subject for subject, _ in theirs}
    asked = {power: text for power, text in _powers(run, config).items() if power[0] in subjects}
    new = {power: text for power, text in asked.items() if text and not _mark(power).exists()}
    if trust:
        _remember(new)
    elif new:
        listed = "".join(f"\n  - {text}" for text in sorted(set(new.values())))
        raise InputError(
            f"{run.path} was not trained or approved by you, and it would:{listed}\n"
            "If you trust it, pass --trust (in Python, trust=True). Once is enough."
        )


def adopt(run: Run) -> None:
    """Remembers a run that this user has just trained."""
    origins = [(str(original), code_digest(original)) for original in _originals(run).values()]
    _remember([*_powers(run, run.config), *origins])


def at_home(run: Run, config: Config) -> Config:
    """With the user's own unchanged files in place of their copies, so that they find their data and keys."""
    known = {
        copy: original
        for copy, original in _originals(run).items()
        if _mark((str(original), code_digest(original))).exists()
    }
    return Config.model_validate(
        relocated(
            config.resolved(), lambda found: found.at(known[found.path]) if found.path in known else None
        )
    )


def _originals(run: Run) -> dict[Path, Path]:
    """Python files, and files with a secret, that are unchanged where they were, as is all they import."""
    pairs = {_within(run, copy): _within(run, original) for copy, original in run.manifest.origins.items()}
    return {
        copy: original
        for copy, original in pairs.items()
        if copy.is_file() and original.is_file()
        if copy.suffix == ".py" or WITHHELD in copy.read_bytes()
        if is_copy(copy, original) and code_digest(original).startswith(copy.parent.name)
    }


def _powers(run: Run, config: Config) -> dict[tuple[str, str], str]:
    """(Who is trusted, with what), and how to say it. An endpoint that gets no key needs no saying."""
    powers = {}
    for found in references(config.resolved()):
        if found.is_code and found.path.is_file():
            shown = found.at(os.path.relpath(found.path))
            imported = ", ".join(map(os.path.relpath, neighbours(found.path).values()))
            also = f", which imports {imported}" if imported else ""
            powers[_code(run, found), found.attribute] = f"run the Python in {shown}{also}"
        elif found.is_model_folder:  # which can name code to import
            powers[str(found.path.absolute()), "model"] = f"load the model in the folder {found.path}"
    for model in config.models.values():
        key = model.api_key_env or (
            "OPENAI_API_KEY" if model.provider == "openai" and not model.base_url else ""
        )
        endpoint = model.base_url or f"the {Path(model.provider).name} provider's own endpoint"
        if key or model.base_url:
            powers[endpoint, key] = f"send your ${key} to {endpoint}" if key else ""
        if model.ray:
            powers[model.ray.address, "ray"] = f"join the Ray cluster at {model.ray.address}"
    return powers


def _code(run: Run, found: Reference) -> str:
    """A copy is known by all that its folder holds, since it could load a neighbour. Others by place."""
    folder = found.path.parent
    if folder.parent != _within(run, FILES):
        return f"{found.path} {code_digest(found.path)}"
    files = sorted(file for file in folder.rglob("*") if file.is_file())
    held = [(str(file.relative_to(folder)), digest(file)) for file in files]
    return str([found.path.name, code_digest(found.path), *held])


def _within(run: Run, path: str) -> Path:
    return Path(os.path.normpath(run.path.absolute() / path))


def _mark(power: tuple[str, str]) -> Path:
    state = Path(os.environ.get("XDG_STATE_HOME") or Path.home() / ".local" / "state")
    return state / "agentgraph" / "trusted" / digest(ascii(power).encode())


def _remember(powers: Iterable[tuple[str, str]]) -> None:
    with suppress(OSError):  # with a read-only home, --trust holds for one command
        for mark in map(_mark, powers):
            mark.parent.mkdir(parents=True, exist_ok=True)
            mark.touch()
