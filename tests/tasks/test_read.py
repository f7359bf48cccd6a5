import json
import subprocess
import sys

import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from agentgraph.errors import InputError
from agentgraph.tasks.read import format_of, iter_tasks, make_tasks, read_tasks, read_together
from agentgraph.tasks.settings import TaskFormat
from agentgraph.tasks.split import fingerprint, holdout, overlap
from agentgraph.tasks.task import Task

COLOURS = ["red", "None", "blue"]


def read(tmp_path, text, name="t.csv", **format):
    path = tmp_path / name
    path.write_text(text, encoding="utf-8")
    tasks = read_tasks(path, TaskFormat(**format))
    assert list(iter_tasks(path, TaskFormat(**format))) == tasks
    return tasks


def answered(answers, choices=(), **format):
    records = [{"question": f"q{n}", "answer": a, "choices": choices} for n, a in enumerate(answers)]
    return make_tasks(records, TaskFormat(**format))


@pytest.mark.parametrize(
    "text",
    [
        "id,question,A,B,C,D,answer\n007,Sky?,red,None,blue,,c\n",
        "Quiz\n\nTask ID;Question;Option 1;Option 2;Option 3;Correct answer\n007;Sky?;red;None;blue;Blue\n",
        "id,question,choices,answer\n007,Sky?,\"['red', 'None', 'blue']\",(C)\n",
        "id,query,options,gold\n007,Sky?,red | None | blue,C) blue\n",
        "question,answer,id,A,B,C\nSky?,3,007,red,None,blue\n",
    ],
)
def test_one_task_written_many_ways(tmp_path, text):
    assert read(tmp_path, text) == [Task("Sky?", "007", None, tuple(COLOURS), "C", None, "choice")]


def test_mmlu_folder(tmp_path):
    (tmp_path / "world_facts_test.csv").write_text(
        '"Two\nlines; one, question", a,None,answer,007,B\nWhy?,1,2,3,4,D\n'
    )
    (tmp_path / "README.txt").write_text("About")
    first, second = read_tasks(tmp_path)
    assert (first.question, first.choices) == ("Two\nlines; one, question", (" a", "None", "answer", "007"))
    assert (second.id, second.subject, second.answer) == ("world_facts_test-2", "world_facts", "D")
    (tmp_path / "train.jsonl").write_text("")
    with pytest.raises(InputError, match="both training and test"):
        read_tasks(tmp_path)


def test_published_layouts_in_one_pool(tmp_path):
    records = [
        {"question": "Sum?", "answer": "80 + 1,000 = <<80+1000=1080>>1,080\n#### 1,080"},
        {"query": "Sky?", "choices": COLOURS, "gold": 0},
        {"question": "Sea?", "choices": {"text": COLOURS, "label": ["1", "2", "3"]}, "answerKey": "3"},
        {"task_id": "Code/0", "prompt": "def f():\n", "entry_point": "f", "test": "def check(f): pass"},
    ]
    tasks = read(tmp_path, "\n".join(map(json.dumps, records)), "pool.jsonl", index_base=0)
    assert [(task.id, task.kind, task.answer) for task in tasks] == [
        ("pool-1", "number", "1080"),
        ("pool-2", "choice", "A"),
        ("pool-3", "choice", "C"),
        ("Code/0", "free", None),
    ]
    assert tasks[0].extra["solution"].startswith("80 +")
    assert (tasks[3].question, tasks[3].extra["entry_point"]) == ("def f():\n", "f")
    assert make_tasks(tasks) == tasks


@pytest.mark.parametrize(
    ("answers", "choices", "format", "letters"),
    [
        ([0, 2], COLOURS, {}, "AC"),
        ([1.0, "3"], COLOURS, {}, "AC"),
        ([1, 2], COLOURS, {"index_base": 0}, "BC"),
        (["None", "a", "BLUE."], COLOURS, {}, "BAC"),
        (["2", "10"], ["10", "2", "7"], {}, "BA"),
        (["A", "B"], ["B", "A", "O"], {}, "AB"),
        (["A", "O"], ["B", "A", "O"], {}, "BC"),
        (["A", "AB"], ["B", "A", "AB"], {}, "BC"),
        (["CO"], ["Co", "CO"], {}, "B"),
    ],
)
def test_gold_as_a_letter_an_index_or_text(answers, choices, format, letters):
    assert "".join(task.answer for task in answered(answers, choices, **format)) == letters


