"""Late gold answers for a served team's online learners, kept in a file that outlives the server."""

import json
from dataclasses import replace
from pathlib import Path
from typing import Any

from agentgraph.errors import InputError, NotPending
from agentgraph.files import digest
from agentgraph.llm.database import Database
from agentgraph.llm.request import Message
from agentgraph.runs.setup import Setup
from agentgraph.tasks.kinds import LETTERS
from agentgraph.tasks.read import make_tasks
from agentgraph.tasks.settings import Columns
from agentgraph.team.executor import Transcript
from agentgraph.team.team import Team

FORMAT = 101  # apart from the call store's, so that neither file is taken for the other
MOST_PENDING = 100_000
SCHEMA = (
    "CREATE TABLE pending (number INTEGER PRIMARY KEY AUTOINCREMENT, id TEXT UNIQUE, team TEXT, heard TEXT)",
    "CREATE TABLE learned (team TEXT PRIMARY KEY, states TEXT)",
)


class Feedback(Database):
    """It holds who answered what, and never a question or a message's text.

    Weights are filed under the team that they started from, so a retrained team starts afresh.
    """

    def __init__(self, path: Path | None, setup: Setup) -> None:
        super().__init__(path, "feedback file", [SCHEMA], FORMAT)
        self._setup = setup
        members = setup.config.model_dump(include={"team": {"__all__": {"name", "model"}}, "decision": True})
        start = [members, str(setup.topology), setup.format.kind, _states(setup.team)]
        self._key = digest(json.dumps(start, sort_keys=True).encode())
        self.team = self._saved()

    def expect(self, id_: str, transcript: Transcript) -> None:
        """Notes what each learner heard, for when the gold answer comes."""
        task, turns = transcript.task, transcript.last_turns()
        inboxes = {
            name: [(message.sender, message.answer) for message in turns[name].inbox]
            for name in self.team.online_learners.keys() & turns.keys()
        }
        heard = json.dumps([task.kind, len(task.choices), task.subject, inboxes])
        with self.transaction() as db:
            added = db.execute("INSERT INTO pending VALUES (NULL, ?, ?, ?)", (id_, self._key, heard))
            db.execute("DELETE FROM pending WHERE number <= ? - ?", (added.lastrowid, MOST_PENDING))

    def learn(self, id_: str, gold: str | float | bool) -> dict[str, Any]:
        """Updates once per answer and returns the weights. A refused gold answer changes nothing."""
        with self.transaction() as db:
            if not (row := self.one("SELECT heard FROM pending WHERE id = ? AND team = ?", id_, self._key)):
                raise NotPending(
                    "No answer with this id awaits feedback. It has had some already, or it is not among "
                    f"this team's last {MOST_PENDING:,} answers."
                )
            kind, options, subject, inboxes = json.loads(row[0])
            record = {"question": "?", "choices": list(LETTERS[:options]), "subject": subject, "answer": gold}
            format_ = self._setup.format.model_copy(update={"kind": kind, "columns": Columns()})
            (task,) = make_tasks([record], format_)
            if task.answer is None:
                raise InputError("`answer` is empty. Send the gold answer.")
            team = self._saved()  # another server may share the file
            for name, said in inboxes.items():
                inbox = tuple(Message(sender, "", answer) for sender, answer in said)
                team.online_learners[name].update(replace(task, question=""), inbox)
            states = _states(team)
            db.execute("INSERT OR REPLACE INTO learned VALUES (?, ?)", (self._key, json.dumps(states)))
            db.execute("DELETE FROM pending WHERE id = ?", (id_,))
        self.team = team
        return {name: state.get("weights", {}) for name, state in states.items()}

    def _saved(self) -> Team:
        team, row = self._setup.team, self.one("SELECT states FROM learned WHERE team = ?", self._key)
        return team.restored(json.loads(row[0])) if row else team.forked()


def _states(team: Team) -> dict[str, dict[str, Any]]:
    return {name: learner.state() for name, learner in team.online_learners.items()}
