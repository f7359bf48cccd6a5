"""A topology as a layered SVG.

Layout works in two abstract axes: messages flow `along` one, and a layer spreads `across` the other.
Edges that skip a layer travel in a lane that is clear of boxes, one lane for each receiver, so that even
a complete graph needs only as many lanes as it has nodes.
"""

import math
from collections import defaultdict
from collections.abc import Collection, Iterable, Mapping
from html import escape
from itertools import count
from statistics import fmean
from unicodedata import east_asian_width

from agentgraph.graph.topology import DECISION, Edge, Topology

Point = tuple[float, float]

LONGEST_LABEL = 24
WIDEST_ROW = 4  # a graph with a wider layer reads better from left to right
GAP, LANE, MARGIN, ARROW = 16, 9, 8, 7
SPATIAL, TEMPORAL = "#7b8aa0", "#c2821a"
LOOKS = {  # fill, outline, text
    "agent": ("#eef2ff", "#6a76e0", "#232a6b"),
    "decision": ("#3f49b8", "#3f49b8", "#ffffff"),
    "faulty": ("#fdeeee", "#d6453d", "#8f1d17"),
    "unused": ("#f5f6f8", "#c3c9d3", "#6f7887"),
}


def draw(
    topology: Topology,
    nodes: Iterable[str] = (),
    *,
    captions: Mapping[str, str] | None = None,
    faulty: Collection[str] = (),
) -> str:
    """The SVG text. `nodes` adds members that are on no edge, and a caption goes under a node's name."""
    names = list(dict.fromkeys([*nodes, *sorted(topology.nodes), DECISION]))
    notes = {name: "faulty" if name in faulty else (captions or {}).get(name, "") for name in names}
    layout = _Layout(topology, names, notes)
    heard = _heard(topology)
    opacity = max(0.2, min(1.0, 12 / (1 + sum(edge.temporal for edge in topology.edges))))
    shapes = [_edge(layout, edge, opacity) for edge in sorted(topology, key=lambda edge: not edge.temporal)]
    shapes += [_node(layout, name, notes[name], name in heard, name in faulty) for name in names]
    left, top, width, height = layout.bounds()
    return (
        f'<svg xmlns="http://www.w3.org/2000/svg" class="topology" role="img" width="{width}" '
        f'height="{height}" viewBox="{left} {top} {width} {height}" font-family="system-ui, sans-serif" '
        f'aria-label="Communication graph with {len(topology)} edges">{"".join(shapes)}</svg>'
    )


def _heard(topology: Topology) -> set[str]:
    """The nodes with a path to the decision."""
    heard, waiting = {DECISION}, [DECISION]
    while waiting:
        node = waiting.pop()
        new = {*topology.senders(node), *topology.senders(node, temporal=True)} - heard
        heard |= new
        waiting += new
    return heard


def _layers(topology: Topology, names: list[str]) -> list[list[str]]:
    """Each node as late as its receivers allow, and opposite them so that few edges cross."""
    receivers: defaultdict[str, list[str]] = defaultdict(list)
    for edge in topology:
        if not edge.temporal:
            receivers[edge.sender].append(edge.receiver)
    height = {DECISION: 0}
    for node in reversed(topology.order):
        height[node] = 1 + max((height[receiver] for receiver in receivers[node]), default=0)
    place: dict[str, float] = {}
    layers = []
    for level in range(max(height.values()) + 1):
        layer = [name for name in names if height.get(name) == level]
        layer.sort(key=lambda name: fmean([place[receiver] for receiver in receivers[name]] or [0]))
        place |= {name: index - (len(layer) - 1) / 2 for index, name in enumerate(layer)}
        layers.append(layer)
    return layers[::-1]


