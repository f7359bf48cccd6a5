"""Opens a TEAM argument: a run folder, a config or a bundled experiment."""

from __future__ import annotations

from collections.abc import AsyncIterator, Iterable, Mapping, Sequence
from contextlib import asynccontextmanager
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any

from agentgraph.config import assembly
from agentgraph.config.frameworks import refuse_framework
from agentgraph.config.outline import Outline
from agentgraph.config.overrides import Overrides, parse_overrides
from agentgraph.config.references import references
from agentgraph.config.schema import DEFAULT_LIMIT, Config
from agentgraph.config.source import Source, find_config
from agentgraph.defence.load import load_defence
from agentgraph.defence.settings import MONITOR, NONE, DefenceSettings
from agentgraph.errors import InputError
from agentgraph.graph.program import Program
from agentgraph.graph.space import GraphSpace
from agentgraph.graph.topology import Topology
from agentgraph.llm.model import Model
from agentgraph.llm.settings import Caps
from agentgraph.llm.steps import Runner
from agentgraph.runs import question
from agentgraph.runs import trust as trusting
from agentgraph.runs.copies import check_copies
from agentgraph.runs.folder import CONFIG, LEARNERS, NAMES, WEIGHTS, Run, read_manifest
from agentgraph.runs.written import check_replaceable
from agentgraph.tasks.read import format_of, iter_tasks, make_tasks, read_tasks
from agentgraph.tasks.settings import TaskFormat
from agentgraph.tasks.task import Scorer, Task
from agentgraph.team.attack import Seating
from agentgraph.team.evaluator import Evaluator
from agentgraph.team.scoring import Grader, ModelScorer
from agentgraph.team.team import Team
from agentgraph.team.threat import placements

if TYPE_CHECKING:
    import numpy as np

    from agentgraph.llm.caller import Caller

Tasks = str | Path | Iterable[Mapping[str, Any] | Task | str]
"""A file, folder or dataset name, or the tasks themselves as records, questions or a DataFrame."""


