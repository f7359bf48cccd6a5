from pathlib import Path

import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import agentgraph
from agentgraph.errors import LimitReached
from agentgraph.llm.budget import Budget, SharedBudget
from agentgraph.llm.caller import Caller
from agentgraph.llm.settings import Caps
from agentgraph.runs.folder import Run
from agentgraph.runs.pool import load_pool
from agentgraph.tasks.split import folds
from agentgraph.tasks.task import Task


@pytest.fixture
def few(project):
    project.tasks("train.jsonl", range(40))
    project.save(tasks={"train": "train.jsonl"}, evaluate={"baselines": ["best-agent", "none"]})
    return project


@settings(max_examples=30, derandomize=True, deadline=None)
@given(st.lists(st.integers(0, 30), min_size=2, max_size=60).filter(lambda n: len(set(n)) > 1), st.integers())
def test_folds_divide_the_tasks_and_keep_copies_together(numbers, seed):
    tasks = [Task(f"Question {number}", str(place)) for place, number in enumerate(numbers)]
    parts = folds(tasks, 5, seed)
    assert sorted(task.id for part in parts for task in part) == sorted(task.id for task in tasks)
    assert sum(len({task.question for task in part}) for part in parts) == len(set(numbers))
    assert len(parts) == min(5, len(set(numbers)))


@pytest.mark.parametrize(
    ("count", "holdout", "sizes"),
    [(100, None, (100, 0, 5)), (110, None, (77, 33, 0)), (60, 0.3, (42, 18, 0))],
)
def test_few_labels_are_cross_validated_unless_a_holdout_is_set(few, count, holdout, sizes):
    few.tasks("train.jsonl", range(count))
    pool = load_pool(agentgraph.load("team.yaml", {"tasks.holdout": holdout}))
    assert (len(pool.train), len(pool.test), len(pool.folds)) == sizes


@pytest.mark.parametrize("most", [400, 60])
def test_cross_validation_scores_every_label_within_the_evaluations_budget(few, endpoint, most):
    server = few.use(endpoint(few.serve))
    estimate = agentgraph.estimate(agentgraph.load("team.yaml", {"evaluate.budget.calls": most}))
    done = few.train(f"evaluate.budget.calls={most}")
    run = Run("run")
    result = run.results.evaluation
    assert (run.results.train_tasks, result.folds, result.offered) == (40, 5, 40)
    assert "Cross-validated in 5 folds" in done.out
    assert "cross-validated tasks" in run.report_path.read_text()
    assert server.calls <= estimate.total.calls <= 60 + most
    assert run.ledger["train"].paid <= 60
    assert (result.team.n == 40) == (most == 400) != any("ended early" in note for note in result.notes)
    paid = server.calls
    few.train(f"evaluate.budget.calls={most}")
    assert server.calls == paid


@pytest.mark.parametrize("method", ["planner", "reinforce"])
def test_no_answer_depends_on_its_own_label(few, method):
    """One fold is so large, and so relabelled, that anything fitted to it would come to favour `poor`."""
    records = [few.record(number) for number in range(12)]
    records += [few.record(13) | {"id": f"copy{n}"} for n in range(20)]
    with Path("replies.csv").open("a") as table:
        table.writelines(
            f"copy{n},{m},{a}\n" for n in range(20) for m, a in (("sage", "A"), ("fair", "B"), ("poor", "C"))
        )
    few.save(decision="stack" if method == "reinforce" else "vote")
    found = []
    for label in "AC":
        relabelled = [one | {"answer": label} if "copy" in one["id"] else one for one in records]
        changes = {"train.method": method, "train.budget.calls": 120, "evaluate.budget.calls": 2000}
        found.append(
            agentgraph.train("team.yaml", label, tasks=relabelled, overrides=changes).run.results.evaluation
        )
    said = [{t.id: t.answer for t in result.transcripts if "copy" in t.id} for result in found]
    assert len(said[0]) == 20
    assert said[0] == said[1]
    assert found[0]["best-agent"].counts.right >= 20 > found[1]["best-agent"].counts.right


