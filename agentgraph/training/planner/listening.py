"""How a persona's answer changes when it reads others.

It may first think again, with an ability that certain senders' messages raise or lower. If it can check,
it then takes the right answer whenever it holds or sees it. Otherwise it may give way to those who
disagree with it.
"""

from collections.abc import Sequence
from typing import NamedTuple

import torch
from torch import Tensor
from torch.nn.functional import softshrink

from agentgraph.training.planner.cast import Cast
from agentgraph.training.planner.chains import Chains
from agentgraph.training.planner.evidence import NONE, RIGHT, WRONG, Evidence, Hearing
from agentgraph.training.planner.solo import SoloModel

SURPRISE = 0.01  # the share of answers that follow none of the rules
QUIET_SENDER_ODDS = 5  # a role that gives no answer is there to inform, so it is the likelier source
# The share of each trait's variance that a team has in common.
POOLING = {
    "conformity": 0.6, "crowd_pressure": 0.8, "firmness": 0.5, "herding": 0.8, "recency": 0.8, "filling": 0.5,
    "checking": 0.25, "capacity": 0.7, "rethinking": 0.85, "reading": 0.3, "crowding": 0.3,
    "lift_1": 0.1, "lift_2": 0.1, "harm": 0.2, "deference": 0.3,
    "source_1": 0.1, "source_2": 0.1, "harmer": 0.3, "favourite": 0.3,
}  # fmt: skip


class Traits(NamedTuple):
    """Each is [chains, personas], or [effects, chains, personas]. Most effects are zero for most."""

    conformity: Tensor  # log-odds of giving way to one peer who disagrees
    crowd_pressure: Tensor  # how those grow with the number of peers
    firmness: Tensor  # the exponent on the share of peers who disagree
    herding: Tensor  # how much more than in proportion a common answer pulls
    recency: Tensor  # how much more the last message pulls than the first
    filling: Tensor  # the chance of borrowing an answer when it has none
    checking: Tensor
    capacity: Tensor  # the most distinct answers that it can check
    rethinking: Tensor
    reading: Tensor  # the change in ability from having any inbox
    crowding: Tensor  # and from having a long one
    lifts: Tensor  # and from reading each of `sources`
    sources: Tensor
    deference: Tensor  # how much more its `favourite` pulls
    favourite: Tensor

    def pick(self, personas: Tensor) -> "Traits":
        return Traits(*(trait.index_select(-1, personas) for trait in self))

    def proven(self) -> "Traits":
        """Without the talents that most chains deny. They are worth probing for, but not counting on."""

        def believed(talent: Tensor, total: Tensor) -> Tensor:
            return torch.where((total > 0).float().mean(0) > 0.5, talent, talent.clamp(max=0))

        return self._replace(
            checking=believed(self.checking, self.checking),
            reading=believed(self.reading, self.reading),
            crowding=believed(self.crowding, self.crowding),
            lifts=believed(self.lifts, self.lifts.amax(0)),
        )


class Inboxes(NamedTuple):
    """R inboxes of up to M messages. An axis of length 1 stands for all chains or all inboxes."""

    senders: Tensor  # [M, 1, R], with -1 for no message
    said: Tensor  # [M, chains, R]
    agreeing: Tensor  # [M, chains, R]: how many messages give that same answer
    own: Tensor  # [chains, R]: what the listener answers alone
    odds: Tensor  # [chains, R]: the log-odds that an honest try of its own is right
    honesty: Tensor  # [chains, R]


def agreement(said: Tensor) -> Tensor:
    counts = torch.zeros(1 + int(said.max()), *said.shape[1:])
    return counts.scatter_add_(0, said, (said != NONE).float()).gather(0, said).clamp(min=1)


def react(traits: Traits, inboxes: Inboxes) -> tuple[Tensor, Tensor, Tensor, Tensor]:
    """The chances of repeating its solo answer, of the right one, of a stray one, and [M] of each peer's."""
    senders, said, agreeing, own, odds, honesty = inboxes
    size, votes = (senders >= 0).sum(0), (said != NONE).float()

    shift = traits.reading + traits.crowding * size.log()
    shift = shift + (traits.lifts * (senders[:, None] == traits.sources).any(0)).sum(0)
    keeps = (1 - traits.rethinking) * (-shift.abs()).exp()
    finds = (1 - keeps) * honesty * (odds + shift).sigmoid()
    strays = 1 - keeps - finds

    lateness = torch.arange(len(said))[:, None, None] / (size - 1).clamp(min=1)
    favoured = traits.deference * (senders == traits.favourite)
    pull = votes * (traits.herding * agreeing.log() + traits.recency * lateness + favoured).exp()
    total = pull.sum(0)
    checks = traits.checking * (2 * (traits.capacity - (votes / agreeing).sum(0))).sigmoid()
    checks_table = checks * ((said == RIGHT).any(0) | (own == RIGHT))
    checked = (keeps + strays) * checks_table + finds * checks
    keeps, finds, strays = keeps * (1 - checks_table), finds * (1 - checks), strays * (1 - checks_table)

    conformity = (traits.conformity + traits.crowd_pressure * votes.sum(0).clamp(min=1).log()).sigmoid()

    def give_way(belief: Tensor, dissent: Tensor, readiness: Tensor) -> tuple[Tensor, Tensor]:
        against = dissent.sum(0)
        gone = belief * readiness * (against / (total + 1e-12)) ** traits.firmness
        return belief - gone, dissent * (gone / (against + 1e-12))

    keeps, from_own = give_way(
        keeps, pull * (said != own), torch.where(own == NONE, traits.filling, conformity)
    )
    finds, from_right = give_way(finds, pull * (said != RIGHT), conformity)
    strays, from_stray = give_way(strays, pull, conformity)
    return keeps, finds + checked, strays, from_own + from_right + from_stray


