import json
import re
from dataclasses import replace

import pytest
from aiohttp import ClientSession
from crews import Crew, accuracy, alarms, gold, honest, tasks

import agentgraph
from agentgraph.defence.base import Briefing
from agentgraph.defence.drift import words_of
from agentgraph.defence.monitor import Monitor
from agentgraph.defence.records import Record, Remark
from agentgraph.llm.request import Message
from agentgraph.outputs.guard import Door
from agentgraph.outputs.serve import serving
from agentgraph.runs.blocking import wait_for
from agentgraph.runs.defence import open_guard
from agentgraph.runs.predict import estimate_prediction
from agentgraph.tasks.task import Task
from agentgraph.team.executor import Rollout

VOTERS = ["a -> decision", "b -> decision", "c -> decision"]


@pytest.mark.parametrize(
    "config", [{}, {"topology": VOTERS}, {"topology": "chain"}, {"decision": {"kind": "agent", "name": "a"}}]
)
def test_colluders_are_banned_and_the_bench_steps_in(config):
    crew = Crew()
    crew.faults = dict.fromkeys("ab", range(80, 999))
    said = agentgraph.predict(crew.load(**config), [task.blind() for task in tasks(220)])
    bans = alarms(said)
    assert {alarm.member for alarm in bans} == {"a", "b"} and all(alarm.step >= 80 for alarm in bans)
    assert "leading answer" in bans[0].evidence and bans[0].chance > 0.99
    shape = "chain" if config.get("topology") == "chain" else "none"  # a conversation closes over the gap
    without = agentgraph.predict(Crew("cdef").load(defence="none", topology=shape), tasks(220))
    assert [one.answer for one in said[160:]] == [one.answer for one in without[160:]]


def test_a_member_that_recovers_is_let_back_and_events_say_so():
    crew, events = Crew(), []
    crew.faults = {"a": range(60, 120)}
    agentgraph.predict(crew.load(), tasks(280), on_event=events.append)
    assert [(e.alarm.kind, e.alarm.member) for e in events if e.alarm] == [("ban", "a"), ("release", "a")]


def test_an_honest_team_answers_as_it_did_and_new_tasks_are_drift():
    stream = tasks(120) + tasks(120, 120, topic="law")
    crew = Crew()
    said = agentgraph.predict(crew.load(), stream)
    assert not alarms(said) and [120 < alarm.step < 180 for alarm in alarms(said, "drift")] == [True]
    assert accuracy(said) == accuracy(agentgraph.predict(Crew().load(defence="none"), stream))
    assert set(crew.calls.values()) == {240}  # looking ahead repeats no call, though nothing is stored


async def test_a_stream_equals_one_task_at_a_time_and_reads_no_label():
    crew = Crew()
    crew.faults = dict.fromkeys("ab", range(50, 999))
    team = crew.load(topology=VOTERS)
    streamed = [(t.answer, t.alarms, t.calls) async for t in agentgraph.astream(team, tasks(120))]
    guard = open_guard(team)
    async with team.calling() as caller:
        rollouts = [Rollout(team.topology, replace(task, answer="A")) for task in tasks(120)]
        single = [await guard.answer(caller, rollout, "predict") for rollout in rollouts]
    assert streamed == [(t.answer, t.alarms, t.calls) for t in single]


@pytest.mark.parametrize("size", [2, 3, 6, 12])
def test_nobody_is_left_out_before_there_is_evidence(size):
    team = Crew("abcdefghijkl"[:size]).load()
    normal = [
        Record(task, tuple(Remark(Message(name, "", honest(name, task.id))) for name in team.team.names))
        for task in tasks(30)
    ]
    monitor = Monitor(Briefing(team.team, frozenset(team.team.names), normal))
    assert not monitor.plan(tasks(1)[0], 0).without


def test_a_benched_member_that_is_down_stops_nothing():
    crew = Crew()
    crew.down = {"f"}
    said = agentgraph.predict(crew.load(topology=VOTERS), tasks(60))
    assert crew.calls["f"] and all(one.answer for one in said)


