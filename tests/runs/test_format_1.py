"""`format_1/` is what version 0.1.0 wrote with `train`, `trial` and `predict`. Never write it again."""

import shutil
from pathlib import Path

import pytest

from agentgraph import Run


@pytest.fixture
def old(project):
    shutil.copytree(Path(__file__).parent / "format_1", ".", dirs_exist_ok=True)
    return project


def test_it_gives_its_recorded_answers_from_its_own_store(old):
    old("predict", "run", "tasks.csv", "--trust", "--store=run/calls.sqlite", "--out=new.jsonl")
    assert old.lines("new.jsonl") == old.lines("answers.jsonl")
    old("predict", "run", "tasks.csv", "--out=answers.jsonl")


def test_its_results_and_trial_load_with_no_cost_made_up(old):
    run = Run("run")
    team = run.results.evaluation.team
    assert (run.manifest.agentgraph_format, team.n, team.usd, team.seconds) == (1, 3, None, None)
    assert run.ledger["evaluate"].paid == 9
    old("report", "run")
    assert "liar" in run.report_path.read_text()


def test_it_can_be_evaluated_and_exported(old):
    assert old("eval", "run", "tasks.csv", "--trust", "--json").json["rows"][0]["accuracy"] == 10 / 12
    assert len(old("export", "run").json["edges"]) == len(Run("run").topology)
