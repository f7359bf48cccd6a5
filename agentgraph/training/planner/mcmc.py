"""Many Markov chains over many units' traits, all advanced at once."""

from collections.abc import Callable, Sequence

import torch
from torch import Tensor

CHAINS = 64
LOST = 9  # nats below the best chains


class Chains:
    """Posterior draws x [chains, units, traits] under a hierarchical Gaussian prior.

    Each trait is standard normal a priori, and `pooling` of its variance is shared by all units:

        m ~ N(0, pooling)        x | m ~ N(m, 1 − pooling)

    Models bend x into whatever they need, sparse effects included. Units move by preconditioned
    Crank–Nicolson steps on a few traits at a time (Cotter et al. 2013). Those leave the prior invariant,
    so only the likelihood decides acceptance, and traits that the data ignore mix for free.
    """

    def __init__(self, pooling: Sequence[float], units: int, generator: torch.Generator) -> None:
        self.generator = generator
        self.shared = torch.tensor(pooling).sqrt()
        self.own = (1 - self.shared**2).sqrt()
        self.mean = self.shared * self._normal(CHAINS, 1, len(pooling))
        self.x = self.mean[:, :0]
        self.grow(units)

    def grow(self, units: int) -> None:
        """Adds units, drawn from the prior, until there are this many."""
        new = self.mean + self.own * self._normal(CHAINS, units - self.x.shape[1], len(self.own))
        self.x = torch.cat([self.x, new], dim=1)

    def advance(self, log_likelihood: Callable[[Tensor], Tensor], steps: int, rescue: bool = False) -> None:
        """`log_likelihood` maps x to [chains, units], each entry depending on that unit alone."""
        current = log_likelihood(self.x)
        for step in range(steps):
            if rescue and step % (steps // 3) == steps // 6:
                self._rescue(current)
                current = log_likelihood(self.x)
            if step % 3 == 2:
                current = self._shift(log_likelihood, current)
                continue
            proposal = self._propose(self.x, self.mean, self.own)
            proposed = log_likelihood(proposal)
            accepted = self._uniform(*current.shape).log() < proposed - current
            self.x = torch.where(accepted[..., None], proposal, self.x)
            current = torch.where(accepted, proposed, current)
            self._redraw_mean()

    def _rescue(self, log_likelihoods: Tensor) -> None:
        """Restarts a unit that is stuck in a far poorer mode from a random chain that is not."""
        lost = log_likelihoods < log_likelihoods.quantile(0.97, dim=0) - LOST
        donors = torch.multinomial((~lost).T.float(), CHAINS, replacement=True, generator=self.generator).T
        self.x = torch.where(lost[..., None], self.x[donors, torch.arange(lost.shape[1])], self.x)

    def _shift(self, log_likelihood: Callable[[Tensor], Tensor], current: Tensor) -> Tensor:
        """Moves the mean and all units with it. One at a time, tightly pooled units would only creep."""
        shift = self._propose(self.mean, 0 * self.mean, self.shared) - self.mean
        proposed = log_likelihood(self.x + shift)
        accepted = self._uniform(CHAINS, 1).log() < (proposed - current).sum(1, keepdim=True)
        self.x, self.mean = (x + shift * accepted[..., None] for x in (self.x, self.mean))
        return torch.where(accepted, proposed, current)

    def _propose(self, x: Tensor, centre: Tensor, scale: Tensor) -> Tensor:
        chains, units, traits = x.shape
        chosen = self._uniform(chains, units, traits) < max(0.25, 1.5 / traits)
        step = chosen * (1.6 * self._uniform(chains, units, 1)).clamp(0.15, 1) ** 2
        noise = scale * self._normal(chains, units, traits)
        return centre + (1 - step**2).sqrt() * (x - centre) + step * noise

    def _redraw_mean(self) -> None:
        variance = self.shared**2 / (self.own**2 + self.x.shape[1] * self.shared**2)
        spread = self.own * variance.sqrt() * self._normal(*self.mean.shape)
        self.mean = variance * self.x.sum(1, keepdim=True) + spread

    def _normal(self, *shape: int) -> Tensor:
        return torch.randn(shape, generator=self.generator)

    def _uniform(self, *shape: int) -> Tensor:
        return torch.rand(shape, generator=self.generator)
