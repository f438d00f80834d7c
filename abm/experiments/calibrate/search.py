"""Least squares in a box, for residuals that are simulated and so may be full of small jumps.

SciPy's trust-region method does the search. Its slopes are secants, each so wide that the residuals
change by many standard errors, beside which the jumps of single agents are nothing.
"""

from collections.abc import Callable
from contextlib import suppress
from typing import NamedTuple

import numpy as np
from scipy.optimize import least_squares, lsq_linear

from abm._numerics.arrays import Array

type Residuals = Callable[[Array], Array]
"""From a point to gaps in standard errors. They are infinite where the model is not defined."""

CHANGE = 12.0
"""In standard errors: how much the residuals should change between a secant's two ends."""
FIRST_STEP, LOCAL_STEP = 0.02, 0.15
"""Half the width of a secant: at first, and at most unless so narrow a one shows nothing."""


class Secants:
    """Takes slopes, and remembers for each setting how wide a secant has to be."""

    def __init__(self, settings: int) -> None:
        self.steps = np.full(settings, FIRST_STEP)

    def slopes(self, residuals: Residuals, point: Array, free: Array | None = None) -> Array:
        """A column for each setting, or for each of those that are `free`."""
        places = range(len(point)) if free is None else free
        return np.column_stack([self._slope(residuals, point, place) for place in places])

    def _slope(self, residuals: Residuals, point: Array, place: int) -> Array:
        """The secant is resized, a few times at most, until it changes by about `CHANGE`."""
        for _ in range(5):
            step = self.steps[place]
            change, width = _across(residuals, point, place, step)
            if not width:  # the model is not defined so far off
                self.steps[place] = step / 8
                continue
            size = float(np.linalg.norm(change))
            wanted = step * CHANGE / max(size, CHANGE / 100)
            widest = 1.0 if size * LOCAL_STEP / step < CHANGE / 6 else max(LOCAL_STEP, step / 2)
            self.steps[place] = min(wanted, widest)
            if 1 / 3 < self.steps[place] / step < 3:
                break
        return change / width if width else change


def _across(residuals: Residuals, point: Array, place: int, step: float) -> tuple[Array, float]:
    """The change along one secant, and its width. An end where the model fails is the point."""
    ends = []
    for side in (-step, step):
        end = moved(point, place, point[place] + side)
        ends.append(end if np.isfinite(residuals(end)).all() else point)
    return residuals(ends[1]) - residuals(ends[0]), ends[1][place] - ends[0][place]


def moved(point: Array, place: int, value: float) -> Array:
    """`point` with another value of one setting, kept within the box."""
    found = point.copy()
    found[place] = min(max(value, 0.0), 1.0)
    return found


class Minimum(NamedTuple):
    point: Array
    criterion: float
    """The sum of squares."""


class _Converged(Exception):
    pass


def minimise(
    residuals: Residuals,
    start: Array,
    secants: Secants,
    *,
    tolerance: float,
    free: Array | None = None,
    slopes: Array | None = None,
) -> Minimum:
    """The nearest minimum over the settings that are `free`. It ends once the latest slopes, which
    at first are any `slopes` given, promise to lower the criterion by less than `tolerance`."""
    free = np.arange(len(start)) if free is None else free
    best = Minimum(start, criterion(residuals, start))
    latest = None if slopes is None else slopes[:, free]

    def whole(shifted: Array) -> Array:
        point = start.copy()
        point[free] += shifted - origin
        return point.clip(0, 1)

    def stop_if_converged() -> None:
        if latest is not None:
            left = linear_minimum(residuals(best.point), latest, best.point[free]).criterion
            if best.criterion - left < tolerance:
                raise _Converged

    def function(shifted: Array) -> Array:
        nonlocal best
        point = whole(shifted)
        if (found := criterion(residuals, point)) <= best.criterion:
            best = Minimum(point, found)
            stop_if_converged()
        return residuals(point)

    def jacobian(shifted: Array) -> Array:
        nonlocal latest
        latest = secants.slopes(residuals, whole(shifted), free)
        stop_if_converged()
        return latest

    origin = 1 + start[free]  # SciPy's first step is no longer than its start is far from zero
    if len(free) and np.isfinite(best.criterion):
        with suppress(_Converged):
            least_squares(function, origin, jacobian, (1, 2), ftol=1e-3, xtol=1e-7, max_nfev=25)
    return best


def linear_minimum(residuals: Array, slopes: Array, point: Array) -> Minimum:
    """The minimum within the box, if the `residuals` at `point` kept these `slopes`."""
    lengths = np.linalg.norm(slopes, axis=0)
    lengths[lengths == 0] = 1
    found = lsq_linear(
        slopes / lengths, -residuals, (-point * lengths, (1 - point) * lengths), "bvls"
    )
    inside = (point + found.x / lengths).clip(0, 1)
    return Minimum(np.where(found.active_mask, found.active_mask > 0, inside), 2 * found.cost)


def criterion(residuals: Residuals, point: Array) -> float:
    """The sum of squared residuals."""
    return float(np.square(residuals(point)).sum())
