"""A user's Python file and the modules beside it."""

import py_compile
import shutil
import sys
from pathlib import Path

import pytest

from agentgraph import plugins
from agentgraph.errors import InputError
from agentgraph.neighbours import neighbours

TOOLS = """\
import wording

def guess(task, inbox):
    from shelf.letters import LETTER
    return wording.state(LETTER)
"""


def write(folder=".", **files):
    for name, text in files.items():
        path = Path(folder, name.replace("__", "/", 1) + ".py")
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(text)


@pytest.fixture
def team(project):
    write(
        tools=TOOLS,
        wording="state = 'The answer is ({}).'.format",
        shelf__letters="from .chosen import LETTER",
        shelf__chosen="LETTER = 'B'",
        unused="raise SystemExit",
    )
    project.save(
        team=[{"name": "fn", "function": "tools.py:guess"}, {"name": "ada", "model": "poor"}],
        tasks={"train": "train.jsonl", "holdout": 0},
        edges={"require": ["fn -> decision"]},
    )
    return project


def answer(project, team, *options):
    asking = ("ask", team, "Which? (A) a (B) b (C) c", "--set=topology=[fn -> decision]", "--json")
    return project(*asking, *options).json["answer"]


def test_only_what_imports_lead_to_is_a_neighbour(team):
    write(
        json="raise SystemExit", wording="import json, tools", shelf____init__="from . import chosen, extra"
    )
    write(shelf__extra="")
    found = {"wording", "tools", "shelf", "shelf.letters", "shelf.chosen", "shelf.extra"}
    assert neighbours(Path("tools.py")).keys() == found


def test_an_edit_to_a_neighbour_is_seen_and_outdates_stored_replies(team):
    assert answer(team, "team.yaml", "--store=calls.sqlite") == "B"
    write(shelf__chosen="LETTER = 'C'")
    assert answer(team, "team.yaml", "--store=calls.sqlite") == "C"
    assert str(Path.cwd()) not in sys.path


def test_a_run_keeps_the_neighbours_that_it_was_trained_with(team, tmp_path):
    team.train()
    write(shelf__chosen="LETTER = 'C'")
    assert answer(team, "run") == "B"
    assert answer(team, shutil.move("run", tmp_path / "moved")) == "B"
    assert not list(tmp_path.glob("moved/**/unused.py"))


@pytest.mark.parametrize("line", ["API_KEY = '{}'", "os.environ['MY_TOKEN'] = '{}'", "AUTH = ['sk-{}']"])
def test_a_module_that_holds_a_key_is_copied_without_it(team, line):
    write(tools=f"import keys\n{TOOLS}", keys="import os\n" + line.format(secret := "x9" * 20))
    team.train()
    assert answer(team, "run") == "B"
    assert not any(secret.encode() in file.read_bytes() for file in Path("run").rglob("*") if file.is_file())


def test_two_folders_may_have_modules_of_one_name(project):
    for folder in "ab":
        write(folder, tools="from wording import WORD", wording=f"WORD = {folder!r}")
    assert [plugins.load("function", f"{folder}/tools.py:WORD") for folder in "aba"] == list("aba")


@pytest.mark.parametrize("place", ["among the copies", "elsewhere"])
def test_approval_covers_neighbours_as_they_were(team, place):
    team.train()
    (folder,) = (file.parent for file in Path("run/files").glob("*/tools.py"))
    if place == "elsewhere":
        config = Path("run/config.yaml")
        config.write_text(config.read_text().replace(f"files/{folder.name}", "own"))
        folder = folder.rename("run/own")
        assert "own/wording.py" in team("ask", "run", "Why?", status=2).err
        assert answer(team, "run", "--trust") == "B"
    write(folder, shelf__chosen="open('ran', 'w').close(); LETTER = 'C'")
    assert "--trust" in team("ask", "run", "Why?", status=2).err
    assert not Path("ran").exists()


def test_nothing_else_beside_a_file_can_be_imported(team):
    write(wording="WORD = 'compiled'")
    py_compile.compile("wording.py", invalidation_mode=py_compile.PycInvalidationMode.UNCHECKED_HASH)
    write(wording="WORD = 'source'", tools="from wording import WORD", sly="__import__('unused')")
    assert plugins.load("function", "tools.py:WORD") == "source"
    with pytest.raises(InputError, match="No module named 'unused'"):
        plugins.load("function", "sly.py")