def chance_of(answer: Tensor, traits: Traits, inboxes: Inboxes, options: Tensor) -> Tensor:
    """The probability [chains, R] that each listener gives this answer."""
    keeps, right, stray, copies = react(traits, inboxes)
    chance = keeps * (answer == inboxes.own) + right * (answer == RIGHT)
    chance = chance + stray * ((answer >= WRONG) / (options - 1)) + (copies * (inboxes.said == answer)).sum(0)
    return (1 - SURPRISE) * chance + SURPRISE / (options + 1)


class ListeningModel:
    """A posterior over every persona's listening traits, given the solo model's."""

    def __init__(self, cast: Cast, solo: SoloModel, generator: torch.Generator) -> None:
        self.solo = solo
        self._chains = Chains(list(POOLING.values()), len(cast), generator)
        self._writers = torch.tensor([who for who in cast.agents if cast.node(who) in cast.team.agents])
        odds = torch.tensor([1.0 if who in cast.solvers else QUIET_SENDER_ODDS for who in self._writers])
        self._cuts = torch.special.ndtri(odds.cumsum(0)[:-1] / odds.sum())

    @property
    def traits(self) -> Traits:
        return self._bend(self._chains.x)

    def _bend(self, values: Tensor) -> Traits:
        """The priors: each line turns a standard normal into a trait."""
        x = dict(zip(POOLING, values.permute(2, 0, 1).contiguous(), strict=True))

        def rare(name: str, threshold: float) -> Tensor:
            return (x[name] > threshold) * (0.5 + 2.5 * (x[name] - threshold))

        def someone(name: str) -> Tensor:
            return self._writers[torch.bucketize(x[name], self._cuts)]

        return Traits(
            conformity=0.5 + 2.2 * x["conformity"],
            crowd_pressure=0.7 * x["crowd_pressure"],
            firmness=(0.3 + 0.5 * x["firmness"]).exp(),
            herding=0.8 * x["herding"],
            recency=1.5 * softshrink(x["recency"], 0.7),
            filling=(0.5 + 2.5 * x["filling"]).sigmoid(),
            checking=0.97 * ((x["checking"] - 0.7).clamp(min=0) / 1.1).tanh(),
            capacity=(2 + 0.5 * x["capacity"]).exp(),
            rethinking=(2 * x["rethinking"] - 3).sigmoid(),
            reading=3 * softshrink(x["reading"], 1.6),
            crowding=2 * softshrink(x["crowding"], 1.6),
            lifts=torch.stack([rare("lift_1", 1.1), rare("lift_2", 1.6), -rare("harm", 1.4)]),
            sources=torch.stack([someone("source_1"), someone("source_2"), someone("harmer")]),
            deference=2 * rare("deference", 1.2),
            favourite=someone("favourite"),
        )

    def update(self, evidence: Evidence, steps: int) -> None:
        """Learns from every hearing whose listener's solo answer is known."""
        rows = zip(evidence.hearings, evidence.answers, strict=True)
        usable = [(h, answer) for h, answer in rows if h.listener in evidence.records[h.task].solo]
        if not usable:
            return
        listeners, inboxes, options = self._tabulate([hearing for hearing, _ in usable], evidence)
        answers = torch.tensor([answer for _, answer in usable])

        def log_likelihood(x: Tensor) -> Tensor:
            each = chance_of(answers, self._bend(x).pick(listeners), inboxes, options).log()
            return x.new_zeros(x.shape[:2]).index_add_(1, listeners, each)

        self._chains.advance(log_likelihood, steps, rescue=True)

    def chance(self, answers: Tensor, hearings: Sequence[Hearing], evidence: Evidence) -> Tensor:
        """The probability [chains, R] of these answers in hearings that need not have happened."""
        listeners, inboxes, options = self._tabulate(hearings, evidence)
        return chance_of(answers, self.traits.pick(listeners), inboxes, options)

    def _tabulate(self, hearings: Sequence[Hearing], evidence: Evidence) -> tuple[Tensor, Inboxes, Tensor]:
        longest = max(len(hearing.senders) for hearing in hearings)

        def padded(rows: list[tuple[int, ...]], filler: int) -> Tensor:
            table = torch.tensor([[*row, *[filler] * (longest - len(row))] for row in rows])
            return table.T.contiguous()[:, None]

        listeners, tasks = torch.tensor([hearing[:2] for hearing in hearings]).T
        senders, said = padded([h.senders for h in hearings], -1), padded([h.said for h in hearings], NONE)
        own = torch.tensor([[evidence.records[h.task].solo[h.listener] for h in hearings]])
        solo = self.solo.traits.pick(listeners)
        inboxes = Inboxes(
            senders, said, agreement(said), own, solo.odds(self.solo.ease[:, tasks]), solo.honesty
        )
        return listeners, inboxes, evidence.options()[tasks]