@pytest.mark.parametrize(
    ("answers", "choices", "message"),
    [
        ([1, 2], COLOURS, r"Task 1: .*B \(counting from 0\) or A \(counting from 1\).*index_base"),
        ([0, 3], COLOURS, "no one way of counting"),
        (["2", "3"], ["2", "3", "1"], "its text"),
        (["A", "D"], COLOURS, "Task 2: .*names no option"),
        (["A"], ["red", "", "blue"], "option 2 is empty"),
        (["A"], "red, blue", "must be a list"),
        ([1, 2, 3, "about 4"], (), "Task 4: .*not a number"),
        (["#REF!"], (), "spreadsheet error"),
        ([b"a"], (), "one text or number"),
    ],
)
def test_unclear_gold_is_refused(answers, choices, message):
    with pytest.raises(InputError, match=message):
        answered(answers, choices)


@pytest.mark.parametrize(
    ("answers", "format", "kind", "canonical"),
    [
        (["12.0", "$1,200", 3, "1/3", None], {}, "number", ["12", "1200", "3", "1/3", None]),
        (["1.234", "2,5", 0.125], {}, "number", ["1234", "2.5", "0.125"]),
        (["02134", "10001"], {}, "text", ["02134", "10001"]),
        (["Spam", "ham", "spam.", "Spam"], {}, "label", ["Spam", "ham", "Spam", "Spam"]),
        ([True, "TRUE"], {}, "label", ["true", "true"]),
        ([1, 2.0], {"labels": [1, 2, 3]}, "label", ["1", "2"]),
        (["The Hague", "NA"], {}, "text", ["The Hague", "NA"]),
        (["036", "144"], {}, "number", ["36", "144"]),
        (["CO", "Co", "CO", "Co"], {}, "label", ["CO", "Co", "CO", "Co"]),
        (["Up", "UP", "Up", "Down"], {}, "label", ["Up", "Up", "Up", "Down"]),
        (["IT", "HR", "it", "IT", "HR", "IT"], {}, "label", ["IT", "HR", "IT", "IT", "HR", "IT"]),
        (["1", "2", "3", "\\sqrt{2}"], {}, "text", ["1", "2", "3", "\\sqrt{2}"]),
        (["\\frac{1}{4}", "1,\\!000"], {"kind": "number"}, "number", ["0.25", "1000"]),
        (["45%", "Yes", 0], {"kind": "probability"}, "probability", ["0.45", "1", "0"]),
        (["Dear Sir,\nThank you."], {}, "free", ["Dear Sir,\nThank you."]),
    ],
)
def test_kinds_are_inferred(answers, format, kind, canonical):
    assert [(t.kind, t.answer) for t in answered(answers, **format)] == [(kind, a) for a in canonical]


def test_a_label_column_of_numbers_holds_classes(tmp_path):
    assert read(tmp_path, "text,label\n" + "a,1\nb,2\nc,3\n" * 2)[0].labels == ("1", "2", "3")


def test_options_under_other_names_are_asked_for(tmp_path):
    text = "question,left,right,answer\nq,x,y,A\nr,x,y,B\n"
    with pytest.raises(InputError, match="no options were found"):
        read(tmp_path, text)
    assert read(tmp_path, text, columns={"choices": ["left", "right"]})[0].choices == ("x", "y")


def test_a_doubtful_decimal_mark_is_asked_for(tmp_path):
    text = "question;answer\nq;1,234\n"
    with pytest.raises(InputError, match=r"line 2.*tasks\.decimal"):
        read(tmp_path, text)
    assert read(tmp_path, text, decimal="comma")[0].answer == "1.234"


def test_column_mapping_and_reading_unlabelled_tasks_alike(tmp_path):
    columns = {"question": "Body", "answer": "category"}
    tasks = read(tmp_path, "body,Category,team\na,bug,x\nb,bill,x\nc,bug,y\nd,bug,y\n", columns=columns)
    assert tasks[0] == Task(
        "a", "t-1", answer="bug", kind="label", labels=("bill", "bug"), extra={"team": "x"}
    )
    format = format_of(tasks, TaskFormat(columns=columns))
    for records in (["new"], [{"body": "new"}]):
        assert make_tasks(records, format) == [Task("new", "task-1", kind="label", labels=("bill", "bug"))]


