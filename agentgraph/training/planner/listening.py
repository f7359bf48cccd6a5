"""How a persona's answer changes when it reads others.

It may first think again, with an ability that certain senders' messages raise or lower. If it can check,
it then takes the right answer whenever it holds or sees it. Otherwise it may give way to those who
disagree with it.
"""

from collections.abc import Sequence
from enum import IntEnum
from typing import NamedTuple

import torch
from torch import Tensor
from torch.nn.functional import softshrink

from agentgraph.training.planner.cast import Cast
from agentgraph.training.planner.chains import Chains
from agentgraph.training.planner.evidence import NONE, RIGHT, WRONG, Evidence, Hearing
from agentgraph.training.planner.solo import SoloModel

PROOF = 0.6
SURPRISE = 0.01  # the share of answers that follow none of the rules
QUIET_SENDER_ODDS = 5  # a role that gives no answer is there to inform, so it is the likelier source


class Trigger(IntEnum):
    """What sets off a change in a listener's ability."""

    PAIR = 0  # its source and its partner both write
    SOURCE = 1
    INFORMED_SOURCE = 2  # its source writes, having read someone
    SPLIT = 3  # the peers disagree among themselves
    CONTRADICTED = 4
    ANY = 5
    LONG = 6  # three messages or more
    SHORT = 7


TRIGGER_ODDS = (11, 45, 7, 8, 8, 9, 7, 5)
EFFECTS = ((1, 1.05), (1, 1.75), (-1, 1.15))  # two that help and one that harms: sign, and rarity in σ
# The share of each trait's variance that a team has in common.
POOLING = {
    "conformity": 0.6, "crowd_pressure": 0.8, "firmness": 0.5, "herding": 0.8, "recency": 0.8, "filling": 0.5,
    "checking": 0.25, "capacity": 0.6, "span": 0.4, "rethinking": 0.85, "deference": 0.3, "favourite": 0.3,
}  # fmt: skip
EFFECT_POOLING = (0.15, 0.1, 0.1, 0.0)  # of an effect's size, trigger, source and partner


class Traits(NamedTuple):
    """Each is [chains, personas], and the last four [effects, chains, personas]. Most lifts are zero."""

    conformity: Tensor  # log-odds of giving way to one peer who disagrees
    crowd_pressure: Tensor  # how those grow with the number of peers
    firmness: Tensor  # the exponent on the share of peers who disagree
    herding: Tensor  # how much more than in proportion a common answer pulls
    recency: Tensor  # how much more the last message pulls than the first
    filling: Tensor  # the chance of borrowing an answer when it has none
    checking: Tensor  # the chance of knowing the right answer on sight
    capacity: Tensor  # among at most this many distinct answers
    span: Tensor  # in at most this many messages
    rethinking: Tensor
    deference: Tensor  # how much more its `favourite` pulls
    favourite: Tensor
    lifts: Tensor  # changes in its ability, in log-odds
    triggers: Tensor
    sources: Tensor
    partners: Tensor

    def pick(self, personas: Tensor) -> "Traits":
        return Traits(*(trait.index_select(-1, personas) for trait in self))

    def proven(self) -> "Traits":
        """Without talents for personas that may well have none. Those are worth probing, not counting on."""
        gifted = ((self.checking > 0.1) | (self.lifts > 0).any(0)).float().mean(0) > PROOF
        return self._replace(checking=self.checking * gifted, lifts=self.lifts * (gifted | (self.lifts < 0)))


class Inboxes(NamedTuple):
    """R inboxes of up to M messages. An axis of length 1 stands for all chains or all inboxes."""

    senders: Tensor  # [M, 1, R], with -1 for no message
    informed: Tensor  # [M, 1, R]: whether the sender had read anyone
    said: Tensor  # [M, chains, R]
    agreeing: Tensor  # [M, chains, R]: how many messages give that same answer
    own: Tensor  # [chains, R]: what the listener answers alone
    odds: Tensor  # [chains, R]: the log-odds that an honest try of its own is right
    honesty: Tensor  # [chains, R]


def agreement(said: Tensor) -> Tensor:
    counts = torch.zeros(1 + int(said.max()), *said.shape[1:])
    return counts.scatter_add_(0, said, (said != NONE).float()).gather(0, said).clamp(min=1)


def _lift(traits: Traits, inboxes: Inboxes, size: Tensor, distinct: Tensor) -> Tensor:
    senders, informed, said, _, own, _, _ = inboxes
    triggers = traits.triggers
    from_source = (senders[:, None] == traits.sources) & (
        informed[:, None] | (triggers != Trigger.INFORMED_SOURCE)
    )
    with_partner = (senders[:, None] == traits.partners).any(0) | (triggers != Trigger.PAIR)
    contradicted = ((said != own) & (said != NONE)).any(0)
    general = torch.stack(
        torch.broadcast_tensors(distinct > 1.5, contradicted, size > 0, size > 2, size <= 2, triggers[0] < 0)
    )
    which = (triggers - Trigger.SPLIT).clamp(min=0).expand(-1, *general.shape[1:])
    fired = torch.where(triggers < Trigger.SPLIT, from_source.any(0) & with_partner, general.gather(0, which))
    return (traits.lifts * fired).sum(0)


