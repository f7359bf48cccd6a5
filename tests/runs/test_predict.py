import asyncio
import json
import random
from pathlib import Path

import pytest

from agentgraph.runs.predict import answer
from agentgraph.runs.setup import open_team
from agentgraph.tasks.read import make_tasks


def test_answers_keep_their_order_whatever_order_replies_come_in(project, endpoint):
    async def slowly(body):
        await asyncio.sleep(random.Random(str(body)).random() / 50)
        return project.serve(body)

    server = project.use(endpoint(slowly))
    project.save(topology=["cy -> decision"], threat={"seats": ["cy"]})
    project.tasks("new.jsonl", range(200), labelled=False)
    summary = project("predict", "team.yaml", "new.jsonl", "--out", "answers.jsonl", "--json").json
    assert project.lines("answers.jsonl") == [
        {"id": f"q{n}", "answer": project.belief("sage", n)} for n in range(200)
    ]
    assert summary["answered"] == summary["spent"]["paid"] == server.calls == 200
    project("predict", "team.yaml", "new.jsonl", "--out", "answers.jsonl")
    assert server.calls == 400  # finished work leaves no replies to pass off as new


def test_failed_tasks_are_reported_apart_from_abstentions(project, endpoint):
    def reply(body):
        if "riddle 81?" in (prompt := body["messages"][-1]["content"]):
            return server.error(400, "context_length_exceeded", "Too long")
        return "I cannot tell." if "riddle 82?" in prompt else project.serve(body)

    server = project.use(endpoint(reply))
    summary = project("predict", "team.yaml", "test.jsonl", "--out", "answers.jsonl", "--json").json
    assert (summary["answered"], summary["abstained"], summary["failed"]) == (38, 1, 1)
    assert project.lines("answers.jsonl")[1:3] == [
        {"id": "q81", "answer": None, "failure": "overflow"},
        {"id": "q82", "answer": None},
    ]


def test_a_stopped_command_leaves_the_old_answers_and_resumes(project, endpoint):
    def reply(body):
        return server.error(401, "invalid_api_key", "No") if server.calls >= 50 else project.serve(body)

    server = project.use(endpoint(reply), max_concurrency=1)
    Path("answers.jsonl").write_text(old := '{"id": "q0", "answer": "A"}\n')
    project("predict", "team.yaml", "test.jsonl", "--out", "answers.jsonl", status=1)
    assert Path("answers.jsonl").read_text() == old and not list(Path().glob(".*"))
    server.reply = project.serve
    project("predict", "team.yaml", "test.jsonl", "--out", "answers.jsonl")
    assert (len(project.lines("answers.jsonl")), server.calls) == (40, 120)


def test_answers_that_would_pass_the_limit_are_refused_before_any_call(project, endpoint):
    server = project.use(endpoint(project.serve))
    asking = ("predict", "team.yaml", "test.jsonl", "--store=calls.sqlite")
    assert "nothing was spent" in project(*asking, "--set=limit.calls=119", status=1).err
    assert not server.requests
    assert project(*asking).out == project(*asking, "--set=limit.calls=0").out


@pytest.mark.parametrize("out", ["test.jsonl", "train.jsonl", "team.yaml", "replies.csv", "."])
def test_answers_never_land_on_an_input(project, out):
    before = {file: file.read_bytes() for file in Path().iterdir()}
    project("predict", "team.yaml", "test.jsonl", "--out", out, status=2)
    assert {file: file.read_bytes() for file in Path().iterdir()} == before


def test_an_existing_output_keeps_its_link_and_its_permissions(project):
    Path("private.jsonl").touch(0o600)
    Path("latest.jsonl").symlink_to("private.jsonl")
    project("predict", "team.yaml", "test.jsonl", "--out", "latest.jsonl")
    assert len(project.lines("private.jsonl")) == 40 and Path("private.jsonl").stat().st_mode & 0o777 == 0o600


def test_a_bad_last_row_is_found_before_any_call(project, endpoint):
    server = project.use(endpoint(project.serve))
    Path("test.jsonl").write_text(Path("test.jsonl").read_text() + "{broken\n")
    assert "line 41" in project("predict", "team.yaml", "test.jsonl", status=2).err
    assert not server.requests


def test_unlabelled_tasks_take_the_kind_that_the_team_was_trained_on(project, endpoint):
    project.use(endpoint(lambda body: "Answer: SPAM"))
    Path("mail.csv").write_text(
        "text,label\n" + "".join(f"Mail {n},{['spam', 'ham'][n % 2]}\n" for n in range(9))
    )
    Path("new.csv").write_text("text\nBuy now\n")
    project.train("tasks={train: mail.csv, holdout: 0}")
    Path("mail.csv").unlink()
    assert json.loads(project("predict", "run", "new.csv").out) == {"id": "new-1", "answer": "spam"}