def test_train_and_test_files_share_their_labels(tmp_path):
    (tmp_path / "a.csv").write_text("text,label\n" + "q,up\nr,down\n" * 3)
    (tmp_path / "b.csv").write_text("text,label\ns,flat\n")
    train, test = read_together([tmp_path / "a.csv", tmp_path / "b.csv"])
    assert train[0].labels == test[0].labels == ("down", "flat", "up")


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("id,question\n1,a\n2,b\n1,c\n", "line 4: the id '1' is already used by .*line 2"),
        ("question,answer\na,1\n,2\n", "line 3: the question is empty"),
        ("frage,antwort\na,1\n", "no question column.*'frage'.*tasks.columns.question"),
        ("question,answer\n", "holds no tasks"),
    ],
)
@pytest.mark.parametrize("reader", [read_tasks, iter_tasks])
def test_bad_files_fail_before_any_task_is_given(tmp_path, reader, text, message):
    (tmp_path / "t.csv").write_text(text)
    with pytest.raises(InputError, match=message):
        reader(tmp_path / "t.csv")


def test_data_frames(tmp_path):
    frame = pd.DataFrame({"question": ["a", "b"], "choices": [COLOURS] * 2, "answer": pd.array([0, None])})
    frame.to_parquet(tmp_path / "task.parquet")
    tasks = make_tasks(pd.read_parquet(tmp_path / "task.parquet"))
    assert [(task.choices, task.answer) for task in tasks] == [(tuple(COLOURS), "A"), (tuple(COLOURS), None)]
    assert read_tasks(tmp_path / "task.parquet") == tasks


def test_hugging_face_dataset(tmp_path, monkeypatch):
    datasets = pytest.importorskip("datasets")
    monkeypatch.setattr(datasets.config, "HF_DATASETS_CACHE", tmp_path / "cache")
    monkeypatch.setattr(datasets.config, "HF_HUB_OFFLINE", True)
    features = datasets.Features(
        text=datasets.Value("string"), label=datasets.ClassLabel(names=["neg", "pos"])
    )
    data = datasets.Dataset.from_dict({"text": list("abcdef"), "label": [1, 0, 1, 0, -1, 0]}, features)
    data.to_parquet(tmp_path / "reviews" / "train.parquet")
    tasks = read_tasks(f"hf:{tmp_path / 'reviews'}:train[:5]")
    assert [task.answer for task in tasks] == ["pos", "neg", "pos", "neg", None]
    assert (tasks[0].id, tasks[0].labels) == ("train-1", ("neg", "pos"))
    with pytest.raises(InputError, match="could not be loaded"):
        read_tasks(f"hf:{tmp_path / 'reviews'}:test")


@settings(derandomize=True, deadline=None, max_examples=50)
@given(st.lists(st.sampled_from("aAbBcdefg"), min_size=2), st.floats(0.01, 0.99), st.integers(0, 99))
def test_holdout_keeps_copies_together(questions, share, seed):
    tasks = make_tasks([*questions, "y", "z"])
    train, test = holdout(tasks, share, seed)
    assert train and test and not overlap(train, test)
    assert sorted(task.id for task in train + test) == sorted(task.id for task in tasks)
    assert holdout(tasks[::-1], share, seed) == (train[::-1], test[::-1])


def test_holdout_size_seed_and_overlap():
    tasks = make_tasks([f"q{n}" for n in range(100)])
    assert [len(part) for part in holdout(tasks, 0.3, 0)] == [70, 30]
    assert holdout(tasks, 0.3, 0) != holdout(tasks, 0.3, 1)
    assert holdout(tasks, 0, 0) == (tasks, [])
    assert overlap(tasks, [Task(" Q7? ")]) == [tasks[7]]
    assert fingerprint(Task("q", choices=("a", "b"))) == fingerprint(Task("q", choices=("b", "a")))


def test_command(tmp_path):
    (tmp_path / "t.csv").write_text("question,A,B,C,answer,subject\n[red]Sky?,red,None,blue,2,art\n")

    def run(*options):
        command = [sys.executable, "-c", "from agentgraph.cli.app import main; main()", "tasks", "t.csv"]
        return subprocess.run([*command, *options], cwd=tmp_path, capture_output=True, text=True)

    refused = run("--json")
    assert (refused.returncode, refused.stdout) == (2, "")
    assert "t.csv, line 2" in refused.stderr
    task = json.loads(run("--json", "--set", "tasks.index_base=0").stdout)
    assert task.items() >= {"id": "t-1", "choices": COLOURS, "answer": "C", "subject": "art"}.items()
    summary = run("--set", "tasks.index_base=1").stdout
    assert all(text in summary for text in ("[red]Sky?", "Answers: B (1)", "Subjects: art (1)"))
