"""Reads a run folder, without running any Python that it holds."""

from __future__ import annotations

import json
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any

from pydantic import BaseModel, TypeAdapter

from agentgraph.config.outline import Outline
from agentgraph.config.schema import Config
from agentgraph.config.source import Source
from agentgraph.errors import AgentGraphError, InputError, RunError
from agentgraph.files import MANIFEST
from agentgraph.graph.program import Program
from agentgraph.graph.topology import Topology
from agentgraph.llm.ledger import Tally

if TYPE_CHECKING:
    from agentgraph.defence.records import Record
    from agentgraph.runs.records import Results
    from agentgraph.training.findings import Findings

FORMAT = 2  # which adds choices and escalation to format 1, so that opens as it is
CONFIG, GRAPH, WEIGHTS = "config.yaml", "graph.json", "weights.safetensors"
LEARNERS, RESULTS, LEDGER, STORE = "learners.json", "results.json", "ledger.json", "calls.sqlite"
TRAINED_ON, TRIAL, REPORT, FILES, EARLIER = "trained-on.txt", "trial.json", "report.html", "files", "earlier"
NORMAL = "normal.json"
NAMES = (
    *(MANIFEST, CONFIG, GRAPH, WEIGHTS, LEARNERS, NORMAL, RESULTS, LEDGER, STORE),
    *(TRAINED_ON, TRIAL, REPORT, FILES),
)


class Manifest(BaseModel):
    """`run.json`. It is written last, so `fingerprint` is set only while the other files are whole."""

    agentgraph_format: int
    fingerprint: str | None = None  # of all that decides the results: settings, files, tasks and version
    versions: dict[str, str] = {}
    inputs: dict[str, str] = {}  # SHA-256 by config key
    origins: dict[str, str] = {}  # where each copied file came from, relative to the run


def read_manifest(path: Path) -> Manifest | None:
    """None where the path is no run folder."""
    try:
        manifest = Manifest.model_validate_json((path / MANIFEST).read_bytes())
    except (OSError, ValueError):
        return None
    if not 1 <= manifest.agentgraph_format <= FORMAT:
        raise InputError(
            f"{path} is a run folder of format {manifest.agentgraph_format}, and this agentgraph reads "
            f"formats up to {FORMAT}. Install the version that its {MANIFEST} names."
        )
    return manifest


class Run:
    """A folder that `train` wrote."""

    def __init__(self, path: Path | str) -> None:
        self.path = Path(path).expanduser()
        if (manifest := read_manifest(self.path)) is None:
            raise InputError(
                f"{path} is not a run folder. Name the one that `agentgraph train CONFIG --out RUN` wrote."
            )
        if manifest.fingerprint is None:
            raise InputError(
                f"{path} has no graph yet. Run its `agentgraph train` command again to finish it."
            )
        self.manifest = manifest
        self.report_path = self.path / REPORT

    def __repr__(self) -> str:
        return f"Run({str(self.path)!r})"

    @cached_property
    def config(self) -> Config:
        return Source.read(self.path / CONFIG, {}).config()

    @cached_property
    def _graph(self) -> tuple[Program, bool]:
        with self.reading(GRAPH) as file:  # by hand, as importing networkx takes longer than a short command
            data = json.loads(file.read_bytes())
            edges = [(edge["source"], edge["target"], bool(edge.get("temporal"))) for edge in data["edges"]]
            return Program.of(Topology.of(edges), data["graph"]), bool(data["graph"].get("conditioned"))

    @property
    def program(self) -> Program:
        """The learned graph, with the choice made on each menu and the conditions for calling members."""
        return self._graph[0]

    @property
    def topology(self) -> Topology:
        """The learned graph. Where there is one per task, the best fixed one."""
        return self.program.topology

    @cached_property
    def outline(self) -> Outline:
        return Outline(self.config, self.program, self.learners)

    @property
    def conditioned(self) -> bool:
        return self._graph[1]

    @property
    def before(self) -> Topology:
        """The config's own graph."""
        return Topology.of(self.results.before)

    @cached_property
    def results(self) -> Results:
        from agentgraph.runs.records import Results  # it needs numpy, which opening a team does not

        with self.reading(RESULTS) as file:
            return Results.model_validate_json(file.read_bytes())

    @property
    def findings(self) -> Findings:
        return self.results.findings

    @cached_property
    def ledger(self) -> dict[str, Tally]:
        """What was really spent, by phase, over every `train` into this folder."""
        with self.reading(LEDGER) as file:
            return TypeAdapter(dict[str, Tally]).validate_json(file.read_bytes())

    @cached_property
    def learners(self) -> dict[str, dict[str, Any]]:
        """The state of each combining node, by name."""
        with self.reading(LEARNERS) as file:
            return dict(json.loads(file.read_bytes()))

    @cached_property
    def normal(self) -> list[Record]:
        """What the members said in training, for a defence to go by. Format 1 has none."""
        from agentgraph.defence.records import RECORDS

        with self.reading(NORMAL) as file:
            return RECORDS.validate_json(file.read_bytes()) if file.exists() else []

    @cached_property
    def training_tasks(self) -> set[str]:
        """The `task_mark` of every task in the training pool."""
        with self.reading(TRAINED_ON) as file:
            return set(file.read_text().split())

    @contextmanager
    def reading(self, name: str) -> Iterator[Path]:
        """Explains a damaged file, and refuses one that belongs to a later training than the rest."""
        try:
            yield self.path / name
        except AgentGraphError as error:
            raise InputError(f"{self.path / name}: {error}") from None
        except Exception as error:
            self._check_unchanged()
            raise InputError(
                f"{self.path / name} is missing or damaged ({type(error).__name__}). Copy the run folder "
                "again, or repeat its `agentgraph train` command, which pays for no stored call."
            ) from error
        self._check_unchanged()

    def _check_unchanged(self) -> None:
        if (now := read_manifest(self.path)) is None or now.fingerprint != self.manifest.fingerprint:
            raise RunError(f"{self.path} was trained again while it was being read. Open it again.")
