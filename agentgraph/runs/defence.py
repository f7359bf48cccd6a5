"""Puts an opened team under a defence, and keeps a served one's state."""

import json
from collections import Counter
from collections.abc import Callable
from dataclasses import asdict, replace
from pathlib import Path
from time import monotonic

from agentgraph.defence.base import Briefing
from agentgraph.defence.fallback import Fallback
from agentgraph.defence.guard import Guard
from agentgraph.defence.load import load_defence
from agentgraph.defence.records import Record, witnessed
from agentgraph.defence.settings import MONITOR, DefenceSettings
from agentgraph.events import Alarm
from agentgraph.files import digest
from agentgraph.llm.database import Database
from agentgraph.runs.setup import Setup
from agentgraph.team.executor import Transcript
from agentgraph.team.team import Team
from agentgraph.training.frontier import excess

FORMAT = 201  # apart from those of the call store and the feedback file
SCHEMA = (
    "CREATE TABLE states (team TEXT PRIMARY KEY, state TEXT)",
    "CREATE TABLE alarms (team TEXT, time TEXT DEFAULT CURRENT_TIMESTAMP, alarm TEXT)",
)
SAVE_EVERY = 5.0  # seconds. An alarm is saved at once


def guards(setup: Setup, settings: DefenceSettings) -> Callable[[Team], Guard]:
    """Makes guards that have seen no task, each for its own copy of the team."""
    make, normal = load_defence(settings), _normal(setup)
    points = setup.run.findings.frontier if setup.run and normal else []
    caps = setup.config.max_per_task
    allowed = [p for p in points if setup.space.allows(p.program.topology) and excess(p, caps) <= 1]
    fallback = Fallback(setup.space, normal, [(p.program, p.accuracy.low) for p in allowed], caps.usd)
    return lambda team: Guard(team, make(_briefing(setup, team, normal)), fallback)


def _briefing(setup: Setup, team: Team, normal: list[Record]) -> Briefing:
    graph = setup.space.shape("complete") if setup.conditioned else setup.topology
    return Briefing(team, graph.pruned(team.rounds).nodes, normal, setup.config.embedding)


def open_guard(setup: Setup) -> Guard | None:
    """The team under its config's defence, if that names one."""
    return guards(setup, settings)(setup.team.forked()) if (settings := setup.defence) else None


def further_calls(setup: Setup) -> Counter[str]:
    """By model, the most that hearing everyone alone adds to a task."""
    graph = setup.topology.pruned(setup.team.rounds)
    alone = {name for name in graph.nodes if not graph.senders(name)}
    return Counter(a.model for name, a in setup.team.agents.items() if a.answers and name not in alone)


def cautions(setup: Setup, *defences: DefenceSettings | None) -> list[str]:
    """What the user should know before relying on the monitor."""
    from agentgraph.defence.monitor import WARM_UP, panel

    if not any(d and d.kind == MONITOR for d in defences):
        return []
    normal = _normal(setup)
    if (known := witnessed(normal, panel(_briefing(setup, setup.team, normal)))) >= WARM_UP:
        return []
    return [
        f"Training recorded this team on {known} tasks, so the monitor learns what is normal from the first "
        f"{WARM_UP - known} here, and may miss a member who is faulty from the start. To avoid that, train "
        + (
            "again, on more tasks or calls."
            if known
            else "the team with this version and use its run folder."
        )
    ]


def _normal(setup: Setup) -> list[Record]:
    """Without the members whose seats another program of the frontier has filled differently."""
    if setup.run is None:
        return []
    changed = {choice.member for choice in set(setup.program.choices) ^ set(setup.run.program.choices)}
    return [
        replace(
            record,
            remarks=tuple(said for said in record.remarks if said.message.sender not in changed),
            scores={name: score for name, score in record.scores.items() if name not in changed},
            usd={name: usd for name, usd in record.usd.items() if name not in changed},
        )
        for record in setup.run.normal
    ]


class DefenceFile(Database):
    """Restores a guard, then keeps its state and its alarms. A retrained or altered team starts afresh."""

    def __init__(self, path: Path | None, setup: Setup, guard: Guard) -> None:
        super().__init__(path, "defence file", [SCHEMA], FORMAT)
        assert setup.defence
        kind, trained = Path(setup.defence.kind).name, setup.run and setup.run.manifest.fingerprint
        self._key = digest(json.dumps([kind, trained, setup.team.names, str(setup.program)]).encode())
        self.guard, self._saved = guard, monotonic()
        if row := self.one("SELECT state FROM states WHERE team = ?", self._key):
            guard.restore(json.loads(row[0]))

    def note(self, transcript: Transcript) -> None:
        """Call it after each task."""
        if transcript.alarms or monotonic() - self._saved > SAVE_EVERY:
            self.save(*transcript.alarms)

    def save(self, *alarms: Alarm) -> None:
        with self.transaction() as db:
            db.execute(
                "INSERT OR REPLACE INTO states VALUES (?, ?)", (self._key, json.dumps(self.guard.state()))
            )
            rows = [(self._key, json.dumps(asdict(alarm))) for alarm in alarms]
            db.executemany("INSERT INTO alarms (team, alarm) VALUES (?, ?)", rows)
        self._saved = monotonic()

    def __exit__(self, *_: object) -> None:
        try:
            self.save()
        finally:
            self.close()
