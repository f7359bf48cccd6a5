import asyncio
import json
import re
from dataclasses import replace
from xml.etree import ElementTree

import networkx as nx
import pytest
from langchain_core.language_models import FakeListChatModel
from langgraph.checkpoint.memory import InMemorySaver

import agentgraph
from agentgraph.errors import InputError
from agentgraph.graph.topology import Topology
from agentgraph.outputs.export import export

AWKWARD = 'o\'"""{x}\\ <b>#35;`é'
UNEVEN = ["a -> b", "b -> c", "a -> c", "d -> c", "d -> decision", "c -> decision", "a -> idle"]


def config(server, names=("a", "b", "c", "d", "idle"), **more):
    roles = ["solver", "mathematician", {"name": AWKWARD, "prompt": f"{AWKWARD}\nraise SystemExit"}] * 2
    team = [{"name": name, "role": role, "model": "m"} for name, role in zip(names, roles, strict=False)]
    return {"models": {"m": server.entry()}, "team": team, **more}


def open_graph(team, *arguments):
    module = {}
    exec(export(team, "langgraph"), module)
    return module["open_graph"](*arguments)


async def compare(team, server, quiz):
    expected = [prediction.answer for prediction in await agentgraph.apredict(team, quiz)]
    native = sorted(map(json.dumps, server.requests))
    server.requests.clear()
    async with open_graph(team) as graph:
        results = await asyncio.gather(*map(graph.ainvoke, quiz))
    assert [result["answer"] for result in results] == expected
    assert sorted(map(json.dumps, server.requests)) == native
    return native


@pytest.mark.parametrize(
    "more",
    [
        {"topology": UNEVEN},
        {"topology": "complete", "decision": {"kind": "judge", "model": "m"}},
        {"topology": [*UNEVEN, "c ~> a", "d ~> d"], "rounds": 3},
        {"topology": "chain", "rounds": 6, "names": "abcdef", "decision": {"kind": "agent", "name": "f"}},
        {"topology": "none", "names": [AWKWARD, "question", "said"]},
    ],
)
async def test_langgraph_sends_the_prompts_of_the_native_run(fickle, quiz, more):
    assert await compare(agentgraph.load(config(fickle, **more)), fickle, quiz[:4])


async def test_langgraph_keeps_learned_weights_and_their_gate(fickle, quiz):
    team = agentgraph.load(config(fickle, "abc", topology="none", decision="stack"))
    state = {"weights": {"a": 1.0, "b": 0.0, "c": 0.5}, "subjects": {"art": {"a": 0.0, "b": 1.0, "c": 0.0}}}
    team = replace(team, team=team.team.with_nodes({"decision": team.team.decision.restore(state)}))
    assert len(await compare(team, fickle, [quiz[0], quiz[1] | {"subject": "art"}])) == 2 + 1


async def test_a_langgraph_node_is_joined_only_to_its_senders(fickle):
    async with open_graph(config(fickle, topology=UNEVEN)) as graph:
        edges = {f"{edge.source} -> {edge.target}" for edge in graph.get_graph().edges}
    ends = {"__start__ -> read question", "read question -> a", "read question -> d", "decision -> __end__"}
    assert edges == set(UNEVEN[:-1]) | ends


async def test_a_langchain_model_takes_a_seat_and_a_thread_starts_each_question_afresh(fickle, quiz):
    model = FakeListChatModel(responses=["The answer is (B).", "The answer is (C)."])
    async with open_graph(config(fickle, "a"), {"m": model}) as graph:
        graph.checkpointer, thread = InMemorySaver(), {"configurable": {"thread_id": "1"}}
        results = [await graph.ainvoke(task, thread) for task in quiz[:2]]
    assert [(result["answer"], len(result["said"])) for result in results] == [("B", 2), ("C", 2)]
    assert fickle.requests == []


async def test_an_exported_run_answers_as_the_run_does(starter):
    questions = [f"What is {number} times 3?" for number in range(8)]
    expected = [prediction.answer for prediction in await agentgraph.apredict("run", questions)]
    async with open_graph("run") as graph:
        assert [(await graph.ainvoke({"question": text}))["answer"] for text in questions] == expected


def test_json_and_graphml_read_back_as_the_same_graph(fickle):
    edges = [f"{AWKWARD} -> b", f"{AWKWARD} ~> b", "b ~> b", "b -> decision"]
    team = config(fickle, [AWKWARD, "b", "c"], topology=edges, rounds=2)
    graphml = export(team, "GraphML")
    for graph in (
        nx.node_link_graph(json.loads(export(team, "json")), edges="edges"),
        nx.parse_graphml(graphml),
    ):
        assert Topology.from_networkx(graph) == Topology.of(edges)
        assert (graph.nodes["c"], graph.graph["rounds"]) == ({"role": AWKWARD, "model": "m"}, 2)
    assert len({edge.get("id") for edge in ElementTree.fromstring(graphml).iterfind(".//{*}edge")}) == 4


def test_mermaid_labels_hold_no_syntax(fickle):
    team = config(fickle, [AWKWARD, "end", "c"], topology=[f"{AWKWARD} ~> end", "end -> decision"], rounds=2)
    first, *lines = (line.strip() for line in export(team, "mermaid").splitlines())
    label = re.fullmatch(r'n0\["((?:[\w ]|#\d+;)+)<br>solver"\]', lines[0])[1]
    assert re.sub(r"#(\d+);", lambda code: chr(int(code[1])), label) == AWKWARD
    assert first == "flowchart LR"
    assert {'n1["end<br>mathematician"]', "n0 -.-> n1", "n1 --> n3", "class n2 unused"} <= set(lines)


@pytest.mark.parametrize(
    ("more", "words"),
    [
        ({"decision": "moef"}, "keeps learning from feedback"),
        ({"names": ["a:b"]}, "reserves the name 'a:b'"),
        ({"team": [{"name": "f", "function": lambda task, inbox: ""}]}, "Python object"),
    ],
)
def test_what_langgraph_cannot_express_is_refused(fickle, more, words):
    with pytest.raises(InputError, match=words):
        export(config(fickle, **more), "langgraph")


def test_a_graph_per_task_is_exported_only_as_its_fixed_graph(fickle):
    team = replace(agentgraph.load(config(fickle)), conditioned=True)
    with pytest.raises(InputError, match="--fixed"):
        export(team, "mermaid")
    assert export(team, "mermaid", fixed=True) == export(config(fickle), "mermaid")


def test_the_command_needs_trust_only_to_export_code(starter, command, monkeypatch):
    monkeypatch.setenv("XDG_STATE_HOME", str(starter / "stranger"))
    assert command("export", "run", "--out", "team.svg")[0] == 0
    assert (starter / "team.svg").read_text().startswith("<svg")
    status, _, message = command("export", "run", "--format", "langgraph")
    assert (status, "--trust" in message) == (2, True)
    assert "Did you mean 'mermaid'" in command("export", "run", "--format", "mermade")[2]
    assert "would destroy" in command("export", "run", "--out", "run/graph.json")[2]
    assert "would destroy" in command("export", "team.yaml", "--out", "helpers.py")[2]
