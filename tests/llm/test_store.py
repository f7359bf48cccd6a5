import signal
import sqlite3
import subprocess
import sys
from contextlib import closing
from pathlib import Path

import pytest
from scripted import Echo, ask, drive

from agentgraph.errors import InputError, RunError
from agentgraph.llm.database import Database
from agentgraph.llm.providers import make_model
from agentgraph.llm.settings import ModelSettings
from agentgraph.llm.store import Store

CLIENT = """
import sys
from scripted import ask, drive
from agentgraph.llm.database import Database
from agentgraph.llm.providers import make_model
from agentgraph.llm.settings import ModelSettings
from agentgraph.llm.store import Store

settings = ModelSettings(provider="openai", name="test", base_url=sys.argv[1], max_concurrency=4)
with Store(sys.argv[2]) as store:
    print(drive(make_model(settings), [ask(str(n)) for n in range(200)], store)[0])
"""


def client(server, path):
    command = [sys.executable, "-c", CLIENT, server.url, path]
    return subprocess.Popen(
        command, cwd=Path(__file__).parent, stdout=subprocess.PIPE, stderr=subprocess.PIPE
    )


@pytest.mark.parametrize(("stop", "most_lost"), [(signal.SIGKILL, 4), (signal.SIGINT, 0)])
def test_a_stopped_process_loses_at_most_its_calls_in_flight(endpoint, tmp_path, stop, most_lost):

    def reply(body):
        if server.calls == 50:
            first.send_signal(stop)
        return body["messages"][0]["content"]

    server = endpoint(reply, latency=0.002)
    first = client(server, path := tmp_path / "calls.sqlite")
    first.communicate()
    assert first.returncode == -stop
    assert client(server, path).communicate()[0].decode().strip() == str([str(n) for n in range(200)])
    with Store(path) as store:
        tally = store.ledger()["test"]
    assert tally.paid == 200 <= len(server.requests) <= tally.attempts <= 200 + most_lost


def test_processes_that_share_a_store_agree_and_the_ledger_adds_up(endpoint, tmp_path):
    server = endpoint(lambda body: str(len(server.requests)), latency=0.002)
    clients = [client(server, tmp_path / "calls.sqlite") for _ in range(3)]
    outputs = {process.communicate() for process in clients}
    assert [process.returncode for process in clients] == [0, 0, 0]
    assert len(outputs) == 1
    with Store(tmp_path / "calls.sqlite") as store:
        assert (len(store), store.ledger()["test"].paid) == (200, server.calls)


def test_a_full_disk_stops_the_spending_and_loses_nothing_saved(tmp_path):
    model, texts = Echo(max_concurrency=2), [f"{n:02000}" for n in range(60)]
    with Store(tmp_path / "calls.sqlite") as store:
        store.one("PRAGMA max_page_count = 20")
        with pytest.raises(RunError, match=r"calls\.sqlite cannot be written: database or disk is full"):
            drive(model, map(ask, texts), store)
    with Store(tmp_path / "calls.sqlite") as store:
        assert 0 < len(store) >= len(model.seen) - 2
        assert store.one("PRAGMA integrity_check") == ("ok",)
        assert drive(model, map(ask, texts), store)[0] == [f"{text}!" for text in texts]
        assert store.ledger()["test"].attempts == model.attempts


def test_another_file_is_refused_and_left_alone(tmp_path):
    (tmp_path / "tasks.csv").write_text("question,answer\n" * 50)
    with closing(sqlite3.connect(tmp_path / "own.db")) as own:
        own.execute("CREATE TABLE precious (x)")
    with Store(tmp_path / "newer.db") as newer:
        newer.one("PRAGMA user_version = 99")
    for path in list(tmp_path.iterdir()):
        before = path.read_bytes()
        with pytest.raises(InputError, match=path.name):
            Store(path)
        assert path.read_bytes() == before


def test_the_file_holds_no_prompt_url_or_key(endpoint, tmp_path, monkeypatch):
    monkeypatch.setenv("OWN_KEY", "private-key")
    server = endpoint(lambda body: "You sent private-key")
    with Store(tmp_path / "calls.sqlite") as store:
        drive(
            make_model(ModelSettings(**server.entry(api_key_env="OWN_KEY"))), [ask("private prompt")], store
        )
    (saved,) = [path.read_bytes() for path in tmp_path.iterdir()]
    assert b"You sent" in saved
    assert b"private" not in saved
    assert b"127.0.0.1" not in saved


FORMAT_1 = """
CREATE TABLE replies (key BLOB PRIMARY KEY, text TEXT, input_tokens, output_tokens, cut_off, failure);
CREATE TABLE ledger (phase TEXT PRIMARY KEY, attempts, paid, reused, cut_off, unanswered, unknown_usage,
    input_tokens, output_tokens, usd);
INSERT INTO replies VALUES (x'KEY', 'as recorded', 7, 3, 0, NULL);
INSERT INTO ledger VALUES ('test', 2, 1, 0, 0, 0, 0, 7, 3, 0.5);
PRAGMA application_id = 1095193160;
PRAGMA user_version = 1;
"""


def format_1(path, key="9f6d03996f07f14e685d0c75b9784b22"):
    """As the first release wrote it. The default key is the one that it gave Echo's call for "a"."""
    with closing(sqlite3.connect(path)) as db:
        db.executescript(FORMAT_1.replace("KEY'", f"{key}'"))
    return path


def test_a_format_1_store_keeps_its_replies_and_its_ledger(tmp_path):
    path = format_1(tmp_path / "calls.sqlite")
    for _ in range(2):
        with Store(path) as store:
            assert drive(Echo(), [ask("a"), ask("b")], store)[0] == ["as recorded", "b!"]
            tally = store.ledger()["test"]
            assert (tally.attempts, tally.paid, tally.tokens) == (3, 2, 14)
            assert store.one("PRAGMA user_version") == (3,)


def test_a_read_only_format_1_store_is_read_as_it_is(tmp_path, monkeypatch):
    before = (path := format_1(tmp_path / "calls.sqlite")).read_bytes()
    connect = sqlite3.connect  # permissions would not bind a test that runs as root
    monkeypatch.setattr(sqlite3, "connect", lambda at, **how: connect(f"file:{at}?mode=ro", uri=True, **how))
    with Store(path) as store:
        assert drive(Echo(), [ask("a")], store)[0] == ["as recorded"]
        assert store.ledger()["test"].usd == 0.5
    assert path.read_bytes() == before


def test_files_of_another_kind_keep_their_own_numbers(tmp_path):
    for _ in range(2):
        with Database(tmp_path / "other", "other file", [["CREATE TABLE t (x)"]], first=101) as other:
            assert other.one("PRAGMA user_version") == (101,)
    with pytest.raises(InputError):
        Store(tmp_path / "other")
