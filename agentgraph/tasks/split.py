"""Keeps the tasks that a team trains on apart from those that it is tested on."""

import html
import re
from collections import Counter
from collections.abc import Callable, Iterable, Sequence

from agentgraph.errors import InputError
from agentgraph.seeds import derive, rng
from agentgraph.tasks.task import Task
from agentgraph.tasks.text import fold, typed

_NOISE = re.compile(r"'(?:(?<=[^\W\d]')(?=[^\W\d]|(?<=s') )|(?<=''))|-(?<=--)")


def wording(text: str) -> str:
    """Equal whatever the case, spacing, quotes, dashes or HTML escapes, and with or without apostrophes."""
    return _NOISE.sub("", fold(typed(html.unescape(text))).replace('"', "'").replace("`", "'"))


def fingerprint(task: Task, normal: Callable[[str], str] = wording) -> str:
    """Equal for copies of a task that differ in id, typography or the order of their options."""
    return "\n".join([normal(task.question), normal(task.context or ""), *sorted(map(normal, task.choices))])


def holdout(tasks: Sequence[Task], share: float, seed: int) -> tuple[list[Task], list[Task]]:
    """Train and test tasks, in their given order. The split does not depend on that order.

    Copies of one question fall on the same side.
    """
    if not 0 <= share < 1:
        raise InputError(f"The holdout is a share from 0 to below 1, not {share}.")
    if share == 0:
        return list(tasks), []
    ranks = _ranks(tasks, seed)
    copies = Counter(ranks)
    held, wanted = set(), max(1, round(share * len(tasks)))
    for rank in sorted(copies)[:-1]:  # the last always stays for training
        if wanted <= 0:
            break
        held.add(rank)
        wanted -= copies[rank]
    train = [task for task, rank in zip(tasks, ranks, strict=True) if rank not in held]
    return train, [task for task, rank in zip(tasks, ranks, strict=True) if rank in held]


def folds(tasks: Sequence[Task], count: int, seed: int) -> list[list[Task]]:
    """At most `count` parts of about one size, for cross-validation. Copies of one question share a fold."""
    ranks, parts = _ranks(tasks, seed), [list[Task]() for _ in range(count)]
    for rank in sorted(set(ranks)):
        min(parts, key=len).extend(task for task, own in zip(tasks, ranks, strict=True) if own == rank)
    return list(filter(None, parts))


def _ranks(tasks: Sequence[Task], seed: int) -> list[int]:
    ranks = [derive("holdout", seed, fingerprint(task)) for task in tasks]
    if len(set(ranks)) < 2:
        raise InputError("A holdout needs at least two different tasks. Add tasks, or set the holdout to 0.")
    return ranks


def overlap(train: Iterable[Task], test: Iterable[Task]) -> list[Task]:
    """The training tasks that also occur among the test tasks."""
    tested = set(map(fingerprint, test))
    return [task for task in train if fingerprint(task) in tested]


def shuffled(tasks: Sequence[Task], seed: int) -> list[Task]:
    """The order in which training first meets its tasks."""
    return rng("pool", seed).sample(tasks, len(tasks))
