"""A graph as SVG: boxes and arrows, or a matrix where arrows would be too many to follow."""

import math
from collections.abc import Collection, Iterable, Mapping, Sequence
from textwrap import wrap

from agentgraph.graph.edge import DECISION, Edge
from agentgraph.graph.layout import Link, Point, Route, lay_out
from agentgraph.graph.matrix import matrix
from agentgraph.graph.svg import LINES, LOOKS, NAME_SIZE, NOTE_SIZE, Box, document, span, tag, text

MOST_ARROWS, MOST_BOXES, MOST_IDLE = 30, 16, 10
WIDEST_ROW = 4  # with more first speakers than this, a graph reads better from left to right
LETTERS, LINE, GAP = 28, 14, 6  # of a label before it wraps, a line's height, and between idle boxes
IDLE_WIDTH = 330
DASHES = {"spatial": None, "temporal": "5 3", "watch": "1 4"}


def draw(
    topology: Iterable[Edge],
    nodes: Iterable[str] = (),
    *,
    captions: Mapping[str, str] | None = None,
    faulty: Collection[str] = (),
    watching: Mapping[str, Sequence[str]] | None = None,
    as_matrix: bool = False,
) -> str:
    """The SVG text.

    `nodes` adds members that are on no edge, and a caption's lines go under a node's name. `watching` has
    the members that are called only in doubt, each with those whose answers decide that.
    """
    edges, watching = list(topology), watching or {}
    linked = {node for edge in edges for node in edge[:2]} | {DECISION}
    names = [name for name in dict.fromkeys([*nodes, *sorted(linked)]) if name != DECISION]
    heard = _heard(edges)

    def box(name: str) -> Box:
        notes = (*(captions or {}).get(name, "").splitlines(), *["faulty"] * (name in faulty))
        looks = {
            "decision": name == DECISION,
            "faulty": name in faulty,
            "unused": name not in heard,
            "conditional": name in watching,
        }
        return Box(name, notes, next((look for look in looks if looks[look]), "agent"), name in heard)

    boxes = list(map(box, [*names, DECISION]))
    if as_matrix or crowded(edges):
        return matrix(boxes, edges)
    watches = [(other, name) for name in watching for other in watching[name] if {name, other} <= linked]
    if len(idle := [box for box in boxes if box.name not in linked]) > MOST_IDLE:
        idle = [Box(f"{len(idle)} more, never called", tuple(box.name for box in idle), "unused", False)]
    return _diagram([box for box in boxes if box.name in linked], idle, edges, watches)


def crowded(edges: Collection[Edge]) -> bool:
    return len(edges) > MOST_ARROWS or len({edge.sender for edge in edges}) > MOST_BOXES


def _heard(edges: Sequence[Edge]) -> set[str]:
    """The nodes with a path to the decision."""
    heard = {DECISION}
    while new := {edge.sender for edge in edges if edge.receiver in heard} - heard:
        heard |= new
    return heard


def _diagram(boxes: list[Box], idle: list[Box], edges: list[Edge], watches: list[tuple[str, str]]) -> str:
    links = [Link(a, b, not temporal) for a, b, temporal in edges] + [Link(*watch) for watch in watches]
    kinds = [("temporal" if edge.temporal else "spatial", str(edge)) for edge in edges]
    kinds += [("watch", f"{name} is called if {other}'s answer is in doubt") for other, name in watches]
    later = {link.head for link in links if link.ranks}
    sideways = sum(box.name not in later for box in boxes) > WIDEST_ROW
    layout = lay_out({box.name: _size(box) for box in boxes}, links, sideways)
    parked = [_size(box)[0] + GAP for box in idle]
    width = max(layout.width, min(sum(parked), IDLE_WIDTH), *parked)
    shapes = [_arrow(route, *kind) for route, kind in zip(layout.routes, kinds, strict=True)]
    shapes += [_node(box, layout.centres[box.name]) for box in boxes]
    shapes = [tag("g", "".join(shapes), transform=f"translate({(width - layout.width) / 2:.1f})")]
    bottom = layout.height + (12 if idle else 0)
    for row in _rows(idle, width):
        x, height = (width - sum(_size(box)[0] + GAP for box in row) + GAP) / 2, max(_size(b)[1] for b in row)
        for box in row:
            shapes.append(_node(box, (x + _size(box)[0] / 2, bottom + GAP + height / 2)))
            x += _size(box)[0] + GAP
        bottom += GAP + height
    return document(shapes, width, bottom, f"Communication graph: {', '.join(map(str, edges)) or 'no edges'}")


def _rows(boxes: list[Box], width: float) -> list[list[Box]]:
    """Members on no edge sit under the graph, as words do in a paragraph."""
    rows: list[list[Box]] = []
    for box in boxes:
        if not rows or sum(_size(other)[0] + GAP for other in (*rows[-1], box)) > width + GAP:
            rows.append([])
        rows[-1].append(box)
    return rows


def _lines(box: Box) -> list[tuple[str, bool]]:
    """Each line, and whether it is of the name. Nothing is cut, so long names stay apart."""
    notes = box.notes if box.called else [note for note in box.notes if note == "faulty"]
    name = [(line, True) for line in wrap(box.name, LETTERS)]
    return name + [(line, False) for note in notes for line in wrap(note, LETTERS)]


def _size(box: Box) -> Point:
    lines = _lines(box)
    width = max((span(line, NAME_SIZE if bold else NOTE_SIZE, bold) for line, bold in lines), default=0)
    return (
        (max(width + 20, 64), LINE * len(lines) + 16) if box.called else (width + 10, LINE * len(lines) + 8)
    )


def _node(box: Box, centre: Point) -> str:
    (fill, outline, ink), (width, height), lines = LOOKS[box.look], _size(box), _lines(box)
    frame = tag(
        "rect",
        x=-width / 2,
        y=-height / 2,
        width=width,
        height=height,
        rx=8,
        fill=fill,
        stroke=outline,
        stroke_dasharray=None if box.called else "3 3",
    )
    labels = (
        tag(
            "text",
            text(line),
            y=LINE * (index - (len(lines) - 1) / 2) + 4,
            font_size=NAME_SIZE if bold else NOTE_SIZE,
            font_weight=600 if bold and box.called else None,
        )
        for index, (line, bold) in enumerate(lines)
    )
    return tag(
        "g",
        box.title + frame + "".join(labels),
        class_=f"node {box.look}",
        transform=f"translate({_xy(centre)})",
        text_anchor="middle",
        fill=ink,
    )


def _arrow(route: Route, kind: str, title: str) -> str:
    (first, *rest), (x, y) = route.spline, route.tip
    angle = math.degrees(math.atan2(y - rest[-1][1], x - rest[-1][0]))
    line = tag(
        "path",
        d=f"M{_xy(first)}C{_xy(*rest)}",
        fill="none",
        stroke="currentColor",
        stroke_width=1.8 if kind == "watch" else 1.3,
        stroke_linecap="round",
        stroke_dasharray=DASHES[kind],
    )
    place = f"translate({_xy(route.tip)}) rotate({angle:.0f})"
    head = tag("path", d="M0 0l-8.5 3.5v-7z", fill="currentColor", transform=place)
    return tag("g", tag("title", text(title)) + line + head, class_=f"edge {kind}", color=LINES[kind])


def _xy(*points: Point) -> str:
    return " ".join(f"{x:.1f},{y:.1f}" for x, y in points)
