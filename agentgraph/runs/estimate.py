"""What a command will cost, worked out before any call."""

from collections import Counter, defaultdict
from collections.abc import Collection, Mapping, Sequence
from statistics import fmean

from pydantic import BaseModel, computed_field

from agentgraph.errors import LimitReached
from agentgraph.graph.program import MODEL, SEAT
from agentgraph.graph.topology import Topology
from agentgraph.llm.ledger import Spend, Usage
from agentgraph.llm.model import is_function, is_spare
from agentgraph.llm.request import CHARACTERS_PER_TOKEN
from agentgraph.llm.settings import Caps
from agentgraph.runs.budgets import affordable, cut_notes
from agentgraph.runs.setup import Setup
from agentgraph.tasks.task import Task
from agentgraph.team.agent import Agent
from agentgraph.team.executor import Slot, reads

TYPICAL_REPLY = 300  # tokens, unless a model's `max_tokens` is lower
STATEMENT = 8  # tokens in which a local model names the option that it scored highest
SAMPLE = 50  # tasks whose prompts are measured
IF_NEEDED = "if needed"  # the phase of the calls that a condition, a gate or a graph per task may save

Size = int | Mapping[str, int] | Caps
"""A phase's calls, its calls by model, or the training budget that it may use up."""


class Cost(BaseModel):
    """`usd` is None where a model has no price."""

    calls: int
    tokens: int
    usd: float | None

    def over(self, caps: Caps) -> str | None:
        return Spend(self.calls, self.tokens, self.usd or 0).over(caps)

    def __add__(self, other: "Cost") -> "Cost":
        return _sum([self, other])

    def scaled(self, share: float) -> "Cost":
        return Cost(
            calls=round(self.calls * share),
            tokens=round(self.tokens * share),
            usd=self.usd and self.usd * share,
        )

    def within(self, caps: Caps) -> "Cost":
        """The part of this work that the caps pay for."""
        amounts = [(cap, getattr(self, unit)) for unit, cap in caps if cap is not None]
        return self.scaled(min([1, *(cap / amount for cap, amount in amounts if amount)]))


def _sum(costs: Collection[Cost]) -> Cost:
    prices = [cost.usd for cost in costs if cost.usd is not None]
    return Cost(
        calls=sum(cost.calls for cost in costs),
        tokens=sum(cost.tokens for cost in costs),
        usd=sum(prices) if len(prices) == len(costs) else None,
    )


class CostEstimate(BaseModel):
    """With nothing stored. Calls are an upper bound, and tokens and dollars assume typical replies."""

    phases: dict[str, Cost]
    limit: Caps | None
    notes: list[str] = []

    @computed_field  # type: ignore[prop-decorator]
    @property
    def total(self) -> Cost:
        return _sum(self.phases.values())

    @property
    def exceeds(self) -> str | None:
        """The cap of the limit that the total is over."""
        return self.total.over(self.limit) if self.limit else None

    @property
    def sure(self) -> Cost:
        """The part that nothing can save."""
        return _sum([cost for phase, cost in self.phases.items() if phase != IF_NEEDED])

    def refuse_excess(self, stored: int = 0) -> None:
        """For work that cannot be sampled. At best, the `stored` calls are all among those that it needs."""
        due = self.sure.scaled(max(1 - stored / max(self.sure.calls, 1), 0))
        if self.limit and (unit := due.over(self.limit)):
            raise LimitReached(
                f"This would take about {getattr(due, unit):,g} {unit}, over limit.{unit} = "
                f"{getattr(self.limit, unit):,}, so nothing was spent. Raise it with --set limit.{unit}=N, "
                "or give fewer tasks."
            )