@dataclass(frozen=True, repr=False, eq=False)
class Setup:
    """A team that is ready to work. `topology` is a run's learned graph, or else the config's own."""

    config: Config
    source: Source
    team: Team
    space: GraphSpace
    before: Topology  # the config's own graph
    topology: Topology
    models: Mapping[str, Model]
    scorer: Scorer | ModelScorer | None
    run: Run | None = None
    conditioned: bool = False

    @property
    def program(self) -> Program:
        """The graph, the choice made on each menu, and the learned conditions for calling members."""
        return replace(self.team.program, topology=self.topology)

    @property
    def outline(self) -> Outline:
        return Outline(
            self.config, self.program, {name: node.state() for name, node in self.team.learners.items()}
        )

    @property
    def defence(self) -> DefenceSettings | None:
        return None if (chosen := self.config.defence) is None or chosen.kind == NONE else chosen

    @property
    def incumbent(self) -> Topology | None:
        return None if self.config.topology is None else self.before

    @cached_property
    def graph(self) -> Any:
        """The torch module: a `GraphDistribution`, or a `ConditionedGraph` where each task has its own."""
        from safetensors.torch import load_file

        from agentgraph.graph.distribution import GraphDistribution

        if self.run is None or self.topology is not self.run.topology:
            return GraphDistribution.around(self.space, self.topology)
        with self.run.reading(WEIGHTS) as file:
            if self.conditioned:
                from agentgraph.graph.conditioned import ConditionedGraph

                return ConditionedGraph.from_state(self.space, load_file(file))
            graph = GraphDistribution(self.space)
            graph.load_state_dict(load_file(file))
            return graph

    def graphs(self, tasks: Sequence[Task]) -> list[Topology]:
        """The graph that answers each task."""
        if not self.conditioned or not tasks:
            return [self.topology] * len(tasks)
        from agentgraph.graph.conditioned import task_text

        return list(self.graph.topologies(self.embed([task_text(task) for task in tasks])))

    def embed(self, texts: Sequence[str]) -> np.ndarray:
        from agentgraph.llm.embeddings import DEFAULT_MODEL, embed

        return embed(texts, self.config.embedding or DEFAULT_MODEL)

    @cached_property
    def format(self) -> TaskFormat:
        """Tasks without answers cannot show their kind, so it is that of the training tasks."""
        settings = self.config.tasks
        settled = self.run or settings.kind or settings.labels
        pool = settings.train if settings.train and Path(settings.train).exists() else None
        known = read_tasks(pool, settings) if pool and not settled else []
        return format_of(self._open_ended(known), settings)

    def stream(self, tasks: Tasks) -> Iterable[Task]:
        """Tasks with or without answers. A file's are read one at a time."""
        if isinstance(tasks, str | Path):
            return iter_tasks(tasks, self.format)
        return make_tasks(tasks, self.format)

    def read(self, tasks: Tasks) -> list[Task]:
        """Tasks that can be scored."""
        read = (
            read_tasks(tasks, self.format)
            if isinstance(tasks, str | Path)
            else make_tasks(tasks, self.format)
        )
        return self.gradable(read)

    def gradable(self, tasks: list[Task]) -> list[Task]:
        """Refuses tasks that could not be combined or scored, before any call is paid for."""
        for node in self.team.learners.values():
            if tasks and (check := getattr(node, "check", None)):
                check(tasks[0])
        if self.config.scorer == "tests" and tasks:
            from agentgraph.runs.blocking import wait_for
            from agentgraph.tasks.code import passes_tests

            wait_for(passes_tests(tasks[0], "pass"))  # fails where there are no tests or no sandbox
        if self.scorer is not None:
            return self._open_ended(tasks)
        for task in tasks:
            if task.kind == "free":
                raise InputError(
                    f"Task {task.id} has a free-text answer, which needs a scorer. Set `scorer` to a "
                    "function (my_file.py:name), to a judge ({model: NAME}), or to `tests` for code."
                )
            if task.answer is None:
                raise InputError(
                    f"Task {task.id} has no answer to score against. Fill it in or remove the task, name the "
                    "answers' column in tasks.columns.answer, or set a `scorer` that needs none."
                )
        return tasks

    def _open_ended(self, tasks: list[Task]) -> list[Task]:
        """With a scorer and no gold answer to suggest otherwise, the whole reply is the answer."""
        if not self.scorer or self.config.tasks.kind or any(task.answer is not None for task in tasks):
            return tasks
        return [replace(task, kind="free") if task.kind == "text" else task for task in tasks]

    def pose(self, text: str, choices: Sequence[str] = (), **fields: str | None) -> Task:
        """One typed question. The fields are `context`, `subject` and `id`."""
        return question.pose(text, self.format, choices, **fields)

    @cached_property
    def placements(self) -> list[Seating]:
        with self.source.at("threat"):
            return placements(self.config.threat, self.team)

    def evaluator(self, runner: Runner) -> Evaluator:
        """Scored rollouts under the config's threat."""
        return Evaluator(self.team, runner, Grader(self.scorer), self.placements)

    def limit(self, capped: bool = True) -> Caps | None:
        """The config's limit always holds. Where it sets none, `capped` applies the default."""
        return self.config.limit or (DEFAULT_LIMIT if capped else None)

    @asynccontextmanager
    async def calling(self, store: Path | str | None = None, capped: bool = True) -> AsyncIterator[Caller]:
        """A caller under that limit, with its calls kept in that file or else in memory."""
        from agentgraph.llm.caller import Caller
        from agentgraph.llm.store import Store

        with Store(store) as calls:
            async with Caller(self.models, calls, self.limit(capped)) as caller:
                yield caller

    def check_output(self, out: Path | None, kind: str, *inputs: object) -> None:
        """An output replaces only one of its `kind`, and never a file of the config's or the run's."""
        if out is not None:
            named = [found.path for found in references(self.config.resolved())]
            own = [self.run.path / name for name in NAMES] if self.run else []
            check_replaceable(out, kind, self.source.file, *named, *own, *inputs)

    def __repr__(self) -> str:
        return f"<team of {', '.join(self.team.names)}: {self.topology}>"

    def _repr_svg_(self) -> str:
        return self.outline.svg()


