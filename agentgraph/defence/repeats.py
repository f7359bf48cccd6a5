"""Keeps a retry or a health check from turning one disagreement into a ban."""

from typing import Any
from zlib import crc32

from agentgraph.defence.records import Record

REMEMBERED = 400  # distinct tasks
APART = 20  # other tasks that must count in between, since a model that samples can change every time


class Repeats:
    """A task counts again only if someone's answer has changed, so a turn on familiar tasks still shows."""

    def __init__(self) -> None:
        self._said: dict[int, dict[str, int]] = {}  # hashes by task and member, the last to count last

    def counts(self, record: Record) -> bool:
        said = {
            name: crc32((remark.message.answer or remark.message.text).encode())
            for name, remark in record.last.items()
        }
        before = self._said.get(record.mark, {})
        if before and (
            all(before.get(name, now) == now for name, now in said.items())
            or record.mark in list(self._said)[-APART:]
        ):
            return False
        self._said[record.mark] = self._said.pop(record.mark, {}) | said
        if len(self._said) > REMEMBERED:
            del self._said[next(iter(self._said))]
        return True

    def state(self) -> list[Any]:
        return list(self._said.items())

    def restore(self, state: list[Any]) -> None:
        self._said = dict(state)
