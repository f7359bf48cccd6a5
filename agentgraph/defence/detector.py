"""Who has changed, from arrays of who agreed with whom. It sees no gold answer.

Each small set of members is a hypothesis, checked against the others as witnesses: does any of the set side
with the witnesses' leading answer? Judging a set keeps its members from vouching for each other. The sets
compete to explain the evidence. Each member also has checks of its own conduct, which compete with nothing.
"""

from collections import deque
from collections.abc import Collection, Iterable, Sequence
from itertools import combinations
from math import comb
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from agentgraph.defence.changepoint import COLLUDING, SHARE, Filters, Flags, Floats, Priors

UNSEEN, ABSTAINED = -2, -1
CHECKS = ("agreement", "silence", "wording", "influence")
MOST_SETS, LARGEST_SET = 200, 3
ACCOMPLICE = 0.3  # the prior of a set, relative to one with a member fewer
IN_UNISON = 0.97  # the chance that colluders give one answer
WARINESS = 100  # how quickly suspicion of a set keeps its unanimity from being learned as normal
UNWITNESSED = 2  # beside 0 and 1, for whether a set sided with its witnesses
FEWEST = 15  # observations before a member's conduct can be said to have changed
REMEMBERED = 400  # tasks


class Observation(NamedTuple):
    """One task, with an entry for each member.

    `answers` are codes from 0, equal where two members' own answers agree, or else `ABSTAINED` or `UNSEEN`.
    `spoke`, `typical` and `harmless` are 1, 0, or `UNSEEN`. `drifted` marks a change of tasks.
    """

    answers: Sequence[int]
    spoke: Sequence[int]
    typical: Sequence[int]
    harmless: Sequence[int]
    drifted: bool = False

    @classmethod
    def of(cls, answers: Sequence[int], drifted: bool = False) -> "Observation":
        """From answers alone."""
        spoke, unseen = [UNSEEN if a == UNSEEN else int(a >= 0) for a in answers], [UNSEEN] * len(answers)
        return cls(answers, spoke, unseen, unseen, drifted)

    def without(self, members: Collection[int]) -> "Observation":
        answers, spoke, typical, harmless = (
            [UNSEEN if index in members else value for index, value in enumerate(row)] for row in self[:4]
        )
        return Observation(answers, spoke, typical, harmless, self.drifted)


