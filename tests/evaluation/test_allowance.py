"""Evaluations that cost more than may be spent, and what they say about cost."""

from dataclasses import replace

import pytest
from benchwork import Player, calls, entry_of, lab_of, quiz

from agentgraph.errors import LimitReached, RunError
from agentgraph.evaluation.allowance import Allowance
from agentgraph.evaluation.evaluate import evaluate
from agentgraph.graph.topology import Topology
from agentgraph.llm.budget import Budget
from agentgraph.llm.caller import Caller
from agentgraph.llm.function import FunctionModel
from agentgraph.llm.request import Reply
from agentgraph.llm.settings import Caps, Price


def priced(skill, dollars, **options):
    """Each call reads 90 tokens and writes 10, and so costs `dollars` per 10,000."""
    player = Player(skill, **options)
    player.price, player.max_tokens = Price(input=dollars, output=dollars), 10
    return player


def team(limit=None, budget=None, players=None):
    players = players or {name: priced(0.7, 1, follows=True) for name in "abcd"}
    plain = lab_of(players)
    caller = Caller(players, limit=limit)
    return plain, replace(plain, runner=Allowance(caller, budget and Budget(caller, budget)))


@pytest.mark.parametrize("where", ["limit", "budget"])
@pytest.mark.parametrize("caps", [Caps(calls=600), Caps(tokens=60_000), Caps(usd=0.06)])
async def test_the_comparisons_that_decide_get_the_money(where, caps):
    plain, evaluator = team(**{where: caps})
    entry = entry_of(plain, ["a -> decision"], incumbent=plain.team.space().shape("chain"))
    result = await evaluate(evaluator, quiz(400), entry)
    assert 500 < calls(plain) <= 600
    assert {"team", "incumbent", "best-agent", "none"} <= {row.topology for row in result.rows}
    assert {row.n for row in result.rows} == {result.tasks}
    assert 70 < result.tasks < result.offered == 400
    assert "complete" in result.left_out
    assert f"{result.tasks} of the 400 tasks" in " ".join(result.notes)


async def test_the_complete_graph_comes_next():
    plain, evaluator = team(budget=Caps(calls=720))
    result = await evaluate(evaluator, quiz(100), entry_of(plain, ["a -> decision"]))
    assert (result.tasks, result["complete"].n) == (100, 100)
    assert "chain" in result.left_out


async def test_room_for_everything_changes_no_score():
    plain, evaluator = team(limit=Caps(usd=10))
    fitted, free = [await evaluate(one, quiz(40), entry_of(plain, "chain")) for one in (evaluator, plain)]
    assert [(r.topology, r.accuracy) for r in fitted.rows] == [(r.topology, r.accuracy) for r in free.rows]
    assert not fitted.notes


async def test_room_for_no_task_is_an_error():
    plain, evaluator = team(limit=Caps(calls=2))
    with pytest.raises(LimitReached):
        await evaluate(evaluator, quiz(40), entry_of(plain))


async def test_dollars_decide_what_is_cheaper():
    plain, _ = team(players={"dear": priced(1, 50), "a": priced(1, 1), "b": priced(1, 1)})
    own = Topology.of(["a -> decision", "b -> decision"])
    solo = {"dear": 0.5, "a": 1, "b": 0.5}
    entry = entry_of(plain, ["dear -> decision"], incumbent=own, solo=solo)
    result = await evaluate(plain, quiz(10), entry)
    assert result.team.tokens < result["incumbent"].tokens
    assert result.team.usd == result.team.seats["dear"].usd == pytest.approx(0.005)
    assert "$5.00 per 1,000 tasks, 25.0 times as much as your own graph" in result.verdict
    assert result["self-consistency"].calls == 32


async def test_the_verdict_says_when_nothing_changed():
    plain, _ = team()
    chain = plain.team.space().shape("chain")
    result = await evaluate(plain, quiz(10), entry_of(plain, "chain", incumbent=chain))
    assert result.verdict.startswith("Your own graph was kept")


async def test_a_function_that_raises_fails_a_baseline_but_stops_the_team():
    plain, evaluator = team(
        players={"a": priced(1, 1), "f": FunctionModel(lambda task, inbox: inbox[0].text)}
    )
    result = await evaluate(evaluator, quiz(8), entry_of(plain, ["a -> f", "f -> decision"]))
    assert (result.team.accuracy, result.team.usd, result["none"].counts.failed_calls) == (1, None, 8)
    assert "cost" not in result.verdict
    with pytest.raises(RunError, match="IndexError"):
        await evaluate(evaluator, quiz(8), entry_of(plain, ["f -> decision"]))


async def test_saved_transcripts_begin_with_what_went_wrong():
    odd = {"190": Reply("", failure="overflow"), "197": Reply("The answer is (A).")}
    plain = lab_of({"a": Player(instead=lambda request: odd.get(request.task.id))})
    result = await evaluate(plain, quiz(200), entry_of(plain, baselines=[]))
    assert [told.id for told in result.transcripts[:2]] == ["190", "197"]
    assert result.transcript_counts == {"failed": 1, "wrong": 1, "right": 58}