def estimate(
    setup: Setup, tasks: Sequence[Task], phases: Mapping[str, Size], capped: bool = True, menus: bool = False
) -> CostEstimate:
    """`capped` is for commands that try many graphs, and so have a default limit.

    With `menus`, a seat's calls are shared evenly among the models on its menu.
    """
    sample = [task.blind() for task in tasks[:: len(tasks) // SAMPLE + 1]]
    agents = [node for node in setup.team.nodes.values() if isinstance(node, Agent)]
    seats = Counter(agent.model for agent in agents)
    shares = {name: count / seats.total() for name, count in seats.items()}
    offered = {name: [_options(a) if menus else [name] for a in agents if a.model == name] for name in seats}
    each = _typical_calls(setup, sample, setup.space.shape("random") if capped else setup.topology)
    apps = {agent.model: call for agent in agents if (call := _app_run(agent, each, menus))}
    each |= apps
    dearest = sum(max(each[m].usd for m in menu) for listed in offered.values() for menu in listed)
    each |= {
        name: _mean([_mean([each[m] for m in menu]) for menu in listed]) for name, listed in offered.items()
    }
    unpriced = {name for name, model in setup.models.items() if model.price is None and not is_spare(model)}
    functions = {name for name in unpriced - apps.keys() if is_function(setup.models[name])}
    priced = unpriced <= functions | apps.keys()

    def spend(calls: Mapping[str, float]) -> Spend:
        return Spend(
            round(sum(count * (apps[name].calls if name in apps else 1) for name, count in calls.items())),
            round(sum(count * each[name].tokens for name, count in calls.items())),
            sum(count * each[name].usd for name, count in calls.items()),
        )

    def cost(size: Size) -> Cost:
        if isinstance(size, Caps):
            notes.extend(cut_notes(setup, size, spend(shares)))
            each_calls = sum(n * (apps[name].calls if name in apps else 1) for name, n in shares.items()) or 1
            runs = size.calls and int(size.calls / round(each_calls, 6))
            size = affordable(size.model_copy(update={"calls": runs}), spend(shares))
        total = spend(size if isinstance(size, Mapping) else {name: size * n for name, n in shares.items()})
        known = priced and (total.usd or not functions)
        return Cost(calls=total.calls, tokens=total.tokens, usd=total.usd if known else None)

    notes = _price_notes(setup, functions)
    if apps or any(role.tools for agent in agents for role in (agent.role, *agent.roles)):
        notes.append("This counts one call for each seat. A loop makes more, which budgets and limits count.")
    if priced and (even := spend(seats).usd) and dearest > 1.05 * even:
        notes.append(
            "This shares each seat's calls evenly among its menu's models. With the dearest of each, "
            f"a call costs {dearest / even:.1f} times as much. A `usd` in train.budget or limit bounds that."
        )
    costs = {phase: cost(size) for phase, size in phases.items()}
    return CostEstimate(phases=costs, limit=setup.limit(capped), notes=notes)


def _app_run(agent: Agent, each: Mapping[str, Spend], menus: bool) -> Spend | None:
    """One call from each of an app's seats."""
    chosen = dict(agent.choices)
    seats = [
        menu.options if menus else [chosen[menu.name]] for menu in agent.menus if menu.name.startswith(SEAT)
    ]
    return sum((_mean([each[model] for model in seat]) for seat in seats), Spend()) if seats else None


def _options(agent: Agent) -> Sequence[str]:
    return next((menu.options for menu in agent.menus if menu.name == MODEL), [agent.model])


def _mean(calls: Sequence[Spend]) -> Spend:
    return Spend(1, round(fmean(call.tokens for call in calls)), fmean(call.usd for call in calls))


def _price_notes(setup: Setup, functions: Collection[str]) -> list[str]:
    models = {
        name: model for name, model in setup.models.items() if not (is_function(model) or is_spare(model))
    }
    assumed = [
        f"{name} ${model.price.input:g} in, ${model.price.output:g} out"
        for name, model in models.items()
        if model.price and model.price_assumed
    ]
    notes = []
    if assumed:
        notes.append(
            f"List prices assumed, per million tokens: {'; '.join(assumed)}. A `price` overrides them."
        )
    if unpriced := [name for name, model in models.items() if model.price is None]:
        notes.append(f"Give a `price` to {', '.join(unpriced)} to see the cost.")
    if functions:
        seats = ", ".join(sorted(name.removeprefix("function:") for name in functions))
        notes.append(f"What a function spends on its own is unknown, and not counted: {seats}.")
    return notes


def calls_per_task(setup: Setup, topology: Topology) -> Counter[str]:
    """By model, with everyone called."""
    return Counter(agent.model for agent, _ in _turns(setup, topology))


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
        for model in _options(agent):
            inputs[model].append(prompt[agent.name] + sum(said.get(name, 0) for name, _ in read))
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
