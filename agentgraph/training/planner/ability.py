"""How respondents answer alone: an item-response model with liars and one tempting wrong answer per task."""

from functools import partial
from typing import NamedTuple

import torch
from torch import Tensor
from torch.nn.functional import softplus

from agentgraph.training.planner.mcmc import CHAINS, Chains
from agentgraph.training.planner.observations import NONE, RIGHT, UNSEEN, WRONG
from agentgraph.training.planner.priors import PRIORS


class Ability(NamedTuple):
    """Each is [chains, respondents]."""

    level: Tensor
    discrimination: Tensor  # how much a task's difficulty matters
    tilt: Tensor  # how much better it does on the kind of task that is seldom drawn
    honesty: Tensor  # the share of tasks on which it tries to be right
    distraction: Tensor  # the chance that a wrong answer is the task's distractor
    silence: Tensor  # the chance that a miss is no answer at all

    @classmethod
    def of(cls, x: Tensor, dearness: Tensor) -> "Ability":
        """The priors: each line turns standard normals into a trait. `dearness` is a centred log price."""
        level, spread, premium, discrimination, tilt, lying, distraction, silence = x.unbind(-1)
        return cls(
            PRIORS.spread * (PRIORS.spread_doubt * spread).exp() * level + (0.3 + 0.35 * premium) * dearness,
            (2 + 0.9 * discrimination).clamp(min=0),
            0.4 * tilt,
            1 - 0.995 * ((lying - 1) / 0.4).clamp(0, 1),  # most never lie, and half of the rest always do
            (1.6 * distraction - 0.5).sigmoid(),
            (2.5 * silence - 3.3).sigmoid(),
        )

    def pick(self, who: Tensor) -> "Ability":
        return Ability(*(trait.index_select(1, who) for trait in self))

    def knows(self, difficulty: Tensor, rarity: Tensor) -> Tensor:
        """The chance of a right answer."""
        return self.honesty * (self.level + self.tilt * rarity - self.discrimination * difficulty).sigmoid()

    def miss_chance(self, answer: Tensor, distractor: Tensor, options: Tensor) -> Tensor:
        """The probability that a miss is this answer."""
        drawn = self.distraction.maximum((options <= 2).float())
        which = ((1 - drawn) / (options - 2).clamp(min=1)).lerp(drawn, (answer == distractor).float())
        return self.silence * (answer == NONE) + (1 - self.silence) * which * (answer >= WRONG)

    def miss(self, distractor: Tensor, options: Tensor, dice: Tensor) -> Tensor:
        """Misses drawn from the model, given three uniform `dice` of the result's shape."""
        other = WRONG + (dice[0] * (options - 2)).long()
        other = (other + (other >= distractor)).minimum(options)
        wrong = torch.where(dice[1] < self.distraction, distractor, other)
        return wrong.masked_fill(dice[2] < self.silence, NONE)


class Indirect(NamedTuple):
    """R answers given after reading others, each of which had the chance `base + slope · P(right alone)`."""

    who: Tensor
    task: Tensor
    base: Tensor  # [chains, R]
    slope: Tensor  # [chains, R]


