"""How a persona's answer changes when it reads others.

It may first think again, with an ability that certain senders' messages raise or lower. If it can check,
it then takes the right answer whenever it holds or sees it. Otherwise it may give way to those who
disagree with it.
"""

from enum import IntEnum
from typing import NamedTuple

import torch
from torch import Tensor

from agentgraph.training.planner.evidence import NONE, RIGHT

PROOF = 0.6  # the share of chains that must see a talent
SURPRISE = 0.01  # the share of answers that follow none of the rules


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
        return Traits(*(trait.gather(-1, personas.expand(*trait.shape[:-1], -1)) for trait in self))

    def proven(self, judges: Tensor) -> "Traits":
        """Without talents for personas that may well have none. Those are worth probing, not counting on.

        A judge reads in every graph, so doubting that it can check would only bias them.
        """
        gifted = ((self.checking > 0.1) | (self.lifts > 0).any(0)).float().mean(0) > PROOF
        return self._replace(
            checking=self.checking * (gifted | judges), lifts=self.lifts * (gifted | (self.lifts < 0))
        )


class Inboxes(NamedTuple):
    """R inboxes of up to M messages. An axis of length 1 stands for all chains or all inboxes."""

    senders: Tensor  # [M, 1, R], with -1 for no message
    informed: Tensor  # [M, 1, R]: whether the sender had read anyone
    said: Tensor  # [M, chains, R]
    agreeing: Tensor  # [M, chains, R]: how many messages give that same answer
    alike: Tensor  # [M, chains, R]: the chance that a fresh miss of the listener's is that answer too
    own: Tensor  # [chains, R]: what the listener answers alone
    odds: Tensor  # [chains, R]: the log-odds that an honest try of its own is right
    honesty: Tensor  # [chains, R]


def agreement(said: Tensor) -> Tensor:
    counts = torch.zeros(1 + int(said.max()), *said.shape[1:])
    return counts.scatter_add_(0, said, (said != NONE).float()).gather(0, said).clamp(min=1)


def _some(messages: Tensor) -> Tensor:
    """Whether any message [M, ...] is so. As bytes, this is a hundred times faster than `any`."""
    return messages.view(torch.uint8).amax(0).view(torch.bool)


def _lift(traits: Traits, inboxes: Inboxes, size: Tensor, distinct: Tensor) -> Tensor:
    senders, informed, said, own = inboxes.senders, inboxes.informed, inboxes.said, inboxes.own
    if not traits.lifts.count_nonzero():
        return torch.zeros(())
    triggers, senders = traits.triggers, senders[:, None].short()
    from_source = (senders == traits.sources) & (informed[:, None] | (triggers != Trigger.INFORMED_SOURCE))
    with_partner = _some(senders == traits.partners) | (triggers != Trigger.PAIR)
    fired = (triggers < Trigger.SPLIT) & _some(from_source) & with_partner
    for trigger, holds in (
        (Trigger.SPLIT, distinct > 1.5),
        (Trigger.CONTRADICTED, _some((said != own) & (said != NONE))),
        (Trigger.ANY, size > 0),
        (Trigger.LONG, size > 2),
        (Trigger.SHORT, size <= 2),
    ):
        fired = fired | (triggers == trigger) & holds
    return (traits.lifts * fired).sum(0)


def react(traits: Traits, inboxes: Inboxes) -> tuple[Tensor, Tensor, Tensor, Tensor]:
    """The chances of repeating its solo answer, of the right one, of a stray one, and [M] of each peer's."""
    senders, _, said, agreeing, alike, own, odds, honesty = inboxes
    size, votes = (senders >= 0).sum(0), (said != NONE).float()
    distinct = (votes / agreeing).sum(0)

    shift = _lift(traits, inboxes, size, distinct)
    keeps = (1 - traits.rethinking) * (-shift.abs()).exp()
    finds = (1 - keeps) * honesty * (odds + shift).sigmoid()
    strays = 1 - keeps - finds

    lateness = torch.arange(len(said))[:, None, None] / (size - 1).clamp(min=1)
    favoured = traits.deference * (senders.short() == traits.favourite)
    pull = votes * (traits.herding * agreeing.log() + traits.recency * lateness + favoured).exp()
    total = pull.sum(0)
    checks = traits.checking * (3 * torch.minimum(traits.capacity - distinct, traits.span - size)).sigmoid()
    checks_table = checks * (_some(said == RIGHT) | (own == RIGHT))
    checked = (keeps + strays) * checks_table + finds * checks
    keeps, finds, strays = keeps * (1 - checks_table), finds * (1 - checks), strays * (1 - checks_table)

    conformity = (traits.conformity + traits.crowd_pressure * votes.sum(0).clamp(min=1).log()).sigmoid()

    def give_way(belief: Tensor, dissent: Tensor, readiness: Tensor) -> tuple[Tensor, Tensor]:
        against = dissent.sum(0)
        gone = belief * readiness * ((against / (total + 1e-12) + 1e-12).log() * traits.firmness).exp()
        return belief - gone, dissent * (gone / (against + 1e-12))

    keeps, from_own = give_way(
        keeps, pull * (said != own), conformity.lerp(traits.filling, (own == NONE).float())
    )
    finds, from_right = give_way(finds, pull * (said != RIGHT), conformity)
    strays, from_stray = give_way(strays, pull * (1 - alike), conformity)
    return keeps, finds + checked, strays, from_own + from_right + from_stray


def chance_of(answer: Tensor, traits: Traits, inboxes: Inboxes, missed: Tensor, options: Tensor) -> Tensor:
    """The probability [chains, R] that each listener gives this answer. `missed` is that of a fresh miss."""
    keeps, right, stray, copies = react(traits, inboxes)
    chance = keeps * (answer == inboxes.own) + right * (answer == RIGHT)
    chance = chance + stray * missed + (copies * (inboxes.said == answer)).sum(0)
    return (1 - SURPRISE) * chance + SURPRISE / (options + 1)
