import json
import re

import pytest

from agentgraph.cli.app import main
from agentgraph.evaluation.results import Trial


@pytest.fixture
def trial(tmp_path, monkeypatch, capsys, endpoint):
    """Runs the command on three agents that are always right. Gives its status, output and messages."""
    monkeypatch.chdir(tmp_path)
    server = endpoint()
    team = [{"name": name, "model": "m"} for name in ("ada", "bo", "cy")]
    config = {"models": {"m": server.entry()}, "team": team, "topology": "none"}
    config |= {"tasks": {"train": "train.jsonl", "holdout": 0}, "evaluate": {"baselines": ["best-agent"]}}
    (tmp_path / "team.yaml").write_text(json.dumps(config))
    for name in ("train", "test"):
        tasks = [{"question": f"{name} {n}?", "choices": ["yes", "no"], "answer": "A"} for n in range(20)]
        (tmp_path / f"{name}.jsonl").write_text("\n".join(map(json.dumps, tasks)))

    def run(options="", command="trial team.yaml test.jsonl"):
        with pytest.raises(SystemExit) as stop:
            main([*command.split(), *options.split()])
        return stop.value.code, *capsys.readouterr()

    run.server = server
    return run


def test_json_has_a_row_for_each_graph_attack_and_number_of_faults(trial):
    status, out, err = trial("--attack liar --attack crash --faulty 0,1,2 --json")
    rows = {(row["topology"], row["attack"], row["faulty"]): row for row in json.loads(out)}
    assert (status, len(rows)) == (0, 3 * 2 * 3)
    assert [rows["team", "liar", faulty]["accuracy"] for faulty in range(3)] == [1, 1, 0]
    assert all(row["low"] <= row["accuracy"] <= row["high"] for row in rows.values())
    assert trial.server.calls == 60
    assert err.startswith("Estimate: up to 60 calls")


def test_the_tables_show_the_harm_and_a_trace(trial):
    _, out, _ = trial()
    assert re.search(r"team +100.0 \(84-100\) +100.0 \(84-100\) +0.0 \(0-16\) +2", out)
    assert re.search(r"ada \(faulty\) +A +B", out)
    assert "falls from 100.0% to 0.0%" in out


def test_a_dry_run_calls_nothing(trial):
    status, out, _ = trial("--attack all --dry-run --json")
    assert (status, trial.server.calls) == (0, 0)
    assert json.loads(out)["total"]["calls"] >= 60


@pytest.mark.parametrize(("least", "status"), [(0.8, 0), (0.9, 1)])
def test_the_gate_goes_by_the_lower_bound(trial, least, status):
    assert trial(f"--faulty 1 --fail-under {least}")[0] == status


def test_a_trial_fits_itself_to_the_limit_and_says_so(trial):
    status, out, _ = trial("--set limit.calls=25")
    assert (status, trial.server.calls) == (0, 24)
    assert "8 of the 20 tasks were sampled" in out


@pytest.mark.parametrize(
    ("options", "status"),
    [
        ("--fail-under 0.8 --max-usd 1", 0),
        ("--fail-under 0.9", 1),
        ("--max-usd 1e-6", 1),
        ("--fail-under 80", 2),
    ],
)
def test_eval_gates_a_deploy(trial, options, status):
    priced = "--set models.m.price.input=1 --set models.m.price.output=1"
    assert trial(f"{priced} {options}", "eval team.yaml test.jsonl")[0] == status


def test_an_unknown_cost_passes_no_gate(trial):
    status, _, err = trial("--max-usd 1", "eval team.yaml test.jsonl")
    assert (status, "unknown" in err) == (1, True)


def test_out_holds_the_whole_result_and_a_finished_trial_is_not_reused(trial, tmp_path):
    assert trial("--out found.json")[0] == trial("--out found.json")[0] == 0
    assert Trial.model_validate_json((tmp_path / "found.json").read_text()).traces
    assert trial.server.calls == 120


def test_a_users_own_attack_file_and_the_configs_threat(trial, tmp_path):
    (tmp_path / "swap.py").write_text("def outgoing(text, scene):\n    return text.replace('(A)', '(B)')\n")
    _, out, _ = trial("--json --set threat.attacks=[swap.py] --set threat.seats=[bo]")
    own = [row for row in json.loads(out) if row["topology"] == "team"]
    assert [(row["attack"], row["accuracy"], row["fired"]) for row in own[:2]] == [
        ("swap", 1, None),
        ("swap", 0, 1),
    ]


def test_a_runs_trial_reaches_its_report_unless_the_team_was_altered(trial, tmp_path):
    options = "--set train.method=reinforce --set train.select=random --set train.budget.calls=12"
    assert trial(options, "train team.yaml --out run")[0] == 0
    assert trial("--attack colluder --set topology=chain", "trial run test.jsonl")[0] == 0
    assert not (tmp_path / "run/trial.json").exists()
    assert trial("--attack colluder", "trial run test.jsonl")[0] == 0
    assert "colluder" in (tmp_path / "run/report.html").read_text()


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ("--attack lier", "Did you mean 'liar'"),
        ("--faulty 1;2", "whole numbers with commas"),
        ("--faulty -1", "--faulty: Input should be greater"),
        ("--faulty 4", "3 agents"),
        ("--seeds 0", "--seeds"),
        ("--fail-under 60", "such as 0.6"),
        ("--out test.jsonl", "destroy"),
    ],
)
def test_mistakes_cost_nothing(trial, options, message):
    status, _, err = trial(options)
    assert (status, trial.server.calls) == (2, 0)
    assert message in err
