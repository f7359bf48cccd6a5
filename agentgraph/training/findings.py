"""What training learned besides the graph. Accuracies are fractions, and edges are written `a -> b`."""

from typing import Any

from pydantic import BaseModel

from agentgraph.graph.program import Program
from agentgraph.graph.topology import Topology
from agentgraph.stats import Estimate


class CurvePoint(BaseModel):
    """The best graph after some spending. `accuracy` is the trainer's own guess, not a held-out result."""

    calls: int
    tokens: int
    edges: list[str]
    accuracy: float


class FrontierPoint(BaseModel):
    """A program that no cheaper or quicker one matches, with its mean cost per task."""

    edges: list[str]
    accuracy: Estimate
    tokens: float
    usd: float | None = None
    seconds: float | None = None  # the 95th percentile
    choices: list[dict[str, str]] = []
    escalation: dict[str, Any] | None = None

    @property
    def program(self) -> Program:
        return Program.of(Topology.of(self.edges), {"choices": self.choices, "escalation": self.escalation})

    @property
    def cost(self) -> float:
        return self.tokens if self.usd is None else self.usd


class ChosenTask(BaseModel):
    id: str
    question: str
    utility: float | None = None
    why: str = ""


class Suspect(BaseModel):
    agent: str
    evidence: str


class Findings(BaseModel):
    """A trainer fills in what it can. Worth is the accuracy lost by removing that agent or edge."""

    curve: list[CurvePoint] = []
    frontier: list[FrontierPoint] = []
    chosen: FrontierPoint | None = None  # the program that training ended on
    agent_worth: dict[str, Estimate] = {}
    edge_worth: dict[str, Estimate] = {}
    solo_accuracy: dict[str, Estimate] = {}
    chosen_tasks: list[ChosenTask] = []
    suspects: list[Suspect] = []
    notes: list[str] = []  # plain sentences, such as that one agent alone is as good
