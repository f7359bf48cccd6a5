"""The monitor: notices who has changed since training, with no gold answers, and does without them."""

from collections import Counter
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from statistics import fmean
from typing import Any, NamedTuple

import numpy as np

from agentgraph.defence.base import Briefing, Defence, Plan
from agentgraph.defence.changepoint import Flags
from agentgraph.defence.detector import CHECKS, Detector, Observation
from agentgraph.defence.drift import Drift, words_of
from agentgraph.defence.evidence import Evidence
from agentgraph.defence.records import RECORDS, Record, accuracies, witnessed
from agentgraph.defence.repeats import Repeats
from agentgraph.defence.settings import MonitorSettings
from agentgraph.events import Alarm, AlarmKind
from agentgraph.seeds import derive
from agentgraph.tasks.task import Task


class Bar(NamedTuple):
    """The chance of any fault, or of one on every task, from which the monitor acts."""

    any_fault: float
    outright: float


# Hearing everyone or leaving out an honest member costs little, and keeping a liar costs much. So the monitor
# does both long before it is sure enough to ban.
AUDIT_ALL, SET_ASIDE = Bar(0.1, 0.004), Bar(0.5, 0.05)
RECOVERED = 0.05  # the chance of a fault below which a banned member is let back
PANEL = 7  # members on the bench are watched until there are this many in all
WARM_UP = 20  # tasks that the monitor needs to have seen. Those that training lacks come from the stream
SENTENCE = 200  # the fewest tasks that a second ban lasts. Each further one doubles it
SHOWN = 20  # recent outcomes in an alarm's evidence
CONDUCT = {
    "agreement": "sided with the others' leading answer",
    "silence": "spoke up",
    "wording": "wrote in its usual way, or to the point,",
    "influence": "left an agreed answer standing",
}


