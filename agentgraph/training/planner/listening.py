"""A posterior over how each persona reacts to its inbox."""

from collections.abc import Callable, Sequence

import torch
from torch import Tensor
from torch.nn.functional import softshrink

from agentgraph.training.planner.cast import Cast
from agentgraph.training.planner.chains import Chains
from agentgraph.training.planner.evidence import NONE, Evidence, Hearing
from agentgraph.training.planner.reaction import Inboxes, Traits, agreement, chance_of
from agentgraph.training.planner.solo import SoloModel

QUIET_SENDER_ODDS = 5  # a role that gives no answer is there to inform, so it is the likelier source


TRIGGER_ODDS = (11, 45, 7, 8, 8, 9, 7, 5)
EFFECTS = ((1, 1.05), (1, 1.75), (-1, 1.15))  # two that help and one that harms: sign, and rarity in σ
# The share of each trait's variance that a team has in common.
POOLING = {
    "conformity": 0.6, "crowd_pressure": 0.8, "firmness": 0.5, "herding": 0.8, "recency": 0.8, "filling": 0.5,
    "checking": 0.25, "capacity": 0.6, "span": 0.4, "rethinking": 0.85, "deference": 0.3, "favourite": 0.3,
}  # fmt: skip
EFFECT_POOLING = (0.15, 0.1, 0.1, 0.0)  # of an effect's size, trigger, source and partner


class ListeningModel:
    """A posterior over every persona's listening traits, given the solo model's."""

    def __init__(self, cast: Cast, solo: SoloModel, generator: torch.Generator) -> None:
        self.solo = solo
        self._chains = Chains([*POOLING.values(), *EFFECT_POOLING * len(EFFECTS)], len(cast), generator)
        self._writers = torch.tensor([who for who in cast.agents if cast.node(who) in cast.team.agents])
        self._writer_cuts = _cuts([1 if who in cast.solvers else QUIET_SENDER_ODDS for who in self._writers])
        # Few solvers can check an answer, but that is what a judge is for.
        self._checking_rarity = torch.where(cast.judges, -0.5, 0.7)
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
            return self._writers[torch.bucketize(normal, self._writer_cuts)].short()

        return Traits(
            conformity=0.5 + 2.2 * x["conformity"],
            crowd_pressure=0.7 * x["crowd_pressure"],
            firmness=(0.3 + 0.5 * x["firmness"]).exp(),
            herding=0.8 * x["herding"],
            recency=1.5 * softshrink(x["recency"], 0.7),
            filling=(0.5 + 2.5 * x["filling"]).sigmoid(),
            checking=0.97 * ((x["checking"] - self._checking_rarity).clamp(min=0) / 1.1).tanh(),
            capacity=(2.1 + 0.5 * x["capacity"]).exp(),
            span=1 + (2.3 + 1.5 * x["span"]).exp(),
            rethinking=(2 * x["rethinking"] - 3).sigmoid(),
            deference=2 * _rare(x["deference"], 1.2),
            favourite=someone(x["favourite"]),
            lifts=self._signs * _rare(sizes, self._rarities),
            triggers=torch.bucketize(triggers, self._trigger_cuts).short(),
            sources=someone(sources),
            partners=someone(partners),
        )

    def update(self, evidence: Evidence, steps: int) -> None:
        """Learns from every hearing whose listener's solo answer is known."""
        rows = zip(evidence.hearings, evidence.answers, strict=True)
        usable = [(h, answer) for h, answer in rows if h.listener in evidence.records[h.task].solo]
        if not usable:
            return
        answers = torch.tensor([answer for _, answer in usable])
        listeners, chance = self._predictor(answers, [hearing for hearing, _ in usable], evidence)
        # What a listener knows about a task is the same in every hearing, so repeats are not fresh proof.
        worth = torch.tensor([evidence.heard[hearing[:2]] ** -0.7 for hearing, _ in usable])

        def log_likelihood(x: Tensor) -> Tensor:
            return x.new_zeros(x.shape[:2]).index_add_(1, listeners, worth * chance(self._bend(x)).log())

        self._chains.advance(log_likelihood, steps, rescue=True)

    def chance(self, answers: Tensor, hearings: Sequence[Hearing], evidence: Evidence) -> Tensor:
        """The probability [chains, R] of these answers in hearings that need not have happened."""
        return self._predictor(answers, hearings, evidence)[1](self.traits)

    def _predictor(
        self, answers: Tensor, hearings: Sequence[Hearing], evidence: Evidence
    ) -> tuple[Tensor, Callable[[Traits], Tensor]]:
        """The listeners, and the chance of these answers as a function of everyone's traits."""
        longest = max(len(hearing.senders) for hearing in hearings)

        def padded(rows: list[tuple[int, ...]], filler: int) -> Tensor:
            table = torch.tensor([[*row, *[filler] * (longest - len(row))] for row in rows])
            return table.T.contiguous()[:, None]

        listeners, tasks = torch.tensor([hearing[:2] for hearing in hearings]).T
        senders, said = padded([h.senders for h in hearings], -1), padded([h.said for h in hearings], NONE)
        informed = padded([h.informed for h in hearings], 0).bool()
        own = torch.tensor([[evidence.records[h.task].solo.get(h.listener, h.guess) for h in hearings]])
        solo, options = self.solo.traits.pick(listeners), evidence.options()[tasks]
        alike, missed = (solo.miss_chance(x, self.solo.lure[:, tasks], options) for x in (said, answers))
        odds = solo.odds(self.solo.ease[:, tasks], self.solo.rarity[tasks])
        inboxes = Inboxes(senders, informed, said, agreement(said), alike, own, odds, solo.honesty)
        return listeners, lambda traits: chance_of(answers, traits.pick(listeners), inboxes, missed, options)


def _rare(normal: Tensor, threshold: Tensor | float) -> Tensor:
    """Zero below the threshold, and sizeable above it, with a long tail."""
    above = normal - threshold
    return (above > 0) * (0.7 + above * (2 + 2 * above))


def _cuts(odds: Sequence[float]) -> Tensor:
    """Where to cut a standard normal so that it falls into classes with these odds."""
    shares = torch.tensor(odds).cumsum(0) / sum(odds)
    return torch.special.ndtri(shares[:-1])
