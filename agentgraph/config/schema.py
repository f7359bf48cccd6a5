"""Everything that a config may say."""

from collections import Counter
from collections.abc import Callable, Iterator
from typing import Annotated, Any, Self, TypeVar

from pydantic import BaseModel, ConfigDict, Discriminator, Field, Tag, field_validator, model_validator

from agentgraph.config.frameworks import refuse_framework
from agentgraph.config.mistakes import Mistake, Place
from agentgraph.defence.settings import DefenceSettings
from agentgraph.errors import InputError, unknown
from agentgraph.evaluation.settings import EvaluationSettings
from agentgraph.graph.space import SHAPES
from agentgraph.graph.topology import DECISION, Edge, Topology
from agentgraph.llm.settings import READS, Caps, ModelSettings
from agentgraph.tasks.settings import TaskFormat
from agentgraph.team.combiners.settings import COMBINERS
from agentgraph.team.roles import Role
from agentgraph.team.team import MOST_NODES, MOST_ROUNDS
from agentgraph.team.threat import ThreatSettings
from agentgraph.training.settings import PerTask, TrainSettings

DEFAULT_LIMIT = Caps(calls=20_000)
MOST_OPTIONS = 256

T = TypeVar("T")


class _Section(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True, coerce_numbers_to_str=True, defer_build=True)


class _Member(_Section):
    name: str

    @field_validator("name")
    @classmethod
    def _usable(cls, name: str) -> str:
        name = name.strip()
        if not 0 < len(name) <= 64 or not name.isprintable() or "->" in name or "~>" in name:
            raise ValueError("A name has 1 to 64 printable characters and no arrow (-> or ~>)")
        return name


class When(_Section):
    """Calls a member only if over `doubt` of those `among` do not give their commonest answer."""

    among: tuple[str, ...] = Field(min_length=1)
    doubt: float = Field(0, ge=0, lt=1)


class _Called(_Member):
    when: When | None = None


def listed(menu: T | tuple[T, ...]) -> tuple[T, ...]:
    """A menu's options. One that is written without a list is a menu of one."""
    return tuple(dict.fromkeys(menu)) if isinstance(menu, tuple) else (menu,)


Models = Annotated[tuple[str, ...], Field(min_length=1, max_length=MOST_OPTIONS)]


class AgentEntry(_Called):
    role: str | Role | Annotated[tuple[str | Role, ...], Field(min_length=1, max_length=MOST_OPTIONS)] = (
        "solver"
    )
    model: str | Models
    tools: tuple[str | Callable[..., Any], ...] | None = None  # beside those of its role


class FunctionEntry(_Called):
    """With no `version`, stored replies are reused until the function's source changes."""

    function: str | Callable[..., Any]
    version: str | None = None
    reuse: bool = True
    answers: bool = True
    max_concurrency: int | None = Field(None, ge=1)  # 16, except in `serve`
    timeout: float = Field(600, gt=0)
    seats: dict[str, str | Models] = {}  # the model names that its code asks for, and their menus
    switches: tuple[str, ...] = ()

    @field_validator("function", mode="before")
    @classmethod
    def _no_graph(cls, function: Any) -> Any:
        refuse_framework(function)
        return function


class VoteSettings(_Section):
    kind: str


class JudgeSettings(_Section):
    kind: str
    model: str
    role: str = "judge"


class DelegateSettings(_Section):
    kind: str
    name: str


NODES: dict[str, type[BaseModel]] = {"vote": VoteSettings, **COMBINERS}
DECISIONS: dict[str, type[BaseModel]] = {**NODES, "judge": JudgeSettings, "agent": DelegateSettings}


class Rule(_Section):
    """A way to combine answers. Its other keys are the kind's own, and a plug-in takes them as keywords."""

    model_config = ConfigDict(extra="allow")

    kind: str = "vote"

    @property
    def options(self) -> dict[str, Any]:
        return self.model_extra or {}

    @property
    def settings(self) -> Any:
        """None for a plug-in."""
        schema = DECISIONS.get(self.kind)
        return schema and schema.model_validate({"kind": self.kind, **self.options})

    @field_validator("kind")
    @classmethod
    def _any_case(cls, kind: str) -> str:
        return kind.lower() if kind.lower() in DECISIONS else kind

    @model_validator(mode="after")
    def _fits_kind(self) -> Self:
        if schema := DECISIONS.get(self.kind):
            for key in sorted(self.options.keys() - schema.model_fields.keys()):
                raise Mistake((key,), unknown(f"key for {self.kind}:", key, schema.model_fields))
            assert self.settings
        return self


class NodeEntry(Rule, _Member):
    model_config = ConfigDict(extra="allow")

    @model_validator(mode="before")
    @classmethod
    def _inner(cls, entry: Any) -> Any:
        if isinstance(entry, dict) and entry["kind"] in ("judge", "agent"):
            raise Mistake(("kind",), "Only the decision has this kind. An agent has a `role` and a `model`.")
        return entry


def _member_type(entry: Any) -> str:
    keys = entry if isinstance(entry, dict) else getattr(entry, "__dict__", {})
    return "FunctionEntry" if "function" in keys else "NodeEntry" if "kind" in keys else "AgentEntry"


