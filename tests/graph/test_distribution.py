from collections import Counter
from itertools import permutations, product

import networkx as nx
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from safetensors.torch import load, save

from agentgraph.errors import InputError
from agentgraph.graph.distribution import Draws, GraphDistribution
from agentgraph.graph.space import SHAPES, GraphSpace
from agentgraph.graph.topology import DECISION, Edge, Topology

SMALL = [
    GraphSpace(tuple("abc")),
    GraphSpace(
        tuple("abc"), required=frozenset({Edge("c", "a")}), forbidden=frozenset({Edge("b", DECISION)})
    ),
    GraphSpace(tuple("ab"), rounds=2),
]


def seeded(seed=0):
    return torch.Generator().manual_seed(seed)


def uneven(space, seed=0):
    graph, generator = GraphDistribution(space), seeded(seed)
    for parameter in graph.parameters():
        parameter.data.normal_(generator=generator)
    return graph


def everything(space):
    """Every order with every set of edges, impossible pairs included."""
    pairs = list(
        product(permutations(range(len(space.nodes))), product((False, True), repeat=len(space.free)))
    )
    return Draws(*map(torch.tensor, zip(*pairs, strict=True)))


def odds(graph):
    draws, total = everything(graph.space), Counter()
    for topology, chance in zip(graph.topologies(draws), graph.log_prob(draws).exp().tolist(), strict=True):
        total[topology] += chance
    return +total


@st.composite
def spaces(draw):
    plain = GraphSpace(tuple("abcde"[: draw(st.integers(1, 5))]), draw(st.integers(1, 2)))
    required = plain.conform(draw(st.lists(st.sampled_from(plain.edges), max_size=4))).edges
    forbidden = set(draw(st.lists(st.sampled_from(plain.edges), max_size=6))) - {Edge("a", DECISION)}
    return GraphSpace(plain.nodes, plain.rounds, required, frozenset(forbidden - required))


@pytest.mark.parametrize("space", SMALL)
def test_probabilities_sum_to_one_over_the_allowed_graphs(space):
    chances = odds(uneven(space))
    assert chances.total() == pytest.approx(1, abs=1e-5)
    assert all(map(space.allows, chances))


@pytest.mark.parametrize("space", SMALL)
def test_samples_follow_log_prob(space):
    graph, count = uneven(space), 20_000
    seen = Counter(graph.topologies(graph.sample(count, seeded())))
    for topology, chance in odds(graph).items():
        assert seen[topology] / count == pytest.approx(chance, abs=5 * (chance / count) ** 0.5 + 1e-4)


@pytest.mark.parametrize("seats", ["bca", "cba"])
def test_relabelling_the_agents_leaves_the_distribution_unchanged(seats):
    space = SMALL[1]
    graph = uneven(space)
    moved = GraphDistribution(GraphSpace(tuple(seats), 1, space.required, space.forbidden))
    moved.logits.data = graph.logits.data[[space.free.index(edge) for edge in moved.space.free]]
    moved.scores.data = graph.scores.data[[space.nodes.index(node) for node in seats]]
    assert dict(odds(moved)) == pytest.approx(dict(odds(graph)), abs=1e-6)
    assert moved.mode() == graph.mode()


def test_forward_and_backward_edges_start_equally_likely():
    chances = odds(GraphDistribution(SMALL[0]))
    for pair in permutations("abc", 2):
        assert sum(p for graph, p in chances.items() if Edge(*pair) in graph.edges) == pytest.approx(0.25)


def test_the_score_function_has_mean_zero_and_reaches_both_parameters():
    graph = uneven(SMALL[1])
    draws = graph.sample(20_000, seeded())
    for slope in torch.autograd.grad(graph.log_prob(draws).mean(), list(graph.parameters())):
        assert 0 < slope.abs().max() < 0.02


@settings(derandomize=True, max_examples=40, deadline=None)
@given(spaces(), st.integers(0, 99))
def test_draws_and_modes_stay_in_the_space(space, seed):
    graph = uneven(space, seed)
    draws = graph.sample(8, seeded(seed))
    assert all(map(space.allows, [*graph.topologies(draws), graph.mode()]))
    assert graph.log_prob(draws).isfinite().all()
    assert graph.mode().senders(DECISION)


@settings(derandomize=True, max_examples=40, deadline=None)
@given(spaces(), st.sampled_from(SHAPES), st.integers(0, 99))
def test_the_mode_around_a_graph_is_that_graph(space, shape, seed):
    topology = space.shape(shape, seed)
    assert GraphDistribution.around(space, topology).mode() == topology


def test_a_decision_that_would_hear_nobody_hears_the_likeliest():
    graph = GraphDistribution(SMALL[0])
    graph.logits.data -= 3
    graph.logits.data[SMALL[0].free.index(Edge("b", DECISION))] = -1
    assert graph.mode() == Topology.of(["b -> decision"])


def test_a_space_with_no_free_edge_has_one_graph():
    only = Topology.of(["a -> decision"])
    graph = GraphDistribution.around(GraphSpace(("a",), required=only.edges), only)
    assert graph.mode() == only
    assert graph.log_prob(graph.sample(2)).tolist() == [0, 0]


def test_a_graph_outside_the_space_is_refused():
    with pytest.raises(InputError, match="required"):
        GraphDistribution.around(SMALL[1], Topology.of(["a -> decision"]))


def test_networkx_and_safetensors_round_trips():
    drawn = nx.MultiDiGraph([("b", "a"), ("a", "b", {"temporal": True}), ("a", DECISION)])
    graph = GraphDistribution.from_networkx(drawn)
    assert Topology.from_networkx(graph.to_networkx()) == Topology.of(["b -> a", "a ~> b", "a -> decision"])
    copy = GraphDistribution(graph.space)
    copy.load_state_dict(load(save(graph.state_dict())))
    assert copy.mode() == graph.mode()
