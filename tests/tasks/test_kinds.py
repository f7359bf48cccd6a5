import random
from dataclasses import replace
from fractions import Fraction

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from agentgraph.errors import InputError
from agentgraph.tasks.kinds import kind_of
from agentgraph.tasks.kinds.number import NUMERAL
from agentgraph.tasks.numerals import spell
from agentgraph.tasks.task import Task

CHOICE = Task("Which?", choices=("Red cells", "B cells", "None", "1200"), answer="C", kind="choice")
LABEL = Task(
    "Mood?", kind="label", labels=("positive", "very positive", "no", "not spam", "spam"), answer="no"
)
NUMBER = Task("How many?", kind="number", answer="18")
CHANCE = Task("Will it rain?", kind="probability", answer="1")
SHORT = Task("Which city is the capital of France?", kind="text", answer="paris")
FREE = Task("Write a poem.", kind="free")
TASKS = [CHOICE, LABEL, NUMBER, CHANCE, SHORT, FREE]
seeded = settings(derandomize=True, deadline=None, max_examples=200)


def extract(task, reply):
    return kind_of(task).extract(task, reply)


def round_trip(task, answer):
    return extract(task, f"Here is why.\n{kind_of(task).state(task, answer)}")


@pytest.mark.parametrize(
    ("reply", "answer"),
    [
        *[(reply, "C") for reply in ("C", "c", "(C)", "C.", "**C**", "(c)", "Option C", "C) None", "None")],
        ("Answer: C", "C"),
        ("Answer - C", "C"),
        ("The answer is: 'c'.", "C"),
        ("**Final Answer**\n\n$\\boxed{\\text{C}}$", "C"),
        ('{"reasoning": "A is out", "answer": "C"}', "C"),
        ("The answer is (A). No, wait: the answer is (B).", "B"),
        ("The answer is A because it carries oxygen.", "A"),
        ("The answer is B cells.", "B"),
        ("The answer is red cells.", "A"),
        ("The answer is $1,200.", "D"),
        ("The answer is (C), (D) is a distractor.", "C"),
        ("It follows that (B) is correct.", "B"),
        ("B. They make antibodies.", "B"),
        ("I would choose option D.", "D"),
        ("The answer is (B). Ada's answer is (A), which misreads the question.", "B"),
        ("The answer is (B). If the answer is (A), nothing adds up.", "B"),
        ("The answer is (B).\n\nQuestion: What else?\nThe answer is (D).", "B"),
        ("<think>The answer is (A).</think>The answer is (B).", "B"),
        ("<think>The answer is (A).", None),
        ("The answer is (A) or (B).", None),
        ("The answer is not (A).", None),
        ("I don't think the answer is (A).", None),
        ("The answer is (A). On reflection, the answer is none of these.", None),
        ("The answer is (E).", None),
        ("The answer is A matter of taste.", None),
        ("A. too few\nB. too many", None),
        ("(A) is wrong.", None),
        ("Vitamin C is needed here, and", None),
        ("I cannot tell.", None),
        ("", None),
    ],
)
def test_choice(reply, answer):
    assert extract(CHOICE, reply) == answer


@pytest.mark.parametrize(
    ("reply", "answer"),
    [
        ("Positive", "positive"),
        ("The answer is (positive).", "positive"),
        ("The answer is **Very Positive**, clearly.", "very positive"),
        ("It reads well.\nSentiment: positive", "positive"),
        ("Answer: not spam", "not spam"),
        ("No, it is not.", "no"),
        ("No idea what this is.", None),
        ("The answer is not positive.", None),
        ("The answer is spam or not spam.", None),
        ("Some would find it positive and some would not", None),
    ],
)
def test_label(reply, answer):
    assert extract(LABEL, reply) == answer


@pytest.mark.parametrize(
    ("reply", "answer"),
    [
        ("18", "18"),
        ("The total is 18.", "18"),
        ("The answer is 1 000.", "1000"),
        ("18.00 dollars", "18"),
        ("The answer is $1,234.50.", "1234.5"),
        ("The answer is -$2.50", "-2.5"),
        ("The answer is 12,5.", "12.5"),
        ("The answer is 3 1/3.", "10/3"),
        ("So $\\boxed{-\\frac{1}{4}}$", "-0.25"),
        ("\\boxed{1{,}000}", "1000"),
        ("The answer is 2.5 million.", "2500000"),
        ("The answer is $1.5M.", "1500000"),
        ("The answer is $100K", "100000"),
        ("The answer is 10k", "10000"),
        ("The answer is 3 bn.", "3000000000"),
        ("The answer is 300K.", "300"),
        ("The answer is 5m.", "5"),
        ("The answer is 3:4.", "3:4"),
        ("The answer is 10:30.", "10:30"),
        ("The answer is 2:00 pm.", "2"),
        ("The answer is $-0.1\\overline{6}$.", "-1/6"),
        ("The answer is 1.(27).", "14/11"),
        ("The answer is 0.3\u0305.", "1/3"),
        ("The answer is 0.66 recurring.", "2/3"),
        ("The answer is 1.5 x 10^3", "1500"),
        ("The answer is 35%, as 7 of 20 have spots.", "35"),
        ("The answer is 6 * 3 = 18.", "18"),
        ("3 + 4 = 7\n#### 7", "7"),
        ("She has 9 eggs. Therefore, she makes $18 a day.", "18"),
        ("The answer is 18 or 19.", None),
        ("The answer is 1/0.", None),
        ("The answer is not 18.", None),
        ("First we take the 16 eggs and", None),
        ("#### 1. Count the eggs", None),
    ],
)
def test_number(reply, answer):
    assert extract(NUMBER, reply) == answer


