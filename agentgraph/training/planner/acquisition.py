"""Values solo calls and whole rollouts by the regret that they should remove, for their share of the budget.

A rival's stake is the regret that is owed to it, for each unit of variance in its lead over the leader. A
Kalman update, which needs no outcome, says how much of that variance a call would remove.
"""

from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

import numpy as np
import torch

from agentgraph.graph.program import Program
from agentgraph.graph.topology import DECISION
from agentgraph.training.objective import Cost
from agentgraph.training.planner.mcmc import CHAINS
from agentgraph.training.planner.observations import RIGHT, UNSEEN, Observations, Trial
from agentgraph.training.planner.posterior import Posterior

CLOSE = 0.03  # to the best, where every program has a reader
NEW = -1  # a task on which no call has been made
PAIRED = 0.6  # the share of an answer's variance that others' answers to the task leave


class Offer(NamedTuple):
    value: float  # regret removed
    share: float  # of the budget
    trial: Trial


class Stakes(NamedTuple):
    """P pairs of a leader and a rival, as indices of the candidates. Each cap on cost has its own leader."""

    leaders: np.ndarray
    rivals: np.ndarray
    weights: np.ndarray
    regret: float

    @classmethod
    def of(cls, utility: np.ndarray, goals: Sequence[np.ndarray]) -> "Stakes":
        """From draws of the utility [S, G], and the candidates [G] that each goal allows."""
        owed = np.zeros((utility.shape[1],) * 2)
        for allowed in goals:
            draws = np.where(allowed, utility, -np.inf)
            leader = int(draws.mean(0).argmax())
            np.add.at(
                owed[leader], draws.argmax(1), (draws.max(1) - draws[:, leader]) / len(draws) / len(goals)
            )
        leaders, rivals = owed.nonzero()
        variance = (utility[:, rivals] - utility[:, leaders]).var(0) + 1e-9
        return cls(leaders, rivals, owed[leaders, rivals] / variance, float(owed.sum()))


def price(seen: Observations, costs: Iterable[Cost]) -> float:
    """Their share of the budget. Even a free call takes some time, so none is valued at nothing."""
    return max(sum(map(seen.objective.share, costs)), seen.typical / 50)


def solo_offers(
    posterior: Posterior, programs: Sequence[Program], stakes: Stakes, room: float
) -> list[Offer]:
    """Each goes to the first task that its respondent has not answered, so that answers pair up."""
    seen, simulator = posterior.observations, posterior.simulator
    if simulator is None or not len(stakes.weights):
        return []
    behaviour, involved = simulator.behaviour, sorted({*stakes.leaders, *stakes.rivals})
    scores = torch.stack([posterior.scores(programs[index]).flatten() for index in involved])
    slopes, accuracy = np.zeros((len(programs), len(seen.roster))), np.zeros((CHAINS, len(seen.roster)))
    tasks, shares = torch.arange(len(behaviour.weights)), behaviour.weights / behaviour.weights.sum()
    for who, (node, _) in enumerate(seen.roster.respondents):
        agent = simulator.agents[node]
        plays = (agent.who == who).float()
        luck = (plays * ((agent.own == RIGHT).float() - agent.knows)).flatten()
        # How fast each program's score rises with this respondent's accuracy.
        slopes[involved, who] = plays.mean() * scores @ luck / (luck @ luck + 1e-9)
        slopes[:, who] *= [node in (DECISION, *program.topology.nodes) for program in programs]
        accuracy[:, who] = behaviour.ability.knows(torch.tensor([who]).expand(len(tasks)), tasks) @ shares
    stake = stakes.weights @ (slopes[stakes.rivals] - slopes[stakes.leaders]) ** 2

    answered = (behaviour.solo != UNSEEN).numpy()
    known = answered.sum(0) * accuracy.mean(0) + 1e-9  # paired answers measure a lead over the others
    doubt = (accuracy - (accuracy @ known / known.sum())[:, None]).var(0)
    noise = PAIRED * (accuracy * (1 - accuracy)).mean(0) + 0.03
    prices = solo_prices(seen, behaviour.program)
    table = seen.solo_table(behaviour.program).numpy() != UNSEEN
    queues = [_unanswered(column, len(seen.sampler.pool)) for column in table.T]
    offers = []
    while room > 0 and (value := stake * doubt**2 / (doubt + noise)).max() > 0:
        who = int((value / prices).argmax())
        if (task := next(queues[who], None)) is None:
            stake[who] = 0
            continue
        offers.append(Offer(value[who], prices[who], seen.solo(behaviour.program, who, task)))
        doubt[who] *= noise[who] / (doubt[who] + noise[who])
        room -= prices[who]
    return offers


