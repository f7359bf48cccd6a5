"""What a command will cost, worked out before any call."""

from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from statistics import fmean

from pydantic import BaseModel, computed_field

from agentgraph.graph.topology import Topology
from agentgraph.llm.ledger import Spend, Usage
from agentgraph.llm.request import CHARACTERS_PER_TOKEN
from agentgraph.llm.settings import Caps
from agentgraph.runs.setup import Setup
from agentgraph.tasks.task import Task
from agentgraph.team.agent import Agent
from agentgraph.team.executor import Slot, reads

TYPICAL_REPLY = 300  # tokens, unless a model's `max_tokens` is lower
STATEMENT = 8  # tokens in which a local model names the option that it scored highest
SAMPLE = 50  # tasks whose prompts are measured

Size = int | Mapping[str, int] | Caps
"""A phase's calls, its calls by model, or the budget that it may use up."""


class Cost(BaseModel):
    """`usd` is None where a model has no price."""

    calls: int
    tokens: int
    usd: float | None


class CostEstimate(BaseModel):
    """With nothing stored. Calls are an upper bound, and tokens and dollars assume typical replies."""

    phases: dict[str, Cost]
    limit: Caps | None

    @computed_field  # type: ignore[prop-decorator]
    @property
    def total(self) -> Cost:
        costs = self.phases.values()
        prices = [cost.usd for cost in costs if cost.usd is not None]
        return Cost(
            calls=sum(cost.calls for cost in costs),
            tokens=sum(cost.tokens for cost in costs),
            usd=sum(prices) if len(prices) == len(costs) else None,
        )

    @property
    def exceeds(self) -> str | None:
        """The cap of the limit that the total is over."""
        total = self.total
        return Spend(total.calls, total.tokens, total.usd or 0).over(self.limit) if self.limit else None


def estimate(
    setup: Setup, tasks: Sequence[Task], phases: Mapping[str, Size], capped: bool = True
) -> CostEstimate:
    """`capped` is for commands that try many graphs, and so have a default limit."""
    sample = [task.blind() for task in tasks[:: len(tasks) // SAMPLE + 1]]
    each = _typical_calls(setup, sample, setup.space.shape("random") if capped else setup.topology)
    seats = Counter(node.model for node in setup.team.nodes.values() if isinstance(node, Agent))
    shares = {name: count / seats.total() for name, count in seats.items()}
    priced = all(model.price is not None for model in setup.models.values())

    def cost(calls: Mapping[str, float]) -> Cost:
        return Cost(
            calls=round(sum(calls.values())),
            tokens=round(sum(count * each[name].tokens for name, count in calls.items())),
            usd=sum(count * each[name].usd for name, count in calls.items()) if priced else None,
        )

    def spread(size: Size) -> Mapping[str, float]:
        if isinstance(size, Mapping):
            return size
        calls = _affordable(size, cost(shares)) if isinstance(size, Caps) else size
        return {name: calls * share for name, share in shares.items()}

    costs = {phase: cost(spread(size)) for phase, size in phases.items()}
    return CostEstimate(phases=costs, limit=setup.limit(capped))


def calls_per_task(setup: Setup, topology: Topology) -> Counter[str]:
    """By model. A gate may make it fewer."""
    return Counter(agent.model for agent, _ in _turns(setup, topology))


def _affordable(budget: Caps, call: Cost) -> int:
    rates = [(budget.calls, 1), (budget.tokens, call.tokens), (budget.usd, call.usd)]
    return int(min((cap / rate for cap, rate in rates if cap is not None and rate), default=0))


def _turns(setup: Setup, topology: Topology) -> list[tuple[Agent, list[Slot]]]:
    turns = [(setup.team.nodes[name], read) for (name, _), read in reads(topology, setup.team.rounds).items()]
    return [(node, read) for node, read in turns if isinstance(node, Agent)]


def _typical_calls(setup: Setup, sample: Sequence[Task], topology: Topology) -> dict[str, Spend]:
    """One call to each model: its prompts as they will be written, and the replies that it reads."""
    agents = {name: node for name, node in setup.team.nodes.items() if isinstance(node, Agent)}
    reply = {name: _reply(setup, name, sample) for name in setup.models}
    said = {name: reply[agent.model] for name, agent in agents.items()}
    prompt = {
        name: fmean([sum(len(text) for _, text in agent.request(task, ()).chat) for task in sample] or [0])
        / CHARACTERS_PER_TOKEN
        for name, agent in agents.items()
    }
    inputs = defaultdict(list)
    for agent, read in _turns(setup, topology):
        inputs[agent.model].append(prompt[agent.name] + sum(said.get(name, 0) for name, _ in read))
    otherwise = [fmean(prompt.values() or [0])]
    # A function reads and writes no tokens, which its cap of 0 says.
    return {
        name: Usage(round(fmean(inputs[name] or otherwise)) * bool(reply[name]), reply[name]).at(model)
        for name, model in setup.models.items()
    }


def _reply(setup: Setup, name: str, sample: Sequence[Task]) -> int:
    entry, cap = setup.config.models.get(name), setup.models[name].max_tokens
    scores = entry and entry.provider == "local" and entry.score_options is not False
    if scores and all(task.choices or task.labels for task in sample):
        return STATEMENT
    return TYPICAL_REPLY if cap is None else min(cap, TYPICAL_REPLY)
