"""From a gold answer and a reply to a score or a vote."""

import json
import random
from concurrent.futures import ThreadPoolExecutor
from fractions import Fraction

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import agentgraph
from agentgraph.errors import InputError
from agentgraph.llm.request import Message
from agentgraph.tasks import algebra
from agentgraph.tasks.kinds import kind_of
from agentgraph.tasks.read import format_of, make_tasks
from agentgraph.tasks.settings import TaskFormat
from agentgraph.team.combiners.heard import marked, weighted_vote
from agentgraph.team.vote import Plurality

PLANETS = ["Mars", "Venus", "(A) or (B)", "Saturn"]
seeded = settings(derandomize=True, deadline=None, max_examples=200, database=None)


def task_for(gold, choices=(), **format):
    return make_tasks([{"question": "Which?", "answer": gold, "choices": choices}], TaskFormat(**format))[0]


def score(task, reply):
    return kind_of(task).score(task, kind_of(task).extract(task.blind(), reply))


def vote(task, *answers):
    inbox = tuple(Message(f"a{n}", "", answer) for n, answer in enumerate(answers))
    with pytest.raises(StopIteration) as stop:
        next(Plurality().act(task.blind(), inbox, 0))
    return stop.value.value.message.answer


@pytest.mark.parametrize(
    ("claim", "right", "wrong"),
    [
        (r"$5\sqrt{3}$", None, "5"),
        (r"\boxed{3^{4}}", "81", "3"),
        ("4 + sqrt(9).", "7", "4"),
        (r"\frac{\sqrt{16}}{8}", "0.5", "16"),
        (r"\pi", None, "3"),
        (r"\boxed{4!}", "24", "4"),
        ("6 squared.", "36", "6"),
        (r"$\boxed{4}$ or $\boxed{5}$", None, "5"),
        ("\n- 5 apples", "5", "-5"),
        ("5¾", "5.75", "5"),
        ("–11", "-11", "11"),
        ("negative 4", "-4", "4"),
        (r"\boxed{- \frac15}", "-0.2", "0.2"),
        ("12, reached at y = 3.", "12", "3"),
        ("24 (rows = 4, seats = 6).", "24", "6"),
        ("6 boxes * 3 = 18, where n = 2.", "18", "2"),
        (r"$\sqrt{2} \approx 1.41$", "1.41", "2"),
        ("2.5 × 10⁴ m", "25000", "2.5"),
        ("60 km/h - a fair speed.", "60", "6"),
        ("0.08, or 8%", "0.08", "8"),
        ("\n\\[\n31\n\\]", "31", "3"),
    ],
)
def test_a_number_is_its_whole_formula(claim, right, wrong):
    assert score(task_for(wrong, kind="number"), f"The answer is {claim}") == 0
    assert right is None or score(task_for(right, kind="number"), f"The answer is {claim}") == 1


@pytest.mark.parametrize(
    ("gold", "claim", "credit"),
    [
        (r"\frac{\sqrt{2}}{2}", r"$\boxed{\dfrac{1}{\sqrt2}}$", 1),
        (r"x^2-1", r"\((x-1)(x+1)\).", 1),
        (r"[2,\infty)", r"\boxed{(2,\infty)}", 0),
        (r"(1,5)", r"\boxed{(5,1)}", 0),
        (r"\left(1, 5\right)", r"\boxed{(1,5)}", 1),
        (r"30^\circ", r"\boxed{30}", 1),
        (r"7\text{ cm}", r"\boxed{7}", 1),
        ("y = 3", r"\boxed{3}", 1),
        ("3", r"3\sqrt{2}", 0),
        ("3", "3 apples.", 1),
        ("3", "3 or 4.", 0),
        ("3", "3 million", 0),
        (r"2 \times 10^{-23} J", r"7 \times 10^{-23} J", 0),
        ("2v0^2/g", "v0^2/g", 0),
        ("stop", "pots", 0),
        ("02134", "2134", 0),
        ("555-1234", "556-1235", 0),
        ("1e5", "1E5", 1),
        ("=", "!=", 0),
        ("l'eau", "L’eau.", 1),
        ("The Hague", "**hague**", 1),
    ],
)
def test_texts_and_formulas_are_compared_by_meaning(gold, claim, credit):
    assert score(task_for(gold, kind="text"), f"The answer is {claim}") == credit


