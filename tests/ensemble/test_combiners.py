import json
import random
import subprocess
import sys
from dataclasses import replace

import pytest

import agentgraph
from agentgraph.errors import InputError
from agentgraph.llm.request import Message
from agentgraph.tasks.task import Task
from agentgraph.team.combiners.make import make_combiner
from agentgraph.team.combiners.settings import CrowdSettings, DfpeSettings, MoefSettings, StackSettings
from agentgraph.team.vote import Plurality

QUICK_DFPE = DfpeSettings(fingerprint_tasks=0, pseudo_subjects=False)
voters = pytest.mark.parametrize(
    "settings", [QUICK_DFPE, StackSettings(), MoefSettings()], ids=lambda s: s.kind
)
TEAM = {"ada": 0.9, "bo": 0.6, "cy": 0.6, "liar": 0.0}


def task(number, answer="A", **fields):
    return Task(
        f"Question {number}?", str(number), None, ("w", "x", "y", "z"), answer, kind="choice", **fields
    )


def inbox(**answers):
    return tuple(Message(sender, f"I say {answer}.", answer) for sender, answer in answers.items())


def examples(accuracy, count=200, seed=0):
    draw = random.Random(seed)
    for number in range(count):
        said = {name: "A" if draw.random() < p else draw.choice("BCD") for name, p in accuracy.items()}
        yield task(f"{seed}-{number}"), inbox(**said)


def say(node, question, heard):
    with pytest.raises(StopIteration) as finished:
        next(node.act(question.blind(), heard, 0))
    return finished.value.value.message.answer


def reloaded(node):
    return node.fit([]).restore(json.loads(json.dumps(node.state(), sort_keys=True, allow_nan=False)))


@voters
def test_an_unfitted_node_is_the_plain_vote(settings):
    node = make_combiner("decision", settings, 3)
    for question, heard in [*examples(TEAM, 40), (task(0), ()), (task(0), inbox(ada=None))]:
        assert say(node, question, heard) == say(Plurality(seed=3), question, heard)
        assert node.listens_to(question, list(TEAM)) == list(TEAM)


@voters
def test_fitting_trusts_the_accurate_gates_the_liar_and_survives_json(settings):
    blank = make_combiner("decision", settings, 0)
    node = blank.fit(list(examples(TEAM)))
    assert not blank.state().get("weights")
    assert say(node, task(0), inbox(ada="C", bo="B", liar="B")) == "C"
    assert say(node, task(0), inbox(ada=None, liar="B")) is None
    assert sum("liar" in node.listens_to(task(n), list(TEAM)) for n in range(100)) < 35
    copy = reloaded(node)
    assert all(say(node, *example) == say(copy, *example) for example in examples(TEAM, seed=1))


@voters
def test_rare_new_and_lone_senders_are_heard(settings):
    rare = [*examples({"bo": 0.5, "cy": 0.5, "liar": 0}, 100), *examples(TEAM | {"ada": 1}, 15, seed=1)]
    node = make_combiner("decision", settings, 0).fit([*rare, (task(0, None), inbox(ada="B")), (task(1), ())])
    unseen = task(0, subject="unseen")
    assert say(node, unseen, inbox(ada="C", bo="B")) == "C"
    assert say(node, unseen, inbox(liar="B", newcomer="D")) == "D"
    assert node.listens_to(unseen, ["liar"]) == ["liar"] and say(node, unseen, inbox(liar="B")) == "B"


def test_moef_cuts_off_a_defector_and_notices_it_recover():
    honest = dict.fromkeys(["ada", "bo", "cy", "di"], 0.7)
    node = make_combiner("decision", MoefSettings(), 0).fit(list(examples(honest)))

    def play(accuracy, count, seed):
        called = 0
        for question, heard in examples(accuracy, count, seed):
            senders = node.listens_to(question, list(accuracy))
            called += "di" in senders
            node.update(question, tuple(message for message in heard if message.sender in senders))
        return called

    play(honest | {"di": 0}, 25, 1)
    assert say(node, task(0), inbox(ada=None, di="B")) is None
    assert 10 < play(honest | {"di": 0}, 100, 2) < 45
    play(honest, 40, 3)
    assert play(honest, 20, 4) == 20


def test_moef_resumes_exactly_and_admits_newcomers():
    node = make_combiner("decision", MoefSettings(), 0).fit(list(examples(TEAM, 20)))
    copy = reloaded(node)
    for each in (node, copy):
        for example in examples(TEAM | {"abe": 1.0}, 30, seed=1):
            each.update(*example)
    assert node.state() == copy.state() and max(node.weights, key=node.weights.get) == "abe"


def test_moef_votes_on_numbers_unless_asked_to_average():
    question, heard = Task("How many?", answer="1", kind="number"), inbox(a="1/2", b="1/2", c="5")
    assert say(make_combiner("n", MoefSettings(), 0), question, heard) == "1/2"
    averaging = make_combiner("n", MoefSettings(average=True), 0)
    assert say(averaging, question, heard) == "2"
    assert float(say(averaging.fit([(question, heard)] * 50), question, heard)) == pytest.approx(1, abs=0.05)


