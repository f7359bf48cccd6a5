"""An LLM judge that fails, or gives no grade, is no fault of the answer's."""

import pytest

from agentgraph.evaluation.evaluate import evaluate
from agentgraph.evaluation.harness import Entry
from agentgraph.llm.caller import Caller
from agentgraph.llm.function import FunctionModel
from agentgraph.llm.model import Model
from agentgraph.llm.request import Reply
from agentgraph.tasks.task import Task
from agentgraph.team.agent import Agent
from agentgraph.team.evaluator import Evaluator
from agentgraph.team.roles import Role
from agentgraph.team.scoring import Grader, ModelScorer
from agentgraph.team.team import Team

VERDICTS = {
    "right": Reply("The answer is (correct)."),
    "wrong": Reply("The answer is (incorrect)."),
    "refused": Reply("", failure="refused"),
    "too long": Reply("", failure="overflow"),
    "rambling": Reply("There is much to be said on both sides."),
}
TASKS = [Task(f"Write something {name}.", name, kind="free") for name in VERDICTS]


class Judge(Model):
    def identity(self, request):
        return ""

    async def complete(self, request):
        return VERDICTS[request.task.id]


@pytest.fixture
async def evaluator():
    team = Team([Agent("ada", Role(prompt="Write."), "writer")])
    async with Caller({"writer": FunctionModel(lambda task, inbox: "A text."), "judge": Judge()}) as caller:
        yield Evaluator(team, caller, Grader(ModelScorer("judge")))


async def test_a_trainer_is_told_which_outcomes_have_no_grade(evaluator):
    alone = evaluator.team.space().shape("none")
    outcomes = await evaluator.run([evaluator.rollout(alone, task) for task in TASKS], "train")
    assert [outcome.failed for outcome in outcomes] == [False, False, True, True, True]
    assert [outcome.score for outcome in outcomes] == [1, 0, 0, 0, 0]


async def test_an_evaluation_counts_them_as_failed_and_not_as_wrong(evaluator):
    space = evaluator.team.space()
    result = await evaluate(evaluator, TASKS, Entry(space.shape("none"), space, baselines=()))
    counts = result.team.counts
    assert (counts.right, counts.wrong, counts.unparsed, counts.failed) == (1, 1, 0, 3)
    assert (result.team.accuracy, result.team.n) == (0.5, 2)
    assert [told.score for told in result.transcripts] == [1, 0, None, None, None]
    assert any("failed call left 3" in note for note in result.notes)
