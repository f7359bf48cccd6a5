import errno
import os
import shutil
from pathlib import Path

import pytest

from agentgraph.errors import RunError
from agentgraph.runs.archive import locked
from agentgraph.runs.folder import Run
from agentgraph.runs.setup import open_team

TOOLS = """\
from pathlib import Path

Path("ran").touch()

def guess(task, inbox):
    hint = Path(__file__).with_name("hint.txt")
    return f"The answer is ({hint.read_text() if hint.exists() else 'A'})."
"""


@pytest.fixture
def own_files(project):
    Path("auditor.yaml").write_text("prompt: Audit everything.")
    Path("tools.py").write_text(TOOLS)
    team = [
        {"name": "ada", "role": "auditor.yaml", "model": "sage"},
        {"name": "fn", "function": "tools.py:guess"},
    ]
    project.save(
        team=team, tasks={"train": "train.jsonl", "holdout": 0}, edges={"require": ["fn -> decision"]}
    )
    return project


@pytest.fixture
def stranger(monkeypatch, tmp_path):
    return lambda: monkeypatch.setenv("XDG_STATE_HOME", str(tmp_path / "someone else"))


def contents(folder):
    files = (file for file in Path(folder).rglob("*") if file.is_file())
    return {file.relative_to(folder): file.read_bytes() for file in files if "calls" not in file.name}


def test_a_moved_run_needs_nothing_from_its_project(own_files, tmp_path, monkeypatch):
    own_files.train()
    before = own_files("predict", "run", "test.jsonl").out
    shutil.move("run", tmp_path / "moved")
    shutil.move("test.jsonl", tmp_path)
    monkeypatch.chdir(tmp_path)
    shutil.rmtree("project")
    assert own_files("predict", "moved", "test.jsonl").out == before
    assert open_team("moved").team.agents["ada"].role.prompt == "Audit everything."
    assert str(tmp_path).encode() not in b"".join(contents("moved").values())


def test_a_function_finds_its_neighbours_until_its_file_changes(own_files):
    Path("hint.txt").write_text("D")
    own_files.train()
    asking = ("ask", "run", "Which? (A) a (B) b (C) c (D) d", "--set=topology=[fn -> decision]", "--json")
    assert own_files(*asking).json["answer"] == "D"
    Path("tools.py").write_text("raise SystemExit")
    assert own_files(*asking).json["answer"] == "A"


@pytest.mark.parametrize("team", ["run", "run/config.yaml"])
def test_someone_elses_python_waits_for_approval(own_files, stranger, team):
    own_files.train()
    stranger()
    Path("ran").unlink()
    refused = own_files("predict", team, "test.jsonl", status=2)
    assert "tools.py:guess" in refused.err and "--trust" in refused.err
    own_files("report", "run")
    assert not Path("ran").exists()
    own_files("predict", team, "test.jsonl", "--trust")
    own_files("predict", team, "test.jsonl")
    assert Path("ran").exists()


@pytest.mark.parametrize("change", ["edit", "neighbour"])
def test_approval_covers_only_the_code_that_was_approved(own_files, change):
    own_files.train()
    (copy,) = Path("run/files").glob("*/tools.py")
    (copy if change == "edit" else copy.with_name("helper.py")).write_text(TOOLS + "# changed")
    assert "--trust" in own_files("predict", "run", "test.jsonl", status=2).err


def test_a_link_in_a_run_folder_is_never_written_through(project):
    project.train("tasks.holdout=0")
    Path("precious").write_text("mine")
    for name, again in (
        ("report.html", ["report", "run"]),
        ("ledger.json", ["train", "team.yaml", "--out=run"]),
    ):
        Path("run", name).unlink()
        Path("run", name).symlink_to("../precious")
        project(*again)
    assert Path("precious").read_text() == "mine"


def test_a_key_goes_only_to_an_approved_endpoint(project, endpoint, stranger, monkeypatch):
    monkeypatch.setenv("MY_KEY", "secret")
    server = project.use(endpoint(project.serve), api_key_env="MY_KEY")
    project.train("tasks.holdout=0")
    project("predict", "run", "test.jsonl")
    stranger()
    server.requests.clear()
    assert f"$MY_KEY to {server.url}" in project("predict", "run", "test.jsonl", status=2).err
    own = endpoint(project.serve)
    project(
        "predict",
        "run",
        "test.jsonl",
        *(f"--set=models.{m}.base_url={own.url}" for m in project.config["models"]),
    )
    assert own.calls and not server.requests