class _Layout:
    def __init__(self, topology: Topology, names: list[str], notes: Mapping[str, str]) -> None:
        self.topology, self.layers = topology, _layers(topology, names)
        self.rank = {name: rank for rank, layer in enumerate(self.layers) for name in layer}
        widest = max(map(len, self.layers))
        self.sideways = widest > WIDEST_ROW and widest >= len(self.layers)
        self.width = max(max(_span(name) * 7.8, _span(notes[name]) * 6) for name in names) + 22
        self.height = 42 if any(notes.values()) else 32
        self.length, self.breadth = self.turn(self.width, self.height)
        self.step = self.length + (60 + 3 * widest if self.sideways else 32 + 5 * min(widest, 8))
        self.at: dict[str, Point] = {}
        for rank, layer in enumerate(self.layers):
            self._spread(layer, rank * self.step)
        self.lanes = self._lanes()
        self.centres = {name: self.turn(*point) for name, point in self.at.items()}
        self.extent = [self.turn(0, lane) for lane in self.lanes.values()]
        self._park([name for name in names if name not in self.at])

    def turn(self, along: float, across: float) -> Point:
        return (along, across) if self.sideways else (across, along)

    def _spread(self, layer: list[str], along: float) -> None:
        for index, name in enumerate(layer):
            self.at[name] = along, (index - (len(layer) - 1) / 2) * (self.breadth + GAP)

    def _lanes(self) -> dict[str, float]:
        """For each receiver of a long edge, the nearest line that no box or other lane is on."""
        lanes: dict[str, float] = {}
        taken = [[(self.at[name][1], self.breadth / 2 + LANE) for name in layer] for layer in self.layers]
        for name, rank in self.rank.items():
            far = [sender for sender in self.topology.senders(name) if self.rank[sender] < rank - 1]
            if far:
                first = min(self.rank[sender] for sender in far)
                blocked = {obstacle for layer in taken[first + 1 : rank] for obstacle in layer}
                ideal = fmean(self.at[node][1] for node in (*far, name))
                tried = (ideal + side * distance for distance in count(0, 3) for side in (1, -1))
                lanes[name] = next(x for x in tried if all(abs(x - at) >= room for at, room in blocked))
                for layer in taken[first : rank + 1]:  # one further each way, or two lanes would join
                    layer.append((lanes[name], LANE))
        return lanes

    def _park(self, idle: list[str]) -> None:
        """Members on no edge sit in rows under the graph."""
        xs, ys = zip(*self.centres.values(), strict=True)
        pitch = self.width + GAP / 2
        per_row = max(3, int((max(xs) - min(xs)) // pitch) + 1)
        for index, name in enumerate(idle):
            row, column = divmod(index, per_row)
            offset = column - (min(per_row, len(idle) - row * per_row) - 1) / 2
            below = max(ys) + GAP + (row + 1) * (self.height + GAP / 2)
            self.centres[name] = (min(xs) + max(xs)) / 2 + offset * pitch, below

    def route(self, edge: Edge) -> tuple[str, Point, Point]:
        """A path, the tip of its arrow and a point that the arrow comes from."""
        if edge.temporal:
            return self._arc(edge)
        (start, source), (end, _) = self.at[edge.sender], self.at[edge.receiver]
        start, end, gap = start + self.length / 2, end - self.length / 2, self.step - self.length
        senders = self.topology.senders(edge.receiver)
        approaches = sorted({self._approach(sender, edge.receiver) for sender in senders})
        approach = self._approach(edge.sender, edge.receiver)
        pitch = 10 if 10 * len(approaches) < self.breadth else 0
        port = self.at[edge.receiver][1] + pitch * (approaches.index(approach) - (len(approaches) - 1) / 2)
        path = f"M{_xy(self.turn(start, source))}"
        if self.rank[edge.receiver] > self.rank[edge.sender] + 1:
            path += (
                f"{self._bend(start, source, start + gap, approach)}L{_xy(self.turn(end - gap, approach))}"
            )
        path += self._bend(end - gap, approach, end - ARROW, port)
        return path, self.turn(end, port), self.turn(end - ARROW, port)

    def _approach(self, sender: str, receiver: str) -> float:
        return self.at[sender][1] if self.rank[receiver] == self.rank[sender] + 1 else self.lanes[receiver]

    def _bend(self, start: float, source: float, end: float, target: float) -> str:
        middle = (start + end) / 2
        return f"C{_xy(self.turn(middle, source), self.turn(middle, target), self.turn(end, target))}"

    def _arc(self, edge: Edge) -> tuple[str, Point, Point]:
        """Temporal edges may point any way. They bow out to the side, or backwards within a layer."""
        (a, x), (b, y) = self.at[edge.sender], self.at[edge.receiver]
        if a == b:
            back, lean = a - self.length / 2, math.copysign(self.breadth / 4, y - x)
            rise = back - 22 - abs(y - x) / 6
            points = [(back, x + lean), (rise, x + lean), (rise, y - lean), (back, y - lean)]
        else:
            side = 1 if a < b else -1
            x, y = x + side * self.breadth / 2, y + side * self.breadth / 2
            bow = side * (max(side * x, side * y) + 14 + abs(b - a) / 5)
            points = [(a + side * 5, x), (a + side * 5, bow), (b - side * 5, bow), (b - side * 5, y)]
        first, *rest = (self.turn(*point) for point in points)
        self.extent += rest
        return f"M{_xy(first)}C{_xy(*rest)}", rest[2], rest[1]

    def bounds(self) -> tuple[int, int, int, int]:
        corners = [
            (x + side * self.width / 2, y + side * self.height / 2)
            for x, y in self.centres.values()
            for side in (1, -1)
        ]
        xs, ys = zip(*corners, *self.extent, strict=True)
        left, top = round(min(xs)) - MARGIN, round(min(ys)) - MARGIN
        return left, top, round(max(xs)) + MARGIN - left, round(max(ys)) + MARGIN - top


def _edge(layout: _Layout, edge: Edge, temporal_opacity: float) -> str:
    path, tip, tail = layout.route(edge)
    angle = math.degrees(math.atan2(tip[1] - tail[1], tip[0] - tail[0]))
    colour = TEMPORAL if edge.temporal else SPATIAL
    dashes = f' stroke-dasharray="4 3" opacity="{temporal_opacity:.2f}"' if edge.temporal else ""
    return (
        f'<g class="edge" color="{colour}"{dashes}><title>{_text(str(edge))}</title>'
        f'<path d="{path}" fill="none" stroke="currentColor" stroke-width="1.4"/>'
        f'<path d="M0 0l-{ARROW + 1} 3.6v-7.2z" fill="currentColor" '
        f'transform="translate({_xy(tip)}) rotate({angle:.0f})"/></g>'
    )


def _node(layout: _Layout, name: str, note: str, heard: bool, faulty: bool) -> str:
    look = "decision" if name == DECISION else "faulty" if faulty else "agent" if heard else "unused"
    fill, outline, ink = LOOKS[look]
    width, height = layout.width, layout.height
    dashes = "" if heard else ' stroke-dasharray="3 3"'
    title = ", ".join(filter(None, [name, note, "" if heard else "never called"]))
    caption = f'<text y="13" font-size="10.5" opacity=".8">{_text(_short(note))}</text>' if note else ""
    return (
        f'<g class="node {look}" transform="translate({_xy(layout.centres[name])})" text-anchor="middle" '
        f'fill="{ink}"><title>{_text(title)}</title>'
        f'<rect x="{-width / 2:.1f}" y="{-height / 2}" width="{width:.1f}" height="{height}" rx="9" '
        f'fill="{fill if heard else LOOKS["unused"][0]}" stroke="{outline}" stroke-width="1.3"{dashes}/>'
        f'<text y="{-2 if note else 4.5}" font-size="13" font-weight="600">{_text(_short(name))}</text>'
        f"{caption}</g>"
    )


def _xy(*points: Point) -> str:
    return " ".join(f"{x:.1f},{y:.1f}" for x, y in points)


def _short(label: str) -> str:
    return label if len(label) <= LONGEST_LABEL else f"{label[: LONGEST_LABEL - 1]}…"


def _span(label: str) -> int:
    """Width in Latin letters."""
    return sum(2 if east_asian_width(character) in "WF" else 1 for character in _short(label))


def _text(label: str) -> str:
    """XML cannot hold control characters, even escaped."""
    return escape("".join(character if character.isprintable() else " " for character in label))