class Monitor(Defence):
    """Bans members whose agreement with the others, or whose conduct, has changed. It needs no labels."""

    def __init__(self, briefing: Briefing, **options: float) -> None:
        super().__init__(briefing)
        self.settings, self.names = MonitorSettings.model_validate(options), panel(briefing)
        self.voters = frozenset(name for name in self.names if briefing.team.agents[name].answers)
        self.drift = Drift(words_of(record.task) for record in briefing.normal)
        self.repeats = Repeats()
        self.known = witnessed(briefing.normal, self.names)
        self.warm_up: list[Record] = []
        self.bans: Counter[str] = Counter()
        self.until: dict[str, int] = {}  # the step before which a banned member is not let back
        self.unsettled = False
        self._learn()

    @property
    def banned(self) -> dict[str, str]:
        """Each banned member, and the check that it failed."""
        return {self.names[member]: check for member, check in self.detector.banned.items()}

    def suspicion(self) -> Mapping[str, float]:
        return dict(zip(self.names, self._chances.max(0).tolist(), strict=True))

    def plan(self, task: Task, step: int) -> Plan:
        banned, chances, seed = self.banned, self.suspicion(), self.briefing.team.seed
        aside = {self.names[member] for member, _ in self._removable(SET_ASIDE)} | banned.keys()
        routine = derive("audit", seed, step, task.question) < self.settings.audit * 2**63
        unsure = bool((self._over(AUDIT_ALL).any(0) & self.detector.trusted).any())
        mending = any(chances[name] < SET_ASIDE.any_fault for name in banned if step >= self.until[name])
        if not (routine or unsure or mending or self._warming):
            return Plan(frozenset(aside))
        influence = dict(zip(self.names, self._over(AUDIT_ALL)[CHECKS.index("influence")], strict=True))
        unheard = sorted(name for name in aside if name not in self.voters or influence[name])
        rehearsed = unheard[derive("rehearse", seed, step) % len(unheard)] if unheard else None
        probed = self.voters if routine or mending else self.voters - banned.keys()
        return Plan(frozenset(aside), probed, rehearsed)

    def observe(self, record: Record, step: int) -> list[Alarm]:
        if not self.repeats.counts(record):
            return []
        drifted = self.drift.update(words_of(record.task))
        if self._warming:
            self.warm_up.append(record)
            if not self._warming:
                self._learn()
            return []
        self.detector.update(self.evidence.of(record)._replace(drifted=drifted))
        self._weigh()
        return [*self._drifts(drifted, step), *self._releases(step), *self._bans(step)]

    @property
    def _warming(self) -> bool:
        return self.known + len(self.warm_up) < WARM_UP

    def _learn(self) -> None:
        self.evidence = Evidence(self.briefing, self.names, [*self.briefing.normal, *self.warm_up])
        self._watch([], {}, stale=False)

    def _watch(self, recent: Sequence[Observation], banned: dict[int, str], stale: bool) -> None:
        self.detector = Detector(len(self.names), self.evidence.normal, recent, banned, stale)
        self._weigh()

    def _weigh(self) -> None:
        # A member that is weak in a new subject looks like a part-time liar, until the drift is established.
        self._chances = self.detector.suspicion(part_time=not self.drift.brewing)
        self._outright = self.detector.suspicion(part_time=False)

    def _over(self, bar: Bar) -> Flags:
        """[checks, members]"""
        return (self._chances > bar.any_fault) | (self._outright > bar.outright)

    def _rewatch(self, member: int, banned: dict[int, str]) -> None:
        """With other witnesses, and without the doubtful past of the member who left or joined them."""
        recent = [observation.without([member]) for observation in self.detector.recent]
        self._watch(recent, banned, self.detector.stale)

    def _removable(self, bar: Bar) -> list[tuple[int, str]]:
        """Members that are this likely to be faulty, and the checks that say so, the surest first.

        Someone is always left to answer, and disagreement removes at most half of the voters.
        """
        gone, found, worst = dict(self.banned), [], self._chances.max(0)
        for member in sorted(
            np.flatnonzero(self._over(bar).any(0)).tolist(), key=lambda member: -worst[member]
        ):
            name, check = self.names[member], CHECKS[self._chances[:, member].argmax()]
            outvoted = sum(failed == "agreement" for failed in (*gone.values(), check))
            last = self.voters - gone.keys() == {name}
            if name not in gone and not last and (check != "agreement" or 2 * outvoted <= len(self.voters)):
                gone[name] = check
                found.append((member, check))
        return found

    def _bans(self, step: int) -> Iterator[Alarm]:
        while found := self._removable(Bar(self.settings.confidence, 1)):
            alarms = [self._alarm("ban", step, member, check) for member, check in found]
            for member, check in found:
                name = self.names[member]
                self.until[name] = step + (self.bans[name] and SENTENCE << (self.bans[name] - 1))
                self.bans[name] += 1
                self._rewatch(member, self.detector.banned | {member: check})
            yield from alarms

    def _releases(self, step: int) -> Iterator[Alarm]:
        for member, check in list(self.detector.banned.items()):
            cleared = self._chances[:, member].max() < RECOVERED
            if cleared and step >= self.until[self.names[member]]:
                yield self._alarm("release", step, member, check)
                self._rewatch(member, {m: c for m, c in self.detector.banned.items() if m != member})

    def _drifts(self, drifted: bool, step: int) -> Iterator[Alarm]:
        if drifted:
            yield Alarm("drift", step, None, "Recent tasks are more like each other than like earlier ones.")
        chance = self.detector.unsettled
        unexplained = chance > self.settings.confidence and not self._removable(AUDIT_ALL)
        if unexplained and not self.unsettled:
            evidence = f"The team agreed {self._rates(None, 'agreement')}, and no member accounts for that."
            yield Alarm("drift", step, None, evidence, chance)
        self.unsettled = unexplained or (self.unsettled and chance > 0.5)

    def _alarm(self, kind: AlarmKind, step: int, member: int, check: str) -> Alarm:
        name, chance = self.names[member], float(self._chances[CHECKS.index(check), member])
        evidence = f"It {CONDUCT[check]} {self._rates(member, check)}."
        if (kind, check) == ("ban", "agreement"):
            evidence += "".join(self._echoes(member))
        return Alarm(kind, step, name, evidence, chance)

    def _echoes(self, member: int) -> Iterator[str]:
        """Colluders often lead the vote, so it is their unison that shows."""
        for other, name in enumerate(self.names):
            before = _matches(self.evidence.normal, member, other)
            since = _matches(self.detector.recent, member, other)[-SHOWN:]
            if before and since and fmean(since) > (fmean(before) + 2) / 3:
                yield f" It answered as {name} did {_compared(before, since)}."

    def _rates(self, member: int | None, check: str) -> str:
        return _compared(*self.detector.rates(member, check, SHOWN))

    def state(self) -> dict[str, Any]:
        return {
            "warm_up": RECORDS.dump_python(self.warm_up, mode="json"),
            "recent": list(self.detector.recent),
            "stale": self.detector.stale,
            "banned": self.banned,
            "bans": dict(self.bans),
            "until": dict(self.until),
            "unsettled": self.unsettled,
            "drift": self.drift.state(),
            "repeats": self.repeats.state(),
        }

    def restore(self, state: dict[str, Any]) -> None:
        self.warm_up, self.bans = RECORDS.validate_python(state["warm_up"]), Counter(state["bans"])
        self.until, self.unsettled = dict(state["until"]), state["unsettled"]
        self.drift.restore(state["drift"])
        self.repeats.restore(state["repeats"])
        if self.warm_up and not self._warming:
            self._learn()
        banned = {self.names.index(name): check for name, check in state["banned"].items()}
        self._watch([Observation(*row) for row in state["recent"]], banned, state["stale"])


def _matches(observations: Iterable[Observation], first: int, second: int) -> list[bool]:
    pairs = ((one.answers[first], one.answers[second]) for one in observations)
    return [mine == theirs for mine, theirs in pairs if min(mine, theirs) >= 0]


def _compared(before: Collection[float], since: Collection[float]) -> str:
    usual = f", against {sum(before):.0f} of {len(before)} before" if len(before) else ""
    return f"on {sum(since):.0f} of its last {len(since)} checks{usual}"


def panel(briefing: Briefing) -> list[str]:
    """The seated agents and the best of the bench, the most accurate first. A poor witness is no help."""
    agents = briefing.team.agents
    accuracy = {name: found for name, (found, _) in accuracies(briefing.normal, agents).items()}
    ranked = sorted(agents, key=lambda name: -accuracy[name])
    seated = briefing.seated & agents.keys()
    bar = max((accuracy[name] for name in agents if agents[name].answers), default=0) / 3
    bench = [name for name in ranked if name not in seated and agents[name].answers and accuracy[name] >= bar]
    return [name for name in ranked if name in seated or name in bench[: max(PANEL - len(seated), 0)]]
