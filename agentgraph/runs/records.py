"""What a run folder records about a training."""

from collections.abc import Callable, Container

from pydantic import BaseModel

from agentgraph.evaluation.results import Evaluation
from agentgraph.files import digest
from agentgraph.llm.ledger import Spend
from agentgraph.tasks.split import fingerprint, wording
from agentgraph.tasks.task import Task
from agentgraph.tasks.text import fold
from agentgraph.training.findings import Findings


class Results(BaseModel):
    """`results.json`. Edges are written `a -> b`, and `spent` is what each phase charged to the budget."""

    edges: list[str]
    before: list[str]
    train_tasks: int
    test_tasks: int
    spent: dict[str, Spend]
    findings: Findings
    evaluation: Evaluation | None = None
    notes: list[str] = []
    trainer: str | None = None  # format 1 names these only in its config
    selector: str | None = None


def task_mark(task: Task, normal: Callable[[str], str] = wording) -> str:
    """A line of `trained-on.txt`, by which a training task is known again without being kept."""
    return digest(ascii(fingerprint(task, normal)).encode())[:12]


def is_marked(task: Task, marks: Container[str]) -> bool:
    """Format 1 folders marked a task by its folded text, typography included."""
    return task_mark(task) in marks or task_mark(task, fold) in marks
