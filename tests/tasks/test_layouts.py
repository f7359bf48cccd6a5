"""Files as benchmarks publish them and as spreadsheets store them."""

import json
from datetime import time

import openpyxl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from agentgraph.errors import InputError
from agentgraph.files import digest
from agentgraph.runs.records import is_marked
from agentgraph.tasks.documents import parse_yaml
from agentgraph.tasks.read import make_tasks, read_tasks
from agentgraph.tasks.settings import TaskFormat
from agentgraph.tasks.split import fingerprint
from agentgraph.tasks.tables import read_table
from agentgraph.tasks.task import Task
from agentgraph.team.prompts import pose

CHAT = [{"role": "system", "content": "Be brief."}, {"role": "user", "content": "Sky?"}]
PAIR = "Sky?\n(A) red\n(B) blue"


@pytest.mark.parametrize(
    ("record", "shown", "answer"),
    [
        ({"Body": "Al has 2.", "Question": "How many?", "Answer": 2.0}, "Al has 2.\n\nHow many?", "2"),
        (
            {"article": "Noon.", "question": "Sky?", "options": ["red", "blue"], "answer": "B"},
            f"Noon.\n\n{PAIR}",
            "B",
        ),
        ({"question": "Sky?", "options": ["A)red", "B)blue"], "correct": "B"}, PAIR, "B"),
        (
            {
                "passage": None,
                "question": "Sky?",
                "options": ["(A)red", "(B)blue"],
                "label": "B",
                "answer": None,
            },
            PAIR,
            "B",
        ),
        (
            {
                "question": {
                    "stem": "Sky?",
                    "choices": [{"text": "red", "label": "1"}, {"text": "blue", "label": "2"}],
                },
                "answerKey": "2",
            },
            PAIR,
            "B",
        ),
        ({"input": "Sky?", "target_scores": {"red": 0, "blue": 1}}, PAIR, "B"),
        ({"goal": "Sky?", "sol1": "red", "sol2": "blue", "label": 1}, PAIR, "B"),
        (
            {"problem": "Half?", "solution": r"Not \boxed{1} but \boxed{\frac{1}{2}}."},
            "Half?",
            r"\frac{1}{2}",
        ),
        ({"instruction": "Negate.", "input": "up", "output": "down"}, "Negate.\n\nup", "down"),
        ({"input": CHAT, "ideal": "blue"}, "Be brief.\n\nSky?", "blue"),
        ({"messages": [*CHAT, {"role": "assistant", "content": "blue"}]}, "Be brief.\n\nSky?", "blue"),
        ({"question": "Sky?", "__expected": "equals: blue"}, "Sky?", "blue"),
        (
            {"question": "Sky?", "context": [["Air", ["It is.", " Blue."]]], "answer": "blue"},
            "Air\nIt is. Blue.\n\nSky?",
            "blue",
        ),
        (
            {"text": "Add.", "code": "f = sum", "test_list": ["assert f([])==0"]},
            "Add.\n\nYour code should pass these tests:\nassert f([])==0",
            "f = sum",
        ),
    ],
)
def test_published_layouts(record, shown, answer):
    (task,) = make_tasks([record])
    assert (pose(task), task.answer) == (shown, answer)


def test_wrong_options_are_shuffled_with_the_right_one():
    records = [
        {
            "Question": f"q{n}",
            "Correct Answer": "yes",
            "Incorrect Answer 1": "no",
            "Incorrect Answer 2": "never",
        }
        for n in range(30)
    ]
    tasks = make_tasks(records)
    assert {task.choices["ABC".index(task.answer)] for task in tasks} == {"yes"}
    assert {task.answer for task in tasks} == {"A", "B", "C"}
    assert make_tasks(records[::-1])[0].choices == tasks[-1].choices


@pytest.mark.parametrize(
    ("column", "cell"),
    [
        ("manual", "The valve must be shut before the pump starts."),
        ("source_text", "Shut it."),
        ("材料", "启动水泵之前必须先关闭阀门，否则会损坏设备。"),
        ("picks", ["on", "off"]),
    ],
)
def test_a_column_that_agents_may_need_is_refused_with_both_fixes(column, cell):
    record = {
        "question": "Valve?",
        column: cell,
        "answer": "off",
        "rationale": "It says so in the first line.",
    }
    with pytest.raises(InputError, match=column) as refusal:
        make_tasks([record])
    show, hide = (TaskFormat(**parse_yaml(line, "")) for line in str(refusal.value).split("`")[1::2])
    assert pose(make_tasks([record], hide)[0]) == "Valve?"
    assert "".join(cell[-1:]) in pose(make_tasks([record], show)[0])


def test_columns_reach_nested_fields():
    record = {"item": {"q": "Sky?", "docs": [{"text": "One."}, {"text": "Two."}]}, "gold": [{"v": "blue"}]}
    columns = {"question": "item.q", "context": "item.docs.text", "answer": "gold[0].v"}
    (task,) = make_tasks([record], TaskFormat(columns=columns))
    assert (pose(task), task.answer) == ("One.\n\nTwo.\n\nSky?", "blue")
    with pytest.raises(InputError, match=r"no field 'item\.doc'"):
        make_tasks([record], TaskFormat(columns=columns | {"context": "item.doc"}))


def test_parquet_keeps_its_class_names(tmp_path):
    features = {"label": {"names": ["low", "high"], "_type": "ClassLabel"}}
    metadata = {"huggingface": json.dumps({"info": {"features": features}})}
    pq.write_table(
        pa.table({"text": list("abc"), "label": [1, 0, -1]}, metadata=metadata), tmp_path / "t.parquet"
    )
    assert [task.answer for task in read_tasks(tmp_path / "t.parquet")] == ["high", "low", None]


@pytest.mark.parametrize(
    ("value", "code", "shown"),
    [
        (0.07, "0%", "7%"),
        (0.125, "0.0%;[Red]-0.0%", "12.5%"),
        (35, '0"%"', "35%"),
        (2134, "00000", "02134"),
        (1 / 3, "# ?/?", "1/3"),
        (1234.5, '"$"#,##0.00', "$1234.50"),
        (time(14, 5), "h:mm AM/PM", "2:05 PM"),
        (time(9, 30), "hh:mm", "09:30"),
    ],
)
def test_a_formatted_cell_reads_as_its_csv_does(tmp_path, value, code, shown):
    book = openpyxl.Workbook()
    for row in (["question", "answer"], ["Which?", value]):
        book.active.append(row)
    book.active["B2"].number_format = code
    book.save(tmp_path / "t.xlsx")
    (tmp_path / "t.csv").write_text(f"question,answer\nWhich?,{shown}\n")
    assert read_tasks(tmp_path / "t.xlsx") == read_tasks(tmp_path / "t.csv")
    if code == "0%":
        assert read_table(tmp_path / "t.xlsx").numbers("answer").tolist() == [0.07]


@pytest.mark.parametrize(
    "copy",
    [
        "Who’s “Al” – or Bo…?",
        "Whos 'Al' -- or Bo...",
        'Who&#39;s &quot;Al" - or\u200b Bo...?',
        "who´s «al» — or bo",
    ],
)
def test_copies_that_differ_in_typography_are_one_question(copy):
    assert (
        fingerprint(Task(copy))
        == fingerprint(Task('Who\'s "Al" - or Bo...?'))
        != fingerprint(Task("Who is Al?"))
    )


def test_marks_from_format_1_runs_are_recognised():
    stored = {digest(ascii("who’s al\n").encode())[:12]}
    assert is_marked(Task("Who’s Al?"), stored) and not is_marked(Task("Who’s Bo?"), stored)