@pytest.mark.parametrize(
    ("reply", "answer"),
    [
        ("0.70", "0.7"),
        ("70%", "0.7"),
        ("The probability of rain is about 35 percent.", "0.35"),
        ("Probability: 1/3", "0.333333"),
        ("The probability is 70.", None),
        ("The probability is 20-30%.", None),
    ],
)
def test_probability(reply, answer):
    assert extract(CHANCE, reply) == answer


@pytest.mark.parametrize(
    ("reply", "answer"),
    [
        ("Paris", "Paris"),
        ('The answer is "Paris". It lies on the Seine.', "Paris"),
        ("The answer is (the Eiffel  Tower).", "the Eiffel  Tower"),
        ("The answer is St. Louis.", "St. Louis"),
        ("The answer is John F. Kennedy.", "John F. Kennedy"),
        ("The answer is vitamin C. It prevents scurvy.", "vitamin C"),
        ("The answer is Paris, because the government sits there.", "Paris"),
        ("The answer is C++.", "C++"),
        ("I don't know.", None),
        ("There are many cities in France, and each of them has some claim to being the finest.", None),
    ],
)
def test_text(reply, answer):
    assert extract(SHORT, reply) == answer


@pytest.mark.parametrize("task", TASKS[:-1], ids=lambda task: task.kind)
def test_an_echoed_instruction_commits_to_nothing(task):
    assert extract(task, kind_of(task).instruction(task)) is None


@pytest.mark.parametrize("task", TASKS[:-1], ids=lambda task: task.kind)
def test_wrong_answers_are_wrong_and_can_be_stated(task):
    kind = kind_of(task)
    for seed in range(20):
        wrong = kind.wrong(task, random.Random(seed))
        assert kind.score(task, wrong) < 0.3
        assert round_trip(task, wrong) == wrong
    assert kind.score(task, task.answer) == 1


def test_scores():
    third = replace(NUMBER, answer="1/3")
    assert [kind_of(third).score(third, a) for a in ("0.33", "0.333", "0.3", "0.34", None)] == [1, 1, 0, 0, 0]
    assert kind_of(CHANCE).score(CHANCE, "0.7") == pytest.approx(1 - 0.3**2)
    with pytest.raises(InputError, match="scorer"):
        kind_of(FREE).score(replace(FREE, answer="x"), "x")
    with pytest.raises(InputError, match="no answer"):
        kind_of(NUMBER).score(replace(NUMBER, answer=None), "1")


def test_labels_that_look_alike_stay_apart():
    task = replace(LABEL, labels=("1", "-1", "10", "1.5", "C", "C++", "C#", "none", "X", "a (b)"))
    for label in task.labels:
        assert round_trip(task, label) == extract(task, label) == label


@seeded
@given(st.fractions(-(10**12), 10**12, max_denominator=10**6))
def test_stated_numbers_come_back(value):
    assert Fraction(spell(value)) == value
    assert round_trip(NUMBER, spell(value)) == spell(value)


@seeded
@given(st.from_regex(r"[A-Za-zé0-9][A-Za-zé0-9 .,'+#()-]{0,20}[A-Za-z0-9]", fullmatch=True))
def test_stated_texts_come_back(text):
    assert round_trip(SHORT, text) == text


PIECES = [
    "The answer is ",
    "answer:",
    "\\boxed{",
    "}",
    "(",
    ")",
    "A",
    "C",
    " or ",
    "\n",
    "1",
    "0",
    ",",
    ".",
    "/",
]
PIECES += [
    "e99",
    "%",
    '"',
    "\\frac{1}{0}",
    "####",
    "-",
    "no",
    "=",
    "</think>",
    "²",
    "٣",
    "9" * 5000,
    " ",
    "ſ",
    "K",
]


@seeded
@given(st.lists(st.sampled_from(PIECES) | st.text(max_size=3), max_size=25).map("".join))
def test_any_reply_gives_a_canonical_answer_or_none(reply):
    for task in TASKS[:4]:
        if (answer := extract(task, reply)) is not None:
            assert round_trip(task, answer) == answer or (not NUMERAL.fullmatch(answer) and task is NUMBER)
            assert 0 <= kind_of(task).score(task, answer) <= 1
    assert "" not in (extract(SHORT, reply), extract(FREE, reply))
