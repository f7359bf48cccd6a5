"""Trainers and selectors of the user's own, and the loop that the manual shows."""

import random
import re
import shutil
from dataclasses import dataclass
from pathlib import Path

import pytest

import agentgraph
from agentgraph import InputError, Program, Reward, Run, Topology
from agentgraph.testing import check_selector, check_trainer

MANUAL = (Path(__file__).parents[2] / "docs" / "extending.md").read_text("utf-8")
LOOP = re.search(r"# mine\.py\n.*?(?=```)", MANUAL, re.DOTALL)[0]
BACKWARDS = """
class Selector:
    async def __call__(self, problem):
        return [int(task.id[1:]) for task in problem.tasks]
"""


@dataclass
class Alone:
    name: str

    def __call__(self, problem):
        return problem.space.voting([self.name])


def test_the_manuals_loop_finds_the_able_member_and_resumes_for_nothing(project, endpoint):
    server = project.use(endpoint(project.serve))
    Path("mine.py").write_text(LOOP)
    settings = "train.method=mine.py:train", "train.budget.calls=400", "tasks.holdout=0"
    project.train(*settings)
    run, paid = Run("run"), server.calls
    assert (run.results.trainer, run.results.selector) == ("mine.py:train", "random")
    assert "cy" in run.topology.nodes
    assert "ada" not in run.topology.senders("decision") or "cy" in run.topology.senders("ada")
    project.train(*settings)
    assert server.calls == paid <= 400
    shutil.move("run", "moved")
    Path("mine.py").unlink()
    moved = agentgraph.load("moved")
    assert moved.space.trim(moved.graph.mode()) == moved.topology
    assert len(set(moved.graph.logits.tolist())) > 2


@pytest.mark.parametrize("method", ["planner", "reinforce"])
def test_a_selector_orders_any_trainers_tasks(project, method):
    Path("mine.py").write_text(BACKWARDS)
    project.train(f"train.method={method}", "train.select=mine.py:Selector", "tasks.holdout=0")
    results = Run("run").results
    assert results.selector == "mine.py:Selector"
    assert [task.id for task in results.findings.chosen_tasks[:3]] == ["q79", "q78", "q77"]


def test_an_installed_trainer_is_listed_recorded_and_not_needed_later(project, monkeypatch):
    (info := Path("site/acme-1.2.dist-info")).mkdir(parents=True)
    (info / "METADATA").write_text("Name: acme\nVersion: 1.2\n")
    (info / "entry_points.txt").write_text("[agentgraph.trainers]\nchained = acme_trainers:chained\n")
    Path("site/acme_trainers.py").write_text("def chained(problem): return problem.space.shape('chain')")
    with monkeypatch.context() as patch:
        patch.syspath_prepend("site")
        assert "chained" in project("list", "trainers").out
        project.train("train.method=chained")
    team = agentgraph.load("run")
    assert (team.run.results.trainer, team.topology) == ("chained (acme 1.2)", team.space.shape("chain"))


@pytest.mark.parametrize(("own", "proposed"), [("ada", "cy"), ("cy", "ada")])
def test_an_objects_proposal_must_beat_the_users_graph(project, own, proposed):
    changes = {"topology": [f"{own} -> decision"], "train.method": Alone(proposed)}
    agentgraph.train("team.yaml", "run", overrides=changes | {"train.select": lambda problem: []})
    team = agentgraph.load("run")
    assert team.topology == Topology.of(["cy -> decision"])
    assert team.run.results.trainer.startswith("python:Alone@")
    with pytest.raises(InputError, match="was a Python object"):
        agentgraph.train("run/config.yaml", "again")


def test_a_trainer_can_choose_from_a_menu(project):
    async def best(problem):
        (menu,), reward = problem.evaluator.team.menus, Reward(problem)
        programs = [Program(problem.space.shape("none")).choosing(menu, option) for option in menu.options]
        return programs[sum([await reward(programs, task) for task in problem.tasks[:15]]).argmax()]

    project.save(team=[{"name": "ada", "model": ["poor", "sage", "fair"]}])
    team = agentgraph.train("team.yaml", "run", overrides={"train.method": best})
    assert team.team.agents["ada"].model == "sage"


@pytest.mark.parametrize(
    ("setting", "source", "status", "message"),
    [
        ("method=planer", "", 2, "Did you mean 'planner'"),
        ("select=varience", "", 2, "Did you mean 'variance'"),
        ("method=mine.py", "", 2, "Name the trainer in its Python file"),
        ("method=mine.py:Own", "class Own: ...", 2, "__call__(self, problem)"),
        ("method=mine.py:own", "def own(): ...", 2, "must take (problem)"),
        ("method=mine.py:own", "def own(problem): ...", 2, "This one returned NoneType"),
        ("method=mine.py:own", "def own(problem): return problem.space.voting([])", 2, "into the decision"),
        ("method=mine.py:own", "def own(problem):\n 1 / 0", 1, "mine.py, line 2: ZeroDivisionError"),
        ("select=mine.py:own", "def own(problem): return [1]", 2, "each of the 80 tasks"),
    ],
)
def test_mistakes_are_named(project, setting, source, status, message):
    Path("mine.py").write_text(source)
    assert message in " ".join(project.train(f"train.{setting}", status=status).err.split())


def test_the_built_in_ones_keep_the_contracts():
    check_trainer("planner")
    check_trainer("reinforce")
    check_selector("eki")


async def _unchecked(problem):
    await Reward(problem)([problem.space.shape("none")], problem.tasks[0]) + 1


@pytest.mark.parametrize(
    ("check", "part", "rule"),
    [
        (check_trainer, _unchecked, "TypeError"),
        (check_trainer, lambda _: Topology.of(["cy -> ada", "ada -> decision"]), "forbidden"),
        (check_selector, lambda problem: [random.random() for _ in problem.tasks], "problem.seed"),
        (check_selector, lambda problem: [float("nan")] * len(problem.tasks), "finite"),
    ],
)
def test_a_broken_contract_is_caught(check, part, rule):
    with pytest.raises(AssertionError, match=rule):
        check(part)
