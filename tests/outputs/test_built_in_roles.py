import pytest

from agentgraph import plugins
from agentgraph.tasks.kinds import kind_of
from agentgraph.tasks.task import Task
from agentgraph.team.roles import load_role

SUM = Task("How many?", kind="number")


def test_roles_are_described_and_only_the_planner_gives_no_answer():
    roles = [load_role(name) for name in plugins.built_in("role")]
    assert len({role.prompt for role in roles}) == len({role.description for role in roles}) == len(roles)
    assert [role.name for role in roles if not role.answers] == ["planner"]


@pytest.mark.parametrize(
    ("text", "note"),
    [
        ("12 * 3 = 38", "12 * 3 makes 36, not 38"),
        ("She then has 7 - 9 = 2 apples left.", "7 - 9 makes -2, not 2"),
        ("Each costs: 10 / 4 = 2.25.", "10 / 4 makes 2.5, not 2.25"),
    ],
)
def test_the_calculator_names_a_slip_and_leaves_the_answer_alone(text, note):
    revised = load_role("mathematician").revise(SUM, f"{text}\nThe answer is 5.")
    assert revised == f"[Calculator: {note}.]\n{text}\nThe answer is 5."
    assert kind_of(SUM).extract(SUM, revised) == "5"


@pytest.mark.parametrize(
    "text",
    [
        "12 * 3 = 36",
        "10 / 3 = 3.33",
        "1 + 2 * 3 = 7",
        "2 * 3 = 2 + 4",
        "1,200 + 5 = 1205",
        "500 * 3 = 1,500",
        "half of 8 + 1 = 5",
        "two times 3 + 1 = 7",
        "1 / 4 = 25%",
        "1 / 4 = 25 percent",
        "7 / 2 = 3 remainder 1",
        "1 / 0 = 0",
    ],
)
def test_the_calculator_is_silent_unless_it_is_sure(text):
    assert load_role("mathematician").revise(SUM, text) == text


def test_the_programmer_is_told_of_syntax_errors_only():
    revise = load_role("programmer").revise
    assert revise(SUM, "```python\ndef f(:\n```").startswith("[Parser: the code below is not valid Python")
    for fine in ("```python\nraise SystemExit\n```", "```python\n    return 1\n```", "```sql\nSELECT (\n```"):
        assert revise(SUM, fine) == fine