def react(traits: Traits, inboxes: Inboxes) -> tuple[Tensor, Tensor, Tensor, Tensor]:
    """The chances of repeating its solo answer, of the right one, of a stray one, and [M] of each peer's."""
    senders, _, said, agreeing, own, odds, honesty = inboxes
    size, votes = (senders >= 0).sum(0), (said != NONE).float()
    distinct = (votes / agreeing).sum(0)

    shift = _lift(traits, inboxes, size, distinct)
    keeps = (1 - traits.rethinking) * (-shift.abs()).exp()
    finds = (1 - keeps) * honesty * (odds + shift).sigmoid()
    strays = 1 - keeps - finds

    lateness = torch.arange(len(said))[:, None, None] / (size - 1).clamp(min=1)
    favoured = traits.deference * (senders == traits.favourite)
    pull = votes * (traits.herding * agreeing.log() + traits.recency * lateness + favoured).exp()
    total = pull.sum(0)
    checks = traits.checking * (3 * torch.minimum(traits.capacity - distinct, traits.span - size)).sigmoid()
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
        self._chains = Chains([*POOLING.values(), *EFFECT_POOLING * len(EFFECTS)], len(cast), generator)
        self._writers = torch.tensor([who for who in cast.agents if cast.node(who) in cast.team.agents])
        self._writer_cuts = _cuts([1 if who in cast.solvers else QUIET_SENDER_ODDS for who in self._writers])
        self._trigger_cuts = _cuts(TRIGGER_ODDS)
        self._signs, self._rarities = torch.tensor(EFFECTS).T[..., None, None]

    @property
    def traits(self) -> Traits:
        return self._bend(self._chains.x)

    def _bend(self, values: Tensor) -> Traits:
        """The priors: each line turns a standard normal into a trait."""
        normals = values.permute(2, 0, 1).contiguous()
        x = dict(zip(POOLING, normals, strict=False))
        effects = normals[len(POOLING) :].unflatten(0, (len(EFFECTS), -1))
        sizes, triggers, sources, partners = effects.transpose(0, 1).contiguous()

        def someone(normal: Tensor) -> Tensor:
            return self._writers[torch.bucketize(normal, self._writer_cuts)]

        return Traits(
            conformity=0.5 + 2.2 * x["conformity"],
            crowd_pressure=0.7 * x["crowd_pressure"],
            firmness=(0.3 + 0.5 * x["firmness"]).exp(),
            herding=0.8 * x["herding"],
            recency=1.5 * softshrink(x["recency"], 0.7),
            filling=(0.5 + 2.5 * x["filling"]).sigmoid(),
            checking=0.97 * ((x["checking"] - 0.7).clamp(min=0) / 1.1).tanh(),
            capacity=(2.1 + 0.5 * x["capacity"]).exp(),
            span=1 + (2.3 + 1.5 * x["span"]).exp(),
            rethinking=(2 * x["rethinking"] - 3).sigmoid(),
            deference=2 * _rare(x["deference"], 1.2),
            favourite=someone(x["favourite"]),
            lifts=self._signs * _rare(sizes, self._rarities),
            triggers=torch.bucketize(triggers, self._trigger_cuts),
            sources=someone(sources),
            partners=someone(partners),
        )

    def update(self, evidence: Evidence, steps: int) -> None:
        """Learns from every hearing whose listener's solo answer is known."""
        rows = zip(evidence.hearings, evidence.answers, strict=True)
        usable = [(h, answer) for h, answer in rows if h.listener in evidence.records[h.task].solo]
        if not usable:
            return
        listeners, inboxes, options = self._tabulate([hearing for hearing, _ in usable], evidence)
        answers = torch.tensor([answer for _, answer in usable])
        # What a listener knows about a task is the same in every hearing, so repeats are not fresh proof.
        worth = torch.tensor([evidence.heard[hearing[:2]] ** -0.7 for hearing, _ in usable])

        def log_likelihood(x: Tensor) -> Tensor:
            each = chance_of(answers, self._bend(x).pick(listeners), inboxes, options).log()
            return x.new_zeros(x.shape[:2]).index_add_(1, listeners, worth * each)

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
        informed = padded([h.informed for h in hearings], 0).bool()
        own = torch.tensor([[evidence.records[h.task].solo[h.listener] for h in hearings]])
        solo = self.solo.traits.pick(listeners)
        inboxes = Inboxes(
            senders, informed, said, agreement(said), own, solo.odds(self.solo.ease[:, tasks]), solo.honesty
        )
        return listeners, inboxes, evidence.options()[tasks]


def _rare(normal: Tensor, threshold: Tensor | float) -> Tensor:
    """Zero below the threshold, and sizeable above it."""
    return (normal > threshold) * (0.7 + 2.5 * (normal - threshold))


def _cuts(odds: Sequence[float]) -> Tensor:
    """Where to cut a standard normal so that it falls into classes with these odds."""
    shares = torch.tensor(odds).cumsum(0) / sum(odds)
    return torch.special.ndtri(shares[:-1])
