import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from agentgraph.runs.question import pose, split_options
from agentgraph.tasks.settings import TaskFormat
from agentgraph.team import prompts


@pytest.mark.parametrize(
    "text",
    [
        "Which tree? (A) oak (B) ash",
        "Which tree? a) oak, or b) ash",
        "Which tree? A. oak B. ash",
        "Which tree?\nA. oak\nB. ash\n",
        "Which tree?\r\n\r\n  A: oak\r\n  B: ash",
    ],
)
def test_options_are_read_however_they_are_typed(text):
    assert split_options(text) == ("Which tree?", ["oak", "ash"])


@pytest.mark.parametrize(
    "text", ["Is vitamin A. good?", "What is f(a) + g(b) ?", "(A) oak (B) ash", "Why (A) (B) ?"]
)
def test_a_question_without_options_stays_whole(text):
    assert split_options(text) == (text, [])


def test_markers_inside_listed_options_and_words_after_them_are_kept():
    text = "Which hold?\n(A) only (B) holds\n(B) both (A) and (B)\nPick one."
    assert split_options(text) == ("Which hold?\nPick one.", ["only (B) holds", "both (A) and (B)"])


def test_a_team_of_another_kind_reads_no_options():
    task = pose("Solve (a) x=1 (b) y=2", TaskFormat(kind="number"))
    assert (task.kind, task.choices) == ("number", ())


WORDS = st.from_regex(r"[a-z]{2,6}( [a-z0-9]{2,6}){0,3}", fullmatch=True)


@settings(derandomize=True, deadline=None, max_examples=50)
@given(WORDS, st.lists(WORDS, min_size=2, max_size=10))
def test_a_posed_task_reads_back(question, choices):
    task = pose(question, TaskFormat(), choices)
    assert pose(prompts.pose(task), TaskFormat()) == task
