"""Which settings the data allow: an interval for each, and draws of all of them together.

A setting's *profile* is the least height that the other settings can reach at each of its values.
Its interval holds the values at which that is within χ²(1)'s 95% point of the minimum. Unlike an
estimate plus or minus two standard errors, this stays right at the edge of a range, where the model
bends, and along a ridge of settings that fit equally well.
"""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from scipy.special import ndtri

from abm._numerics.arrays import Array
from abm._numerics.streams import key
from abm.experiments.calibrate import noise as noises
from abm.experiments.calibrate.estimator import APART, Estimate, Model
from abm.experiments.calibrate.search import (
    Minimum,
    Secants,
    height,
    linear_minimum,
    minimise,
    moved,
)
from abm.experiments.calibrate.twins import interact

LEVEL = 0.95
Z = float(ndtri((1 + LEVEL) / 2))
DRAWS = 256
RIDGE_POINTS = 16
"""The draws along a ridge lie around so many points of it."""
MOST_PROBES = 30
"""Of a profile, for one end of an interval. Away from a ridge one or two are enough."""
EDGE = 1e-5
"""A point so near the end of a range is at it."""
TIED, WHOLLY_TIED = 3.0, 30.0
"""By how much an interval is wider than if the other settings were known. From the first on, a
setting is tied to others if only a range ends its interval; from the second on, in any case."""


class End(NamedTuple):
    """One end of a setting's interval."""

    point: Array
    """With the other settings at their best."""
    at_a_wall: Array
    """For each setting, whether it is at an end of its range there."""


class _Probe(NamedTuple):
    """A point of a profile, its distance from the estimate, and the root of the rise there."""

    distance: float
    root: float
    point: Array


@dataclass(frozen=True, eq=False)
class Intervals:
    low: Array
    high: Array
    ends: Array
    """The points at which the intervals end: (2 · settings, settings)."""
    idle: Array
    """For each setting, whether it changes no moment."""
    tied: list[list[int]]
    """Groups of settings that the data cannot tell apart."""
    rivals: list[Array]
    """Points elsewhere that fit as well. The intervals reach to them."""
    draws: Array
    """Points that are spread as the uncertainty is: (draws, settings)."""


def intervals(model: Model, found: Estimate) -> Intervals:
    profiles = _Profiles(model, found)
    size = len(found.point)
    ends = [(profiles.end(place, -1), profiles.end(place, 1)) for place in range(size)]
    low, high = _bounds(ends)
    idle = ~found.slopes.any(axis=0)
    tied = _tied(ends, profiles.alone, idle)
    points = np.array([end.point for pair in ends for end in pair])
    draws = profiles.draws(ends, tied)
    # A rival stands for a region like the estimate's own, and gets as many draws.
    close = (each.point for each in found.rivals if each.height < (2 * Z) ** 2)
    rivals = [x for x in close if (np.maximum(low - x, x - high) > profiles.alone).any()]
    for k, point in enumerate(rivals):
        around = (points[: 2 * size] + point - found.point).clip(0, 1)
        low, high = np.minimum(low, around.min(axis=0)), np.maximum(high, around.max(axis=0))
        draws[k + 1 :: len(rivals) + 1] += point - found.point
        points = np.vstack([points, point])
    return Intervals(low, high, points, idle, tied, rivals, draws.clip(0, 1))


