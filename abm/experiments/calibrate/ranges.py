"""The settings to be estimated, as a box whose every side runs from 0 to 1."""

import math
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from abm._numerics.arrays import Array
from abm.errors import InputError

MOST_SETTINGS = 20
LOG_SCALE_FROM = 10
"""A positive range whose ends differ by this factor is searched on a logarithmic scale."""
INSIDE = 1e-7
"""A model is tried only this far inside a range, since a cost of 0, say, may not be defined."""


class Ranges:
    """The lowest and highest value of each setting in `fit`. A *point* has a number from 0 to 1 for
    each of them, so that their units do not matter."""

    def __init__(self, fit: Mapping[str, Sequence[float]]) -> None:
        if not isinstance(fit, Mapping) or not 0 < len(fit) <= MOST_SETTINGS:
            raise InputError(
                f"Name from 1 to {MOST_SETTINGS} settings to estimate, each with its range, as in"
                " --fit cost=0.1:10, or fit={'cost': (0.1, 10)} in Python."
            )
        self.names = list(fit)
        self.low, self.high = np.array([_checked(name, fit[name]) for name in fit]).T
        positive = self.low > np.abs(self.high) * 1e-300  # and the ends' ratio does not overflow
        self._logarithmic = positive & (self.high >= LOG_SCALE_FROM * self.low)

    def __len__(self) -> int:
        return len(self.names)

    def values(self, points: Array) -> Array:
        """The settings at a point, or at each row of `points`."""
        ratio = np.divide(self.high, self.low, out=np.ones(len(self)), where=self._logarithmic)
        even = self.low + points * (self.high - self.low)
        found = np.where(self._logarithmic, self.low * ratio**points, even)
        return np.where(points >= 1, self.high, found)

    def usable(self, points: Array) -> Array:
        """The same, but never quite at the end of a range."""
        return self.values(points.clip(INSIDE, 1 - INSIDE))

    def settings(self, point: Array) -> dict[str, float]:
        return dict(zip(self.names, self.usable(point).tolist(), strict=True))

    def spread_out(self, uniforms: Array) -> Array:
        """Points from which to search. A range from 0 may be far too wide, so a quarter of them lie
        in its lowest tenth, over three orders of magnitude."""
        small = 10.0 ** (12 * uniforms - 4)
        from_zero = np.where(uniforms < 0.25, small, 0.1 + 1.2 * (uniforms - 0.25))
        return np.where(self.low == 0, from_zero, uniforms)


def _checked(name: str, ends: Any) -> tuple[float, float]:
    try:
        low, high = map(float, [] if isinstance(ends, str) else ends)
    except (TypeError, ValueError):
        low = high = math.nan
    if not (math.isfinite(high - low) and low < high):
        raise InputError(
            f"The range of '{name}' must be two finite numbers, the lower first; got {ends!r}."
        )
    return low, high