async def test_shared_budgets_pay_once_and_end_with_their_payer(project):
    setup = agentgraph.load("team.yaml")
    tasks, agent = setup.read("train.jsonl"), setup.team.agents["ada"]

    async def ask(budget, count):
        return sum(map(bool, await budget.run_all([agent.act(t, (), 0) for t in tasks[:count]], "train")))

    async with Caller(setup.models) as caller:
        await ask(training := Budget(caller, Caps(calls=5)), 5)
        payer = training.followed_by(Caps(calls=3))
        first, second = (SharedBudget(payer, Caps(calls=most), "evaluate") for most in (7, 20))
        assert (await ask(first, 20), payer.spent.calls, first.cut_short) == (7, 2, False)
        assert (await ask(second, 20), payer.spent.calls, second.cut_short) == (8, 3, True)
        assert second.calls_left == 0


def test_the_estimate_covers_the_models_on_a_menu(project):
    prices = {"poor": 1, "fair": 2, "sage": 30}
    models = {
        name: entry | {"price": {"input": prices[name], "output": prices[name]}}
        for name, entry in project.config["models"].items()
    }

    def cost(model):
        return agentgraph.estimate(
            project.config | {"models": models, "team": [{"name": "ada", "model": model}]}
        )

    menu = cost(list(prices))
    assert menu.phases["train"].usd == pytest.approx(11 * cost("poor").phases["train"].usd)
    assert "2.7 times" in menu.notes[0]


async def test_predict_counts_nobody_whom_a_gate_skips(project):
    project.save(
        decision={"kind": "stack", "max_models": 1},
        edges={"require": [f"{n} -> decision" for n in ("ada", "bo", "cy")]},
    )
    project.train("tasks.holdout=0", "train.budget.calls=200")
    project.tasks("new.jsonl", range(80, 120), labelled=False)
    needed = 40 * (await anext(agentgraph.astream("run", [project.record(3)]))).calls
    assert needed < 40 * 3
    assert len(agentgraph.predict(agentgraph.load("run", {"limit.calls": needed}), "new.jsonl")) == 40
    with pytest.raises(LimitReached, match="nothing was spent"):
        agentgraph.predict(agentgraph.load("run", {"limit.calls": needed - 1}), "new.jsonl")


def test_predict_is_not_refused_for_a_dear_member_whom_the_first_tasks_call(project, endpoint):
    def reply(body):
        hard = any(f"riddle {n}?" in body["messages"][-1]["content"] for n in range(3))
        return f"The answer is ({'B' if hard and body['model'] == 'fair' else 'A'})."

    server = endpoint(reply)
    rates = {"poor": 1, "fair": 1, "sage": 10}
    models = {
        m: server.entry(m, price={"input": rate, "output": rate}, max_tokens=50) for m, rate in rates.items()
    }
    team = [*project.config["team"][:2], project.config["team"][2] | {"when": {"among": ["ada", "bo"]}}]
    project.save(models=models, team=team, topology="none", limit={"usd": 0.04})
    project("predict", "team.yaml", "train.jsonl", "--out", "out.jsonl")
    assert len(Path("out.jsonl").read_text().splitlines()) == 80
    assert server.calls == 163


@pytest.mark.parametrize("name", ["mixed.jsonl", "mixed.csv"])
def test_a_mostly_unlabelled_file_trains(few, name):
    records = [few.record(number, labelled=number % 4 == 3) for number in range(120)]
    records.append(few.record(3, labelled=False) | {"id": "again"})
    table = pd.DataFrame(records)
    table.to_json("mixed.jsonl", orient="records", lines=True)
    table.drop(columns="choices").assign(A="oak", B="ash", C="elm", D="yew").to_csv("mixed.csv", index=False)
    few.save(tasks={"train": name})
    pool = load_pool(agentgraph.load("team.yaml"))
    assert (len(pool.train), len(pool.folds), len(pool.unlabelled)) == (30, 5, 90)
    assert "91 of the 121 training tasks have no answer" in few.train().out
    assert Run("run").results.evaluation.offered == 30


def test_a_scorer_is_not_asked_about_a_missing_label(few):
    tasks = [few.record(number, labelled=number < 20) for number in range(60)]
    config = few.config | {"scorer": lambda task, answer: float(task.answer.startswith(answer))}
    assert agentgraph.train(config, "run", tasks=tasks).run.results.train_tasks == 20