class _Profiles:
    def __init__(self, model: Model, found: Estimate) -> None:
        self.point, self.slopes, self.secants = found.point, found.slopes, found.secants
        self.residuals, self.seed = model.residuals(found.weights), model.twins.seed
        self.all_gaps = model.residuals(found.noise.whitener)
        self.gross_misfit = 2 * height(self.all_gaps, found.point) + APART
        """No settings are allowed whose gaps, all told, have a greater height than this."""
        self.lowest = height(self.residuals, found.point)
        self.precision = _precision(self.slopes)
        self.covariance = np.linalg.inv(self.precision)
        self.critical = Z * np.sqrt(_widening(model, found, self.covariance @ self.slopes.T))
        self.alone = 2 * self.critical / np.sqrt(np.diag(self.precision))
        """The width of each interval if the other settings were known."""

    def at(self, place: int, guess: Array) -> Minimum:
        """The profile of a setting at its value in `guess`. Far from the estimate the combinations
        of gaps have false minima, and even false zeros, so all the gaps are consulted there."""
        free = np.delete(np.arange(len(guess)), place)
        found = self._nearest(guess, free)
        if len(free) and self.lowest + APART < found.height < np.inf:
            secants = Secants(len(guess))
            near = minimise(self.all_gaps, guess, secants, enough=1.0, free=free).point
            again = minimise(self.residuals, near, secants, enough=0.3, free=free)
            if again.height < found.height and self._excess(again.point) <= 0:
                return again
        return found

    def _excess(self, point: Array) -> float:
        return height(self.all_gaps, point) - self.gross_misfit

    def _nearest(self, guess: Array, free: Array) -> Minimum:
        found = minimise(
            self.residuals, guess, self.secants, enough=0.3, free=free, slopes=self.slopes
        )
        if (excess := self._excess(found.point)) > 0:
            return Minimum(found.point, max(found.height, self.lowest + APART + excess))
        if not len(free):
            return found
        point = found.point.copy()
        last = linear_minimum(self.residuals(point), self.slopes[:, free], point[free])
        if found.height - last.height > 0.3:  # more than so short a step can be trusted for
            return found
        point[free] = last.point
        if height(self.residuals, point) > found.height + 1:  # the slopes are others here
            return found
        return Minimum(point, last.height)

    def end(self, place: int, side: int) -> End:
        """By secants on the root of the profile's rise, which is a line if the model is linear.
        Along a ridge the profile is flat, and the distance is halved instead."""
        centre, critical = self.point, self.critical[place]
        room = 1 - centre[place] if side > 0 else centre[place]
        along = side * self.covariance[place] / self.covariance[place, place]
        inner, outer, leap = _Probe(0.0, 0.0, centre), None, 0.0
        distance = min(critical * self.covariance[place, place] ** 0.5, room)
        for _ in range(MOST_PROBES if room > 0 else 0):
            step = distance - inner.distance
            guess = moved(
                (inner.point + along * step).clip(0, 1), place, centre[place] + side * distance
            )
            found = self.at(place, guess)
            root = np.sqrt(max(found.height - self.lowest, 0))
            if abs(root - critical) < 0.06 * critical and distance < room:
                # From the last point inside, since a line from the centre leaves a curved ridge.
                share = min((critical - inner.root) / max(root - inner.root, 1e-9), 2)
                return _end(inner.point + share * (found.point - inner.point))
            if root > critical:
                outer, leap = _Probe(distance, root, found.point), step
            else:
                along = (found.point - inner.point) / step
                inner = _Probe(distance, root, found.point)
                outer = outer if outer and outer.distance > distance else None
            if outer is None:
                if distance == room:
                    break
                distance = min(distance * min(critical / max(root, 1e-9), 4), room)
                continue
            between = outer.distance - inner.distance
            flat = inner.distance > 0 and inner.root < critical / 4
            if between < self.alone[place] / 100:
                break
            if flat and between < leap / 3:
                distance = outer.distance  # the long leap there may only have missed the ridge
            else:
                share = np.clip((critical - inner.root) / (outer.root - inner.root), 0.2, 0.9)
                distance = inner.distance + (0.5 if flat else share) * between
        if outer is None or not np.isfinite(outer.root):
            return _end(inner.point)
        # Where a wall stops another setting, the profile turns sharply upwards.
        share = (critical - inner.root) / (outer.root - inner.root)
        return End(inner.point + share * (outer.point - inner.point), _end(outer.point).at_a_wall)

    def draws(self, ends: list[tuple[End, End]], tied: list[list[int]]) -> Array:
        """Normal draws, stretched on each side to the intervals. The first setting of a tied group,
        and one that the data say nothing of, is spread evenly, and the rest follow its profile."""
        from scipy.stats import qmc  # slow to import

        size, centre = len(self.point), self.point
        sobol = qmc.Sobol(size, rng=np.random.default_rng(key("draws", self.seed)))
        uniforms = sobol.random(DRAWS).clip(1e-6, 1 - 1e-6)
        low, high = _bounds(ends)
        followers = [place for group in tied for place in group[1:]]
        unbounded = np.flatnonzero(high - low > 1 - 2 * EDGE).tolist()
        leaders = sorted({*(group[0] for group in tied), *unbounded} - {*followers})
        rest = np.setdiff1d(np.arange(size), leaders)
        given = np.linalg.inv(_precision(self.slopes[:, rest]))
        scatter = np.zeros((DRAWS, size))
        scatter[:, rest] = ndtri(uniforms[:, rest]) @ np.linalg.cholesky(given).T
        stretch = np.where(scatter > 0, high - centre, centre - low)
        stretch /= Z * np.sqrt(np.diag(self.covariance))
        stretch[:, followers] = 1
        draws = np.tile(centre, (DRAWS, 1))
        for place in leaders:
            path = self._ridge(place, *(end.point for end in ends[place]))
            at = (uniforms[:, place] * len(path)).astype(int)
            moving = [place, *rest]
            draws[:, moving] += path[at][:, moving] - centre[moving]
            for other in (other for group in tied if group[0] == place for other in group[1:]):
                widths = np.array([self._width(point, other) for point in path])
                stretch[:, other] = widths[at] * self.precision[other, other] ** 0.5
        return draws + scatter * stretch

    def _width(self, point: Array, place: int) -> float:
        """One setting's standard error at a `point` of a ridge, if the others were known. The ridge
        may be far narrower there than a secant, so the width is halved until it fits."""
        slopes = self.secants.slopes(self.residuals, point, np.array([place]))
        width, floor = _precision(slopes).item() ** -0.5, height(self.residuals, point)
        while width > EDGE / 100:
            sides = [moved(point, place, point[place] + side * 2 * width) for side in (-1, 1)]
            rise = np.mean([height(self.residuals, side) for side in sides]) - floor
            if rise < 2 * 2**2 and max(map(self._excess, sides)) <= 0:  # twice what is expected
                break
            width /= 2
        return width

    def _ridge(self, place: int, first: Array, last: Array) -> Array:
        """The profile's points at even steps of one setting, but for any that the data rule out.
        Each is sought from the one before, as a ridge may curve far from a straight line."""
        step = (last - first) / RIDGE_POINTS
        if not self.slopes[:, place].any():
            return np.linspace(first + step / 2, last - step / 2, RIDGE_POINTS)
        found = [self.at(place, first + step / 2)]
        while len(found) < RIDGE_POINTS:
            found.append(self.at(place, (found[-1].point + step).clip(0, 1)))
            step = found[-1].point - found[-2].point
        highest = self.lowest + (2 * self.critical[place]) ** 2
        return np.array([each.point for each in found if each.height < highest] or [self.point])


