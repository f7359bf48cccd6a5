"""How much an edit gains over a graph, from paired scores on tasks that were not drawn evenly."""

from collections.abc import Mapping
from math import hypot, sqrt
from statistics import fmean
from typing import NamedTuple

CHANGE = 0.3  # the prior: one imagined task, on which the edit changes the score with this chance


class Stratum(NamedTuple):
    """One group of tasks' contribution to the mean difference."""

    mean: float
    error: float
    tried: list[float]
    untried: list[int]
    reach: float  # its contribution if the edit changed every one of its tasks


class Contrast(NamedTuple):
    """An edit can only gain where the graph does badly, and only lose where it does well.

    So it is tried first where it could prove itself, and each stratum is weighed by its share of tasks.
    """

    bad: Stratum
    good: Stratum

    @classmethod
    def of(cls, edit: Mapping[int, float], base: Mapping[int, float], swing: float) -> "Contrast":
        """Scores by task. `swing` is the most that an edit is expected to move one."""
        average = fmean(base.values())
        bad = [task for task, score in base.items() if score <= average and score < 1]
        good = sorted(base.keys() - set(bad))

        def stratum(tasks: list[int], extreme: float) -> Stratum:
            gaps = [edit[task] - base[task] for task in tasks if task in edit]
            room = extreme - fmean([base[task] for task in tasks] or [1 - extreme])
            change = max(-swing, min(swing, room))
            mean = (sum(gaps) + CHANGE * change) / (len(gaps) + 1)
            square = (sum(gap**2 for gap in gaps) + CHANGE * change**2) / (len(gaps) + 1)
            share = (len(tasks) + 0.5) / (len(base) + 1)
            error = share * sqrt(max(square - mean**2, 0) / (len(gaps) + 2))
            return Stratum(
                share * mean, error, gaps, [task for task in tasks if task not in edit], share * change
            )

        return cls(stratum(bad, 1), stratum(good, 0))

    @property
    def mean(self) -> float:
        return self.bad.mean + self.good.mean

    @property
    def error(self) -> float:
        return hypot(self.bad.error, self.risk)

    @property
    def risk(self) -> float:
        """The error where the graph does well, allowing that the edit's wins are luck that losses cancel.

        A run of ties there says little if a mere redraw would often give one.
        """
        cancelling = max(0, min(self.bad.mean, -self.good.reach))
        by_luck = sqrt(cancelling * (-self.good.reach - cancelling) / (len(self.good.tried) + 2))
        return max(self.good.error, by_luck)

    @property
    def proof(self) -> float:
        """The gain in standard errors."""
        return self.mean / (self.error or 1)

    @property
    def tried(self) -> int:
        return len(self.bad.tried) + len(self.good.tried)

    @property
    def hope(self) -> float:
        """The most that it might plausibly gain."""
        return self.bad.mean + 2 * self.bad.error + min(0, self.good.mean + 2 * self.good.error)
