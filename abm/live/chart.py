"""A chart as a few SVG paths. Matplotlib would take longer to draw one than a period takes to
play, and the browser can draw these at any size and in either theme."""

from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np
from matplotlib.ticker import MaxNLocator

from abm._io.page import show
from abm._numerics.arrays import Array

LEFT, TOP, RIGHT, BOTTOM = 66, 8, 18, 42
"""The margins around the plotted area, in pixels."""


@dataclass(frozen=True)
class Scale:
    """An axis, which runs from its first tick to its last."""

    ticks: tuple[float, ...]

    @classmethod
    def over(cls, values: Any, whole: bool = False, ticks: int = 6) -> "Scale":
        """About so many round `ticks` that span the finite `values`."""
        values = np.asarray(values, dtype=float)
        values = values[np.isfinite(values)]
        low, high = (values.min(), values.max()) if len(values) else (0.0, 1.0)
        if high - low <= 1e-9 * abs(high):  # a constant goes in the middle
            low, high = low - (abs(low) / 10 or 1), high + (abs(high) / 10 or 1)
        locator = MaxNLocator(ticks, steps=[1, 2, 5, 10], integer=whole)
        return cls(tuple(np.asarray(locator.tick_values(low, high)).tolist()))

    @property
    def low(self) -> float:
        return self.ticks[0]

    @property
    def high(self) -> float:
        return self.ticks[-1]

    def share(self, values: Any) -> Array:
        """How far along each value lies. One that is far outside is brought nearer, out of sight
        still, since browsers misdraw huge numbers."""
        return np.clip((np.asarray(values, float) - self.low) / (self.high - self.low), -50, 50)

    def labels(self) -> list[str]:
        """With enough digits to tell the ticks apart."""
        step = self.ticks[1] - self.ticks[0]
        digits = int(np.log10(max(abs(self.low), abs(self.high)) / step)) + 3
        return [show(round(tick / step) * step, max(digits, 4)) for tick in self.ticks]


class Mark(NamedTuple):
    """A path, whose `kind` is a class of the style sheet. With a `label` it is in the legend."""

    path: str
    kind: str
    colour: str
    label: str


@dataclass
class Chart:
    """Axes, and the marks that were added. Points that are not finite are left out."""

    title: str
    x: Scale
    y: Scale
    x_label: str
    y_label: str = ""
    size: tuple[int, int] = (480, 250)
    marks: list[Mark] = field(default_factory=list)

    @property
    def area(self) -> tuple[int, int, int, int]:
        """The left, top, width and height of the plotted area."""
        return LEFT, TOP, self.size[0] - LEFT - RIGHT, self.size[1] - TOP - BOTTOM

    def pixels(self, x: Any, y: Any) -> tuple[Array, Array]:
        """From the top left corner of the plotted area."""
        _, _, width, height = self.area
        return width * self.x.share(x), height * (1 - self.y.share(y))

    def line(self, x: Any, y: Any, kind: str, colour: str = "", label: str = "") -> None:
        """A line through the points, with a gap at any that is missing."""
        points = self._points(x, y)
        moves = (
            ("L" if before else "M") + point
            for before, point in zip(["", *points], points, strict=False)
            if point
        )
        self._add("".join(moves), kind, colour, label)

    def dots(self, x: Any, y: Any, kind: str, colour: str = "", label: str = "") -> None:
        """Each is a line of no length, with round ends."""
        self._add("".join(f"M{at}h0" for at in self._points(x, y) if at), kind, colour, label)

    def segments(self, starts: Any, ends: Any, kind: str, colour: str, label: str = "") -> None:
        """A line from each of `starts` to its end. Each is a pair of x and y."""
        pairs = zip(self._points(*starts), self._points(*ends), strict=True)
        path = "".join(f"M{a}L{b}" for a, b in pairs if a and b and a != b)
        self._add(path, kind, colour, label)

    def _points(self, x: Any, y: Any) -> list[str]:
        across, up = self.pixels(x, y)
        points = zip(across.tolist(), up.tolist(), np.isfinite(across + up).tolist(), strict=True)
        return [f"{a:.1f},{b:.1f}" if known else "" for a, b, known in points]

    def _add(self, path: str, kind: str, colour: str, label: str) -> None:
        if path:
            self.marks.append(Mark(path, kind, colour, label))
