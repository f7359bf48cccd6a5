"""One caller's view of the store: what it can recall, and what it has yet to write down."""

from collections import OrderedDict, defaultdict
from dataclasses import replace

from agentgraph.errors import RunError
from agentgraph.llm.ledger import Tally
from agentgraph.llm.request import Reply
from agentgraph.llm.store import Store

OVERFLOWS = 4096


class Journal:
    """Counts gather in `unsaved` and go to disk with the next write, so that a replay writes nothing."""

    def __init__(self, store: Store) -> None:
        self.store = store
        self.unsaved: defaultdict[str, Tally] = defaultdict(Tally)
        self._saved: defaultdict[str, Tally] = defaultdict(Tally)
        self._unstored: dict[bytes, Reply] = {}
        # Overflows are not stored: they are free to repeat, and a larger context mends them.
        self._overflows: OrderedDict[bytes, Reply] = OrderedDict()

    def ledger(self) -> dict[str, Tally]:
        phases = self._saved | self.unsaved
        return {phase: self._saved[phase] + self.unsaved.get(phase, Tally()) for phase in phases}

    def recall(self, key: bytes) -> Reply | None:
        return self.store.get(key) or self._overflows.get(key)

    def begin(self, phase: str) -> None:
        """Writes an attempt down before it is made, so that a killed process hides none."""
        self.unsaved[phase].attempts += 1
        try:
            self.save()
        except RunError:
            self.unsaved[phase].attempts -= 1
            raise

    def keep(self, key: bytes | None, reply: Reply) -> Reply:
        """Returns the reply as it will be recalled. With no key, only its cost is kept."""
        if not reply.text.isascii():  # half of a surrogate pair is valid JSON, but no file can hold it
            reply = replace(reply, text=reply.text.encode(errors="replace").decode())
        if key and reply.failure in (None, "refused"):
            self._unstored[key] = reply
        elif key and reply.failure == "overflow":
            self._overflows[key] = reply
            if len(self._overflows) > OVERFLOWS:
                self._overflows.popitem(last=False)
        return self.save().get(key or b"", reply)

    def save(self) -> dict[bytes, Reply]:
        """Fails for as long as a paid reply cannot be stored, so a full disk stops all further spending."""
        earlier = self.store.write(self._unstored, self.unsaved)
        for phase, tally in self.unsaved.items():
            self._saved[phase] += tally
        self.unsaved.clear()
        self._unstored.clear()
        return earlier