def test_a_run_with_no_python_and_no_key_needs_no_approval(project, endpoint, stranger):
    project.use(endpoint(project.serve))
    project.train("tasks.holdout=0")
    stranger()
    assert len(project("predict", "run", "test.jsonl").out.splitlines()) == 40
    assert (
        "--trust" in project("predict", "run", "test.jsonl", "--set=models.sage.api_key_env=K", status=2).err
    )


@pytest.mark.parametrize("change", ["role", "function", "tasks", "team"])
def test_a_change_sets_the_old_result_aside_whole(own_files, change):
    own_files.train()
    Path("run/trial.json").write_text("{}")
    old = contents("run")
    match change:
        case "role":
            Path("auditor.yaml").write_text("prompt: Audit nothing.")
        case "function":
            Path("tools.py").write_text(TOOLS.replace("'A'", "'B'"))
        case "tasks":
            own_files.tasks("train.jsonl", range(50))
        case "team":
            own_files.save(rounds=2)
    assert "earlier/1" in own_files.train().out
    kept = contents("run/earlier/1")
    assert all(kept[name] == old[name] for name in old if name.name not in (".lock", "ledger.json"))
    assert not Path("run/trial.json").exists()
    assert Run("run").manifest.fingerprint != Run("run/earlier/1").manifest.fingerprint
    assert open_team("run/earlier/1").team.agents["ada"].role.prompt == "Audit everything."


def test_an_edited_function_is_called_afresh_unless_it_has_a_version(own_files):
    def answers(*settings):
        done = own_files(
            "predict", "team.yaml", "test.jsonl", "--store=s.db", "--set=topology=[fn -> decision]", *settings
        )
        return {line[-3] for line in done.out.splitlines()}

    assert answers() == answers("--set=team.fn.version=1") == {"A"}
    Path("tools.py").write_text(TOOLS.replace("'A'", "'B'"))
    assert (answers(), answers("--set=team.fn.version=1")) == ({"B"}, {"A"})


def test_a_failed_retraining_leaves_the_old_graph_in_service(project):
    project.train()
    old = contents("run")
    project.train("seed=1", "limit.calls=1", status=1)
    now = contents("run")
    assert {name for name in old.keys() | now.keys() if old.get(name) != now.get(name)} <= {
        Path("ledger.json")
    }


def test_a_full_disk_at_any_write_loses_no_result(project, monkeypatch):
    project.save(
        tasks={"train": "train.jsonl", "holdout": 0}, train=project.config["train"] | {"budget": {"calls": 9}}
    )
    project.train(out="old")
    old, sync = Run("old"), os.fsync
    for room in range(100):
        shutil.rmtree("run", ignore_errors=True)
        shutil.copytree("old", "run")
        writes = iter(range(room))

        def filling(file, writes=writes):
            if next(writes, None) is None:
                raise OSError(errno.ENOSPC, "No space left on device")

        monkeypatch.setattr(os, "fsync", filling)
        done = project.train("seed=1", status=None)
        monkeypatch.setattr(os, "fsync", sync)
        if done.status == 0:
            break
        assert done.status == 1 and "No space left" in done.err
        survivor = Run("run/earlier/1" if Path("run/earlier").exists() else "run")
        assert (survivor.manifest, survivor.results) == (old.manifest, old.results)
        assert Run("run").topology == Run("run").topology.of(Run("run").results.edges)
    assert 5 < room < 99


def test_a_second_process_is_turned_away(project):
    project.train("tasks.holdout=0")
    with locked(Path("run")):
        assert "Another process" in project.train(status=1).err
        project("predict", "run", "test.jsonl")


def test_a_reader_never_mixes_two_trainings(project):
    project.train("tasks.holdout=0")
    reader = Run("run")
    project.train("tasks.holdout=0", "seed=1")
    with pytest.raises(RunError, match="trained again"):
        assert reader.topology


@pytest.mark.parametrize("out", [".", "team.yaml"])
def test_an_out_that_holds_other_things_is_refused(project, out):
    before = contents(".")
    assert "not a run folder" in project.train(out=out, status=2).err
    assert contents(".") == before


@pytest.mark.parametrize(
    ("name", "text", "said"),
    [
        ("graph.json", '{"edges": [', "graph.json is missing or damaged"),
        ("learners.json", "7", "learners.json is missing or damaged"),
        ("run.json", '{"agentgraph_format": 99}', "format 99"),
    ],
)
def test_a_damaged_run_is_explained(project, name, text, said):
    project.train("tasks.holdout=0")
    Path("run", name).write_text(text)
    assert said in project("predict", "run", "test.jsonl", status=2).err
