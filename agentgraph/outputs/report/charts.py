"""Scales for the page's charts, which are HTML so that their text keeps its size on any screen."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import NamedTuple

MOST_TICKS = 6


class Point(NamedTuple):
    """`y` is a fraction, and `spread` its interval. `link` is the id of what the point stands for."""

    x: float
    y: float
    spread: tuple[float, float] | None = None
    label: str = ""
    title: str = ""
    link: str = ""


class Series(NamedTuple):
    """`style` is a CSS class. A `line` joins the points, as steps if it is "steps"."""

    name: str
    points: Sequence[Point]
    style: str
    line: str = ""
    dots: bool = True


class Axis:
    """Round ticks that cover some values."""

    def __init__(self, values: Sequence[float], least_step: float, most: int = 5) -> None:
        low, high = min(values), max(values)
        rough = max((high - low) / most, least_step)
        unit = 10.0 ** math.floor(math.log10(rough))
        step = next(unit * size for size in (1, 2, 5, 10) if unit * size >= rough * (1 - 1e-9))
        first, last = math.floor(low / step + 1e-9), math.ceil(high / step - 1e-9)
        if first == last:
            first, last = (first - 1, last) if last > 0 else (first, last + 1)
        self.ticks = [step * index for index in range(first, last + 1)]

    def share(self, value: float) -> float:
        return (value - self.ticks[0]) / (self.ticks[-1] - self.ticks[0])


class LogAxis:
    """For positive values that differ many times over."""

    def __init__(self, values: Sequence[float]) -> None:
        self.low, self.high = math.log10(min(values) / 1.4), math.log10(max(values) * 1.4)
        powers = range(math.floor(self.low), math.ceil(self.high) + 1)
        for sizes in ((1, 2, 5), (1, 3), (1,)):
            ticks = [size * 10.0**power for power in powers for size in sizes]
            self.ticks = [tick for tick in ticks if 0 <= self.share(tick) <= 1]
            if len(self.ticks) <= MOST_TICKS:
                break

    def share(self, value: float) -> float:
        return (math.log10(value) - self.low) / (self.high - self.low)


@dataclass(frozen=True)
class Chart:
    """Places are in percent, from the top left."""

    series: Sequence[Series]
    across: Axis | LogAxis
    up: Axis
    x_label: str
    y_label: str
    tick: Callable[[float], str]

    def x(self, value: float) -> float:
        return round(100 * self.across.share(value), 2)

    def y(self, value: float) -> float:
        return round(min(max(100 - 100 * self.up.share(value), 0), 100), 2)

    def path(self, series: Series) -> str:
        step = "H{}V{}" if series.line == "steps" else "L{} {}"
        first, *rest = ((self.x(point.x), self.y(point.y)) for point in series.points)
        return "M{} {}".format(*first) + "".join(step.format(*place) for place in rest)


def chart(
    series: Sequence[Series],
    x_label: str,
    y_label: str = "Accuracy",
    tick: Callable[[float], str] = "{:,.0f}".format,
    least_step: float = 1,
    log: bool = False,
) -> Chart | None:
    """None if there is no point to draw. `log` allows a logarithmic x, where the values call for one."""
    if not (points := [point for one in series for point in one.points]):
        return None
    xs = [point.x for point in points]
    log = log and 0 < 8 * min(xs) < max(xs)
    across = LogAxis(xs) if log else Axis([0, *xs], least_step)
    # The intervals of the cheapest programs are wide, and would squeeze all else into a corner.
    ends = [end for point in points if not point.link for end in point.spread or ()]
    up = Axis([*(point.y for point in points), *ends], 0.01, most=8)
    drawn = [one for one in series if one.points]
    return Chart(drawn, across, up, x_label + (", on a log scale" if log else ""), y_label, tick)
