"""How personas answer alone: a latent-trait model with liars and a shared lure."""

from typing import NamedTuple

import torch
from torch import Tensor

from agentgraph.training.planner.chains import CHAINS, Chains
from agentgraph.training.planner.evidence import NONE, RIGHT, UNSEEN, WRONG

SWEEPS = 20


class Traits(NamedTuple):
    """Each is [chains, personas]."""

    ability: Tensor
    slope: Tensor  # how much a task's ease matters
    honesty: Tensor  # the share of tasks on which it tries to be right
    lured: Tensor  # the chance that a wrong answer is the task's one tempting wrong answer
    silence: Tensor

    @classmethod
    def of(cls, x: Tensor) -> "Traits":
        ability, spread, slope, lying, lured, silence = x.unbind(-1)
        return cls(
            (0.55 * spread - 0.45).exp() * ability,
            (2 + 0.9 * slope).clamp(min=0),
            1 - 0.995 * ((lying - 1) / 0.4).clamp(0, 1),  # most never lie, and half of the rest always do
            (1.6 * lured - 0.5).sigmoid(),
            (2.5 * silence - 4).sigmoid(),
        )

    def pick(self, personas: Tensor) -> "Traits":
        return Traits(*(trait.index_select(1, personas) for trait in self))

    def odds(self, ease: Tensor) -> Tensor:
        """The log-odds that an honest try is right."""
        return self.ability + self.slope * ease


POOLING = (0.0, 0.6, 0.92, 0.1, 0.4, 0.3)


class SoloModel:
    """A posterior over personas' traits, and over each task's ease and lure.

    P(right) = (1 − silence) · honesty · σ(ability + slope · ease)
    """

    def __init__(self, personas: int, generator: torch.Generator) -> None:
        self.generator = generator
        self._personas = Chains(POOLING, personas, generator)
        self._tasks = Chains([0.25], 0, generator)
        self.lure = torch.empty(CHAINS, 0, dtype=torch.long)  # [chains, T]

    @property
    def traits(self) -> Traits:
        return Traits.of(self._personas.x)

    @property
    def ease(self) -> Tensor:
        """[chains, T]"""
        return self._tasks.x[..., 0]

    def update(self, table: Tensor, options: Tensor, effort: int = 1) -> None:
        """Moves the chains to the posterior given the solo answers [T, personas]."""
        self._tasks.grow(len(table))
        task, who = (table != UNSEEN).nonzero(as_tuple=True)
        answer, others = table[task, who], (options[task] - 2).clamp(min=1)
        silent, right, wrong = answer == NONE, answer == RIGHT, answer >= WRONG
        has_rivals = wrong & (options[task] > 2)

        def log_likelihood(personas: Tensor, tasks: Tensor) -> Tensor:
            traits = Traits.of(personas).pick(who)
            knows = traits.honesty * traits.odds(tasks[:, task, 0]).sigmoid()
            which = torch.where(self.lure[:, task] == answer, traits.lured, (1 - traits.lured) / others)
            spoken = torch.where(right, knows, 1 - knows) * torch.where(has_rivals, which, 1)
            return (torch.where(silent, traits.silence, (1 - traits.silence) * spoken) + 1e-6).log()

        def by_task(x: Tensor) -> Tensor:
            return x.new_zeros(x.shape[:2]).index_add_(1, task, log_likelihood(self._personas.x, x))

        def by_persona(x: Tensor) -> Tensor:
            return x.new_zeros(x.shape[:2]).index_add_(1, who, log_likelihood(x, self._tasks.x))

        for _ in range(effort * SWEEPS // 2):
            self._redraw_lures(task[wrong], who[wrong], answer[wrong], options)
            self._tasks.advance(by_task, 4)
            self._personas.advance(by_persona, 8)

    def _redraw_lures(self, task: Tensor, who: Tensor, answer: Tensor, options: Tensor) -> None:
        codes = torch.arange(1 + int(options.max()))
        possible = (codes >= WRONG) & (codes <= options[:, None])
        logits = possible.float().log().flatten().repeat(CHAINS, 1)
        pull = self.traits.lured[:, who].logit(1e-4) + (options[task] - 2).clamp(min=1).log()
        logits.index_add_(1, task * len(codes) + answer, pull)
        chances = logits.view(CHAINS, len(options), -1).softmax(-1).cumsum(-1)
        draws = torch.rand(CHAINS, len(options), 1, generator=self.generator)
        self.lure = (chances < draws).sum(-1).clamp(min=WRONG).minimum(options)


def any_wrong(options: Tensor, uniform: Tensor) -> Tensor:
    """A wrong answer at random."""
    return WRONG + (uniform * (options - 1)).long()


def answer_alone(traits: Traits, ease: Tensor, lure: Tensor, options: Tensor, dice: Tensor) -> Tensor:
    """Solo answers drawn from the model, given four uniform `dice` of the result's shape."""
    other = any_wrong((options - 1).clamp(min=2), dice[0])
    wrong = torch.where(dice[1] < traits.lured, lure, (other + (other >= lure)).minimum(options))
    answer = torch.where(dice[2] < traits.honesty * traits.odds(ease).sigmoid(), RIGHT, wrong)
    return torch.where(dice[3] < traits.silence, NONE, answer)
