import numpy as np
import pytest
import torch
from safetensors.torch import load, save

from agentgraph.errors import InputError
from agentgraph.graph.conditioned import ConditionedGraph, task_text
from agentgraph.graph.space import GraphSpace
from agentgraph.graph.topology import Edge, Topology
from agentgraph.tasks.task import Task

SPACE = GraphSpace(tuple("abcd"), forbidden=frozenset({Edge("d", "a")}))
ROLES = np.ones((4, 16)) / 4  # identical, as in a team of solvers
TOPICS = np.random.default_rng(0).normal(size=(3, 16))
# The second and third differ only in the direction of an edge.
GRAPHS = [
    Topology.of(["a -> decision"]),
    Topology.of(["b -> c", "b -> decision", "c -> decision"]),
    Topology.of(["c -> b", "b -> decision", "c -> decision"]),
    SPACE.shape("none"),
]
EXPERTS = np.array([[0.8, 0.3, 0.3, 0.55], [0.3, 0.8, 0.3, 0.55], [0.3, 0.3, 0.8, 0.55]])


def draw(count, seed, chances=EXPERTS):
    rng = np.random.default_rng(seed)
    topics = rng.integers(3, size=count)
    embeddings = TOPICS[topics] + 0.5 * rng.normal(size=(count, 16))
    return topics, embeddings, rng.random((count, 4)) < chances[topics]


def fit(count=300, seed=1, chances=EXPERTS):
    _, embeddings, scores = draw(count, seed, chances)
    return ConditionedGraph(SPACE, ROLES).fit(embeddings, GRAPHS, scores)


@pytest.fixture(scope="module")
def fitted():
    return fit()


def test_unseen_tasks_go_to_their_experts(fitted):
    topics, embeddings, _ = draw(600, 2)
    routed = [GRAPHS.index(graph) for graph in fitted.topologies(embeddings)]
    assert EXPERTS[topics, routed].mean() > 0.77
    assert fitted.fixed == GRAPHS[3]
    assert fitted.gain == pytest.approx(0.25, abs=0.08)


def test_edge_logits_are_directed(fitted):
    logits = fitted(torch.tensor(TOPICS[1:], dtype=torch.float32))
    lean = logits[:, SPACE.free.index(Edge("b", "c"))] - logits[:, SPACE.free.index(Edge("c", "b"))]
    assert lean[0] > 0 > lean[1]


@pytest.mark.parametrize("seed", range(5))
def test_without_experts_every_task_gets_the_best_fixed_graph(seed):
    graph = fit(seed=seed, chances=np.array([[0.5, 0.5, 0.5, 0.65]] * 3))
    assert set(graph.topologies(draw(50, 9)[1])) == {GRAPHS[3]}
    assert graph.gain == 0


def test_too_few_tasks_or_one_subject_give_the_best_fixed_graph():
    few = fit(count=3)
    assert few.topologies(TOPICS) == [few.fixed] * 3
    alike = ConditionedGraph(SPACE, ROLES).fit(np.tile(TOPICS[0], (300, 1)), GRAPHS, draw(300, 1)[2])
    assert alike.topologies(TOPICS) == [GRAPHS[3]] * 3


def test_it_reloads_from_its_state_and_space_and_refits_the_same(fitted):
    embeddings, before = draw(100, 3)[1], torch.get_rng_state()
    copy = ConditionedGraph.from_state(SPACE, load(save(fitted.state_dict())))
    assert copy.topologies(embeddings) == fitted.topologies(embeddings) == fit().topologies(embeddings)
    assert copy.topologies([]) == []
    assert torch.equal(torch.get_rng_state(), before)


def test_what_does_not_fit_is_refused(fitted):
    with pytest.raises(InputError, match="not a conditioned graph for this team"):
        ConditionedGraph.from_state(GraphSpace(SPACE.nodes), fitted.state_dict())
    with pytest.raises(InputError, match="task embeddings"):
        fitted.topologies(np.ones((2, 5)))
    with pytest.raises(InputError, match="only graphs of the space"):
        ConditionedGraph(SPACE, ROLES).fit(TOPICS, [Topology.of(["d -> a"])], np.ones((3, 1)))
    with pytest.raises(InputError, match="scores"):
        ConditionedGraph(SPACE, ROLES).fit(TOPICS, GRAPHS, np.full((3, 4), np.nan))


def test_a_task_is_routed_by_its_subject_or_else_its_question():
    assert task_text(Task("Why?", subject="law")) == "law"
    assert task_text(Task("Why?", answer="So.")) == "Why?"