def test_an_online_learner_hears_a_label_only_after_answering(project):
    project.save(topology="none", decision="moef")

    def answers(records):
        Path("stream.jsonl").write_text("".join(json.dumps(record) + "\n" for record in records))
        return [
            json.loads(line)["answer"]
            for line in project("predict", "team.yaml", "stream.jsonl").out.splitlines()
        ]

    stream = [project.record(n, labelled=n % 3 != 1) for n in range(60)]
    learned = answers(stream)
    assert learned[30:] == [project.belief("sage", n) for n in range(30, 60)]
    assert learned != answers([project.record(n, labelled=False) for n in range(60)])
    for step in (0, 2, 3):
        spoiled = [record | {"answer": project.gold(n + 1)} for n, record in enumerate(stream[step:], step)]
        assert answers(stream[:step] + spoiled)[: step + 1] == learned[: step + 1]


async def test_tasks_are_read_only_a_little_ahead_of_their_answers():
    setup = open_team({"team": [{"name": "f", "function": lambda task, inbox: "Answer: yes"}]})
    read = 0

    def endless():
        nonlocal read
        while read := read + 1:
            yield from make_tasks([f"Question {read}"])

    async with setup.calling(capped=False) as caller:
        transcripts = answer(setup, endless(), caller)
        for _ in range(600):
            assert (await anext(transcripts)).answer == "yes"
        await transcripts.aclose()
    assert read < 1200


def test_ask_takes_options_typed_or_passed_and_shows_who_said_what(project, endpoint):
    server = project.use(endpoint(project.serve))
    project.save(topology=["cy -> ada"], edges={"forbid": ["bo -> decision"]})
    typed = project("ask", "team.yaml", "What is riddle 3? (A) oak (B) ash", "--json").json
    passed = project("ask", "team.yaml", "What is riddle 3?", "--choice=oak", "--choice=ash", "--json").json
    assert typed == passed and server.requests[:2] == server.requests[2:]
    assert (typed["answer"], typed["choice"]) == ("B", "ash")
    assert [(turn["node"], turn["heard"]) for turn in typed["turns"]] == [
        ("cy", []),
        ("ada", ["cy"]),
        ("decision", ["ada"]),
    ]


def test_a_models_text_is_shown_and_never_obeyed(project, endpoint):
    project.use(
        endpoint(lambda body: "[/red][link=x]:smile:\x1b[2J\x1b]0;title\x07\rAnswer: B\nThe answer is (A).")
    )
    shown = project("ask", "team.yaml", "Which? (A) [bold]oak (B) ash").out
    assert "[/red][link=x]:smile:" in shown and not set("\x1b\x07\r") & set(shown)
    assert [line for line in shown.splitlines() if line.startswith("Answer")] == ["Answer: A ([bold]oak)"]


@pytest.mark.parametrize("command", ["ask team.yaml Why? --json", "predict team.yaml one.jsonl"])
def test_what_a_function_prints_stays_out_of_the_results(project, command):
    Path("loud.py").write_text(
        "print('loaded')\ndef f(task, inbox):\n    print('called')\n    return 'Answer: A'"
    )
    project.tasks("one.jsonl", [0])
    project.save(team=[{"name": "f", "function": "loud.py:f"}])
    done = project(*command.split(), *["--choice=x", "--choice=y"] * command.startswith("ask"))
    assert done.json["answer"] == "A" and "loaded" in done.err and "called" in done.err


@pytest.mark.parametrize(
    ("setting", "said"),
    [("team=[{name: f, function: 'own.py:f'}]", "(task, inbox)"), ("scorer=own.py:f", "(task, answer)")],
)
def test_a_function_with_the_wrong_signature_is_refused_before_any_call(project, setting, said):
    Path("own.py").write_text("def f(task): ...")
    assert (
        f"must take {said}" in project("predict", "team.yaml", "test.jsonl", "--set", setting, status=2).err
    )


@pytest.mark.parametrize(("written", "status"), [(None, 0), ({"calls": 5}, 1)])
def test_a_run_keeps_its_configs_limit_and_not_one_that_was_set_for_training(project, written, status):
    project.save(limit=written)
    project.train("tasks.holdout=0", "limit.calls=70")
    project("predict", "run", "train.jsonl", "--set=topology=none", status=status)
    assert project("predict", "run", "train.jsonl", "--dry-run", "--json").json["limit"] == (
        written and written | {"tokens": None, "usd": None}
    )
