"""Turns what members said into the outcomes of the monitor's checks."""

from collections import Counter
from collections.abc import Sequence
from itertools import combinations

import numpy as np

from agentgraph.defence.base import Briefing
from agentgraph.defence.changepoint import Floats
from agentgraph.defence.detector import ABSTAINED, UNSEEN, Observation
from agentgraph.defence.records import Record
from agentgraph.llm.request import Message
from agentgraph.tasks.kinds import kind_of
from agentgraph.team.agent import Agent

FEWEST_TEXTS = 8  # from which a member's usual wording is learned
USUAL = 25  # the percentile of training's similarities from which a text counts as alike


class Evidence:
    """Texts are embedded only for members that give no answer, and for tasks whose answers are free text."""

    def __init__(self, briefing: Briefing, names: Sequence[str], normal: Sequence[Record]) -> None:
        self.names, self.embedding = names, briefing.embedding
        self.agents = {name: node for name, node in briefing.team.nodes.items() if isinstance(node, Agent)}
        self.mute = {name for name in names if not self.agents[name].answers}
        self._vectors: dict[str, Floats] = {}
        self._embed(normal)
        self._wording = {name: found for name in names if (found := self._usual_wording(name, normal))}
        alike = [
            self._vectors[first.answer] @ self._vectors[second.answer]
            for record in normal
            if record.task.kind == "free"
            for first, second in combinations(self._solo(record), 2)
            if first.answer and second.answer
        ]
        self._alike = float(np.percentile(alike, USUAL)) - 1e-6 if alike else 1 - 1e-6
        self.normal = [self._observation(record) for record in normal]

    def of(self, record: Record) -> Observation:
        self._embed([record])
        return self._observation(record)

    def _observation(self, record: Record) -> Observation:
        solo, last = self._solo(record), record.last
        codes = self._codes(record, [*solo, *(last[name].message for name in self.agents if name in last)])
        alone = {message.sender: codes[message.answer] for message in solo}
        said = {name: last[name].message for name in self.names if name in last}
        spoke = {name: bool(m.text if name in self.mute else m.answer) for name, m in said.items()}
        typical = {
            name: self._typical(name, record, text)
            for name in self._wording
            if (text := self._text(name, record))
        }
        rows = (alone, spoke, typical, self._influence(record, alone, codes))
        answers, speaking, wording, harmless = ([int(row.get(n, UNSEEN)) for n in self.names] for row in rows)
        return Observation(answers, speaking, wording, harmless)

    def _solo(self, record: Record) -> list[Message]:
        """Being called in doubt depends on what others said, which would bias the checks of those others."""
        unfit = self.mute | record.in_doubt
        return [record.alone[name] for name in self.names if name in record.alone and name not in unfit]

    def _codes(self, record: Record, messages: Sequence[Message]) -> dict[str | None, int]:
        """Answers that agree share a number. Those of earlier messages have the lower ones."""
        codes: dict[str | None, int] = {None: ABSTAINED}
        groups: list[str] = []
        for answer in (message.answer for message in messages):
            if answer is not None and answer not in codes:
                matches = (code for code, other in enumerate(groups) if self._agree(record, answer, other))
                codes[answer] = next(matches, len(groups))
                if codes[answer] == len(groups):
                    groups.append(answer)
        return codes

    def _agree(self, record: Record, first: str, second: str) -> bool:
        if record.task.kind == "free":
            return bool(self._vectors[first] @ self._vectors[second] >= self._alike)
        if record.task.kind == "probability":
            return (float(first) > 0.5) == (float(second) > 0.5)
        return kind_of(record.task).same(record.task, first, second)

    def _influence(
        self, record: Record, alone: dict[str, int], codes: dict[str | None, int]
    ) -> dict[str, bool]:
        """Whether a reader kept to the leading answer, where it and all the answers that it read had it.

        If not, the cause is a message without an answer, or failing that the reader itself.
        """
        tally = Counter(code for code in alone.values() if code >= 0)
        lead = max(tally, key=tally.__getitem__, default=None)
        final = {
            name: codes[said.message.answer] for name, said in record.last.items() if name in self.agents
        }
        harmless: dict[str, bool] = {}
        for reader in final.keys() - self.mute:
            read = set(record.last[reader].read)
            heard = [final.get(name) for name in read - self.mute]
            if read and lead is not None and all(code == lead for code in (alone.get(reader, lead), *heard)):
                for name in read & self.mute or {reader}:
                    harmless[name] = harmless.get(name, True) and final[reader] == lead
        return harmless

    def _text(self, name: str, record: Record) -> str:
        """The message whose wording is checked, if any."""
        checked = name in record.last and (name in self.mute or record.task.kind == "free")
        return record.last[name].message.text if checked else ""

    def _usual_wording(self, name: str, normal: Sequence[Record]) -> tuple[Floats, float, float] | None:
        """The mean of its messages, and how near they usually are to that and to their questions."""
        pairs = [(text, record.task.question) for record in normal if (text := self._text(name, record))]
        if len(pairs) < FEWEST_TEXTS:
            return None
        texts, questions = (
            np.array([self._vectors[t] for t in column]) for column in zip(*pairs, strict=True)
        )
        to_the_others = (texts @ texts.sum(0) - 1) / (len(texts) - 1)
        own, topical = np.percentile([to_the_others, (texts * questions).sum(1)], USUAL, axis=1) - 1e-4
        return texts.mean(0), own, topical

    def _typical(self, name: str, record: Record, text: str) -> bool:
        """Either will do, since new subjects change a member's words but leave them to the point."""
        (centre, own, topical), vector = self._wording[name], self._vectors[text]
        return bool(vector @ centre >= own or vector @ self._vectors[record.task.question] >= topical)

    def _embed(self, records: Sequence[Record]) -> None:
        texts: set[str] = set()
        for record in records:
            if worded := {self._text(name, record) for name in self.names} - {""}:
                texts |= {record.task.question, *worded}
            if record.task.kind == "free":
                texts |= {said.message.answer for said in record.remarks if said.message.answer is not None}
        if texts:
            from agentgraph.llm.embeddings import DEFAULT_MODEL, encode

            ordered = sorted(texts)
            self._vectors = dict(zip(ordered, encode(ordered, self.embedding or DEFAULT_MODEL), strict=True))
