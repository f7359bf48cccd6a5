import re
from itertools import combinations
from xml.etree import ElementTree

import numpy as np
from hypothesis import given, settings
from hypothesis import strategies as st

from agentgraph.graph.drawing import draw
from agentgraph.graph.space import GraphSpace
from agentgraph.graph.topology import Edge, Topology


def groups(svg, kind):
    found = (
        g for g in ElementTree.fromstring(svg).iterfind(".//{*}g") if g.get("class", "").startswith(kind)
    )
    return {group.findtext("{*}title"): group for group in found}


def numbers(text):
    return np.array(re.findall(r"-?[\d.]+", text), dtype=float)


def box(node):
    """Its centre, and half its size."""
    size = [float(node.find("{*}rect").get(side)) for side in ("width", "height")]
    return numbers(node.get("transform")), np.array(size) / 2


def course(edge):
    points = numbers(edge.find("{*}path").get("d")).reshape(-1, 2)
    t = np.linspace(0, 1, 20)[:, None]
    weights = np.hstack([(1 - t) ** 3, 3 * t * (1 - t) ** 2, 3 * t**2 * (1 - t), t**3])
    return np.vstack([weights @ points[start : start + 4] for start in range(0, len(points) - 1, 3)])


@settings(derandomize=True, max_examples=40, deadline=None)
@given(st.integers(1, 12), st.integers(1, 2), st.integers(1, 30), st.integers(0, 99))
def test_every_arrow_joins_its_own_boxes_and_passes_behind_no_other(size, rounds, count, seed):
    topology = GraphSpace(tuple(f"agent{index}" for index in range(size)), rounds).random(count, seed)
    svg = draw(topology)
    boxes = {title.split(",")[0]: box(node) for title, node in groups(svg, "node").items()}
    assert boxes.keys() == topology.nodes | {"decision"}
    assert all((abs(a - b) > ra + rb).any() for (a, ra), (b, rb) in combinations(boxes.values(), 2))
    arrows = groups(svg, "edge")
    assert set(arrows) == set(map(str, topology))
    for title, arrow in arrows.items():
        (sender, receiver, _), points = Edge.parse(title), course(arrow)
        outside = {name: (abs(points - centre) - half).max(1) for name, (centre, half) in boxes.items()}
        assert outside[sender][0] < 6 and outside[receiver][-1] < 16
        assert all(gap.min() > -2 for name, gap in outside.items() if name not in (sender, receiver))


def test_a_crowded_graph_is_a_matrix_with_each_edge_in_its_own_cell():
    names = tuple(f"agent{index}" for index in range(40))
    topology = GraphSpace(names, 2).random(900, 0)
    marks = groups(draw(topology, names), "edge")
    assert set(marks) == set(map(str, topology))
    order = [*names, "decision"]
    for title, mark in marks.items():
        (sender, _, temporal), circle = Edge.parse(title), mark.find("{*}circle")
        assert float(circle.get("cy")) == 19 * (order.index(sender) + 1.5)
        assert (circle.get("fill") == "transparent") == temporal
    places = {(Edge.parse(title).receiver, float(mark[1].get("cx"))) for title, mark in marks.items()}
    assert [receiver for receiver, _ in sorted(places, key=lambda place: place[1])] == order


def test_temporal_conditional_unused_and_faulty_stand_out():
    topology = Topology.of(["a -> decision", "b ~> a", "a -> c", "f -> decision"])
    svg = draw(topology, ["d", "e"], faulty=["e"], captions={"a": "solver\nmini"}, watching={"f": ["a"]})
    assert list(groups(svg, "edge temporal")) == ["b ~> a"]
    assert list(groups(svg, "edge watch")) == ["f is called if a's answer is in doubt"]
    assert {title: node.get("class") for title, node in groups(svg, "node").items()} == {
        "a, solver, mini": "node agent",
        "b": "node agent",
        "c, never called": "node unused",
        "d, never called": "node unused",
        "e, faulty, never called": "node faulty",
        "f": "node conditional",
        "decision": "node decision",
    }


def test_long_names_are_whole():
    names = [f"senior-financial-compliance-reviewer-for-{region}" for region in ("emea", "apac")]
    nodes = groups(draw(Topology.of((name, "decision") for name in names)), "node agent")
    assert {"".join(line.text for line in node.iterfind("{*}text")) for node in nodes.values()} == set(names)


def test_names_stay_text_in_a_notebook():
    name = '<script>"&\x00'
    assert set(groups(Topology.of([(name, "decision")])._repr_svg_(), "node")) == {'<script>"& ', "decision"}
    assert set(groups(Topology()._repr_svg_(), "node")) == {"decision"}