@pytest.mark.parametrize(
    "text",
    ["The Hague", "A-7890", "NaCl", ".NET", "U.S.", "x²", "$5", "Unknown", "Yahoo! Japan", "<=", "__eq__"],
)
def test_text_comes_back_as_written(text):
    task = task_for(text, kind="text")
    for reply in (f"The answer is {text}", f"**Answer:** {text}", json.dumps({"final_answer": text}), text):
        assert kind_of(task).extract(task, reply) == task.answer == text


def test_a_list_is_a_set_unless_the_question_asks_for_an_order():
    roots, ranked = make_tasks(
        [{"question": text, "answer": "-2, 1, 3"} for text in ("Solve it.", "Sort them.")]
    )
    assert [score(task, "The answer is 3, 1, -2.") for task in (roots, ranked)] == [1, 0]
    assert score(ranked, "The answer is -2, 1, 6/2.") == 1


def test_case_counts_where_the_file_shows_that_it_does():
    for golds in (["CO", "Co", "Iron", "Tin"], ["CO", "Co"] * 2):
        gas, metal, *_ = make_tasks([{"question": f"q{n}", "answer": gold} for n, gold in enumerate(golds)])
        assert [score(task, "The answer is Co.") for task in (gas, metal)] == [0, 1]
        assert vote(gas, "CO", "Co", "Co") == "Co"


@pytest.mark.parametrize(
    ("reply", "credit"),
    [
        ("<answer>\nB\n</answer><reasoning>The answer is (A) for fools.</reasoning>", 1),
        ("<thought>The answer is (A).</thought>B", 1),
        ("<thought>The answer is (B).", 0),
        ('{"reasoning": "the answer is (A)?", "answer": "B"}', 1),
        ('{"answer": "B", "check": "Then the answer is (A)?"}', 1),
        ('{"answer": "A"}\nThat was a slip. The answer is (B).', 1),
        ('{"answer": ["B", "A"]}', 0),
        (r"It is $\boxed{A}$ or $\boxed{B}$.", 0),
        ("答案是（B）。", 1),
        ("The answer is _B_.", 1),
        ("The answer is (B) Venus, since neither (A) or (D) is hot.", 1),
        ("The answer is (B) Venus or (A) Mars.", 0),
        ("The answer is (B)(A).", 0),
        ("The answer is B (or perhaps D).", 0),
    ],
)
def test_wrappers_and_hedges(reply, credit):
    assert score(task_for("B", PLANETS), reply) == credit


def test_an_option_that_names_others_is_no_hedge():
    assert score(task_for("C", PLANETS), "The answer is (C) (A) or (B).") == 1


def test_a_document_keeps_its_own_tags():
    task, page = task_for("x", kind="free"), "Use <reason>late</reason> here."
    assert kind_of(task).extract(task, f"<thinking>Hm.</thinking>{page}") == page


def test_any_of_several_answers_is_right():
    city, root, planet = task_for(["Mumbai", "Bombay"]), task_for([2, -2]), task_for(["A", "Saturn"], PLANETS)
    assert [score(city, reply) for reply in ("Mumbai", "bombay", "Pune")] == [1, 1, 0]
    assert [score(root, reply) for reply in ("2", "-2", "4")] == [1, 1, 0]
    assert [score(planet, reply) for reply in "ABCD"] == [1, 0, 0, 1]
    assert {kind_of(planet).wrong(planet, random.Random(seed)) for seed in range(20)} == {"B", "C"}
    assert marked(city, ["bombay", "Pune", None]) == ["Mumbai", "Pune", None]
    assert "Bombay" not in repr(city.blind())
    assert make_tasks([city]) == [city]