@pytest.mark.parametrize("settings", [CrowdSettings(), MoefSettings()], ids=lambda s: s.kind)
def test_forecasts_are_averaged_then_weighted(settings):
    question = Task("Will it rain?", kind="probability")
    node = make_combiner("decision", settings, 0)
    assert say(node, question, inbox(seer="0.9", fool="0.2", mute=None)) == "0.55"
    assert say(node, question, inbox(mute=None)) is None
    history = [
        (replace(question, answer="1"), inbox(seer="0.9", fool="0.2")),
        (replace(question, answer="0"), inbox(seer="0.1", fool="0.7")),
    ]
    node = reloaded(node.fit(history * 20))
    assert float(say(node, question, inbox(seer="0.9", fool="0.2"))) == pytest.approx(0.9, abs=0.02)


def test_a_priced_crowd_calls_only_whom_it_can_afford():
    question = Task("Will it rain?", answer="1", kind="probability")
    settings = CrowdSettings(prices={"dear": 5, "cheap": 1}, max_price=2)
    node = make_combiner("decision", settings, 0).fit([(question, inbox(dear="0.9", cheap="0.7"))])
    assert node.listens_to(question, ["cheap", "dear"]) == ["cheap"]


def test_the_wrong_kind_of_task_is_named():
    with pytest.raises(InputError, match="Set their kind to probability"):
        make_combiner("decision", CrowdSettings(), 0).listens_to(task(0), ["ada"])
    with pytest.raises(InputError, match="use crowd or moef"):
        make_combiner("decision", StackSettings(), 0).listens_to(Task("Rain?", kind="probability"), ["ada"])


def test_dfpe_finds_subjects_in_the_questions_and_drops_a_clone():
    topics = {"vet": "Which food suits a pet {} best?", "pilot": "How high can an airliner fly over {}?"}
    things = {"vet": "cat dog rabbit hamster parrot pony", "pilot": "Peru Chile Nepal Spain Kenya Japan"}
    history = []
    for expert, question in topics.items():
        for thing in things[expert].split():
            for end in ("", " Say why."):
                heard = [
                    Message(name, f"The {name} knows.", "A" if name == expert else "B") for name in topics
                ]
                heard.append(replace(heard[0], sender="vet clone"))
                history.append((replace(task(0), question=question.format(thing) + end), tuple(heard)))
    node = reloaded(make_combiner("decision", DfpeSettings(), 0).fit(history))
    pet, plane = (
        replace(task(0), question=q.format(x)) for q, x in zip(topics.values(), ("cat", "Peru"), strict=True)
    )
    assert [say(node, question, inbox(vet="C", pilot="D")) for question in (pet, plane)] == ["C", "D"]
    assert node.listens_to(pet, ["vet", "vet clone"]) == ["vet"]


def test_using_a_fitted_node_imports_nothing_heavy():
    code = "import sys, agentgraph.team.combiners.make; print(*sys.modules)"
    imported = subprocess.check_output([sys.executable, "-c", code], text=True).split()
    assert {"torch", "sklearn", "scipy", "pandas"} & set(imported) == set()


@pytest.mark.parametrize("method", ["planner", "reinforce"])
def test_an_inner_dfpe_node_and_a_moef_decision_train_save_and_reload(tmp_path, method):
    recorded = [(replace(question, subject="s"), heard) for question, heard in examples(TEAM, 160)]
    records = [
        {"id": t.id, "question": t.question, "choices": t.choices, "subject": "s"} for t, _ in recorded
    ]
    replies = [
        {"task_id": t.id, "model": m.sender, "answer": m.answer} for t, heard in recorded for m in heard
    ]
    for name, rows in (
        ("train", [record | {"answer": "A"} for record in records[:100]]),
        ("replies", replies),
    ):
        (tmp_path / f"{name}.json").write_text(json.dumps(rows))
    config = {
        "models": {name: {"provider": "replay", "name": name, "table": "replies.json"} for name in TEAM},
        "team": [
            *({"name": name, "model": name} for name in TEAM),
            {"name": "panel", **QUICK_DFPE.model_dump()},
        ],
        "decision": {"kind": "moef"},
        "edges": {"require": ["ada -> panel", "liar -> panel", "panel -> decision"]},
        "tasks": {"train": "train.json", "holdout": 0},
        "train": {"method": method, "select": "random", "budget": {"calls": 300}},
    }
    (tmp_path / "team.yaml").write_text(json.dumps(config))

    trained = agentgraph.train(tmp_path / "team.yaml", out=tmp_path / "run")
    loaded = agentgraph.load(tmp_path / "run")
    panel, decision = (loaded.team.learners[name].state()["weights"] for name in ("panel", "decision"))
    assert panel["ada"] > panel["liar"] == 0 and decision["panel"] > 0
    before, after = (
        [one.answer for one in agentgraph.predict(team, records[100:])] for team in (trained, loaded)
    )
    assert before == after and after.count("A") >= 48
