"""Writes a run folder. One process at a time, each result whole, and no earlier result lost."""

import json
import os
import platform
import shutil
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import asdict
from importlib.metadata import version
from itertools import count
from pathlib import Path
from typing import Any

import yaml
from filelock import FileLock, Timeout

from agentgraph.config.references import Reference, placeholder, relocated
from agentgraph.config.schema import Config
from agentgraph.errors import InputError, RunError
from agentgraph.files import code_digest, digest, replacing, write_text, writing
from agentgraph.llm.store import Store
from agentgraph.runs import folder
from agentgraph.runs.copies import belongings, gaps, shareable
from agentgraph.runs.folder import (
    CONFIG,
    EARLIER,
    FILES,
    FORMAT,
    LEDGER,
    MANIFEST,
    RESULTS,
    Manifest,
    read_manifest,
)
from agentgraph.runs.records import Results

LOCK, DRAFT = ".lock", ".draft"
DERIVED = (RESULTS, folder.TRIAL, folder.REPORT)
LIBRARIES = (
    "agentgraph-optimizer",
    "torch",
    "numpy",
    "scikit-learn",
    "sentence-transformers",
    "transformers",
)
# Settings that change where or how fast calls are made, and never what comes of them.
INCIDENTAL = ("api_key_env", "max_concurrency", "timeout", "ray")


def check_usable(path: Path) -> None:
    """A run goes into a new folder, an empty one, or one that holds a run."""
    if not path.exists() or read_manifest(path):
        return
    if not path.is_dir() or any(
        not entry.name.startswith((LOCK, f".{MANIFEST}.")) for entry in path.iterdir()
    ):
        raise InputError(f"{path} exists and is not a run folder. Give --out a new or empty folder.")


@contextmanager
def locked(path: Path) -> Iterator[None]:
    """The system releases the lock when a process dies, so a killed run never blocks the next."""
    lock = FileLock(path / LOCK, thread_local=False)
    with writing(path):
        try:
            lock.acquire(timeout=0)
        except Timeout:
            raise RunError(
                f"Another process is writing to {path}. Wait for it, or use another folder."
            ) from None
    try:
        yield
    finally:
        lock.release()


