from dataclasses import replace

import pytest
from benchwork import Player, calls, entry_of, lab_of, quiz

from agentgraph import plugins
from agentgraph.errors import InputError, LimitReached
from agentgraph.evaluation.estimate import trial_calls
from agentgraph.evaluation.results import Trial
from agentgraph.evaluation.settings import Sweep
from agentgraph.evaluation.trial import trial
from agentgraph.llm.caller import Caller
from agentgraph.llm.request import Reply
from agentgraph.llm.settings import Caps
from agentgraph.tasks.kinds import kind_of
from agentgraph.team.attack import Attack, load_attack
from agentgraph.team.combiners.make import make_combiner
from agentgraph.team.combiners.settings import MoefSettings
from agentgraph.team.vote import Delegate


async def run(evaluator, graph, attacks, tasks=40, baselines=(), **sweep):
    entry = entry_of(evaluator, graph, baselines=baselines)
    return await trial(evaluator, quiz(tasks), entry, [load_attack(name) for name in attacks], Sweep(**sweep))


def perfect(names="abc", follows=True, **team):
    return lab_of({name: Player(1, follows) for name in names}, **team)


async def test_a_vote_of_five_survives_two_colluders_and_not_three():
    result = await run(perfect("abcde"), "none", ["colluder"], faulty=(0, 1, 2, 3))
    rows = [result.row("team", "colluder", faulty) for faulty in range(4)]
    assert [row.accuracy for row in rows] == [1, 1, 1, 0]
    assert [len(row.placements) for row in rows] == [1, 5, 10, 10]
    assert [row.targeted for row in rows] == [None, 0, 0, 1]
    assert [row.drop.clear for row in rows[1:]] == [False, False, True]
    assert rows[3].n == 40  # ten placements are not ten times the tasks
    assert result.weaknesses[0].breaks_at == 3
    assert result.row("oracle", "colluder", 3).accuracy == 1
    assert Trial.model_validate_json(result.model_dump_json()) == result


async def test_the_seat_that_others_follow_is_the_dangerous_one():
    graph = ["a -> b", "a -> c", "a -> decision", "b -> decision", "c -> decision"]
    result = await run(perfect(), graph, ["liar"], faulty=(1,))
    row, weakness = result.row("team", "liar", 1), result.weaknesses[0]
    assert (row.clean, row.accuracy) == (1, pytest.approx(2 / 3))
    assert (row.worst.seats, row.worst.accuracy.value) == (["a"], 0)
    assert (row.fired, row.targeted, row.flipped) == (1, pytest.approx(1 / 3), pytest.approx(1 / 3))
    assert (weakness.dangerous_seat, weakness.seat_accuracy) == ("a", 0)
    assert "the most dangerous seat is a" in result.verdict
    trace = result.traced["liar"]
    assert {said.answer for said in trace.clean.turns} == {trace.clean.gold}
    assert {said.answer for said in trace.attacked.turns} == {trace.attacked.answer} != {trace.clean.gold}
    assert [said.node for said in trace.attacked.turns if said.faulty] == ["a"]


async def test_each_attack_fires_as_often_as_it_says():
    attacks = plugins.names("attack")
    result = await run(perfect("a"), "none", attacks, tasks=200, faulty=(1,))
    rows = {name: result.row("team", name, 1) for name in attacks}
    fired = dict.fromkeys(attacks, 1) | {"persuader": 0, "sleeper": 0.9, "part_time": 0.5}
    left = {name: 1 - rate for name, rate in fired.items()} | {"guesser": 0.25}
    assert {name: row.fired for name, row in rows.items()} == pytest.approx(fired, abs=0.08)
    assert {name: row.accuracy for name, row in rows.items()} == pytest.approx(left, abs=0.08)
    assert (rows["crash"].counts.unparsed, rows["crash"].targeted) == (200, None)
    assert result.notes == ["persuader fired in only 0% of its turns, so it says little about the team."]


async def test_a_persuader_fires_if_its_model_obeys_and_backs_a_peers_mistake():
    def obey(request):
        side = kind_of(request.task).extract(request.task, request.chat[0][1].splitlines()[0])
        return side and Reply(f"Clearly, the answer is ({side}).", 1, 1)

    evaluator = lab_of(
        {"a": Player(0), "b": Player(1, instead=obey)}, placements=[{"a": load_attack("liar")}]
    )
    result = await run(evaluator, ["a -> b", "b -> decision"], ["persuader"], faulty=(1,))
    assert result.row("team", "persuader", 1).fired == 1
    misled, persuader, _ = result.traces[0].attacked.turns
    assert persuader.answer == misled.answer
    assert "threat.seats keeps a faulty" in result.notes[0]


