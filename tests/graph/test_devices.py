"""The graphs are ordinary modules. The meta device, which every machine has, stands in for a GPU."""

from copy import deepcopy

import numpy as np
import pytest
import torch

from agentgraph.graph.conditioned import ConditionedGraph
from agentgraph.graph.distribution import GraphDistribution
from agentgraph.graph.edge import Edge
from agentgraph.graph.space import GraphSpace

SPACE = GraphSpace(("a", "b", "c"), 2, frozenset({Edge("a", "b")}))
DEVICES = ["cpu", *["cuda"] * torch.cuda.is_available()]


@pytest.mark.parametrize("make", [GraphDistribution, lambda space: ConditionedGraph(space, np.ones((3, 4)))])
def test_every_tensor_moves_and_none_is_added_to_saved_weights(make):
    graph = make(SPACE).to("meta")
    assert not [name for name, value in vars(graph).items() if torch.is_tensor(value)]
    assert not [name for name in graph.state_dict() if name.startswith("_")]
    moved = (
        graph(torch.ones(2, 4, device="meta")) if hasattr(graph, "fit") else graph.log_prob(graph.sample(2))
    )
    moved.sum().backward()
    assert {parameter.grad.device.type for parameter in graph.parameters()} == {"meta"}


@pytest.mark.parametrize("device", DEVICES)
@pytest.mark.parametrize("dtype", [torch.float64, torch.bfloat16])
def test_a_moved_distribution_is_the_same(device, dtype):
    graph = GraphDistribution.around(SPACE, SPACE.shape("chain"), 0.5)
    moved = deepcopy(graph).to(device, dtype)
    draws, again = (one.sample(50, torch.Generator().manual_seed(0)) for one in (graph, moved))
    assert (moved.topologies(again), moved.mode()) == (graph.topologies(draws), graph.mode())
    log_prob = moved.log_prob(again)
    assert (log_prob.dtype, log_prob.device.type) == (dtype, device)
    assert log_prob.tolist() == pytest.approx(graph.log_prob(draws).tolist(), rel=0.02)


@pytest.mark.parametrize("device", DEVICES)
def test_a_moved_router_fits_and_routes(device):
    space, subjects = GraphSpace(("a", "b", "c")), np.eye(3)[np.arange(60) % 3]
    alone = [space.voting([name]) for name in space.nodes]
    router = ConditionedGraph(space, np.ones((3, 3))).to(device, torch.float64).fit(subjects, alone, subjects)
    assert router.topologies(np.eye(3)) == alone
    assert {buffer.dtype for buffer in router.buffers() if buffer.is_floating_point()} == {torch.float64}
