"""How personas answer alone: a latent-trait model with liars and a shared lure."""

from functools import partial
from typing import NamedTuple

import torch
from torch import Tensor
from torch.nn.functional import softplus

from agentgraph.training.planner.chains import CHAINS, Chains
from agentgraph.training.planner.evidence import NONE, RIGHT, UNSEEN, WRONG

SWEEPS = 10


class Traits(NamedTuple):
    """Each is [chains, personas]."""

    ability: Tensor
    slope: Tensor  # how much a task's ease matters
    tilt: Tensor  # how much better it does on the kind of task that is seldom drawn
    honesty: Tensor  # the share of tasks on which it tries to be right
    lured: Tensor  # the chance that a wrong answer is the task's one tempting wrong answer
    silence: Tensor  # the chance that a miss is no answer at all

    @classmethod
    def of(cls, x: Tensor) -> "Traits":
        ability, spread, slope, tilt, lying, lured, silence = x.unbind(-1)
        return cls(
            (0.55 * spread - 0.45).exp() * ability,
            (2 + 0.9 * slope).clamp(min=0),
            0.4 * tilt,
            1 - 0.995 * ((lying - 1) / 0.4).clamp(0, 1),  # most never lie, and half of the rest always do
            (1.6 * lured - 0.5).sigmoid(),
            (2.5 * silence - 3.3).sigmoid(),
        )

    def pick(self, personas: Tensor) -> "Traits":
        return Traits(*(trait.index_select(1, personas) for trait in self))

    def odds(self, ease: Tensor, rarity: Tensor) -> Tensor:
        """The log-odds that an honest try is right."""
        return torch.addcmul(self.ability + self.tilt * rarity, self.slope, ease)

    def knows(self, odds: Tensor) -> Tensor:
        """The chance of a right answer."""
        return self.honesty * odds.sigmoid()

    def miss_chance(self, answer: Tensor, lure: Tensor, options: Tensor) -> Tensor:
        """The probability that a miss is this answer."""
        lured = self.lured.maximum((options <= 2).float())
        which = ((1 - lured) / (options - 2).clamp(min=1)).lerp(lured, (answer == lure).float())
        return self.silence * (answer == NONE) + (1 - self.silence) * which * (answer >= WRONG)

    def miss(self, lure: Tensor, options: Tensor, dice: Tensor) -> Tensor:
        """Misses drawn from the model, given three uniform `dice` of the result's shape."""
        other = WRONG + (dice[0] * (options - 2)).long()
        wrong = torch.where(dice[1] < self.lured, lure, (other + (other >= lure)).minimum(options))
        return wrong.masked_fill(dice[2] < self.silence, NONE)

    def answer(self, odds: Tensor, lure: Tensor, options: Tensor, dice: Tensor) -> Tensor:
        """Likewise solo answers, given four."""
        knows = dice[3] < self.knows(odds)
        return self.miss(lure, options, dice).masked_fill(knows, RIGHT)


POOLING = (0.0, 0.6, 0.92, 0.5, 0.1, 0.4, 0.3)
TRIVIAL = 6  # the further ease of a task that anyone can do


class SoloModel:
    """A posterior over personas' traits, and over each task's ease and lure.

    P(right) = honesty · σ(ability + slope · ease + tilt · rarity)

    Ease is normal but for a learned share of trivial tasks, on which imagined slips would flatter any vote.
    Rarity is the log of a task's sampling weight, and that share depends on it too. Regressing on it keeps
    a skewed draw of tasks from skewing the fit, without the noise of weighting it.
    """

    def __init__(self, personas: int, generator: torch.Generator) -> None:
        self.generator = generator
        self._personas = Chains(POOLING, personas, generator)
        self._tasks = Chains([0.25], 0, generator)
        self._pool = Chains([0.0, 0.0], 1, generator)  # the share of trivial tasks, and its rise with rarity
        self.ease = torch.empty(CHAINS, 0)  # [chains, T]
        self.lure = torch.empty(CHAINS, 0, dtype=torch.long)  # [chains, T]
        self.rarity = torch.empty(0)  # [T]

    @property
    def traits(self) -> Traits:
        return Traits.of(self._personas.x)

    def update(self, table: Tensor, options: Tensor, weights: Tensor, effort: int = 1) -> None:
        """Moves the chains to the posterior given the solo answers [T, personas]."""
        self._tasks.grow(len(table))
        self.rarity = weights.log()
        task, who = (table != UNSEEN).nonzero(as_tuple=True)
        answer, rarity = table[task, who], self.rarity[task]
        right, wrong = (answer == RIGHT).float(), answer >= WRONG

        def log_knowing(traits: Traits, ease: Tensor) -> Tensor:
            knows = traits.knows(traits.odds(ease.index_select(1, task), rarity))
            return ((1 - knows).lerp(knows, right) + 1e-6).log()

        def by_task(x: Tensor, extra: Tensor | float) -> Tensor:
            return x.new_zeros(x.shape[:2]).index_add_(1, task, log_knowing(traits, x[..., 0] + extra))

        def by_persona(x: Tensor) -> Tensor:
            traits = Traits.of(x).pick(who)
            missed = traits.miss_chance(answer, lure, options[task]) + right + 1e-6
            return x.new_zeros(x.shape[:2]).index_add_(1, who, log_knowing(traits, self.ease) + missed.log())

        for _ in range(effort * SWEEPS):
            self._redraw_lures(task[wrong], who[wrong], answer[wrong], options)
            traits, lure = self.traits.pick(who), self.lure.index_select(1, task)
            ratios = by_task(self._tasks.x, TRIVIAL) - by_task(self._tasks.x, 0)
            extra = TRIVIAL * self._redraw_trivial(ratios)
            self._tasks.advance(partial(by_task, extra=extra), 4)
            self.ease = self._tasks.x[..., 0] + extra
            self._personas.advance(by_persona, 8)

    def _redraw_trivial(self, ratios: Tensor) -> Tensor:
        """Which tasks are trivial, given the log-likelihood ratios [chains, T] for it."""

        def odds(x: Tensor) -> Tensor:
            return 2 * x[..., 0] - 2 + 4 * x[..., 1] * self.rarity

        def marginal(x: Tensor) -> Tensor:
            return (softplus(odds(x) + ratios) - softplus(odds(x))).sum(1, keepdim=True)

        self._pool.advance(marginal, 4)
        return torch.rand(ratios.shape, generator=self.generator) < (odds(self._pool.x) + ratios).sigmoid()

    def likeliest(self) -> Tensor:
        """A guess at every answer [T, personas]."""
        traits = Traits(*(trait.mean(0) for trait in self.traits))
        knows = traits.knows(traits.odds(self.ease.mean(0)[:, None], self.rarity[:, None]))
        return torch.where(knows > 0.5, RIGHT, self.lure.mode(0).values[:, None])

    def _redraw_lures(self, task: Tensor, who: Tensor, answer: Tensor, options: Tensor) -> None:
        codes = torch.arange(1 + int(options.max()))
        possible = (codes >= WRONG) & (codes <= options[:, None])
        logits = possible.float().log().flatten().repeat(CHAINS, 1)
        pull = self.traits.lured[:, who].logit(1e-4) + (options[task] - 2).clamp(min=1).log()
        logits.index_add_(1, task * len(codes) + answer, pull)
        chances = logits.view(CHAINS, len(options), -1).softmax(-1).cumsum(-1)
        draws = torch.rand(CHAINS, len(options), 1, generator=self.generator)
        self.lure = (chances < draws).sum(-1).clamp(min=WRONG).minimum(options)