def test_spellings_of_one_answer_vote_together():
    task = task_for("x", kind="text")
    assert vote(task, "Delft", "Delft", "the hague", "The Hague", "The Hague.") in ("The Hague", "The Hague.")
    assert vote(task, "3", "3", r"\sqrt{8}", r"2\sqrt{2}", r"2\sqrt2") != "3"
    assert vote(task_for(1), "3", "3", "2^{3}", "8", "8") == "8"


def test_endless_algebra_is_stopped_on_any_thread(monkeypatch):
    assert algebra.equal("x+x", "2x")
    with monkeypatch.context() as patch, ThreadPoolExecutor(1) as pool:
        patch.setattr(algebra, "SECONDS", 0.2)
        assert not pool.submit(algebra.equal, "1", "9^{9^{9^{9}}}").result()
    assert algebra.equal("y+y", "2y")


def test_plain_answers_need_no_algebra(monkeypatch):
    monkeypatch.setattr(algebra, "equal", None)
    assert score(task_for(7), "The answer is 8.5") == score(task_for("Lima"), "Quito") == 0
    assert vote(task_for("x", kind="text"), "1/2", "0.5", "2") != "2"


def test_objects_are_credited_by_field():
    task = task_for({"name": "Ada", "born": {"year": 1815, "city": "London"}, "peer": True})
    assert task.kind == "json"
    assert all(name in kind_of(task).instruction(task.blind()) for name in ("name", "year", "peer"))
    assert "Ada" not in repr(task.blind())
    right = '```json\n{"peer":true,"born":{"city":"London",\n"year":1815.0},"name":"Ada"}\n```'
    assert score(task, right) == 1
    assert score(task, right.replace("true", "1")) == 3 / 4
    assert score(task, right.replace('"Ada"', '"Ada", "age": 3')) == 4 / 5
    assert kind_of(task).extract(task, right[:-12]) is None
    assert score(task, kind_of(task).wrong(task, random.Random(0))) == 0
    assert make_tasks(["New?"], format_of([task]))[0].schema == task.schema


def test_objects_are_voted_on_by_field():
    task = task_for({"a": 1, "b": {"c": 2, "d": 3}})
    said = ['{"a":0,"b":{"c":2,"d":3}}', '{"a":1,"b":{"c":0,"d":3},"e":4}', '{"b":{"d":0,"c":2},"a":1}', None]
    assert score(task, vote(task, *said)) == 1
    assert json.loads(weighted_vote(task, said, [5, 1, 1, 9], 0)) == json.loads(said[0])


def test_a_schema_binds_replies_and_gold():
    schema = {"type": "object", "properties": {"n": {"type": "integer"}}, "required": ["n"]}
    task = task_for('{"n": 1}', answer_schema=schema)
    assert kind_of(task).schema(task) == schema
    assert kind_of(task).extract(task, '{"n": "one"}') is None
    for gold, faulty, message in [
        ({"n": "one"}, schema, r"does not fit tasks.answer_schema at \$.n"),
        ({"n": 1}, {"required": 3}, "not a JSON Schema"),
        ({"n": 1}, {"$ref": "#/$defs/missing"}, "leads nowhere"),
    ]:
        with pytest.raises(InputError, match=message):
            task_for(gold, answer_schema=faulty)


@pytest.mark.parametrize("pattern", ["^(a+)+$", r"^(a+)+\1$", "^((?=a)a+)+$"])
def test_a_pattern_that_would_backtrack_for_ever_only_rejects_the_reply(pattern):
    named = {"patternProperties": {pattern: {"pattern": pattern}}, "additionalProperties": False}
    task, endless = task_for('{"aa": "aa"}', answer_schema=named), "a" * 200 + "!"
    assert kind_of(task).extract(task, '{"aaaa": "aaaa"}')
    for reply in ({"aa": endless}, {endless: "aa"}, {"aa": "\ud800"}):
        assert kind_of(task).extract(task, json.dumps(reply)) is None


