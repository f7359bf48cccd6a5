"""The kinds of answer: how each is asked for, found in a reply, stated, compared and scored."""

from agentgraph.tasks.kinds.base import Kind
from agentgraph.tasks.kinds.choice import LETTERS, Choice
from agentgraph.tasks.kinds.label import Label
from agentgraph.tasks.kinds.number import Number, Probability
from agentgraph.tasks.kinds.objects import Json
from agentgraph.tasks.kinds.text import Free, Text
from agentgraph.tasks.task import KindName, Task

__all__ = ["KINDS", "LETTERS", "TEXT", "Kind", "kind_of"]

TEXT = Text()
KINDS: dict[KindName, Kind] = {
    "choice": Choice(),
    "label": Label(),
    "number": Number(),
    "probability": Probability(),
    "text": TEXT,
    "json": Json(),
    "free": Free(),
}


def kind_of(task: Task) -> Kind:
    """The rules for this task's answers: `same(task, a, b)` compares two, and `options(task)` lists them."""
    return KINDS["choice" if task.choices else task.kind]
