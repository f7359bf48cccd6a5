import json
import re
from pathlib import Path

import networkx as nx
import pytest

from agentgraph.graph.topology import Topology
from agentgraph.runs.folder import Run
from agentgraph.runs.setup import open_team


def test_training_beats_the_complete_graph_and_leaves_a_whole_run(project):
    done = project.train("train.method=planner", "train.budget.calls=200")
    run = Run("run")
    evaluation = run.results.evaluation
    assert evaluation.team.accuracy > 0.85 > 0.3 > evaluation["complete"].accuracy
    assert "Estimate: up to" in done.err and "Estimate" not in done.out
    assert "Heard before" in done.out and "run/report.html" in done.out
    assert run.ledger["train"].paid == sum(spend.calls for spend in run.results.spent.values()) <= 200
    graph = nx.node_link_graph(json.loads(Path("run/graph.json").read_text()))
    assert Topology.from_networkx(graph) == run.topology == open_team("run").graph.mode()
    assert {"tasks.train", "tasks.test", "models.sage.table"} <= run.manifest.inputs.keys()


def test_a_dry_run_calls_nothing_writes_nothing_and_bounds_the_real_run(project, endpoint):
    server = project.use(endpoint(project.serve), price={"input": 1, "output": 2}, max_tokens=10)
    estimate = project("train", "team.yaml", "--out", "run", "--dry-run", "--json").json
    assert not server.requests and not Path("run").exists()
    assert estimate["phases"]["train"]["calls"] == 60
    result = project("train", "team.yaml", "--out", "run", "--json").json
    assert server.calls <= estimate["total"]["calls"]
    usd = sum(phase["usd"] for phase in result["ledger"].values())
    assert estimate["total"]["usd"] / 4 < usd < estimate["total"]["usd"] * 1.2


def test_no_holdout_means_no_call_beyond_the_budget(project, endpoint):
    server = project.use(endpoint(project.serve))
    project.train("tasks={train: train.jsonl, holdout: 0}")
    results = Run("run").results
    assert 0 < server.calls <= 60
    assert (results.evaluation, results.train_tasks, results.test_tasks) == (None, 80, 0)


def test_repeating_is_free_and_a_larger_budget_pays_only_for_new_calls(project, endpoint):
    server = project.use(endpoint(project.serve))
    project.train("tasks.holdout=0")
    first = Path("run/graph.json").read_bytes()
    server.calls = 0
    project.train("tasks.holdout=0")
    assert not server.calls and not Path("run/earlier").exists()
    assert Path("run/graph.json").read_bytes() == first
    project.train("tasks.holdout=0", "train.budget.calls=120")
    assert 0 < server.calls < Run("run").results.spent["train"].calls


def test_faults_change_nothing(project, endpoint):
    project.use(endpoint(project.serve))
    project.train(out="clean")
    project.use(endpoint(project.serve, faults=0.3))
    project.train(out="faulty")
    assert project.results("faulty") == project.results("clean")


def test_training_and_evaluation_share_a_limit_that_is_too_small_for_them(project, endpoint):
    server = project.use(endpoint(project.serve))
    said = project.train("limit.calls=75").out
    assert "train.budget is cut to 50 calls" in said and "of the 40 tasks were sampled" in said
    assert server.calls <= 75
    project.train()
    results, paid = Run("run").results, server.calls
    assert results.spent["train"].calls > 50
    project.train("limit.calls=0")
    assert (Run("run").results, server.calls) == (results, paid)


@pytest.mark.parametrize(("settings", "most"), [((), 40), (["evaluate.budget.calls=15"], 15)])
def test_evaluation_has_a_budget_of_its_own(project, settings, most):
    project.train("train.budget.calls=20", *settings)
    run = Run("run")
    assert most / 2 < run.ledger["evaluate"].paid <= most
    assert run.results.evaluation.tasks < 40


def test_an_outage_in_evaluation_keeps_the_graph(project, endpoint):
    def reply(body):
        held_out = any(f"riddle {n}?" in body["messages"][-1]["content"] for n in range(80, 120))
        return server.error(401, "invalid_api_key", "No") if held_out else project.serve(body)

    server = project.use(endpoint(reply))
    assert "The graph is saved" in project.train(status=1).err
    assert Run("run").results.evaluation is None


def test_training_on_nothing_but_failures_leaves_no_graph(project, endpoint):
    server = project.use(endpoint(lambda body: server.error(400, "context_length_exceeded", "Too long")))
    assert "Every call failed" in project.train(status=1).err
    assert not Path("run/graph.json").exists()


def test_setting_the_configs_own_topology_on_a_run_scores_that_graph(project):
    project.save(topology=["ada -> decision"])
    project.train()
    assert Run("run").results.edges != ["ada -> decision"]
    result = project("eval", "run", "test.jsonl", "--set=topology=[ada -> decision]", "--json").json
    assert result["rows"][0]["edges"] == ["ada -> decision"]


def test_a_bad_key_stops_at_once_and_is_written_nowhere(project, endpoint, monkeypatch):
    monkeypatch.setenv("MY_KEY", secret := "sk-" + "x9" * 20)
    server = endpoint(lambda body: server.error(401, "invalid_api_key", f"Incorrect API key: {secret}"))
    project.use(server, api_key_env="MY_KEY")
    done = project.train("train.select=eki", status=1)
    assert len(server.requests) <= 3 and "MY_KEY" in done.err
    assert "no graph yet" in project("predict", "run", "test.jsonl", status=2).err
    project.use(endpoint(project.serve), api_key_env="MY_KEY")
    written = done.err + project.train().out
    assert secret not in written
    assert not any(secret.encode() in file.read_bytes() for file in Path("run").rglob("*") if file.is_file())


