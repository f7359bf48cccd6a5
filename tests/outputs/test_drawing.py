from itertools import combinations
from xml.etree import ElementTree

from hypothesis import given, settings
from hypothesis import strategies as st

from agentgraph.graph.drawing import draw
from agentgraph.graph.space import GraphSpace
from agentgraph.graph.topology import Topology


def groups(svg, kind):
    found = [group for group in ElementTree.fromstring(svg) if group.get("class").startswith(kind)]
    return {group.findtext("{*}title"): group for group in found}


def box(node):
    x, y = map(float, node.get("transform")[len("translate(") : -1].split(","))
    width, height = (float(node.find("{*}rect").get(side)) for side in ("width", "height"))
    return x - width / 2, y - height / 2, x + width / 2, y + height / 2


@settings(derandomize=True, max_examples=40, deadline=None)
@given(st.integers(1, 32), st.integers(1, 2), st.integers(1, 120), st.integers(0, 99))
def test_every_node_and_edge_is_drawn_in_view_and_no_boxes_overlap(size, rounds, edges, seed):
    names = tuple(f"agent{index}" for index in range(size))
    topology = GraphSpace(names, rounds).random(edges, seed)
    svg = draw(topology, names)
    assert set(groups(svg, "edge")) == set(map(str, topology))
    boxes = [box(node) for node in groups(svg, "node").values()]
    assert len(boxes) == size + 1
    left, top, width, height = map(float, ElementTree.fromstring(svg).get("viewBox").split())
    assert all(left <= a and top <= b and c <= left + width and d <= top + height for a, b, c, d in boxes)
    assert all(a[2] < b[0] or b[2] < a[0] or a[3] < b[1] or b[3] < a[1] for a, b in combinations(boxes, 2))


def test_temporal_unused_and_faulty_stand_out():
    topology = Topology.of(["a -> decision", "b ~> a", "a -> c"])
    svg = draw(topology, ["d", "e"], faulty=["e"], captions={"a": "solver"})
    assert {title for title, edge in groups(svg, "edge").items() if edge.get("stroke-dasharray")} == {
        "b ~> a"
    }
    assert {title: node.get("class") for title, node in groups(svg, "node").items()} == {
        "a, solver": "node agent",
        "b": "node agent",
        "c, never called": "node unused",
        "d, never called": "node unused",
        "e, faulty, never called": "node faulty",
        "decision": "node decision",
    }


def test_names_stay_text_in_a_notebook():
    name = '<script>"&\x00'
    assert set(groups(Topology.of([(name, "decision")])._repr_svg_(), "node")) == {'<script>"& ', "decision"}
    assert set(groups(Topology()._repr_svg_(), "node")) == {"decision"}
