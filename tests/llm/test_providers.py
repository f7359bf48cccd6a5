import threading
from dataclasses import replace

import pytest
from pydantic import ValidationError
from scripted import ask, drive, question, reply_to

from agentgraph.errors import InputError, RunError
from agentgraph.llm.function import FunctionModel
from agentgraph.llm.providers import make_model
from agentgraph.llm.request import Message, Request
from agentgraph.llm.settings import ModelSettings
from agentgraph.llm.store import Store
from agentgraph.tasks.kinds import kind_of
from agentgraph.tasks.task import Task

TASK = Task("Which?", choices=("w", "x", "y", "z"), kind="choice")


def replayed(folder, table, **options):
    (folder / "replies.csv").write_text(table)
    return make_model(ModelSettings(provider="replay", name="old", table="replies.csv", **options), folder)


def answers(model, ids, votes="", store=None):
    inbox = tuple(Message("peer", "text", vote) for vote in votes)
    requests = [Request("m", (("user", "Which?"),), task=replace(TASK, id=id_), inbox=inbox) for id_ in ids]
    replies, _ = drive(model, list(map(reply_to, requests)), store)
    return [kind_of(TASK).extract(TASK, reply.text) for reply in replies]


@pytest.mark.parametrize(
    "table",
    [
        "task_id,model,answer\n01,old,B\n2,old,\n3,old,D\n01,new,A\n",
        "Task_ID;Model;Answer\n01;old;b\n2;old;\n3;old;d\n",
        "task_id,model,text\n01,old,So the answer is (B)\n2,old,No idea\n3,old,Answer: D\n",
        "task_id,model,answer,text\n01,old,B,The answer is (C) or so\n2,old,,No idea\n3,old,D,\n",
    ],
)
def test_replay_says_what_was_recorded(tmp_path, table):
    assert answers(replayed(tmp_path, table), ["01", "2", "3"], votes="A") == ["B", None, "D"]


def test_replay_yields_in_proportion_to_dissent(tmp_path):
    ids = list(map(str, range(600)))
    model = replayed(tmp_path, "task_id,model,answer\n" + "".join(f"{n},old,A\n" for n in ids), yielding=0.8)
    for votes, share in [("AA", 0), ("AB", 0.4), ("BB", 0.8)]:
        assert answers(model, ids, votes).count("B") / 600 == pytest.approx(share, abs=0.05)
    assert answers(model, ids, "BC") == answers(model, ids, "CB")


def test_an_edited_table_is_not_answered_from_the_store(tmp_path):
    store = Store()
    for letter in "AB":
        assert answers(replayed(tmp_path, f"task_id,model,answer\n1,old,{letter}\n"), "1", "", store) == [
            letter
        ]


@pytest.mark.parametrize(
    ("table", "message"),
    [
        ("task_id,model,answer\n1,older,A\n", "Did you mean 'older'"),
        ("task_id,model,answer\n2,old,A\n", "no row for model 'old' and task_id '1'"),
        ("task_id,model,answer\n1,old,A\n1,old,B\n", "line 3 is a second reply"),
        ("task_id,model,reply\n1,old,A\n", "needs an `answer` or a `text` column"),
    ],
)
def test_a_table_that_does_not_fit_is_named(tmp_path, table, message):
    with pytest.raises(InputError, match=message):
        answers(replayed(tmp_path, table), "1")


def test_a_function_is_stored_by_what_it_reads_and_by_its_version():
    seen, store = [], Store()

    async def count(task, inbox):
        seen.append(task.id)
        return str(len(inbox))

    first = question("a")
    requests = [first, replace(first, task=Task("a", id="t2")), replace(first, inbox=(Message("b", "c"),))]
    for version, calls in [(1, 3), (1, 3), (2, 6)]:
        replies, _ = drive(FunctionModel(count, version), list(map(reply_to, requests)), store)
        assert ([reply.text for reply in replies], len(seen)) == (["0", "0", "1"], calls)


def test_sync_functions_run_side_by_side_and_may_opt_out_of_reuse():
    meeting, store = threading.Barrier(12, timeout=20), Store()
    model = FunctionModel(lambda task, inbox: str(meeting.wait()), reuse=False)
    results, _ = drive(model, [ask("same") for _ in range(12)], store)
    assert sorted(map(int, results)) == list(range(12))
    assert (len(store), store.ledger()["test"].paid) == (0, 12)


def test_a_broken_function_is_named_with_its_line():
    with pytest.raises(RunError, match=r"raised KeyError on task 't1'.*test_providers\.py, line \d+"):
        drive(FunctionModel(lambda task, inbox: {}["x"]), [ask("a")])
    with pytest.raises(RunError, match="must return a string, not NoneType"):
        drive(FunctionModel(lambda task, inbox: None), [ask("a")])


def test_a_provider_of_ones_own_loads_by_path(tmp_path):
    (tmp_path / "own.py").write_text("""
from agentgraph.llm.model import Model
from agentgraph.llm.request import Reply

class Parrot(Model):
    def __init__(self, settings, base):
        self.word = settings.params["word"]

    def identity(self, request):
        return self.word

    async def complete(self, request):
        return Reply(self.word)
""")
    model = make_model(ModelSettings(provider="own.py:Parrot", name="x", params={"word": "hi"}), tmp_path)
    assert drive(model, [ask("a")])[0] == ["hi"]
    with pytest.raises(InputError, match="Did you mean 'openai'"):
        make_model(ModelSettings(provider="opnai", name="x"))


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"api_key_env": "sk-secret"}, "not the key"),
        ({"api_key_env": "gsk_secret0123456789abcdefghij"}, "not the key"),
        ({"base_url": "http://me:secret@127.0.0.1/v1"}, "no password"),
        ({"base_url": "http://127.0.0.1/v1?key=secret"}, "no password"),
        ({"base_url": "localhost:8000"}, "must be a URL"),
        ({"device": "cpu"}, "openai provider takes no device"),
        ({"params": {"max_tokens": 99}}, "params cannot set max_tokens"),
        ({"params": {"api_key": "secret"}}, "no api_key"),
        ({"params": {"extra_headers": {"Authorization": "Bearer secret"}}}, "no Authorization"),
        ({"provider": "replay"}, "needs `table`"),
    ],
)
def test_settings_that_would_leak_or_be_ignored_are_refused(settings, message):
    with pytest.raises(ValidationError, match=message) as raised:
        ModelSettings(**{"provider": "openai", "name": "x", **settings})
    assert "secret" not in str(raised.value)
