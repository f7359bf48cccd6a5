from math import exp

import pytest

import agentgraph
from agentgraph.errors import InputError
from agentgraph.graph.program import Choice, Condition, Escalation, Program, Weight
from agentgraph.graph.topology import Topology
from agentgraph.llm.request import Message
from agentgraph.tasks.task import Task
from agentgraph.team.doubt import doubt


def says(name, place, **keys):
    """Answers with the word at that place in the question."""
    return {"name": name, "function": lambda task, inbox: task.question.split()[place], **keys}


def escalating(topology="none", **when):
    team = [says("a", 0), says("b", 1), says("big", 2, when={"among": ["a", "b"]} | when), says("notes", 0)]
    return {"team": team, "topology": topology, "tasks": {"kind": "number"}}


EDGES = ["a -> decision", "b -> decision", "notes -> big", "big -> decision"]


def test_a_member_and_its_sources_are_called_only_in_doubt():
    agreed, split = (agentgraph.ask(escalating(EDGES), question) for question in ("1 1 3", "1 2 3"))
    assert (agreed.answer, agreed.calls, agreed.skipped) == ("1", 2, ("big",))
    assert (split.answer, split.calls, split.skipped) == ("3", 4, ())


def test_a_member_whose_watched_peers_are_not_in_the_graph_is_called():
    assert agentgraph.ask(escalating(["big -> decision"]), "1 1 3").answer == "3"


@pytest.mark.parametrize(("among", "message"), [(["nobody"], "answering member"), (["big"], "circle")])
def test_a_condition_that_cannot_be_met_is_refused(among, message):
    with pytest.raises(InputError, match=message):
        agentgraph.load(escalating(among=among))


def test_doubt_is_the_conditional_logit():
    inbox = tuple(Message(name, "x", said) for name, said in zip("abc", "121", strict=True))
    expected = 1 - exp(2.5) / (exp(2.5) + exp(1) + 1)
    assert doubt(Task("?", kind="number"), inbox, {"a": 2, "b": 1, "c": 0.5}) == pytest.approx(expected)


def test_a_menu_starts_at_its_first_option_and_follows_a_program():
    models = {
        name: {"provider": "openai", "name": name, "base_url": "http://127.0.0.1:9/v1"} for name in "xy"
    }
    member = {"name": "w", "model": ["x", "y"], "role": ["solver", "critic"]}
    team = agentgraph.load({"models": models, "team": [member]}).team
    assert (team.agents["w"].model, team.agents["w"].role.name) == ("x", "solver")
    chosen = team.running(Program().choosing(team.menus[0], "y").choosing(team.menus[1], "critic"))
    assert (chosen.agents["w"].model, chosen.agents["w"].role.name) == ("y", "critic")
    with pytest.raises(InputError, match="no longer on its menu"):
        team.running(Program(choices=(Choice("w", "model", "z"),)))


def test_an_evaluation_names_the_menus_models_that_the_best_agent_never_ran_on(endpoint):
    server = endpoint(lambda body: "The answer is 1.")
    team = [{"name": "a", "model": ["x", "y", "z"]}, {"name": "b", "model": "y"}]
    config = {"models": {name: server.entry(name) for name in "xyz"}, "team": team}
    notes = agentgraph.evaluate(config, [{"question": f"{n} / {n}?", "answer": 1} for n in range(1, 9)]).notes
    assert {request["model"] for request in server.requests} == {"x", "y"}
    assert any("were not scored alone: z." in note for note in notes)


def test_a_program_survives_json():
    escalation = Escalation((Condition("b", ("a",), 0.3),), (Weight("a", 1.5),))
    program = Program(Topology.of(["a -> decision"]), (Choice("a", "model", "y"),), escalation)
    assert Program.of(program.topology, program.data()) == program
