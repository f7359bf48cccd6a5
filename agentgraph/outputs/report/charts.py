"""Small line charts as inline SVG, which take a millisecond where a plotting library takes a second."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

from markupsafe import Markup

WIDTH, HEIGHT = 440, 250
LEFT, RIGHT, TOP, BOTTOM = 44, 18, 12, 42
COLOURS = ("#5560d8", "#e08a1e", "#1f9d8b", "#d6453d", "#9b59c7", "#3b9be0", "#8a9a2b", "#d467a5", "#7b8aa0")


class Point(NamedTuple):
    """`y` is a fraction, and `spread` its interval."""

    x: float
    y: float
    spread: tuple[float, float] | None = None
    title: str = ""


@dataclass(frozen=True)
class Series:
    name: str
    points: Sequence[Point]
    dots: bool = True
    joined: bool = True


class Axis:
    """Round ticks that cover some values."""

    def __init__(self, values: Sequence[float], least_step: float) -> None:
        low, high = min(values), max(values)
        rough = max((high - low) / 5, least_step)
        unit = 10.0 ** math.floor(math.log10(rough))
        step = next(unit * size for size in (1, 2, 5, 10) if unit * size >= rough - 1e-12)
        first, last = math.floor(low / step + 1e-9), math.ceil(high / step - 1e-9)
        if first == last:
            first, last = (first - 1, last) if last > 0 else (first, last + 1)
        self.ticks = [step * index for index in range(first, last + 1)]

    def share(self, value: float) -> float:
        return (value - self.ticks[0]) / (self.ticks[-1] - self.ticks[0])


def chart(series: Sequence[Series], x_label: str, y_label: str) -> Markup:
    """The chart and its legend, or nothing if there is no point to draw."""
    if not (points := [point for one in series for point in one.points]):
        return Markup()
    across = Axis([0, *(point.x for point in points)], 1)
    up = Axis([value for point in points for value in (point.y, *(point.spread or ()))], 0.01)

    def x(value: float) -> float:
        return round(LEFT + across.share(value) * (WIDTH - LEFT - RIGHT), 1)

    def y(value: float) -> float:
        return round(HEIGHT - BOTTOM - up.share(value) * (HEIGHT - TOP - BOTTOM), 1)

    shapes = [_label((LEFT + WIDTH - RIGHT) / 2, HEIGHT - 4, x_label, "middle")]
    shapes += [_label(x(tick), HEIGHT - BOTTOM + 17, f"{tick:,.0f}", "middle") for tick in across.ticks]
    for tick in up.ticks:
        shapes.append(_tag("path", class_="grid", d=f"M{LEFT} {y(tick)}H{WIDTH - RIGHT}"))
        shapes.append(_label(LEFT - 7, y(tick) + 4, f"{tick:.0%}", "end"))
    legend = []
    for index, one in reversed([pair for pair in enumerate(series) if pair[1].points]):  # the first on top
        colour = COLOURS[index % len(COLOURS)]
        dashes = {"stroke_dasharray": "5 4"} if index >= len(COLOURS) else {}
        if one.joined:
            line = " ".join(f"{x(point.x)},{y(point.y)}" for point in one.points)
            shapes.append(_tag("polyline", _tag("title", one.name), points=line, stroke=colour, **dashes))
        for point in one.points if one.dots else ():
            if point.spread:
                low, high = map(y, point.spread)
                shapes.append(_tag("path", class_="spread", d=f"M{x(point.x)} {low}V{high}", stroke=colour))
            title = _tag("title", f"{point.title or one.name}: {point.y:.1%} at {point.x:,.0f}")
            shapes.append(_tag("circle", title, cx=x(point.x), cy=y(point.y), r=3.6, fill=colour))
        swatch = _tag("i", style=f"border-top: 3px {'dashed' if dashes else 'solid'} {colour}")
        legend.append(_tag("span", swatch + one.name))
    about = {"role": "img", "aria_label": f"{y_label} against {x_label}", "viewBox": f"0 0 {WIDTH} {HEIGHT}"}
    picture = _tag("svg", Markup().join(shapes), class_="chart", **about)
    return picture + _tag("p", Markup().join(reversed(legend)), class_="legend")


def _label(x: float, y: float, text: str, anchor: str) -> Markup:
    return _tag("text", text, x=x, y=y, text_anchor=anchor)


def _tag(name: str, content: str = "", **attributes: object) -> Markup:
    """Plain strings are escaped, and `Markup` is not."""
    pairs = (Markup(' {}="{}"').format(key.strip("_").replace("_", "-"), v) for key, v in attributes.items())
    return Markup("<{0}{1}>{2}</{0}>").format(name, Markup().join(pairs), content)