def test_a_schema_whose_definitions_double_at_each_level_is_refused_and_a_recursive_one_is_not():
    def doubling(levels):
        steps = {f"d{k}": {"allOf": [{"$ref": f"#/$defs/d{k + 1}"}] * 2} for k in range(levels)}
        return {
            "$ref": "#/$defs/d0",
            "$defs": steps | {f"d{levels}": {"properties": {"a": {"$ref": "#/$defs/d0"}}}},
        }

    task = task_for('{"a": {}}', answer_schema=doubling(3))
    assert kind_of(task).extract(task, '{"a": {"a": 1}}')
    with pytest.raises(InputError, match="written out"):
        task_for('{"a": {}}', answer_schema=doubling(40))


@pytest.mark.parametrize("offered", [True, False])
def test_structured_output_is_asked_of_endpoints_that_offer_it(endpoint, offered):
    server = endpoint(lambda body: '{"reasoning": "Some say the answer is (A).", "answer": "B"}')
    team = {"models": {"m": server.entry(structured_output=offered)}, "team": [{"name": "a", "model": "m"}]}
    assert agentgraph.ask(team, "Which is hot? (A) Mars (B) Venus").answer == "B"
    (request,) = server.requests
    assert ("response_format" in request) == ("JSON" in request["messages"][-1]["content"]) == offered
    if offered:
        assert request["response_format"]["json_schema"]["schema"]["properties"]["answer"]["enum"] == [
            "A",
            "B",
        ]


PIECES = [
    "The answer is ",
    "the ",
    " because ",
    ". ",
    " or ",
    "\\frac{1}{2}",
    "\\text{a}",
    "**",
    "007",
    "It is",
]
texts = (
    st.lists(
        st.sampled_from(PIECES)
        | st.text(st.characters(codec="utf-8", exclude_categories=["Cc", "Zl", "Zp"]), max_size=3)
        | st.sampled_from("$\\`*_>#()[]{}\"'.,:=-1aA "),
        min_size=1,
        max_size=5,
    )
    .map(lambda pieces: "".join(pieces).strip())
    .filter(bool)
)
values = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats(allow_nan=False) | texts,
    lambda inner: st.lists(inner, max_size=2) | st.dictionaries(texts, inner, max_size=2),
    max_leaves=4,
)


@seeded
@given(texts, st.sampled_from(["", "."]))
def test_an_echoed_text_scores_1(gold, stop):
    assert score(task_for(gold, kind="text"), f"Let me see.\nThe answer is {gold}{stop}") == 1


@seeded
@given(st.lists(texts, min_size=2, max_size=3, unique_by=lambda text: text.strip(".()")))
def test_an_echoed_label_scores_1(labels):
    task = task_for(labels[0], labels=labels)
    assert score(task, f"Let me see.\n{kind_of(task).state(task, task.answer)}") == 1


@seeded
@given(st.lists(texts, min_size=2, max_size=4), st.integers(0, 3))
def test_an_echoed_choice_scores_1(choices, index):
    task = task_for(index % len(choices), choices, index_base=0)
    assert score(task, f"The answer is ({task.answer})") == 1


@seeded
@given(st.fractions(-(10**9), 10**9, max_denominator=999) | st.decimals(-(10**9), 10**9, places=4))
def test_an_echoed_number_or_probability_scores_1(gold):
    assert score(task_for(str(gold), kind="number"), f"The answer is {gold}.") == 1
    chance = f"{float(Fraction(gold) % 1):.4f}"
    assert score(task_for(chance, kind="probability"), f"The probability is {chance}.") == 1


@settings(seeded, max_examples=60)
@given(st.dictionaries(texts, values, max_size=3))
def test_an_echoed_object_scores_1(gold):
    assert score(task_for(gold), f"Here it is:\n{json.dumps(gold, indent=1, sort_keys=True)}") == 1
