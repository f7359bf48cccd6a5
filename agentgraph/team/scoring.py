"""Grades answers: by their kind's own rule, by the user's function or by a model."""

import asyncio
import inspect
import os
from collections.abc import Sequence
from dataclasses import dataclass, replace

from agentgraph.errors import InputError, RunError
from agentgraph.llm.request import Chat, Message, Request
from agentgraph.llm.steps import Runner, Steps
from agentgraph.tasks.kinds import kind_of
from agentgraph.tasks.task import Scorer, Task
from agentgraph.team.prompts import pose, quote

GRADES = {"correct": 1.0, "partial": 0.5, "incorrect": 0.0}
ASKS = 3
INSIST = f"Give no reasons. Reply with exactly one of these words: {', '.join(GRADES)}."
SHOWN_REPLY = 400  # characters


@dataclass(frozen=True)
class ModelScorer:
    """An LLM judge. Its calls are stored and budgeted like any other."""

    model: str
    rubric: str = "Grade how well the candidate answers the question, going by the reference if there is one."

    def grade(self, task: Task, answer: str) -> Steps[float]:
        """A judge that gives no grade is asked again, and then stops the work.

        Leaving the task out, or guessing, would bias the score: judges tend to ramble over bad answers.
        """
        texts = {"reference": task.answer, "candidate": answer}
        shown = [quote(Message(name, text, role="answer")) for name, text in texts.items() if text]
        grading = replace(task.blind(), kind="label", labels=tuple(GRADES), choices=())
        kind = kind_of(grading)
        user = "\n\n".join([pose(task), *shown, kind.instruction(grading)])
        chat: Chat = (("system", self.rubric), ("user", user))
        for attempt in range(ASKS):
            (reply,) = yield [Request(self.model, chat, grading.labels, (0, attempt), task=grading)]
            if (
                not (reply.failure or reply.cut_off)
                and (grade := kind.extract(grading, reply.text)) in GRADES
            ):
                return GRADES[grade]
            chat = (("system", self.rubric), ("user", f"{user}\n\n{INSIST}"))
        trouble = f" (the call failed: {reply.failure})" if reply.failure else " (cut off)" * reply.cut_off
        raise RunError(
            f"The judge {self.model!r} gave no grade for task {task.id} in {ASKS} tries. "
            f"Its last reply{trouble} was {reply.text[:SHOWN_REPLY]!r}. It must say {' or '.join(GRADES)}. "
            f"Change scorer.rubric or scorer.model, or raise models.{self.model}.max_tokens."
        )


class Grader:
    """Scores each distinct answer to a task once."""

    def __init__(self, scorer: Scorer | ModelScorer | None = None) -> None:
        self.scorer = scorer
        self._known: dict[tuple[Task, str | None], float] = {}

    async def scores(
        self, answers: Sequence[tuple[Task, str | None]], runner: Runner, phase: str
    ) -> list[float | None]:
        """A score from 0 to 1 for each, or None where the budget ran out."""
        if self.scorer is None:
            return [0.0 if answer is None else kind_of(task).score(task, answer) for task, answer in answers]
        new = [(t, a) for t, a in dict.fromkeys(answers) if a is not None and (t, a) not in self._known]
        if isinstance(self.scorer, ModelScorer):
            found = await runner.run_all([self.scorer.grade(*pair) for pair in new], phase)
        else:
            slots = asyncio.Semaphore(os.cpu_count() or 1)
            found = await asyncio.gather(*(_call(self.scorer, *pair, slots) for pair in new))
        self._known.update((pair, score) for pair, score in zip(new, found, strict=True) if score is not None)
        return [0.0 if pair[1] is None else self._known.get(pair) for pair in answers]


async def _call(scorer: Scorer, task: Task, answer: str, slots: asyncio.Semaphore) -> float:
    try:
        async with slots:
            result = await asyncio.to_thread(scorer, task, answer)
        score = await result if inspect.isawaitable(result) else result
    except (InputError, RunError):
        raise
    except Exception as error:
        raise RunError(f"The scorer failed on task {task.id}: {type(error).__name__}: {error}") from error
    if not hasattr(score, "__float__") or not 0 <= score <= 1:
        raise InputError(
            f"The scorer gave {score!r} for task {task.id}. It must return a number from 0 to 1."
        )
    return float(score)