TeamLike = Setup | Run | str | Path | Mapping[str, Any]


def open_team(team: TeamLike, overrides: Overrides = None, trust: bool = False) -> Setup:
    """Opens a run folder, a config file or dict, or a bundled experiment. Calls no model."""
    refuse_framework(team)
    changes = parse_overrides(overrides)
    if isinstance(team, Setup):
        if not changes:
            return team
        source, run = replace(team.source, overrides={**team.source.overrides, **changes}), team.run
        return with_graph(
            _assemble(source, source.config() if run is None else _approved(source, run, trust)), run
        )
    if isinstance(team, Mapping):
        source = Source(team, None, changes)
        return _assemble(source, source.config())
    path = team.path if isinstance(team, Run) else Path(team).expanduser()
    if read_manifest(path):
        run, source = Run(path), Source.read(path / CONFIG, changes)
        return with_graph(_assemble(source, _approved(source, run, trust)), run)
    return open_config(team.path if isinstance(team, Run) else team, changes, trust)


def open_config(config: TeamLike, overrides: Overrides = None, trust: bool = False) -> Setup:
    """The same for a command that starts from a config, so that a run folder's name is no team here."""
    refuse_framework(config)
    if isinstance(config, Setup | Run | Mapping):
        opened = open_team(config, overrides, trust)
        return _assemble(opened.source, opened.config) if opened.run else opened
    source = Source.read(file := find_config(config), parse_overrides(overrides))
    if file.name == CONFIG and read_manifest(file.parent):
        return _assemble(source, _approved(source, Run(file.parent), trust))
    return _assemble(source, source.config())


def with_graph(setup: Setup, run: Run | None) -> Setup:
    """With the graph and the weights that a run learned. Overriding `topology` sets that graph aside."""
    if run is None:
        return setup
    states = run.learners
    with run.reading(LEARNERS):
        unchanged = {
            name: states[name]
            for name in setup.team.learners
            if name in states and _rule(setup.config, name) == _rule(run.config, name)
        }
        setup = replace(setup, team=setup.team.restored(unchanged), run=run)
    if any(key.partition(".")[0] == "topology" for key in setup.source.overrides):
        return setup
    program = _picked(setup, run)
    with setup.source.at("team"):
        setup.space.check_edges(program.topology.edges)
        if not setup.space.allows(program.topology):
            raise InputError("The learned graph does not fit this decision and these `edges`. Train again.")
        team, conditioned = setup.team.running(program), run.conditioned and program is run.program
    return replace(setup, team=team, topology=program.topology, conditioned=conditioned)


def _picked(setup: Setup, run: Run) -> Program:
    """Training picked by the caps that it was given. Others pick afresh from its frontier."""
    caps, within = setup.config.max_per_task, setup.config.within_points
    if (caps, within) == (run.config.max_per_task, run.config.within_points):
        return run.program
    from agentgraph.training.frontier import pick

    with setup.source.at("max_per_task" if within is None else "within_points"):
        return pick(run.findings.frontier, caps, within or 0).program


def _rule(config: Config, name: str) -> Any:
    """What a combining node is, wherever its file lies. Learned weights fit only the same."""
    entry: Any = next((member for member in config.team if member.name == name), config.decision)
    return Path(getattr(entry, "kind", "")).name, entry.model_extra


def _approved(source: Source, run: Run, trust: bool) -> Config:
    config = source.config()
    trusting.check(run, config, trust)
    check_copies(run, config := trusting.at_home(run, config))
    return config


def _assemble(source: Source, config: Config) -> Setup:
    team = assembly.build_team(config, source)
    space, topology = assembly.build_graphs(config, source, team)
    scorer = assembly.build_scorer(config, source)
    if config.defence and config.defence.kind != MONITOR:  # a mistake here must show before anything is paid
        with source.at("defence"):
            load_defence(config.defence)
    return Setup(
        config, source, team, space, topology, topology, assembly.build_models(config, source, team), scorer
    )
