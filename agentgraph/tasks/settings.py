"""What a task file cannot say about itself. Everything left unset is inferred."""

from typing import Annotated, Any, Literal, Self

from pydantic import BaseModel, BeforeValidator, ConfigDict, model_validator

from agentgraph.tasks.task import KindName
from agentgraph.tasks.text import tidy

Label = Annotated[str, BeforeValidator(tidy)]  # YAML reads 1 and true as other types


class Columns(BaseModel):
    """Where each field is, in a file that has its own names. `a.b` and `a.0` reach into nested fields.

    Several `question` or `context` columns are joined, and `context: []` says that there is none. `choices`
    is one column or one per option. Wrong options in `distractors` are shuffled with the answer. Any of
    several `answer` columns is right.
    """

    model_config = ConfigDict(extra="forbid", frozen=True, coerce_numbers_to_str=True)

    question: str | tuple[str, ...] | None = None
    id: str | None = None
    context: str | tuple[str, ...] | None = None
    choices: str | tuple[str, ...] | None = None
    distractors: str | tuple[str, ...] | None = None
    answer: str | tuple[str, ...] | None = None
    subject: str | None = None


class TaskFormat(BaseModel):
    model_config = ConfigDict(extra="forbid")

    kind: KindName | None = None  # of the tasks that have no choices
    labels: tuple[Label, ...] = ()
    columns: Columns = Columns()
    index_base: Literal[0, 1] | None = None  # the number of the first option, where answers are positions
    decimal: Literal["point", "comma"] | None = None  # the decimal mark of numeric answers
    answer_schema: dict[str, Any] | None = None  # the JSON Schema of json answers

    @model_validator(mode="after")
    def _check_labels(self) -> Self:
        if self.labels and self.kind not in (None, "label"):
            raise ValueError(f"labels go with kind label, not {self.kind}")
        if self.answer_schema is not None:
            if self.labels or self.kind not in (None, "json"):
                raise ValueError(f"answer_schema goes with kind json, not {self.kind or 'label'}")
            if self.answer_schema.get("type", "object") != "object":
                raise ValueError("answer_schema must be of type object; put a list or a value in a field")
        keys = set(self.labels) - {""}
        if self.labels and len(keys) < max(2, len(self.labels)):
            raise ValueError("give at least two labels, all different and none empty")
        return self