def _precision(slopes: Array) -> Array:
    """One over the covariance. The ranges themselves keep it from being singular."""
    return slopes.T @ slopes + np.eye(slopes.shape[1])


def _bounds(ends: list[tuple[End, End]]) -> Array:
    """Each setting's low end, and each one's high end."""
    return np.array([[end.point[k] for end in pair] for k, pair in enumerate(ends)]).T


def _end(point: Array) -> End:
    point = np.where(point < EDGE, 0, np.where(point > 1 - EDGE, 1, point))
    return End(point, (point == 0) | (point == 1))


def _widening(model: Model, found: Estimate, influence: Array) -> Array:
    """For each setting, by how much its variance exceeds the model's. The data may vary more than
    the model says, as when the user's moments match only means."""
    noise, point = found.noise, found.point
    if interact(model.build(point)) or model.comparison.rows.people_repeat:
        return np.full(len(point), noise.inflation)
    expected = model.expected(point)
    seen = noises.variances_in_the_data(model.comparison, expected, influence @ found.weights)
    return np.fmax(seen / np.square(influence).sum(axis=1), 1)


def _tied(ends: list[tuple[End, End]], alone: Array, idle: Array) -> list[list[int]]:
    """Groups of settings that move far, and together, from one end of an interval to the other."""
    groups: list[set[int]] = []
    for place, (first, last) in enumerate(ends):
        moves = np.abs(last.point - first.point) / alone * ~idle
        group = np.flatnonzero(moves > TIED)
        walled = first.at_a_wall[group].any() and last.at_a_wall[group].any()
        if place in group and len(group) > 1 and (walled or moves[place] > WHOLLY_TIED):
            joined = [each for each in groups if each.intersection(group.tolist())]
            groups = [each for each in groups if each not in joined]
            groups.append(set(group.tolist()).union(*joined))
    return sorted(map(sorted, groups))