def test_a_test_task_is_never_trained_on(project, endpoint):
    project.tasks("train.jsonl", range(70, 120))
    server = project.use(endpoint(project.serve))
    assert "leaves out 40" in project.train("tasks.holdout=0").out
    asked = {int(body["messages"][-1]["content"].split()[3].rstrip("?")) for body in server.requests}
    assert asked <= set(range(70, 80))


def test_evaluating_on_training_tasks_says_so(project):
    project.train("tasks.holdout=0")
    assert "80 of these tasks" in project("eval", "run", "train.jsonl", "--json").json["notes"][0]
    done = project("eval", "run", "test.jsonl")
    assert "of these tasks were" not in done.out and "Spent" in done.err


def test_eval_scores_a_configs_own_graph_under_its_threat(project):
    project.save(topology=["cy -> decision"])
    expected = sum(project.belief("sage", n) == project.gold(n) for n in range(80, 120)) / 40
    assert project("eval", "team.yaml", "test.jsonl", "--json").json["rows"][0]["accuracy"] == expected
    attacked = project("eval", "team.yaml", "test.jsonl", "--json", "--set=threat.seats=[cy]").json
    assert attacked["rows"][0]["accuracy"] == 0


@pytest.mark.parametrize(
    ("setting", "said"),
    [
        ("tasks.train=null", "no tasks to train on"),
        ("tasks.train=unlabelled.jsonl", "Task q0 has no answer"),
        ("tasks.train=test.jsonl", "Every training task is also a test task"),
        ("train.budget={usd: 1}", "needs models.poor.price"),
        ("threat.seats=[di]", "threat"),
        ("scorer=tests", "has no tests"),
        ("decision=crowd", "averages probabilities"),
    ],
)
def test_bad_input_is_refused_before_any_call(project, endpoint, setting, said):
    server = project.use(endpoint(project.serve))
    project.tasks("unlabelled.jsonl", range(9), labelled=False)
    assert said in project.train(setting, "tasks.holdout=0", status=2).err
    assert not server.requests and not Path("run").exists()


def test_a_ranking_feeds_training_and_holds_no_test_task(project):
    project.save(tasks={"train": "train.jsonl", "holdout": 0.3})
    project("select", "team.yaml", "--out", "ranking.jsonl")
    ranked = [line["id"] for line in project.lines("ranking.jsonl")]
    assert len(set(ranked)) == 56
    Path("top.jsonl").write_text("".join(Path("ranking.jsonl").read_text().splitlines(True)[:4]))
    project.train("train.select=top.jsonl")
    run = Run("run")
    assert {task.id for task in run.findings.chosen_tasks} == set(ranked[:4])
    assert not {shown.id for shown in run.results.evaluation.transcripts} & set(ranked)
    Path("top.jsonl").write_text('{"id": "q1", "question": "Another question?"}\n')
    assert "top.jsonl, line 1" in project.train("train.select=top.jsonl", status=2).err


def test_a_graph_per_task_is_saved_and_routes_the_same_after_reloading(project):
    project.train("train.method=planner", "train.conditioned=true", "train.budget.calls=150")
    team = open_team("run")
    assert team.conditioned and team.graph.fixed == team.topology
    answers = [
        json.loads(line)["answer"] for line in project("predict", "run", "test.jsonl").out.splitlines()
    ]
    right = sum(answer == project.gold(n) for n, answer in enumerate(answers, 80))
    assert right / 40 == team.run.results.evaluation.team.accuracy > 0.85


def test_combining_nodes_train_save_and_reload(project):
    dfpe = {"name": "pool", "kind": "dfpe", "fingerprint_tasks": 0, "pseudo_subjects": False}
    edges = ["ada -> pool", "bo -> pool", "cy -> pool", "pool -> decision"]
    project.save(team=[*project.config["team"], dfpe], decision="moef", edges={"require": edges})
    project.train("train.budget.calls=150")
    states = Run("run").learners
    assert states["pool"]["weights"]["cy"] > states["pool"]["weights"]["ada"]
    assert {name: node.state() for name, node in open_team("run").team.learners.items()} == states
    answers = [
        json.loads(line)["answer"] for line in project("predict", "run", "test.jsonl").out.splitlines()
    ]
    right = sum(answer == project.gold(n) for n, answer in enumerate(answers, 80))
    assert right / 40 == pytest.approx(Run("run").results.evaluation.team.accuracy)


@pytest.mark.parametrize(
    ("status", "code", "said"),
    [(429, "insufficient_quota", "quota"), (404, "model_not_found", "model")],
)
def test_an_empty_quota_or_unknown_model_stops_with_one_message(project, endpoint, status, code, said):
    server = project.use(endpoint(lambda body: server.error(status, code, "No.")))
    done = project.train(status=1)
    assert len(server.requests) <= 3 and not done.out
    assert done.err.count("Error:") == 1 and said in done.err.partition("Error:")[2]


@pytest.mark.parametrize("method", ["planner", "reinforce"])
def test_tasks_that_overflow_or_are_refused_end_no_training(project, endpoint, method):
    def reply(body):
        number = int(re.search(r"riddle (\d+)", body["messages"][-1]["content"])[1])
        code = {1: "context_length_exceeded", 2: "content_filter"}.get(number % 10)
        return server.error(400, code, "No.") if code else project.serve(body)

    server = project.use(endpoint(reply))
    project.train(f"train.method={method}")
    team = Run("run").results.evaluation.team
    assert team.counts.failed == 8 and team.accuracy == team.counts.right / 40
