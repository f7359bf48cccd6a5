"""What a run folder records about a training."""

from pydantic import BaseModel

from agentgraph.evaluation.results import Evaluation
from agentgraph.files import digest
from agentgraph.llm.ledger import Spend
from agentgraph.tasks.split import fingerprint
from agentgraph.tasks.task import Task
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


def task_mark(task: Task) -> str:
    """A line of `trained-on.txt`, by which a training task is known again without being kept."""
    return digest(ascii(fingerprint(task)).encode())[:12]
