import asyncio
import os
import signal
from pathlib import Path

import networkx as nx
import pandas as pd
import pytest

import agentgraph
from agentgraph.runs.blocking import wait_for

SUMS = [{"question": f"{n} + {n}", "answer": 2 * n} for n in range(2, 42)]
QUICK = {"method": "reinforce", "select": "random", "budget": {"calls": 80}}


def adder(task, inbox):
    assert task.answer is None
    return f"The answer is {sum(map(int, task.question.split(' + ')))}."


async def guesser(task, inbox):
    return "The answer is 1."


CONFIG = {
    "team": [{"name": "adder", "function": adder}, {"name": "guesser", "function": guesser}],
    "train": QUICK | {"method": "planner"},
    "evaluate": {"baselines": ["complete"]},
}


def test_the_whole_workflow_on_python_objects(tmp_path):
    events = []
    assert agentgraph.estimate(CONFIG, tasks=SUMS).phases["train"].calls == 80
    team = agentgraph.train(CONFIG, tmp_path / "run", tasks=pd.DataFrame(SUMS), on_event=events.append)
    assert list(team.topology.senders("decision")) == ["adder"]
    assert {"train", "evaluate"} <= {event.phase for event in events}
    assert team.run.results.evaluation.team.accuracy == 1 and team.run.report_path.is_file()
    assert agentgraph.ask(team, "500 + 700").answer == "1200"
    assert [found.answer for found in agentgraph.predict(team, ["1 + 2", "3 + 4"])] == ["3", "7"]
    assert (
        agentgraph.evaluate(
            team, [{"question": "9 + 1", "answer": 10}, {"question": "1 + 1", "answer": 3}]
        ).team.accuracy
        == 0.5
    )
    assert agentgraph.trial(team, SUMS[:4], "crash", [0, 2]).row("team", "crash", 2).accuracy == 0
    assert "<svg" in team._repr_svg_()

    with pytest.raises(agentgraph.InputError, match=r"team\.0\.function: This was a Python object"):
        agentgraph.load(tmp_path / "run")
    again = agentgraph.load(
        tmp_path / "run", {"team.adder.function": adder, "team.guesser.function": guesser}
    )
    assert again.topology == team.topology and agentgraph.ask(again, "2 + 2").answer == "4"


def test_stored_replies_do_not_outlive_a_functions_settings(tmp_path):
    def saying(word):
        return {"team": [{"name": "f", "function": lambda task, inbox: f"Answer: {word}"}]}

    said = [agentgraph.ask(saying(word), "Well?", store=tmp_path / "calls").answer for word in ("yes", "no")]
    assert said == ["yes", "no"]


def test_a_scorer_needs_no_gold_answers():
    config = {
        "team": [{"name": "echo", "function": lambda task, inbox: task.question.upper() * 20}],
        "topology": nx.DiGraph([("echo", "decision")]),
        "scorer": lambda task, answer: float(answer.startswith(task.extra["start"])),
    }
    tasks = [{"question": "ab cd ", "start": "AB CD AB"}, {"question": "ef ", "start": "no"}]
    assert agentgraph.evaluate(config, tasks).team.accuracy == 0.5


def test_a_model_can_judge_and_score(endpoint):
    server = endpoint(lambda body: "Answer: correct" if body["model"] == "grader" else "A fine poem.")
    config = {
        "models": {name: server.entry(name) for name in ("poet", "grader")},
        "team": [{"name": "ada", "role": {"prompt": "Write verse."}, "model": "poet"}],
        "decision": {"kind": "judge", "model": "poet"},
        "scorer": {"model": "grader", "rubric": "Is it a poem?"},
        "evaluate": {"baselines": []},
    }
    assert agentgraph.evaluate(config, ["On rain", "On snow"]).team.accuracy == 1
    assert {"Write verse.", "Is it a poem?"} < {body["messages"][0]["content"] for body in server.requests}


def test_a_plug_in_node_takes_its_settings(tmp_path):
    (tmp_path / "nodes.py").write_text(
        "from agentgraph.team.vote import Delegate\n"
        "def favourite(name, who):\n    return Delegate(who, name)\n"
    )
    decision = {"kind": f"{tmp_path}/nodes.py:favourite", "who": "guesser"}
    assert agentgraph.ask(CONFIG | {"decision": decision, "tasks": {"kind": "number"}}, "2 + 2").answer == "1"
    with pytest.raises(agentgraph.InputError, match="whom"):
        agentgraph.load(CONFIG | {"decision": decision | {"whom": 1}})


async def test_both_forms_work_inside_a_running_loop(project):
    team = await agentgraph.atrain("team.yaml", "run", overrides={"tasks.holdout": 0})
    assert agentgraph.predict(team, "test.jsonl") == await agentgraph.apredict("run", Path("test.jsonl"))
    assert agentgraph.select(team) == await agentgraph.aselect("team.yaml")


def test_an_interrupt_in_a_notebook_cancels_the_work():
    tidied = []

    async def work():
        try:
            await asyncio.sleep(0.05)
            os.kill(os.getpid(), signal.SIGINT)
            await asyncio.sleep(60)
        finally:
            tidied.append(True)

    async def cell():
        with pytest.raises(KeyboardInterrupt):
            wait_for(work())
        assert tidied

    with asyncio.Runner() as runner:
        runner.get_loop().run_until_complete(cell())


def test_every_public_name_exists():
    assert all(getattr(agentgraph, name) for name in dir(agentgraph))
    assert not hasattr(agentgraph, "nothing")


def test_a_column_of_questions_and_a_single_count_of_faults_are_taken(project):
    import pandas as pd

    team = {"team": [{"name": name, "function": lambda task, inbox: task.question} for name in "abc"]}
    assert [found.answer for found in agentgraph.predict(team, pd.Series(["oak", "ash"]))] == ["oak", "ash"]
    rows = agentgraph.trial(team, [{"question": "7", "answer": 7}], "liar", 1).rows
    assert [row.accuracy for row in rows if (row.topology, row.faulty) == ("team", 1)] == [1]
