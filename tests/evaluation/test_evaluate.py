from dataclasses import replace

import numpy as np
import pytest
from benchwork import Player, calls, entry_of, gold, lab_of, quiz

from agentgraph.errors import InputError
from agentgraph.evaluation.estimate import evaluation_calls
from agentgraph.evaluation.evaluate import evaluate
from agentgraph.evaluation.harness import Entry
from agentgraph.evaluation.results import Evaluation
from agentgraph.evaluation.settings import BASELINES
from agentgraph.graph.topology import Topology
from agentgraph.llm.request import Reply
from agentgraph.team.attack import load_attack
from agentgraph.team.combiners.make import make_combiner
from agentgraph.team.combiners.settings import MoefSettings, StackSettings
from agentgraph.team.roles import Role
from agentgraph.team.scoring import Grader
from agentgraph.team.vote import Delegate


def mixed(**team):
    return lab_of({"a": Player(1), "b": Player(0.9), "c": Player(0), "d": Player(0, follows=True)}, **team)


async def test_every_baseline_stands_beside_the_team():
    evaluator = mixed()
    entry = entry_of(evaluator, ["a -> decision"], incumbent=Topology.of(["c -> decision"]))
    result = await evaluate(evaluator, quiz(100), entry)
    assert [row.topology for row in result.rows] == ["team", *(b for b in BASELINES if b != "plain-vote")]
    assert (result.team.accuracy, result.team.calls, result.team.tokens) == (1, 1, 100)
    assert (result["incumbent"].accuracy, result["incumbent"].lead.value) == (0, 1)
    assert result["best-agent"].edges == ["a -> decision"]
    assert result["accurate-voters"].edges == ["a -> decision", "b -> decision"]
    assert result["complete"].calls == 4
    assert "clearly ahead of your own graph (0.0%)" in result.verdict
    assert "the same as the best agent alone" in result.verdict
    assert result.echoes == ["best-agent", "self-consistency"]
    assert len(result.distinct) == len(result.rows) - 2
    assert len(result.transcripts) == 60
    assert Evaluation.model_validate_json(result.model_dump_json()) == result


async def test_the_verdict_admits_defeat():
    evaluator = mixed()
    result = await evaluate(
        evaluator, quiz(40), entry_of(evaluator, "chain", baselines=["best-agent", "none"])
    )
    assert "clearly behind the best agent alone (100.0%) by 100.0 points" in result.verdict


async def test_the_best_agent_is_not_chosen_on_the_labels_that_score_it():
    """Among 16 guessers, the best in hindsight gets about 42% of 20 tasks."""
    scores = []
    for team in range(12):
        evaluator = lab_of({f"{team}-{n}": Player(0.25) for n in range(16)})
        entry = entry_of(evaluator, [f"{team}-0 -> decision"], baselines=["best-agent"])
        scores.append((await evaluate(evaluator, quiz(20), entry))["best-agent"].accuracy)
    assert np.mean(scores) < 0.32


async def test_accuracies_from_training_choose_the_best_agent_without_a_call():
    evaluator = mixed()
    solo = {"a": 0.5, "b": 0.2, "c": 0.9, "d": 0}
    result = await evaluate(
        evaluator, quiz(20), entry_of(evaluator, ["a -> decision"], solo=solo, baselines=["best-agent"])
    )
    assert (result["best-agent"].note, result["best-agent"].accuracy, calls(evaluator)) == ("c", 0, 40)


async def test_self_consistency_spends_the_teams_tokens():
    evaluator = lab_of({name: Player(0.6, sampled=True) for name in "abcde"})
    result = await evaluate(
        evaluator, quiz(200), entry_of(evaluator, baselines=["best-agent", "self-consistency"])
    )
    assert result["self-consistency"].tokens == result.team.tokens == 500
    assert result["self-consistency"].accuracy > result["best-agent"].accuracy + 0.1


async def test_a_deterministic_model_is_not_paid_to_repeat_itself():
    evaluator = lab_of({name: Player(0.6) for name in "abcde"})
    result = await evaluate(
        evaluator, quiz(100), entry_of(evaluator, baselines=["best-agent", "self-consistency"])
    )
    assert result["self-consistency"].accuracy == result["best-agent"].accuracy
    assert calls(evaluator) == 5 * 100 + 30


async def test_a_failed_call_scores_zero_and_is_counted_apart():
    odd = {
        0: Reply("", failure="overflow"),
        1: Reply("Let me think", 1, 1, cut_off=True),
        2: Reply("The answer is (A).", 1, 1),
        3: Reply("Let me think", 1, 1),
    }
    evaluator = lab_of({"a": Player(instead=lambda request: odd.get(int(request.task.id)))})
    result = await evaluate(evaluator, quiz(10), entry_of(evaluator, baselines=[]))
    assert result.team.counts.model_dump() == {
        **{"right": 6, "wrong": 1, "unparsed": 1, "failed": 2},
        **{"unparsed_replies": 1, "failed_calls": 2, "cut_off": 1},
    }
    assert (result.team.n, result.team.accuracy, result.transcripts[0].score) == (10, 0.6, None)
    assert len(result.notes) == 2