class Archive:
    """The config's files are copied as soon as it is made, so later edits cannot reach the run."""

    def __init__(self, path: Path, config: Config, inputs: Mapping[str, str]) -> None:
        self.path, self.draft = path, path / DRAFT
        self.notes: dict[str, None] = {}  # what the copies lack, in order
        if read_manifest(path) is None:
            write_text(path / MANIFEST, Manifest(agentgraph_format=FORMAT).model_dump_json(indent=2))
        with writing(path):
            self.discard()
            self.draft.mkdir()
            self.manifest = self._snapshot(config, inputs)

    @property
    def repeats(self) -> bool:
        """Whether the folder already holds a result for the same settings, files and tasks."""
        before = read_manifest(self.path)
        return before is not None and before.fingerprint == self.manifest.fingerprint

    def _snapshot(self, config: Config, inputs: Mapping[str, str]) -> Manifest:
        inputs, origins = dict(inputs), {}

        def keep(found: Reference) -> str | None:
            if not found.path.is_absolute():
                return None
            if found.use != "part" or not found.path.is_file():
                return os.path.relpath(found.path, self.path) if found.use == "data" else None
            inputs[".".join(map(str, found.place))] = content = code_digest(found.path)
            place = f"{FILES}/{content[:12]}"
            for name, original in belongings(found.path).items():
                if (copy := f"{place}/{name}") not in origins:
                    with replacing(self.draft / copy) as draft:
                        draft.write_bytes(shareable(original))
                    self.notes.update(dict.fromkeys(gaps(original)))
                origins[copy] = os.path.relpath(original, self.path)
            return found.at(f"{place}/{found.path.name}")

        data = _savable(relocated(config.resolved(), keep))
        write_text(self.draft / CONFIG, yaml.safe_dump(data, sort_keys=False, allow_unicode=True))
        versions = {"python": platform.python_version()} | {name: version(name) for name in LIBRARIES}
        deciding = json.dumps([_deciding(data), inputs, versions[LIBRARIES[0]]], sort_keys=True)
        return Manifest(
            agentgraph_format=FORMAT,
            fingerprint=digest(deciding.encode()),
            versions=versions,
            inputs=inputs,
            origins=origins,
        )

    def commit(self, learned: Mapping[str, bytes], results: Results, store: Store) -> Path | None:
        """Puts a graph in place. Returns where a different earlier result was moved, if there was one."""
        path, draft = self.path, self.draft
        for name, content in learned.items():
            with replacing(draft / name) as file:
                file.write_bytes(content)
        write_text(draft / RESULTS, results.model_dump_json(indent=1))
        write_text(draft / MANIFEST, self.manifest.model_dump_json(indent=2))
        with writing(path):
            before = manifest.fingerprint if (manifest := read_manifest(path)) else None
            same = before == self.manifest.fingerprint and all(
                (path / name).is_file() and (path / name).read_bytes() == learned[name]
                for name in (folder.GRAPH, folder.LEARNERS)
            )
            moved = self._set_aside() if before and not same else None
            self.save_ledger(store)
            if not same:
                write_text(path / MANIFEST, Manifest(agentgraph_format=FORMAT).model_dump_json(indent=2))
                for name in DERIVED:
                    (path / name).unlink(missing_ok=True)
                shutil.rmtree(path / FILES, ignore_errors=True)
            # A repeated run keeps its evaluation until there is a new one to replace it.
            results_too = [] if (path / RESULTS).exists() else [RESULTS]
            for name in (*self.manifest.origins, CONFIG, *learned, *results_too, MANIFEST):
                (path / name).parent.mkdir(parents=True, exist_ok=True)
                (draft / name).replace(path / name)
        return moved

    def _set_aside(self) -> Path:
        """Copies the current result to `earlier/N`, which is itself a run folder."""
        copy = self.draft / EARLIER
        copy.mkdir()
        for name in folder.NAMES:
            if name != folder.STORE and (entry := self.path / name).exists():
                (shutil.copytree if entry.is_dir() else shutil.copy2)(entry, copy / name)
        (earlier := self.path / EARLIER).mkdir(exist_ok=True)
        return copy.rename(next(place for n in count(1) if not (place := earlier / str(n)).exists()))

    def save_results(self, results: Results) -> None:
        write_text(self.path / RESULTS, results.model_dump_json(indent=1))

    def save_ledger(self, store: Store) -> None:
        ledger = {phase: asdict(tally) for phase, tally in store.ledger().items()}
        write_text(self.path / LEDGER, json.dumps(ledger, indent=2))

    def discard(self) -> None:
        """Removes unfinished files, a killed process's too."""
        shutil.rmtree(self.draft, ignore_errors=True)
        for part in self.path.glob(".*.part"):
            part.unlink(missing_ok=True)


def _savable(data: Any) -> Any:
    """With a placeholder for each Python object. A role that holds a function is one such object."""
    if isinstance(data, dict):
        hook = (
            data.get("render") or data.get("revise") or (data.get("tools") or [None])[0]
            if "prompt" in data
            else None
        )
        return placeholder(hook) if callable(hook) else {key: _savable(value) for key, value in data.items()}
    if isinstance(data, list | tuple):
        return list(map(_savable, data))
    return placeholder(data) if callable(data) else data


def _deciding(data: dict[str, Any]) -> dict[str, Any]:
    """Tasks count by their digests, wherever their files are."""
    data = relocated(data, lambda found: "file" if found.use == "data" else None)
    models = {
        name: {key: value for key, value in entry.items() if key not in INCIDENTAL}
        for name, entry in data["models"].items()
    }
    for entry in models.values():
        if entry.get("same_model"):
            entry.pop("base_url", None)
    return data | {"models": models, "limit": None}