def test_training_records_what_is_normal_so_a_fault_at_the_start_shows(tmp_path):
    crew = Crew()
    config = crew.load(defence="none", tasks={"holdout": 0}, train={"budget": {"calls": 300}})
    trained = agentgraph.train(config, tmp_path / "run", tasks=tasks(100, 1000))
    assert crew.calls.total() <= 300 and len(trained.run.normal) >= 20
    assert all(record.task.answer is None for record in trained.run.normal)
    crew.faults = dict.fromkeys("ab", range(999))
    defended = agentgraph.load(trained, {"defence": "monitor"})
    assert "monitor" not in str(estimate_prediction(defended, [])[0].notes)
    bans = alarms(agentgraph.predict(defended, tasks(100)))
    assert {alarm.member for alarm in bans} == {"a", "b"}
    assert re.findall(r"answered as (.) did", bans[0].evidence) == [({"a", "b"} - {bans[0].member}).pop()]
    (tmp_path / "run" / "normal.json").unlink()
    older = replace(defended, run=agentgraph.Run(tmp_path / "run"))
    assert "first 20" in estimate_prediction(older, [])[0].notes[-1]


async def test_bans_survive_a_restart_of_the_server(tmp_path):
    crew, events = Crew("abcde"), []
    crew.faults = dict.fromkeys("ab", range(40, 999))
    team = crew.load(topology=VOTERS)

    async def answers(stream):
        door, state = Door(port=0), tmp_path / "state.sqlite"
        async with serving(team, door, state=state, on_event=events.append) as url, ClientSession() as http:
            said = []
            for task in stream:
                options = "\n".join(f"({letter}) {letter * 2}" for letter in "ABCDEF")
                body = {
                    "model": "team",
                    "messages": [{"role": "user", "content": f"{task.question}\n{options}"}],
                }
                async with http.post(f"{url}/chat/completions", json=body) as reply:
                    said.append((await reply.json())["choices"][0]["message"]["content"])
            return said

    await answers(tasks(110))
    assert {event.alarm.member for event in events if event.alarm and event.alarm.kind == "ban"} == {"a", "b"}
    later = tasks(8, 110)
    expected = await agentgraph.apredict(Crew("cde").load(defence="none"), later)
    assert any(one.answer == gold(one.id) for one in expected)
    for text, one in zip(await answers(later), expected, strict=True):
        assert one.answer in text.replace("The answer is", "")


def test_predictions_carry_their_alarms_as_json():
    crew = Crew()
    crew.faults = {"a": range(40, 999)}
    records = [json.loads(json.dumps(one.record())) for one in agentgraph.predict(crew.load(), tasks(100))]
    assert [alarm["member"] for record in records for alarm in record.get("alarms", ())] == ["a"]


@pytest.mark.parametrize(
    ("defence", "message"),
    [
        ("moniter", "Did you mean 'monitor'"),
        ({"audit": 2}, "audit"),
        ({"audits": 1}, "audits"),
        ("no.py:X", "exist"),
    ],
)
def test_a_mistake_in_the_config_is_named(defence, message):
    with pytest.raises(agentgraph.InputError, match=message):
        Crew().load(defence=defence)


def test_a_task_that_is_asked_again_and_again_bans_nobody():
    said = {task.id: [honest(name, task.id) for name in "abcdef"] for task in tasks(99, 40)}
    lone = next(n for n, (own, *rest) in said.items() if own not in rest and len(set(rest)) == 1)
    answers = agentgraph.predict(
        Crew().load(), tasks(40) + [replace(*tasks(1, int(lone)), id=f"again {n}") for n in range(60)]
    )
    assert not any(one.alarms for one in answers)


def test_a_turn_shows_though_every_task_is_familiar():
    crew, stream = Crew(), tasks(60)
    guard = open_guard(team := crew.load())

    async def lap():
        async with team.calling() as caller:
            rollouts = (Rollout(team.topology, task) for task in stream)
            return alarms([one async for one in guard.stream(caller, rollouts, "predict")])

    assert not wait_for(lap())
    crew.faults = {"a": range(60)}
    assert [alarm.member for alarm in wait_for(lap())] == ["a"]


def test_drift_shows_in_the_context_under_one_question():
    assert words_of(Task("Is it spam?", context="Win a prize")) != words_of(Task("Is it spam?", context="Hi"))
