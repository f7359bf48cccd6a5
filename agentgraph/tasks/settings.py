"""What a task file cannot say about itself. Everything left unset is inferred."""

from typing import Annotated, Literal, Self

from pydantic import BaseModel, BeforeValidator, ConfigDict, model_validator

from agentgraph.tasks.task import KindName
from agentgraph.tasks.text import fold, tidy

Label = Annotated[str, BeforeValidator(tidy)]  # YAML reads 1 and true as other types


class Columns(BaseModel):
    """Where each field is, in a file that has its own names. `choices` is one column or one per option."""

    model_config = ConfigDict(extra="forbid", frozen=True, coerce_numbers_to_str=True)

    question: str | None = None
    id: str | None = None
    context: str | None = None
    choices: str | tuple[str, ...] | None = None
    answer: str | None = None
    subject: str | None = None


class TaskFormat(BaseModel):
    model_config = ConfigDict(extra="forbid")

    kind: KindName | None = None  # of the tasks that have no choices
    labels: tuple[Label, ...] = ()
    columns: Columns = Columns()
    index_base: Literal[0, 1] | None = None  # the number of the first option, where answers are positions
    decimal: Literal["point", "comma"] | None = None  # the decimal mark of numeric answers

    @model_validator(mode="after")
    def _check_labels(self) -> Self:
        if self.labels and self.kind not in (None, "label"):
            raise ValueError(f"labels go with kind label, not {self.kind}")
        keys = {fold(label) for label in self.labels} - {""}
        if self.labels and len(keys) < max(2, len(self.labels)):
            raise ValueError("give at least two labels, all different and none empty")
        return self
