"""What every trainer maximises: the score, less a price for the cost."""

from collections import Counter, defaultdict
from collections.abc import Iterable
from typing import NamedTuple

import numpy as np

from agentgraph.graph.program import Choice, Program
from agentgraph.graph.topology import DECISION, Edge
from agentgraph.llm.request import CHARACTERS_PER_TOKEN
from agentgraph.team.agent import Agent
from agentgraph.team.executor import Slot, reads, schedule
from agentgraph.team.node import Turn
from agentgraph.team.team import Team
from agentgraph.training.problem import Problem, share_of

EDGE_COST = 0.002  # accuracy that an edge between members must earn, however few tokens it takes
NEAR_WORST = 0.02  # a placement this close to the worst may be the worst, so it counts too
TIMINGS = 1000  # simulated tasks behind a percentile of seconds

Choices = tuple[Choice, ...]


class Cost(NamedTuple):
    calls: float = 0
    tokens: float = 0
    usd: float = 0


def choices_of(program: Program, member: str) -> Choices:
    return tuple(choice for choice in program.choices if choice.member == member)


class Objective:
    """utility = score − cost_weight · cost / (cost of every agent speaking once) − EDGE_COST · edges

    Cost is dollars where every model has a price, and tokens otherwise. It is learned from the turns seen:
    a turn costs what its member's choices do, plus the reading of its inbox.
    """

    def __init__(self, problem: Problem) -> None:
        self.problem, self.team = problem, problem.evaluator.team
        self.agents = [name for name, node in self.team.nodes.items() if isinstance(node, Agent)]
        self._turns: defaultdict[str, defaultdict[Choices, list[list[float]]]]
        self._turns = defaultdict(lambda: defaultdict(list))
        self._means: dict[tuple[str, Choices], np.ndarray] = {}
        self._costs: dict[Program, Cost] = {}
        self._unpriced = self._paid = False

    def note(self, program: Program, turns: Iterable[Turn]) -> None:
        for turn in turns:
            name, reply = turn.message.sender, turn.reply
            if name not in self.agents:
                continue
            usd, seconds = (reply.usd or 0, reply.seconds) if reply else (0, 0)
            self._unpriced |= bool(reply and turn.tokens and reply.usd is None)
            self._paid |= usd > 0
            read = min(sum(len(message.text) for message in turn.inbox) / CHARACTERS_PER_TOKEN, turn.tokens)
            rate = self._input_price(turn.model)
            written = len(turn.message.text) / CHARACTERS_PER_TOKEN
            row = [
                reply.calls if reply else 0,
                turn.tokens - read,
                max(usd - read * rate, 0),
                rate,
                written,
                seconds,
            ]
            self._turns[name][choices_of(program, name)].append(row)
        self._means.clear()
        self._costs.clear()

    @property
    def priced(self) -> bool:
        return self._paid and not self._unpriced

    def turn(self, program: Program, member: str, senders: Iterable[str] = ()) -> Cost:
        calls, tokens, usd, rate, _, _ = self._mean(member, choices_of(program, member)).tolist()
        read = sum(self._mean(name, choices_of(program, name))[4] for name in senders) * bool(tokens)
        return Cost(calls, tokens + read, usd + read * rate)

    def cost(self, program: Program) -> Cost:
        """Per task, with every member called."""
        if program not in self._costs:
            turns = reads(program.topology, self.team.rounds).items()
            costs = (self.turn(program, name, (sender for sender, _ in read)) for (name, _), read in turns)
            self._costs[program] = Cost(*map(sum, zip(*costs, strict=True)))
        return self._costs[program]

    def amount(self, cost: Cost) -> float:
        return cost.usd if self.priced else cost.tokens

    def share(self, cost: Cost) -> float:
        """Of the training budget, under the cap that it presses hardest."""
        return share_of(self.problem.budget.caps, *cost)

    def penalty(self, program: Program, cost: Cost | None = None) -> float:
        if (everyone := self._costs.get(Program())) is None:
            lone = (self.turn(Program(), name) for name in self.agents)
            everyone = self._costs[Program()] = Cost(*map(sum, zip(*lone, strict=True)))
        relative = self.amount(cost or self.cost(program)) / (self.amount(everyone) or 1)
        edges = sum(edge.receiver != DECISION for edge in talk(self.team, program))
        return self.problem.settings.cost_weight * relative + EDGE_COST * edges

    def seconds(self, program: Program, depths: np.ndarray | None = None) -> float:
        """A cautious 95th percentile per task: a step that few tasks seem to reach may be reached by more.

        Under escalation, `depths` samples how many members are called.
        """
        draw = np.random.default_rng(0)

        def timings(slot: Slot) -> np.ndarray:
            name, choices = slot[0], choices_of(program, slot[0])
            groups = self._turns[name].items()
            pace = {chosen: self._mean(name, chosen)[5] or 1 for chosen, _ in groups}
            spread = [row[5] / pace[chosen] for chosen, rows in groups for row in rows[:TIMINGS]]
            return self._mean(name, choices)[5] * draw.choice(spread or [0], TIMINGS)

        if program.escalation and depths is not None:
            later = [condition.member for condition in program.escalation.conditions]
            first = [(name, 0) for name in sorted(program.topology.nodes - set(later))]
            waves = [first, *([(name, 0)] for name in later)]
            taken = draw.choice(depths, TIMINGS) - len(first) >= np.arange(len(waves))[:, None]
        else:
            waves, taken = [list(wave) for wave in schedule(program.topology, self.team.rounds)], np.ones(1)
        slowest = np.array([np.max([timings(slot) for slot in wave], axis=0) for wave in waves])
        return float(np.quantile((slowest * taken).sum(0), 0.99))

    def _mean(self, member: str, choices: Choices) -> np.ndarray:
        """The mean of the turns with these choices, leaning on an additive fit where they are few."""
        if (member, choices) not in self._means:
            groups = self._turns[member]
            own = np.array(groups.get(choices, [])).reshape(-1, 6)
            fitted = (
                _additive(groups, choices) if groups.keys() - {choices} else own.sum(0) / max(len(own), 1)
            )
            self._means[member, choices] = (own.sum(0) + fitted) / (len(own) + 1)
        return self._means[member, choices]

    def _input_price(self, model: str) -> float:
        found = self.problem.budget.caller.models.get(model)
        return found.price.input / 1e6 if found and found.price else 0


def _additive(groups: dict[Choices, list[list[float]]], wanted: Choices) -> np.ndarray:
    """Least squares on an indicator for each choice. No prediction is below the cheapest seen."""
    columns = list(Counter(choice for choices in groups for choice in choices))
    design = np.array([[1, *(c in choices for c in columns)] for choices in (*groups, wanted)], dtype=float)
    means = np.array([np.mean(rows, axis=0) for rows in groups.values()])
    weights = np.sqrt([len(rows) for rows in groups.values()])[:, None]
    effects = np.linalg.lstsq(weights * design[:-1], weights * means, rcond=None)[0]
    return np.asarray(np.maximum(design[-1] @ effects, means.min(0)))


def talk(team: Team, program: Program) -> list[Edge]:
    """The edges into nodes that do more with a message than count its answer."""
    return [edge for edge in program.topology if edge.receiver in team.readers]


def placement_weights(problem: Problem, scores: np.ndarray) -> np.ndarray:
    """Each placement's part in the objective, from its mean score: equal, or mostly the worst one's."""
    odds = np.exp((scores.min() - scores) / NEAR_WORST if problem.objective == "worst" else 0 * scores)
    return np.asarray(odds / odds.sum())
