"""What the commands pay and report, against a server's own records."""

import asyncio
import json
from dataclasses import replace

import pytest
from aiohttp import web

import agentgraph
from agentgraph import Findings, Run
from agentgraph.events import ignore
from agentgraph.llm.budget import Budget
from agentgraph.llm.caller import Caller
from agentgraph.llm.settings import Caps
from agentgraph.runs.pool import load_pool, pose_problem
from agentgraph.stats import Estimate
from agentgraph.training.costing import costed
from agentgraph.training.findings import FrontierPoint
from agentgraph.training.problem import Trained

RATES = {"poor": 1, "fair": 3, "sage": 20}


def priced(server, names=RATES):
    return {
        name: server.entry(name, price={"input": rate, "output": 4 * rate, "cached": rate / 10})
        for name, rate in RATES.items()
        if name in names
    }


def test_a_cap_on_seconds_excludes_a_slow_model_and_dollars_match_the_bill(project, endpoint):
    """Load can only make the slow model slower, so nothing here rests on the machine's speed."""
    bill = []

    async def reply(body):
        await asyncio.sleep(0.3 * (body["model"] == "sage"))
        text, written = project.serve(body), len(bill) % 50
        bill.append(RATES[body["model"]] * (60 + 40 / 10 + 4 * written) / 1e6)
        usage = {"prompt_tokens": 100, "completion_tokens": written}
        usage["prompt_tokens_details"] = {"cached_tokens": 40}
        choice = {"finish_reason": "stop", "message": {"role": "assistant", "content": text}}
        return web.json_response({"choices": [choice], "usage": usage})

    server = endpoint(reply)
    team = [{"name": "ada", "model": list(RATES)}]
    project.save(models=priced(server), team=team, max_per_task={"seconds": 0.25}, evaluate={"baselines": []})
    project.train("train.method=planner", "train.budget.calls=90", "tasks.holdout=0")
    assert sum(tally.usd for tally in Run("run").ledger.values()) == pytest.approx(sum(bill))
    bill.clear()
    server.requests.clear()
    (row,) = project("eval", "run", "test.jsonl", "--json").json["rows"]
    assert 40 * row["usd"] == pytest.approx(sum(bill))
    assert "sage" not in {body["model"] for body in server.requests}


@pytest.mark.parametrize("menu", [True, False])
def test_adding_a_model_buys_no_call_again(project, endpoint, menu):
    server = endpoint(project.serve)

    def train(names, out):
        team = [{"name": "ada", "model": names}] if menu else [{"name": n, "model": n} for n in names]
        project.save(models=priced(server, names), team=team)
        server.requests.clear()
        project.train("train.method=planner", "train.budget.calls=150", "tasks.holdout=0", out=out)
        return {json.dumps([body["model"], body["messages"]]) for body in server.requests}

    first, added = train(["poor", "fair"], "run"), train(list(RATES), "run")
    afresh = train(list(RATES), "afresh")
    assert added == afresh - first != afresh
    assert Run("run").program == Run("afresh").program


def test_unlabelled_tasks_correct_a_cost_that_would_break_the_cap(project, endpoint):
    project.save(models=priced(endpoint(project.serve)), max_per_task={"usd": 0.001})
    setup = agentgraph.load("team.yaml")
    pool = load_pool(setup, [project.record(n, labelled=n < 10) for n in range(60)])
    cheap, dear = (
        FrontierPoint(
            edges=[f"{name} -> decision"], accuracy=Estimate(value=value, low=0, high=1), tokens=1, usd=1e-5
        )
        for name, value in (("bo", 0.6), ("cy", 0.9))
    )
    findings = Findings(frontier=[cheap, dear], chosen=dear)
    trained = Trained(setup.graph, dear.program.topology, setup.team.running(dear.program), findings)
    budget = Budget(Caller(setup.models), Caps(calls=100))

    async def measure():
        async with budget.caller:
            problem = await pose_problem(setup, pool, budget, ignore, probe=False)
            assert await costed(replace(problem, unlabelled=()), trained) is trained
            return await costed(problem, trained)

    result = asyncio.run(measure())
    assert result.topology == cheap.program.topology == result.findings.chosen.program.topology
    assert 50 * sum(point.usd for point in result.findings.frontier) == pytest.approx(budget.spent.usd)