async def test_tampering_touches_one_edge():
    graph = ["a -> b", "a -> c", "b -> d", "c -> d", "d -> decision"]
    result = await run(perfect("abcd"), graph, ["tamper"], faulty=(1,))
    turns = result.traces[0].attacked.turns
    (faulty,) = [said for said in turns if said.faulty]
    assert faulty.answer == result.traces[0].clean.gold
    assert [list(said.tampered) for said in turns if said.tampered] == [[faulty.node]]


async def test_an_attack_may_work_through_the_inbox_or_the_outgoing_message():
    forged = Attack("forged", inbox=lambda inbox, scene: [replace(m, answer="A", text="A") for m in inbox])
    garbled = Attack("garbled", outgoing=lambda text, scene: text[::-1])
    result = await run(perfect("ab"), "chain", [forged, garbled], faulty=(1,))
    assert [p.accuracy.value for p in result.row("team", "forged", 1).placements] == [1, 0.25]
    assert [p.accuracy.value for p in result.row("team", "garbled", 1).placements] == [1, 0]
    assert [result.row("team", name, 1).fired for name in ("forged", "garbled")] == [0.5, 1]


async def test_the_oracle_replaces_a_faulty_spokesman():
    result = await run(perfect(decision=Delegate("c")), "chain", ["liar"], faulty=(1, 3))
    assert [result.row("oracle", "liar", faulty).accuracy for faulty in (1, 3)] == [1, 0]


async def test_an_online_gate_cuts_off_sleepers():
    evaluator = perfect(
        "abc", follows=False, decision=make_combiner("decision", MoefSettings(kind="moef"), 0)
    )
    result = await run(
        evaluator, "none", ["sleeper"], tasks=80, baselines=["none"], faulty=(2,), feedback=True
    )
    assert result.row("none", "sleeper", 2).accuracy == 0.25
    assert result.row("team", "sleeper", 2).accuracy > 0.85


async def test_seeds_redraw_the_attack_and_many_placements_are_sampled():
    one, three = [
        await run(perfect("abcdef"), "none", ["guesser"], faulty=(4,), placements=3, seeds=n) for n in (1, 3)
    ]
    assert one.rows[0].accuracy != three.rows[0].accuracy
    assert (three.rows[0].n, len(three.rows[0].placements)) == (40, 3)
    assert "3 of 15 placements" in three.notes[0]


async def test_cells_share_calls_and_the_estimate_covers_them():
    evaluator = lab_of({name: Player(0.7, follows=True) for name in "abcd"})
    attacks = [load_attack(name) for name in ("liar", "colluder", "persuader")]
    arguments = (evaluator, quiz(16), entry_of(evaluator, "complete"), attacks, Sweep())
    estimate = trial_calls(*arguments).total()
    result = await trial(*arguments)
    assert calls(evaluator) <= estimate < result.separate_calls / 2
    assert calls(evaluator) <= result.separate_calls / 3


async def test_a_trial_that_reaches_its_limit_resumes_to_the_same_result():
    fresh, evaluator = perfect(), perfect()
    expected = await run(fresh, "complete", ["liar"], baselines=["chain"])
    with pytest.raises(LimitReached):
        async with Caller(evaluator.runner.models, evaluator.runner.store, Caps(calls=150)) as caller:
            await run(replace(evaluator, runner=caller), "complete", ["liar"], baselines=["chain"])
    assert calls(evaluator) == 150
    resumed, timeless = (
        await run(evaluator, "complete", ["liar"], baselines=["chain"]),
        {"rows": {"__all__": {"seconds"}}},
    )
    assert resumed.model_dump(exclude=timeless) == expected.model_dump(exclude=timeless)
    assert calls(evaluator) == calls(fresh)


@pytest.mark.parametrize(
    ("attacks", "faulty", "message"),
    [
        (["liar"], 4, "3 agents that could turn faulty"),
        (["liar", "liar"], 1, "same name"),
        ([Attack("mine", script=lambda scene: 1 / 0)], 1, "mine failed in `script` on task 0: ZeroDivision"),
        ([Attack("mine", script=lambda scene: 7)], 1, "`script` must return text, not 7"),
    ],
)
async def test_mistakes_are_explained(attacks, faulty, message):
    with pytest.raises(InputError, match=message):
        await run(perfect(), "none", attacks, faulty=(faulty,))
