"""This module plots lines and dots on two axes, in the picture's own units."""

import dataclasses
import math
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike, NDArray

Floats = NDArray[np.float64]

WIDTH, HEIGHT = 560, 340
LEFT, RIGHT, TOP, BOTTOM = 72, WIDTH - 14, 10, HEIGHT - 44

_TICKS = 6
_MOST_VERTICES = 600
_MOST_MARKED_POINTS = 40


@dataclasses.dataclass(frozen=True)
class Axis:
    """An axis maps a range of values to a side of a plot. A logarithmic one holds the logarithms of its bounds."""

    title: str
    least: float
    most: float
    is_log: bool = False
    is_whole: bool = False

    @classmethod
    def over(cls, title: str, values: ArrayLike, *, may_be_log: bool = False) -> "Axis":
        """Fits an axis to the values, with a margin. It is logarithmic only for positive values that span enough."""
        given = np.asarray(values)
        finite = given[np.isfinite(given)].astype(np.float64)
        least, most = (finite.min(), finite.max()) if finite.size else (0.0, 1.0)
        if is_log := bool(may_be_log and least > 0 and most > 10 * least):
            least, most = math.log10(least), math.log10(most)
        is_flat = most - least <= 1e-12 * abs(most)
        margin = (0.05 * abs(most) or 0.5) if is_flat else 0.04 * (most - least)
        return cls(title, least - margin, most + margin, is_log, given.dtype.kind in "iu")

    def shares(self, values: ArrayLike) -> Floats:
        numbers = np.asarray(values, np.float64)
        with np.errstate(divide="ignore", invalid="ignore"):
            return np.asarray(((np.log10(numbers) if self.is_log else numbers) - self.least) / (self.most - self.least))

    def ticks(self) -> list[tuple[float, str]]:
        span = self.most - self.least
        if self.is_log:
            powers = range(math.floor(self.least), math.ceil(self.most) + 1, math.ceil(span / _TICKS))
            values = [factor * 10.0**power for power in powers for factor in ((1, 2, 5) if span < 2.5 else (1,))]
        else:
            power = 10.0 ** math.floor(math.log10(span / _TICKS))
            step = max(
                next(factor * power for factor in (1, 2, 5, 10) if factor * power >= span / _TICKS), self.is_whole
            )
            values = [count * step for count in range(math.ceil(self.least / step), math.floor(self.most / step) + 1)]
        return [(value, _tick_text(value)) for value in values if 0 <= self.shares(value) <= 1]


def _tick_text(value: float) -> str:
    if abs(value) >= 1e15 or 0 < abs(value) < 1e-4:
        return f"{value:.6g}"
    for size, unit in ((1e12, "T"), (1e9, "B"), (1e6, "M")):
        if abs(value) >= size:
            return f"{value / size:.8g}{unit}"
    return f"{value:,.8g}"


class Dot(NamedTuple):
    """A dot is one marker of a plot, in the picture's units."""

    x: float
    y: float
    style: str
    radius: float
    tip: str = ""
    text: str = ""


class Plot:
    """This figure has lines and dots on two axes."""

    kind = "plot"
    frame = (WIDTH, HEIGHT, LEFT, RIGHT, TOP, BOTTOM)

    def __init__(self, across: Axis, up: Axis) -> None:
        self.across, self.up = across, up
        self.x_ticks = [(float(self._x(value)), text) for value, text in across.ticks()]
        self.y_ticks = [(float(self._y(value)), text) for value, text in up.ticks()]
        self.lines: list[tuple[str, str]] = []  # Each line has a style and its points.
        self.dots: list[Dot] = []
        self.legend: list[tuple[str, str]] = []  # Each entry has a style and its name.

    def add_dots(
        self, xs: ArrayLike, ys: ArrayLike, styles: Sequence[str], radius: float, **texts: Sequence[str]
    ) -> None:
        """Adds the dots that lie within the axes. `tip` and `text` may be given for each."""
        for at, (x, y) in enumerate(zip(self._x(xs), self._y(ys), strict=True)):
            if LEFT <= x <= RIGHT and TOP <= y <= BOTTOM:
                own = {name: values[at] for name, values in texts.items()}
                self.dots.append(Dot(float(x), float(y), styles[at], radius, **own))

    def add_line(self, xs: ArrayLike, ys: ArrayLike, style: str = "") -> None:
        points = np.column_stack([self._x(xs), self._y(ys)])
        points = points[np.isfinite(points).all(axis=1)]
        chosen = np.linspace(0, len(points) - 1, min(len(points), _MOST_VERTICES)).astype(int)
        self.lines.append((style, " ".join(f"{x:.1f},{y:.1f}" for x, y in points[chosen])))

    def _x(self, values: ArrayLike) -> Floats:
        return LEFT + (RIGHT - LEFT) * self.across.shares(values)

    def _y(self, values: ArrayLike) -> Floats:
        return BOTTOM - (BOTTOM - TOP) * self.up.shares(values)


def curve(
    across: str, up: str, ys: Any, xs: Any = None, *, chosen: int | None = None, may_be_log: bool = False
) -> Plot:
    """Plots a line, by default over 1, 2, ... A value of `None` is a gap. On a logarithmic axis, so is zero."""
    ys = np.array(ys, np.float64)
    xs = np.arange(1, len(ys) + 1) if xs is None else np.asarray(xs)
    axis = Axis.over(up, ys[ys > 0], may_be_log=may_be_log)
    plot = Plot(Axis.over(across, xs), axis if axis.is_log else Axis.over(up, ys))
    plot.add_line(xs, ys)
    tips = [f"{across} {x}: {y:.6g}" for x, y in zip(xs, ys, strict=True)]
    if len(xs) <= _MOST_MARKED_POINTS:
        plot.add_dots(xs, ys, ["series-0"] * len(xs), 3, tip=tips)
    plot.add_dots(xs[xs == chosen], ys[xs == chosen], ["series-1"], 6, tip=["chosen"])
    return plot