Member = Annotated[
    Annotated[AgentEntry, Tag("AgentEntry")]
    | Annotated[FunctionEntry, Tag("FunctionEntry")]
    | Annotated[NodeEntry, Tag("NodeEntry")],
    Discriminator(_member_type),
]


class JudgeScorer(_Section):
    model: str
    rubric: str | None = None


class TaskSettings(TaskFormat):
    train: str | None = None
    test: str | None = None
    holdout: float | None = Field(None, ge=0, lt=1)  # if unset, 0.3, or cross-validation with few labels


def _edges(edges: Any) -> list[str]:
    """A list of edges or a networkx graph, as `a -> b` texts."""
    if hasattr(edges, "is_directed"):
        edges = Topology.from_networkx(edges)
    if not isinstance(edges, list | tuple | set | frozenset | Topology):
        raise ValueError("Write a list of edges, such as [ada -> bo, bo -> decision]")
    written = []
    for index, edge in enumerate(edges):
        try:
            written.append(str(Edge.parse(edge if isinstance(edge, list | tuple) else str(edge))))
        except InputError as error:
            raise Mistake((index,), error) from None
    return written


class Constraints(_Section):
    require: tuple[str, ...] = ()
    forbid: tuple[str, ...] = ()

    _as_text = field_validator("require", "forbid", mode="before")(_edges)


class Config(_Section):
    """`topology` and `limit` are None unless the user set them, since that changes what they mean."""

    seed: int = 0
    models: dict[str, ModelSettings] = {}
    team: tuple[Member, ...] = Field(min_length=1, max_length=MOST_NODES)
    decision: Rule = Rule()
    topology: str | tuple[str, ...] | None = None
    rounds: int = Field(1, ge=1, le=MOST_ROUNDS)
    edges: Constraints = Constraints()
    tasks: TaskSettings = TaskSettings()
    scorer: str | JudgeScorer | Callable[..., Any] | None = None
    embedding: str | None = None
    limit: Caps | None = None
    max_per_task: PerTask = PerTask()
    within_points: float | None = Field(None, ge=0, le=100)  # of the best, for the cheapest such program
    threat: ThreatSettings = ThreatSettings()
    defence: DefenceSettings | None = None
    train: TrainSettings = TrainSettings()
    evaluate: EvaluationSettings = EvaluationSettings()

    @model_validator(mode="before")
    @classmethod
    def _as_people_write(cls, given: Any) -> Any:
        """A section left empty has its defaults, and `decision: vote` is short for its kind."""
        if not isinstance(given, dict):
            return given
        given = {key: value for key, value in given.items() if value is not None}
        for key in ("decision", "defence"):
            if isinstance(kind := given.get(key), str):
                given[key] = {"kind": kind}
        return given

    @field_validator("models", mode="before")
    @classmethod
    def _providers_in_any_case(cls, models: Any) -> Any:
        def folded(entry: Any) -> Any:
            provider = str(entry.get("provider")).lower() if isinstance(entry, dict) else None
            return entry | {"provider": provider} if provider in READS else entry

        return {name: folded(entry) for name, entry in models.items()} if isinstance(models, dict) else models

    @field_validator("topology", mode="before")
    @classmethod
    def _shape_or_edges(cls, topology: Any) -> Any:
        if not isinstance(topology, str):
            return _edges(topology)
        if ">" in topology:
            return _edges(topology.split(","))
        if topology.lower() not in SHAPES:
            raise unknown("topology", topology, [*SHAPES, "a list of edges such as [ada -> bo]"])
        return topology.lower()

    @model_validator(mode="after")
    def _consistent(self) -> Self:
        for place, model in self.model_uses():
            if model not in self.models:
                fix = (
                    unknown("model", model, self.models) if self.models else "Add a `models` section for it."
                )
                raise Mistake(place, fix)
        seen = Counter([DECISION])
        for index, member in enumerate(self.team):
            if seen[member.name]:
                problem = f"The name {member.name!r} is taken. Give each member a name of its own."
                raise Mistake(("team", index, "name"), problem)
            seen[member.name] += 1
        if self.train.budget == Caps():
            raise Mistake(("train", "budget"), "Cap the calls, tokens or usd, as in {calls: 600}.")
        return self

    def model_uses(self) -> Iterator[tuple[Place, str]]:
        """Each place that names a model, and the name."""
        for index, member in enumerate(self.team):
            if isinstance(member, AgentEntry):
                yield from ((("team", index, "model"), model) for model in listed(member.model))
            elif isinstance(member, FunctionEntry):
                for seat, menu in member.seats.items():
                    yield from ((("team", index, "seats", seat), model) for model in listed(menu))
        if self.decision.kind == "judge":
            yield ("decision", "model"), self.decision.settings.model
        if isinstance(self.scorer, JudgeScorer):
            yield ("scorer", "model"), self.scorer.model

    def resolved(self) -> dict[str, Any]:
        """Plain data that validates to an equal config, with the defaults that decide a result filled in."""
        data = self.model_dump(
            exclude_none=True, exclude={"threat"} if self.threat == ThreatSettings() else None
        )
        data["models"] = {
            name: entry.model_dump(exclude_defaults=True) for name, entry in self.models.items()
        }
        return data
