"""Searching along straight lines through reports, and climbing by many such searches."""

import itertools
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np

from abm._numerics.arrays import Array
from abm._numerics.sums import dot
from abm.agents.best_response.decision import Decision
from abm.agents.best_response.peaks import ROUNDING, highest

type Height = Callable[[Decision, Array], Array]
"""What is maximised, at some reports."""

MAX_SWEEPS = 300
RANDOM_TRIES = 600


@dataclass(frozen=True, eq=False)
class Line:
    """Each agent's `height` at `origin + t · direction`. A whole number is that feature's axis."""

    decision: Decision
    height: Height
    origin: Array
    direction: Array | int

    def __getitem__(self, rows: Array) -> Self:
        way = self.direction if isinstance(self.direction, int) else self.direction.take(rows, 1)
        return type(self)(self.decision[rows], self.height, self.origin.take(rows, 1), way)

    def __call__(self, t: Array) -> Array:
        return self.height(self.decision, self.point(t))

    def point(self, t: Array) -> Array:
        if not isinstance(self.direction, int):
            point = self.origin + t * self.direction
        elif len(self.origin) == 1:
            point = self.origin + t
        else:
            point = self.origin.copy()
            point[self.direction] += t
        return point.clip(*self.decision.bounds) if self.decision.bounds else point

    @cached_property
    def limits(self) -> tuple[Array, Array, Array]:
        """The least and greatest t within bounds, and a t that makes a move of the usual size."""
        way, box, scale = self.direction, self.decision.box, self.decision.scale
        if isinstance(way, int):
            return box[0, way] - self.origin[way], box[1, way] - self.origin[way], scale[way]
        ends = np.where(way != 0, (box - self.origin) / way, [[[-np.inf]], [[np.inf]]])
        unit = np.where(way != 0, scale / np.abs(way), np.inf).min(axis=0)
        going = unit < np.inf
        low, high = ends.min(axis=0).max(axis=0), ends.max(axis=0).min(axis=0)
        return np.where(going, low, 0), np.where(going, high, 0), np.where(going, unit, 1)

    def nearby(self, worth: Array, stride: Array) -> tuple[Array, Array]:
        """The same as `improve`, for the peak next to the origin."""
        step = stride * self.limits[2]
        return self.improve(self.origin, worth, [-step, 0 * step, step])

    def improve(self, report: Array, worth: Array, probes: list[Array]) -> tuple[Array, Array]:
        """The line's highest point and its height, unless `report` is `worth` more."""
        peak = highest(self, probes, *self.limits)
        self.decision.fail(
            peak.height == np.inf,
            "its utility rises without end. Make large moves costly, or bound them with abm.Moves",
        )
        better = peak.height > worth - ROUNDING * np.abs(worth)
        better |= (worth == -np.inf) & (peak.height > worth)
        self.decision.fail(
            better & peak.at_edge,
            "its utility rises up to reports at which it is NaN. Bound them with abm.Moves",
        )
        point = np.where(better, self.point(peak.at), report)
        return point, np.where(better, peak.height, worth)


def local_maximum(
    decision: Decision, height: Height, report: Array, normal: Array | None = None
) -> tuple[Array, Array]:
    """A local maximum near `report`, and its height; among reports with the same normal · report,
    if a `normal` is given.

    This is Powell's method. A sweep searches along each feature, then along the progress made in
    earlier sweeps and in this one. Those directions are conjugate, and run down narrow valleys.
    """
    best, most = report.copy(), height(decision, report).copy()
    rows, worth, stride = np.arange(len(decision)), most.copy(), np.full(len(decision), 0.01)
    memory = len(decision.free) - 1 - (normal is not None)
    conjugates: list[Array] = []
    for sweep in range(MAX_SWEEPS):
        before, was = report, worth
        ways = decision.free if normal is None else list(exchanges(normal, decision.free))
        for way in (*ways, *conjugates):
            report, worth = Line(decision, height, report, way).nearby(worth, stride)
        if memory > 0:
            progress = report - before
            if normal is not None:  # or a long stride would magnify its rounding, off the plane
                moving = np.where(progress != 0, normal, 0)
                progress -= np.nan_to_num(dot(moving, progress) / dot(moving, moving)) * moving
            progress *= decision.apart(before + progress, before)
            report, worth = Line(decision, height, report, progress).nearby(worth, stride)
            conjugates = [*conjugates, progress][-memory:]
        best[:, rows], most[rows] = report, worth
        unsettled = (worth - was > ROUNDING * np.abs(worth)) & decision.apart(report, before)
        if not unsettled.any():
            break
        fault = f"the search had not converged after {MAX_SWEEPS} sweeps"
        decision.fail(unsettled & (sweep + 1 == MAX_SWEEPS), fault)
        stride = np.fmax.reduce(np.abs(report - before) / decision.scale).clip(1e-4, 1)
        going = np.flatnonzero(unsettled)
        decision, rows, worth, stride = decision[going], rows[going], worth[going], stride[going]
        report, conjugates = report[:, going], [each[:, going] for each in conjugates]
        normal = None if normal is None else normal[:, going]
    return best, most


def exchanges(weights: Array, features: list[int]) -> Iterator[Array]:
    """More of one feature for less of another, at the same weighted sum."""
    for j, k in itertools.combinations(features, 2):
        way = np.zeros(weights.shape)
        way[j], way[k] = weights[k], -weights[j]
        yield way


def random_search(decision: Decision, height: Height, report: Array) -> Array:
    """The best of `report` and a fixed cloud of others, for a rule that has no slope.

    Each try moves some features from the start, or from the best report so far.
    """
    random, worth = np.random.default_rng(0), height(decision, report)
    for turn in range(RANDOM_TRIES):
        step = random.normal(size=(len(report), 1)) * 0.08 * 20 ** random.random()
        moving, kept = random.random((2, len(report), 1)) < 0.6
        base = np.where(kept, report, decision.start) if turn % 3 == 2 else decision.start
        other = (base + moving * step * decision.scale).clip(*decision.box)
        found = height(decision, other)
        report, worth = np.where(found > worth, other, report), np.fmax(found, worth)
    return report
