import pytest
import torch

from agentgraph.graph.topology import Topology
from agentgraph.team.agent import Agent
from agentgraph.team.roles import Role
from agentgraph.team.team import Team
from agentgraph.training.planner.audit import Audit
from agentgraph.training.planner.behaviour import Behaviour
from agentgraph.training.planner.cast import Cast
from agentgraph.training.planner.evidence import Evidence

TASKS = 60
ALONE, READING = Topology.of(["a -> decision"]), Topology.of(["b -> a", "a -> decision"])


@pytest.fixture
def behaviour(stage):
    """Three agents, each right on about half of the tasks, who have never been seen to read."""
    evidence = Evidence(Cast(Team([Agent(name, Role(prompt=""), "m") for name in "abc"]), [{}]))
    for task in stage.tasks(TASKS):
        evidence.open(task)
        record = evidence.records[-1]
        for who in evidence.cast.solvers:
            record.solo[who] = record.code(stage.gold(task) if stage.luck(who, task.id) < 0.5 else "F")
    behaviour = Behaviour(evidence, 0)
    behaviour.update(torch.ones(TASKS))
    return behaviour


def test_a_lone_agents_graph_rises_with_its_accuracy_and_no_others(behaviour):
    simulator, cast = behaviour.imagine(512, wary=False), behaviour.evidence.cast
    scores = simulator.scores(ALONE)
    slopes = [float(simulator.slopes(scores.view(1, -1), cast.at(name, {}))) for name in "abc"]
    assert slopes == pytest.approx([1, 0, 0], abs=0.08)
    assert torch.allclose(simulator.persona_accuracy(cast.at("a", {})), scores.mean(1), atol=0.08)


def test_isolated_chains_differ_only_where_that_agent_reads(behaviour):
    simulator = behaviour.imagine(128, wary=False)
    before = simulator.scores(READING)
    assert simulator.isolate("a").scores(READING).mean(1).std() > 0.01
    assert simulator.isolate("a").scores(ALONE).std(0).max() < 1e-6
    assert simulator.isolate("c").scores(READING).std(0).max() < 1e-6
    assert torch.equal(simulator.scores(READING), before)


def test_two_graphs_failing_on_other_tasks_say_more_than_on_the_same(behaviour):
    team, other = behaviour.evidence.cast.team, Topology.of(["b -> a", "c -> a", "a -> decision"])

    def correction(start):
        real = {READING: dict.fromkeys(range(6), 0.0), other: dict.fromkeys(range(start, start + 6), 0.0)}
        return Audit(team, real, behaviour.revisit([0] * TASKS), behaviour.weights).correction(READING)

    assert max(correction(start) for start in range(6, 54, 6)) < correction(0) < 0