async def test_a_team_whose_every_call_fails_scores_zero():
    evaluator = lab_of({"a": Player(instead=lambda request: Reply("", failure="refused"))})
    result = await evaluate(evaluator, quiz(3), entry_of(evaluator))
    assert (result.team.n, result.team.accuracy, result.team.counts.failed) == (3, 0, 3)
    assert "on every task" in result.verdict


async def test_each_task_may_have_its_own_graph():
    evaluator = mixed()
    graphs = [Topology.of([f"{name} -> decision"]) for name in "aaac"] * 5
    result = await evaluate(evaluator, quiz(20), Entry(graphs, evaluator.team.space()))
    assert (result.team.accuracy, result.team.edges, result["random"].calls) == (0.75, None, 1)


async def test_the_threat_applies_to_baselines_too():
    evaluator = mixed(placements=[{"a": load_attack("liar")}])
    result = await evaluate(
        evaluator, quiz(40), entry_of(evaluator, ["a -> decision"], baselines=["best-agent"])
    )
    assert (result.team.accuracy, result["best-agent"].note) == (0, "b")
    assert result.transcripts[0].turns[0].faulty


@pytest.mark.parametrize("judge", [True, False])
async def test_a_team_that_does_not_vote_also_meets_a_plain_vote(judge):
    players = {"a": Player(1), "b": Player(1), "c": Player(0)}
    evaluator = (
        lab_of(players | {"decision": Player(0)}) if judge else lab_of(players, decision=Delegate("c"))
    )
    result = await evaluate(evaluator, quiz(12), entry_of(evaluator, "complete"))
    assert [result[name].accuracy for name in ("team", "none", "plain-vote", "best-agent")] == [0, 0, 1, 1]


async def test_a_pipeline_with_free_text_has_no_voting_baselines():
    def draft(request):
        return Reply(f"Go {request.inbox[0].text}" if request.inbox else "No idea", 1, 1)

    players = {"find": Player(instead=lambda r: Reply(gold(r.task), 1, 1)), "draft": Player(instead=draft)}
    evaluator = lab_of(players, {"find": Role(prompt="Find it.", answers=False)}, decision=Delegate("draft"))
    evaluator = replace(evaluator, grader=Grader(lambda task, answer: float(answer.endswith(task.answer))))
    tasks = [replace(task, kind="free", choices=()) for task in quiz(8)]
    result = await evaluate(evaluator, tasks, entry_of(evaluator, "chain"))
    assert (result.team.accuracy, result["best-agent"].accuracy, result["none"].accuracy) == (1, 0, 0)
    assert result.team.counts.unparsed_replies == 0
    assert not {"self-consistency", "accurate-voters", "plain-vote"} & {row.topology for row in result.rows}


async def test_an_online_learner_learns_on_the_stream_and_is_left_as_it_was():
    gate = make_combiner("decision", MoefSettings(kind="moef"), 0)
    evaluator = lab_of({"a": Player(1), **{name: Player(0.1) for name in "bcde"}}, decision=gate)
    before = gate.state()
    entry = entry_of(
        evaluator, incumbent=evaluator.team.space().shape("none"), baselines=["incumbent", "none"]
    )
    result = await evaluate(evaluator, quiz(100), entry)
    assert result.team.accuracy == result["incumbent"].accuracy > 0.85
    assert result["none"].accuracy < 0.5
    assert gate.state() == before


async def test_baselines_do_not_inherit_fitted_weights():
    stack = make_combiner("decision", StackSettings(kind="stack"), 0)
    result = [
        await evaluate(
            evaluator, quiz(20), entry_of(evaluator, incumbent=evaluator.team.space().shape("none"))
        )
        for evaluator in (mixed(decision=stack), mixed())
    ]
    assert result[0]["complete"].accuracy == result[1]["complete"].accuracy


@pytest.mark.parametrize("rounds", [1, 2])
async def test_the_estimate_is_close_where_replies_all_differ(rounds):
    def unique(request):
        return Reply(f"{hash((request.chat, request.sample))}. The answer is (A).", 90, 10)

    evaluator = lab_of({name: Player(instead=unique) for name in "abcd"}, rounds=rounds)
    tasks, entry = quiz(48), entry_of(evaluator, "chain")
    estimate = evaluation_calls(evaluator, tasks, entry)
    assert calls(evaluator) == 0
    await evaluate(evaluator, tasks, entry)
    assert 0.95 * calls(evaluator) <= estimate.total() <= 1.3 * calls(evaluator)
    assert evaluation_calls(evaluator, tasks, replace(entry, topologies=None)).total() >= calls(evaluator)


@pytest.mark.parametrize("tasks", [[], [replace(quiz(1)[0], answer=None)]])
async def test_tasks_that_cannot_be_scored_cost_nothing(tasks):
    evaluator = mixed()
    with pytest.raises(InputError, match="score"):
        await evaluate(evaluator, tasks, entry_of(evaluator))
    assert calls(evaluator) == 0