class AbilityModel:
    """A posterior over respondents' traits, and over each task's difficulty and distractor.

        P(right) = honesty · σ(level − discrimination · difficulty + tilt · rarity)

    Difficulty is normal but for a learned share of trivial tasks, on which imagined slips would flatter any
    vote. Rarity is the log of a task's sampling weight, and that share depends on it too. Regressing on it
    keeps a skewed draw of tasks from skewing the fit, without the noise of weighting it.
    """

    def __init__(self, respondents: int, generator: torch.Generator) -> None:
        self.generator = generator
        self._respondents = Chains(PRIORS.ability_pooling, respondents, generator)
        self._tasks = Chains([0.25], 0, generator)
        self._pool = Chains([0.0, 0.0], 1, generator)  # the share of trivial tasks, and its rise with rarity
        self.difficulty = torch.empty(CHAINS, 0)  # [chains, T]
        self.distractor = torch.empty(CHAINS, 0, dtype=torch.long)  # [chains, T]
        self.dearness = torch.zeros(respondents)  # how far a price foretells ability is learned
        self.rarity = self.options = torch.empty(0)  # [T]

    @property
    def traits(self) -> Ability:
        return Ability.of(self._respondents.x, self.dearness)

    def knows(self, who: Tensor, task: Tensor) -> Tensor:
        """P(right) [chains, R] for R pairs of a respondent and a task."""
        return self.traits.pick(who).knows(self.difficulty[:, task], self.rarity[task])

    def miss_chance(self, who: Tensor, task: Tensor, answer: Tensor) -> Tensor:
        return self.traits.pick(who).miss_chance(answer, self.distractor[:, task], self.options[task])

    def update(
        self, table: Tensor, options: Tensor, weights: Tensor, sweeps: int, indirect: Indirect | None = None
    ) -> None:
        """Moves the chains to the posterior given the solo answers [T, respondents], and any others."""
        self._tasks.grow(len(table))
        self.rarity, self.options = weights.log(), options
        task, who = (table != UNSEEN).nonzero(as_tuple=True)
        answer = table[task, who]
        right, wrong = (answer == RIGHT).float().expand(CHAINS, -1), answer >= WRONG
        direct = Indirect(who, task, 1 - right, 2 * right - 1)
        seen = (
            Indirect(*(torch.cat(x, -1) for x in zip(direct, indirect, strict=True))) if indirect else direct
        )
        rarity = self.rarity[seen.task]

        def log_chance(traits: Ability, difficulty: Tensor) -> Tensor:
            return (seen.base + seen.slope * traits.knows(difficulty, rarity) + 1e-6).log()

        def by_task(x: Tensor, easier: Tensor | float) -> Tensor:
            difficulty = (x[..., 0] - easier).index_select(1, seen.task)
            return x.new_zeros(x.shape[:2]).index_add_(1, seen.task, log_chance(traits, difficulty))

        def by_respondent(x: Tensor) -> Tensor:
            proposed = Ability.of(x, self.dearness)
            missed = proposed.pick(who).miss_chance(answer, distractor, options[task]) + right + 1e-6
            total = x.new_zeros(x.shape[:2]).index_add_(1, who, missed.log())
            return total.index_add_(1, seen.who, log_chance(proposed.pick(seen.who), difficulty))

        for _ in range(sweeps):
            self._redraw_distractors(task[wrong], who[wrong], answer[wrong])
            traits, distractor = self.traits.pick(seen.who), self.distractor.index_select(1, task)
            ratios = by_task(self._tasks.x, PRIORS.trivial) - by_task(self._tasks.x, 0)
            easier = PRIORS.trivial * self._redraw_trivial(ratios)
            self._tasks.advance(partial(by_task, easier=easier), 5)
            self.difficulty = self._tasks.x[..., 0] - easier
            difficulty = self.difficulty.index_select(1, seen.task)
            self._respondents.advance(by_respondent, 11)

    def _redraw_trivial(self, ratios: Tensor) -> Tensor:
        """Which tasks are trivial, given the log-likelihood ratios [chains, T] for it."""

        def odds(x: Tensor) -> Tensor:
            return 2 * x[..., 0] - 2 + 4 * x[..., 1] * self.rarity

        def marginal(x: Tensor) -> Tensor:
            return (softplus(odds(x) + ratios) - softplus(odds(x))).sum(1, keepdim=True)

        self._pool.advance(marginal, 4)
        return torch.rand(ratios.shape, generator=self.generator) < (odds(self._pool.x) + ratios).sigmoid()

    def _redraw_distractors(self, task: Tensor, who: Tensor, answer: Tensor) -> None:
        options = self.options
        codes = torch.arange(1 + int(options.max()))
        possible = (codes >= WRONG) & (codes <= options[:, None])
        logits = possible.float().log().flatten().repeat(CHAINS, 1)
        pull = self.traits.distraction[:, who].logit(1e-4) + (options[task] - 2).clamp(min=1).log()
        logits.index_add_(1, task * len(codes) + answer, pull)
        chances = logits.view(CHAINS, len(options), -1).softmax(-1).cumsum(-1)
        draws = torch.rand(CHAINS, len(options), 1, generator=self.generator)
        self.distractor = (chances < draws).sum(-1).clamp(min=WRONG).minimum(options)