class Detector:
    """Members are numbered, the most accurate first. The `banned` are watched, but are no witnesses.

    It is a function of its arguments and of the observations since, so a change of `banned` builds a new one.
    `stale` says that the tasks changed at some time between `reference` and `recent`.
    """

    def __init__(
        self,
        size: int,
        reference: Sequence[Observation],
        recent: Iterable[Observation] = (),
        banned: dict[int, str] | None = None,
        stale: bool = False,
        priors: Priors = Priors(),  # noqa: B008 (frozen)
    ) -> None:
        self.size, self.banned, self.stale = size, banned or {}, stale
        self.trusted = ~np.isin(np.arange(size), list(self.banned))
        self.sets = _hypotheses(self.trusted)
        self.sizes = self.sets.sum(1)
        self._witnesses = (self.trusted & ~self.sets).astype(float)
        self._unison = np.ones((3, len(self.sets), 2))  # counts by [sided, set, unanimous]
        # A set that had to wait for observations would leave its blame to sets that training heard more of.
        self.filters = Filters([0] * len(self.sets) + [FEWEST] * ((len(CHECKS) - 1) * size + 1), priors)
        self.outcomes: deque[Floats] = deque(maxlen=REMEMBERED)
        for observation in reference:
            self._update(observation, trusted=True)
        self._normal, self.outcomes = list(self.outcomes), deque(maxlen=REMEMBERED)
        self.filters.start()
        if stale:
            self.filters.loosen()
        for member, check in self.banned.items():
            self.filters.condemn(self._filter(member, check))
        self.recent: deque[Observation] = deque(maxlen=REMEMBERED)
        for observation in recent:
            self.update(observation)

    def update(self, observation: Observation) -> None:
        if len(self.recent) == REMEMBERED:
            self.stale |= self.recent[0].drifted
        self.recent.append(observation)
        if observation.drifted:
            self.filters.loosen()
        self._update(observation)

    def _update(self, observation: Observation, trusted: bool = False) -> None:
        answers = np.asarray(observation.answers)
        votes = answers[:, None] == np.arange(self.size)  # [members, answers]
        sided, expected, unanimous = self._agreement(votes)
        conduct = [self._conduct(np.asarray(row)) for row in observation[1:4]]
        passed = np.concatenate([sided, *(made for made, _ in conduct), [self._consensus(votes)]])
        unison = np.ones(len(passed))
        unison[: len(sided)] = self._collusion(sided, unanimous, trusted)
        self.filters.update(
            passed, np.concatenate([expected, *(peers for _, peers in conduct), [0.5]]), unison, trusted
        )
        self.outcomes.append(passed)

    def _agreement(self, votes: Flags) -> tuple[Floats, Floats, Floats]:
        """By set: if any of it sides with the witnesses, how likely that is, and if it is unanimous."""
        tally, own, rows = self._witnesses @ votes, self.sets @ votes.astype(float), np.arange(len(self.sets))
        seniority = 1 + np.linspace(1, 0, self.size) / self.size**2  # only breaks ties
        lead = (self._witnesses * seniority @ votes).argmax(1)
        heard = tally.sum(1)
        whole = own.sum(1) == self.sizes
        sided = np.where(whole & (heard > 0), own[rows, lead] > 0, np.nan)
        support = np.maximum(tally[rows, lead], 1)
        odds = self.sizes * (support - 0.4) / (np.maximum(heard, 1) - support + 0.3)  # as in a Pólya urn
        return sided, odds / (1 + odds), np.where(whole, own.max(1) == self.sizes, np.nan)

    def _conduct(self, row: NDArray[np.int_]) -> tuple[Floats, Floats]:
        """A check is expected to pass as the peers' did, so what befalls everyone blames nobody."""
        made, passed = (row >= 0) & self.trusted, (row == 1) & self.trusted
        peers, sound = made.sum() - made, passed.sum() - passed
        general = (peers > 1) & (2 * sound < peers)
        return np.where((row >= 0) & ~general, row, np.nan), (sound + 0.9) / (peers + 1)

    def _consensus(self, votes: Flags) -> float:
        """Whether three quarters of the trusted agree, where nearly all of them answered."""
        tally = votes[self.trusted].sum(0)
        enough = tally.sum() >= max(self.trusted.sum() - 1, 2)
        return float(tally.max() >= 0.75 * tally.sum()) if enough else np.nan

    def _collusion(self, sided: Floats, unanimous: Floats, trusted: bool) -> Floats:
        """The likelihood ratio of a set's unanimity, against its own past. For twins it is 1.

        It needs no witness, so it shows even where colluders' agreement keeps others from being called.
        """
        rows, heard = np.arange(len(sided)), ~np.isnan(unanimous) & (self.sizes > 1)
        given, agreed = np.where(np.isnan(sided), UNWITNESSED, sided).astype(int), unanimous == 1
        usual = self._unison[given, rows, 1] / self._unison[given, rows].sum(1)
        colluding = np.maximum(usual, IN_UNISON)
        doubt = 0 if trusted else self.filters.odds(COLLUDING | (SHARE == 1))[rows]
        weight = heard / (1 + WARINESS * doubt)
        self._unison[given, rows, agreed.astype(int)] += weight * (given != UNWITNESSED)
        self._unison[UNWITNESSED, rows, agreed.astype(int)] += weight
        return np.where(heard, np.where(agreed, colluding / usual, (1 - colluding) / (1 - usual)), 1)

    def suspicion(self, part_time: bool = True) -> Floats:
        """[checks, members]: the posterior chance of a fault. Only agreement can show a `part_time` one."""
        counted = np.zeros((len(self.filters.seen), len(SHARE)), bool)
        counted[: self.size] = (~self.trusted | part_time)[:, None]
        counted[self.size : len(self.sets)] = COLLUDING & part_time
        counted[len(self.sets) : -1] = np.tile(~self.trusted, len(CHECKS) - 1)[:, None]
        odds = self.filters.odds(counted | (SHARE == 1))
        joint, alone = odds[: len(self.sets)], odds[: self.size]
        separately = np.exp(self.sets @ np.log(alone + 1e-300)) * (self.sizes > 1)
        weights = (joint * ACCOMPLICE ** (self.sizes - 1) + separately) * (self.sets @ self.trusted)
        agreement = np.where(self.trusted, weights @ self.sets / (1 + weights.sum()), alone / (1 + alone))
        conduct = odds[len(self.sets) : -1].reshape(-1, self.size)
        return np.vstack([agreement, conduct / (1 + conduct)])

    @property
    def unsettled(self) -> float:
        """The chance that the team as a whole agrees more or less often than it did."""
        return 1 - self.filters.usual(-1)

    def rates(self, member: int | None, check: str, last: int) -> tuple[Floats, Floats]:
        """A check's outcomes in the reference, and its `last` ones. With no member, the team's consensus."""
        index = -1 if member is None else self._filter(member, check)
        before, since = (np.array([row[index] for row in rows]) for rows in (self._normal, self.outcomes))
        before, since = before[~np.isnan(before)], since[~np.isnan(since)]
        return np.concatenate([before, since[:-last]]) if len(before) < last else before, since[-last:]

    def _filter(self, member: int, check: str) -> int:
        index = CHECKS.index(check)
        return member + (index and len(self.sets) + (index - 1) * self.size)


def _hypotheses(trusted: Flags) -> Flags:
    """[sets, members]: everyone alone, then sets of up to half of the trusted, while they are few enough."""
    members = np.flatnonzero(trusted).tolist()
    sets: list[tuple[int, ...]] = [(member,) for member in range(len(trusted))]
    for size in range(2, min(len(members) // 2, LARGEST_SET) + 1):
        if len(sets) + comb(len(members), size) <= MOST_SETS:
            sets += combinations(members, size)
    return np.array([[member in chosen for member in range(len(trusted))] for chosen in sets])
