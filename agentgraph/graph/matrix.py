"""Who hears whom as a matrix, for a graph with too many arrows to follow."""

from collections.abc import Sequence

from agentgraph.graph.edge import DECISION, Edge
from agentgraph.graph.svg import LINES, LOOKS, NOTE_SIZE, Box, document, span, tag, text

CELL = 19
SIZE = 12
CORNER = "is heard by"


def matrix(boxes: Sequence[Box], edges: Sequence[Edge]) -> str:
    """A numbered row for each node, and a column for each that hears anyone.

    A dot is a message of this round, and a ring one of the round before.
    """
    marks = {box.name: "D" if box.name == DECISION else str(n) for n, box in enumerate(boxes, 1)}
    receivers = sorted({edge.receiver for edge in edges}, key=list(marks).index)
    left = max(span(CORNER, NOTE_SIZE), *(span(box.name, SIZE, bold=True) for box in boxes)) + CELL + 8
    columns = {name: left + CELL * (index + 0.5) for index, name in enumerate(receivers)}
    rows = {box.name: CELL * (index + 1.5) for index, box in enumerate(boxes)}
    right = left + CELL * len(columns)
    shapes = [_note(CORNER, left - 6, CELL / 2, "end")]
    for index, (name, x) in enumerate(columns.items()):
        shapes.append(_note(marks[name], x, CELL / 2, "middle"))
        shapes += [_stripe(x - CELL / 2, CELL, CELL, CELL * len(rows))] * (index % 2 == 0)
    for index, box in enumerate(boxes):
        y, ink = rows[box.name], LOOKS["agent" if box.name == DECISION else box.look][2]
        name = tag("text", text(box.name), x=left - CELL - 8, y=y + 4, text_anchor="end", font_size=SIZE)
        weight = 600 if box.called else 400
        shapes.append(tag("g", box.title + name, class_=f"label {box.look}", fill=ink, font_weight=weight))
        shapes += [_note(marks[box.name], left - 6, y, "end"), _note(" · ".join(box.notes), right + 8, y)]
        shapes += [_stripe(left, y - CELL / 2, right - left, CELL)] * (index % 2 == 0)
    for edge in sorted(edges, key=lambda edge: not edge.temporal):
        kind, paint = "spatial", {"r": 4.5, "fill": "currentColor"}
        if edge.temporal:
            kind, paint = "temporal", {"r": 7, "fill": "transparent", "stroke": "currentColor"}
        mark = tag("circle", cx=columns[edge.receiver], cy=rows[edge.sender], **paint)
        shapes.append(tag("g", tag("title", text(edge)) + mark, class_=f"edge {kind}", color=LINES[kind]))
    width = right + 8 + max(span(" · ".join(box.notes), NOTE_SIZE) for box in boxes)
    return document(shapes, width, CELL * (len(rows) + 1), f"Who hears whom, along {len(edges)} edges")


def _note(label: str, x: float, y: float, anchor: str | None = None) -> str:
    look = {"class_": "note", "fill": LOOKS["unused"][2], "font_size": NOTE_SIZE}
    return tag("text", text(label), x=x, y=y + 4, text_anchor=anchor, **look)


def _stripe(x: float, y: float, width: float, height: float) -> str:
    return tag("rect", x=x, y=y, width=width, height=height, fill="#7b8aa0", fill_opacity=0.1)
