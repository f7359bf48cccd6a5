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
from agentgraph.graph.program import Choice, Condition, Escalation, Program, Weight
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
    quiz = [{key: value for key, value in task.items() if key != "id"} for task in quiz]
    asked = [await agentgraph.aask(team, **task) for task in quiz]
    expected = [(one.answer, list(one.skipped)) for one in asked]
    native = sorted(map(json.dumps, server.requests))
    server.requests.clear()
    async with open_graph(team) as graph:
        results = await asyncio.gather(*map(graph.ainvoke, quiz))
    assert [(result["answer"], result["skipped"]) for result in results] == expected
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


def conditional(server, whens, **more):
    team = config(server, **more)
    for member in team["team"]:
        member["when"] = whens.get(member["name"])
    return agentgraph.load(team)


@pytest.mark.parametrize(
    ("whens", "more"),
    [
        (
            {"c": {"among": ["a", "b"]}},
            {"topology": ["a -> decision", "b -> decision", "d -> c", "c -> decision"]},
        ),
        ({"c": {"among": ["a", "b"]}, "d": {"among": ["a", "b", "c"], "doubt": 0.4}}, {"topology": "none"}),
        (
            {"b": {"among": ["a", "d"]}},
            {"topology": [*UNEVEN, "a ~> a", "d ~> d", "b ~> c", "a -> decision"], "rounds": 2},
        ),
    ],
)
async def test_langgraph_skips_the_members_whose_condition_fails(fickle, quiz, whens, more):
    team = conditional(fickle, whens, **more)
    quiz = [
        {"question": task["question"] + mark, "choices": task["choices"]} for task in quiz for mark in "!?"
    ]
    assert len({(await agentgraph.aask(team, **task)).skipped for task in quiz}) > 1
    fickle.requests.clear()
    await compare(team, fickle, quiz)


def escalating(server):
    """A team with a model and a role chosen from their menus, and a learned cascade."""
    team = config(server, "abc", topology="none")
    team["models"]["big"] = server.entry("big")
    team["team"][1] |= {"model": ["m", "big"], "role": ["solver", "critic"]}
    loaded = agentgraph.load(team)
    conditions = Condition("b", ("a",), 0.1), Condition("c", ("a", "b"), 0.3)
    escalation = Escalation(conditions, (Weight("a", 1), Weight("b", 1.5), Weight("c", 3)))
    choices = Choice("b", "model", "big"), Choice("b", "role", "critic")
    return replace(loaded, team=loaded.team.running(Program(loaded.topology, choices, escalation)))


async def test_langgraph_keeps_the_choices_and_the_learned_cascade(fickle, quiz):
    models = [json.loads(body)["model"] for body in await compare(escalating(fickle), fickle, quiz)]
    assert models.count("big") == len(quiz) < models.count("test") < 2 * len(quiz)


def test_json_and_graphml_read_back_as_the_same_program(fickle):
    team, when = escalating(fickle), {"among": ["a", "b"], "doubt": 0.3}
    graph = nx.node_link_graph(json.loads(export(team, "json")), edges="edges")
    assert Program.of(Topology.from_networkx(graph), graph.graph) == team.program
    assert (graph.nodes["b"]["model"], graph.nodes["b"]["role"], graph.nodes["c"]["when"]) == (
        "big",
        "critic",
        when,
    )
    graph = nx.parse_graphml(export(team, "graphml"))
    data = {key: json.loads(graph.graph[key]) for key in ("choices", "escalation")}
    assert Program.of(Topology.from_networkx(graph), data) == team.program
    assert (graph.nodes["b"]["model"], json.loads(graph.nodes["c"]["when"])) == ("big", when)


def test_pictures_show_choices_and_conditions(fickle):
    lines = {line.strip() for line in export(escalating(fickle), "mermaid").splitlines()}
    assert 'n1["b<br>critic · big<br>only if doubt #62; 10#37;"]' in lines
    assert {line for line in lines if "|" in line} == {"n0 -.->|if in doubt| n1", "n1 -.->|if in doubt| n2"}
    assert "b, critic · big, only if doubt &gt; 10%" in export(escalating(fickle), "svg")
    written = conditional(fickle, {"c": {"among": ["a", "b"]}}, topology="none")
    assert all("only if a and b disagree" in export(written, format) for format in ("mermaid", "svg"))


def test_an_apps_seats_and_switches_show_as_chosen(fickle):
    app = {
        "name": "app",
        "function": lambda task, inbox: "",
        "seats": {"planner": ["m", "big"]},
        "switches": ["check"],
    }
    team = agentgraph.load({"models": {"m": fickle.entry(), "big": fickle.entry("big")}, "team": [app]})
    choices = Choice("app", "seats.planner", "big"), Choice("app", "switches.check", "off")
    team = replace(team, team=team.team.running(Program(team.topology, choices)))
    assert str(team.outline) == "app (planner: big, check: off)"
    assert "app, function, planner: big, check: off" in team._repr_svg_()
    about = nx.parse_graphml(export(team, "graphml")).nodes["app"]
    assert about == {"role": "function", "seats.planner": "big", "switches.check": "off"}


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
    label = re.fullmatch(r'n0\["((?:[\w ]|#\d+;)+)<br>solver · m"\]', lines[0])[1]
    assert re.sub(r"#(\d+);", lambda code: chr(int(code[1])), label) == AWKWARD
    assert first == "flowchart LR"
    assert {'n1["end<br>mathematician · m"]', "n0 -.-> n1", "n1 --> n3", "class n2 unused"} <= set(lines)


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
