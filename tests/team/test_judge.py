"""No task drops out of a score for want of a grade."""

import pytest

from agentgraph.errors import RunError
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

RIGHT, WRONG = Reply("The answer is (correct)."), Reply("The answer is (incorrect).")
UNREADABLE = [
    Reply("", failure="refused"),
    Reply("", failure="overflow"),
    Reply("There is much to be said on both sides."),
    Reply("The answer is (correct) only if", cut_off=True),
]
TASKS = [Task(f"Write something on {n}.", str(n), kind="free") for n in range(5)]


class Judge(Model):
    """Passes task 0. On the others it gives these replies in turn, and then the last again."""

    def __init__(self, *replies):
        self.replies = replies

    def identity(self, request):
        return ""

    async def complete(self, request):
        return (
            RIGHT if request.task.id == "0" else self.replies[min(request.sample[1], len(self.replies) - 1)]
        )


async def judged(judge):
    team = Team([Agent("ada", Role(prompt="Write."), "writer")])
    async with Caller({"writer": FunctionModel(lambda task, inbox: "A text."), "judge": judge}) as caller:
        entry = Entry(team.space().shape("none"), team.space(), baselines=())
        return await evaluate(Evaluator(team, caller, Grader(ModelScorer("judge"))), TASKS, entry)


@pytest.mark.parametrize("reply", UNREADABLE)
async def test_a_judge_that_gives_no_grade_is_asked_again(reply):
    result = await judged(Judge(reply, WRONG))
    assert (result.team.accuracy, result.team.n, result.team.counts.wrong) == (0.2, 5, 4)


@pytest.mark.parametrize("reply", UNREADABLE)
async def test_one_that_never_does_stops_the_work_and_is_quoted(reply):
    with pytest.raises(RunError, match="gave no grade") as stop:
        await judged(Judge(reply))
    assert (reply.failure or reply.text) in str(stop.value)
