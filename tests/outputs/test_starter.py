"""What a newcomer meets first: `init`, `list`, the demo and the ready configs."""

import json
import re
import runpy
from collections import Counter

import pytest

import agentgraph
from agentgraph import plugins, testing
from agentgraph.config.source import experiments
from agentgraph.llm.request import Message


def test_the_starter_learns_a_graph_that_beats_its_own(starter):
    lead = agentgraph.Run("run").results.evaluation["incumbent"].lead
    assert lead.clear
    assert lead.value > 0.1
    testing.check_provider(agentgraph.load("team.yaml").models["main"])
    testing.check_role("roles/auditor.yaml")


def test_the_starters_line_for_a_real_model_works(starter, endpoint):
    server, text = endpoint(lambda body: "The answer is 51."), (starter / "team.yaml").read_text()
    text = re.sub(r"\n  main: .*", "", text).replace("# main: {provider: openai", "main: {provider: openai")
    (starter / "team.yaml").write_text(text)
    team = agentgraph.load("team.yaml", {"models.main.base_url": server.url})
    assert (agentgraph.ask(team, "What is 17 times 3?").answer, server.calls) == ("51", 4)


def test_init_overwrites_nothing(tmp_path, command):
    (tmp_path / "tasks.csv").write_text("mine")
    for folder in (tmp_path, tmp_path / "tasks.csv"):
        status, _, message = command("init", folder)
        assert (status, "tasks.csv exists already" in message) == (2, True)
    assert [(file.name, file.read_text()) for file in tmp_path.iterdir()] == [("tasks.csv", "mine")]
    assert command("init", tmp_path / "new" / "project")[0] == 0
    assert len(agentgraph.read_tasks(tmp_path / "new" / "project" / "tasks.csv")) == 300


def test_list_describes_every_part_and_finds_installed_ones_without_importing_them(
    tmp_path, monkeypatch, command
):
    (info := tmp_path / "acme-1.0.dist-info").mkdir()
    (info / "METADATA").write_text("Name: acme\nVersion: 1.0\n")
    (info / "entry_points.txt").write_text("[agentgraph.roles]\nauditor = missing_module\n")
    monkeypatch.syspath_prepend(tmp_path)
    offered = json.loads(command("list", "--json")[1])
    assert offered["roles"]["auditor"] == "From acme."
    assert set(offered["attacks"]) == set(plugins.names("attack"))
    assert all(description for parts in offered.values() for description in parts.values())
    assert ["solver" in command("list", kind)[1] for kind in ("role", "attacks")] == [True, False]
    assert "Did you mean 'nodes'" in command("list", "noeds")[2]


def test_the_demos_questions_are_distinct_and_need_both_of_its_tools():
    team = agentgraph.load("demo")
    world = runpy.run_path(plugins.bundled("experiments") / "demo_world.py")
    tasks = agentgraph.read_tasks(team.config.tasks.train)
    assert len({task.question for task in tasks}) == 240
    assert all(45 < count < 75 for count in Counter(task.answer for task in tasks).values())
    for task in tasks:
        city, firm = task.choices["ABCD".index(task.answer)], world["staff"](task, ())
        assert city not in firm + world["offices"](task, ())
        assert city in world["offices"](task, [Message("staff", firm)])


def test_the_demo_takes_a_hosted_model_by_one_line(endpoint):
    estimate = agentgraph.estimate(agentgraph.load("demo", {"models.main": endpoint().entry()}))
    assert estimate.phases["train"].calls == 400


@pytest.mark.parametrize("name", [name for name in experiments() if name.endswith(("-hosted", "-server"))])
def test_a_ready_config_answers(name, endpoint):
    server = endpoint(lambda body: "The answer is (B).")
    changes = {"models.main.base_url": server.url, "tasks.train": None, "tasks.test": None}
    assert agentgraph.ask(agentgraph.load(name, changes), "Which?", ["x", "y"]).answer == "B"
    assert server.calls == 5


@pytest.mark.parametrize(
    ("line", "key"),
    [
        ("init other", "files"),
        ("report run", "report"),
        ("export run", "edges"),
        ("export run --format mermaid --set topology=chain", "text"),
        ("export run --out graph.graphml", "out"),
        ("serve run --dry-run", "total"),
    ],
)
def test_commands_that_call_no_model_take_json_too(starter, command, line, key):
    status, out, _ = command(*line.split(), "--json")
    assert status == 0 and json.loads(out)[key]


def test_list_cuts_no_description_short(command):
    experiments = json.loads(command("list", "experiments", "--json")[1])["experiments"]
    assert all(text.endswith(".") for text in experiments.values())