def solo_prices(seen: Observations, program: Program) -> np.ndarray:
    trials = [seen.solo(program, who, NEW) for who in range(len(seen.roster))]
    return np.array(
        [price(seen, [] if who in seen.scripted else seen.unpaid(t).values()) for who, t in enumerate(trials)]
    )


def screening(seen: Observations, program: Program, due: Sequence[int]) -> list[Trial]:
    """The solo calls that bring each respondent up to that many tasks, a task at a time."""
    table = seen.solo_table(program).numpy() != UNSEEN
    wanted = [(task, who) for who, n in enumerate(due) for task in range(min(n, len(seen.sampler.pool)))]
    missing = [(task, who) for task, who in sorted(wanted) if task >= len(table) or not table[task, who]]
    return [seen.solo(program, who, task) for task, who in missing]


def _unanswered(answered: np.ndarray, pool: int) -> Iterator[int]:
    return (task for task in range(pool) if task >= len(answered) or not answered[task])


def rollout_offers(
    posterior: Posterior, programs: Sequence[Program], stakes: Stakes, room: float
) -> list[Offer]:
    """Each goes to the first task that its program has not run.

    Solo answers settle a plain vote. A conversation is run once the simulator thinks it better than those.
    """
    seen, residuals, utility = posterior.observations, posterior.residuals, posterior.utility(programs)
    # A sure loser would tell of its rivals only as far as their parts add up, and they never quite do.
    hopeful = {*stakes.leaders, *stakes.rivals}
    open_ = np.array([index in hopeful and not program.escalation for index, program in enumerate(programs)])
    if residuals.exact and not seen.team.menus:
        doubted = np.array([bool(residuals.doubted(program)) for program in programs])
        open_ &= doubted & (utility > max(utility[~doubted].max(initial=0) + CLOSE, utility.max() - CLOSE))
    if not open_.any():
        return []
    tasks = range(len(seen.sampler.pool))
    queues = [
        iter([t for t in tasks if t not in seen.scores.get(p, ())] if flag else [])
        for p, flag in zip(programs, open_, strict=True)
    ]
    covariance, noise = posterior.covariance(programs), posterior.surrogate.noise
    # Some of its calls will have been made by others.
    prices = np.array([0.7 * price(seen, [seen.objective.cost(program)]) for program in programs])
    offers, planned = list[Offer](), set[tuple[int, int]]()
    while room > 0 and open_.any():
        leads = covariance[stakes.rivals] - covariance[stakes.leaders]
        total = covariance.diagonal() + noise
        value = open_ * (stakes.weights @ leads**2) / total
        best = int((value / prices - ~open_).argmax())
        if (task := next(queues[best], None)) is None:
            open_[best] = False
            continue
        trial = Trial(programs[best], task)
        unpaid = {key: cost for key, cost in seen.unpaid(trial).items() if (key, task) not in planned}
        planned.update((key, task) for key in unpaid)
        offers.append(Offer(value[best], price(seen, unpaid.values()), trial))
        covariance = covariance - np.outer(covariance[best], covariance[best]) / total[best]
        room -= offers[-1].share
    return offers
