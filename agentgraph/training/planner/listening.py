"""How an answer changes when its author reads others. It holds no list of talents: `motifs` finds those.

1. With chance `redraw` the listener answers afresh, as a sampled model does whenever its prompt changes.
   That is noise: a fresh answer is right as often as a solo one. Otherwise it holds its solo answer.
2. With chance `checking`, in an inbox of at most `span` messages, it takes the right answer if it holds or
   sees it.
3. Otherwise it gives way with chance conformity · dissent^firmness, where dissent is the share of the
   inbox's answers that differ from its own, and takes one of those.
"""

from collections.abc import Sequence
from typing import NamedTuple

import torch
from torch import Tensor

from agentgraph.training.planner.ability import AbilityModel
from agentgraph.training.planner.mcmc import Chains
from agentgraph.training.planner.observations import NONE, RIGHT, UNSEEN, Response
from agentgraph.training.planner.priors import PRIORS
from agentgraph.training.planner.roster import Roster


class Manner(NamedTuple):
    """Each is [chains, respondents]."""

    redraw: Tensor
    conformity: Tensor
    firmness: Tensor
    checking: Tensor
    span: Tensor

    def pick(self, who: Tensor) -> "Manner":
        return Manner(*(trait.index_select(1, who) for trait in self))

    @property
    def freshness(self) -> Tensor:
        """For each respondent, about how much of an answer to an inbox is a new draw of its own."""
        return (self.redraw * (1 - self.conformity)).mean(0)

    def checks(self, size: Tensor | int) -> Tensor:
        return self.checking * (3 * (self.span - size)).sigmoid()

    def yields(self, dissent: Tensor) -> Tensor:
        return self.conformity * (dissent.clamp(min=1e-12).log() * self.firmness).exp()


class Inboxes:
    """R responses, reduced to the counts [R] that their likelihood needs."""

    def __init__(self, responses: Sequence[Response], solo: Tensor, ability: AbilityModel) -> None:
        self.who, self.task = torch.tensor([response[:2] for response in responses]).T
        self.own = solo[self.task, self.who]
        rows = [
            (r.answer, len(r.said), len(r.said) - r.said.count(NONE), *_counts(r.said, own, RIGHT, r.answer))
            for r, own in zip(responses, self.own.tolist(), strict=True)
        ]
        self.answer, self.size, self.votes, self.with_own, self.right, self.given = torch.tensor(rows).T
        self.knows = ability.knows(self.who, self.task)
        self.missed = ability.miss_chance(self.who, self.task, self.answer)

    def chance(self, manner: Manner, knows: Tensor | float | None = None) -> Tensor:
        """P(answer) [chains, R]. `knows` replaces the chance that a fresh answer is right."""
        answer, votes, own = self.answer, self.votes, self.own
        knows = self.knows if knows is None else knows
        checks, is_right = manner.checks(self.size), answer == RIGHT

        def holding(same: Tensor, agreeing: Tensor, can_check: Tensor, copies: Tensor) -> Tensor:
            against = votes - agreeing
            gone, checked = manner.yields(against / votes.clamp(min=1)), checks * can_check
            unchecked = (1 - gone) * same + gone * (copies / against.clamp(min=1))
            return unchecked + checked * (is_right.float() - unchecked)

        seen, given = self.right > 0, self.given
        kept = holding(answer == own, self.with_own, seen | (own == RIGHT), given * (answer != own))
        found = holding(is_right, self.right, torch.ones(()), given * ~is_right)
        strayed = holding(self.missed, 0 * votes, seen, given)
        return kept.lerp(strayed + knows * (found - strayed), manner.redraw.maximum(own == UNSEEN))


def _counts(said: tuple[int, ...], *answers: int) -> list[int]:
    return [said.count(answer) * (answer != NONE) for answer in answers]


class ListeningModel:
    """A posterior over every respondent's manner, given the ability model's."""

    def __init__(self, roster: Roster, generator: torch.Generator) -> None:
        self._chains = Chains(PRIORS.manner_pooling, len(roster), generator)
        self._rarity = torch.where(roster.judges, PRIORS.judge_rarity, PRIORS.checker_rarity)

    @property
    def manner(self) -> Manner:
        return self._manner(self._chains.x)

    def _manner(self, x: Tensor) -> Manner:
        """The priors: each line turns a standard normal into a trait."""
        redraw, conformity, firmness, checking, span = x.unbind(-1)
        return Manner(
            (4 * redraw - 1.5).sigmoid(),
            (2.8 * conformity).sigmoid(),
            (0.3 + 0.5 * firmness).exp(),
            0.97 * ((checking - self._rarity).clamp(min=0) / 1.1).tanh(),
            1 + (1.9 + 1.1 * span).exp(),
        )

    def update(self, inboxes: Inboxes, weights: Tensor, share: Tensor, lifted: Tensor, steps: int) -> None:
        """Responses count by `weights`. A motif decides `share` of each, and gives it the chance `lifted`."""
        motif = share * torch.where(inboxes.answer == RIGHT, lifted, (1 - lifted) * inboxes.missed)
        floor, scale = motif + PRIORS.surprise / 4, (1 - share) * (1 - PRIORS.surprise)

        def log_likelihood(x: Tensor) -> Tensor:
            chance = floor + scale * inboxes.chance(self._manner(x).pick(inboxes.who))
            return x.new_zeros(x.shape[:2]).index_add_(1, inboxes.who, weights * chance.log())

        self._chains.advance(log_likelihood, steps, rescue=True)
