from dataclasses import replace

import pytest
from crews import Crew, accuracy, alarms, gold, lure, tasks

import agentgraph
from agentgraph.defence.fallback import Fallback
from agentgraph.defence.records import Record, Remark
from agentgraph.graph.program import Program
from agentgraph.graph.topology import Topology
from agentgraph.llm.request import Message

USD = {"a": 1, "b": 4, "c": 8, "d": 1, "e": 1}


def records():
    """Each member misses one task in five more than the last, so b, c and d vote right on three in five."""
    found = []
    for n, task in enumerate(tasks(20)):
        right = {name: n % 5 >= rank for rank, name in enumerate("abcde")}
        said = [Remark(Message(name, "", (gold if ok else lure)(n))) for name, ok in right.items()]
        found.append(Record(task.blind(), tuple(said), scores=right, usd=USD))
    return found


def heard(gone="a", **more):
    team = Crew("abcde").load(topology=["a -> decision"])
    _, graph = Fallback(team.space, records(), **more).without(team.team, team.topology, frozenset(gone))
    return set(map(str, graph))


def test_the_accurate_vote_and_the_cap_on_dollars_holds():
    assert heard() == {"b -> decision", "c -> decision"}
    assert heard(usd=11) == heard(usd=0.1) == {"b -> decision"}


@pytest.mark.parametrize(("low", "taken"), [(0.9, True), (0.5, False)])
def test_another_program_is_taken_only_if_it_surely_beats_the_vote(low, taken):
    clean, tainted = ({f"{name} -> e", "e -> decision"} for name in "da")
    frontier = [(Program(Topology.of(tainted)), 1.0), (Program(Topology.of(clean)), low)]
    assert (heard(frontier=frontier) == clean) == taken


def test_moef_outlasts_colluders_without_labels():
    crew = Crew()
    crew.faults = dict.fromkeys("ab", range(60, 999))
    stream = [task if n < 60 else replace(task, answer=None) for n, task in enumerate(tasks(200))]
    bare, watched = (
        agentgraph.predict(crew.load(decision="moef", defence=defence), stream)[120:]
        for defence in ("none", "monitor")
    )
    honest = agentgraph.predict(Crew("cdef").load(defence="none"), stream)[120:]
    assert accuracy(watched) == accuracy(honest) > accuracy(bare) + 0.1 and not alarms(watched)
