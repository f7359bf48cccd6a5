"""Where boxes and arrows go, by Graphviz's dot. It is given sizes and never a name, so no text is parsed."""

import json
from collections.abc import Mapping, Sequence
from typing import NamedTuple

Point = tuple[float, float]

INCH = 72
CLEAR = 8, 4  # added to each box, since dot lets parallel edges graze their neighbours


class Link(NamedTuple):
    tail: str
    head: str
    ranks: bool = True  # whether the head must come after the tail


class Route(NamedTuple):
    """A cubic spline, and the tip of the arrow that goes on from its end."""

    spline: list[Point]
    tip: Point


class Layout(NamedTuple):
    """From the top left, with a route for each link in order."""

    width: float
    height: float
    centres: dict[str, Point]
    routes: list[Route]


def lay_out(sizes: Mapping[str, Point], links: Sequence[Link], sideways: bool) -> Layout:
    import pygraphviz

    ids = {name: str(number) for number, name in enumerate(sizes)}
    graph = pygraphviz.AGraph(
        directed=True, strict=False, rankdir="LR" if sideways else "TB", nodesep=0.14, ranksep=0.5
    )
    graph.node_attr.update(label="", shape="box", fixedsize=True)
    graph.edge_attr.update(arrowsize=0.7, constraint="true")
    for name, (width, height) in sizes.items():
        graph.add_node(ids[name], width=(width + CLEAR[0]) / INCH, height=(height + CLEAR[1]) / INCH)
    for number, link in enumerate(links):
        graph.add_edge(ids[link.tail], ids[link.head], id=number, constraint=link.ranks)
    placed = json.loads(graph.draw(format="json0", prog="dot"))
    *_, width, height = map(float, placed["bb"].split(","))

    def point(text: str) -> Point:
        x, y = map(float, text.removeprefix("e,").split(","))
        return x, height - y

    def route(text: str) -> Route:
        tip, *spline = map(point, text.split())
        return Route(spline, tip)

    centres = {node["name"]: point(node["pos"]) for node in placed["objects"]}
    routes = [route(edge["pos"]) for edge in sorted(placed.get("edges", ()), key=lambda e: int(e["id"]))]
    return Layout(width, height, {name: centres[ids[name]] for name in sizes}, routes)
