"""Which settings the data allow: an interval for each, and draws of all of them together.

A setting's *profile* is the least height that the other settings can reach at each of its values.
Its interval holds the values at which that is within χ²(1)'s 95% point of the minimum. Unlike an
estimate plus or minus two standard errors, this stays right at the edge of a range, where the model
bends, and along a ridge of settings that fit equally well.
"""

from dataclasses import dataclass
from functools import partial
from typing import NamedTuple

import numpy as np
from scipy.interpolate import PchipInterpolator
from scipy.special import ndtri

from abm._numerics.arrays import Array
from abm._numerics.streams import key
from abm.experiments.calibrate import noise as noises
from abm.experiments.calibrate.estimator import Estimate, Model
from abm.experiments.calibrate.search import Minimum, height, linear_minimum, minimise, moved
from abm.experiments.calibrate.twins import interact

LEVEL = 0.95
Z = float(ndtri((1 + LEVEL) / 2))
DRAWS = 256
RIDGE_POINTS = 11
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
    rivals = [point for point in close if ((point < low) | (point > high)).any()]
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
        self.lowest = height(self.residuals, found.point)
        self.precision = _precision(self.slopes)
        self.covariance = np.linalg.inv(self.precision)
        self.critical = Z * np.sqrt(_widening(model, found, self.covariance @ self.slopes.T))
        self.alone = 2 * self.critical / np.sqrt(np.diag(self.precision))
        """The width of each interval if the other settings were known."""

    def at(self, place: int, guess: Array) -> Minimum:
        """The profile of a setting at its value in `guess`."""
        free = np.delete(np.arange(len(guess)), place)
        found = minimise(
            self.residuals, guess, self.secants, enough=0.3, free=free, slopes=self.slopes
        )
        if not (len(free) and np.isfinite(found.height)):
            return found
        point = found.point.copy()
        last = linear_minimum(self.residuals(point), self.slopes[:, free], point[free])
        if found.height - last.height > 0.3:  # more than so short a step can be trusted for
            return found
        point[free] = last.point
        return Minimum(point, last.height)

    def end(self, place: int, side: int) -> End:
        """By secants on the root of the profile's rise, which is a line if the model is linear."""
        centre, critical = self.point, self.critical[place]
        room = 1 - centre[place] if side > 0 else centre[place]
        along = side * self.covariance[place] / self.covariance[place, place]
        inner, outer = (0.0, 0.0, centre), None  # each a distance, its root and its point
        distance = min(critical * self.covariance[place, place] ** 0.5, room)
        for _ in range(12 if room > 0 else 0):
            guess = (inner[2] + along * (distance - inner[0])).clip(0, 1)
            found = self.at(place, moved(guess, place, centre[place] + side * distance))
            root = np.sqrt(max(found.height - self.lowest, 0))
            if abs(root - critical) < 0.06 * critical and distance < room:
                return _end(centre + (found.point - centre) * critical / root)
            if root > critical:
                outer = distance, root, found.point
            else:
                along = (found.point - inner[2]) / (distance - inner[0])
                inner = distance, root, found.point
            if outer is None and distance == room:
                break
            if outer is None:
                distance = min(distance * min(critical / max(root, 1e-9), 4), room)
            else:
                share = np.clip((critical - inner[1]) / (outer[1] - inner[1]), 0.2, 0.9)
                distance = inner[0] + share * (outer[0] - inner[0])
        if outer is None or not np.isfinite(outer[1]):
            return _end(inner[2])
        # Where a wall stops another setting, the profile turns sharply upwards.
        share = (critical - inner[1]) / (outer[1] - inner[1])
        return End(inner[2] + share * (outer[2] - inner[2]), _end(outer[2]).at_a_wall)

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
            first, last = (end.point for end in ends[place])
            path = np.linspace(first, last, RIDGE_POINTS)
            if self.slopes[:, place].any():
                path[1:-1] = [self.at(place, guess).point for guess in path[1:-1]]
            along = partial(_along, uniforms[:, place])
            moving = [place, *rest]
            draws[:, moving] += along(path[:, moving]) - centre[moving]
            for other in (other for group in tied if group[0] == place for other in group[1:]):
                # The ridge is not equally wide all along.
                slopes = [self.secants.slopes(self.residuals, at, np.array([other])) for at in path]
                widths = np.ravel([_precision(each) for each in slopes]) ** -0.5
                stretch[:, other] = along(widths) * self.precision[other, other] ** 0.5
        return draws + scatter * stretch


def _along(shares: Array, path: Array) -> Array:
    """The values at these `shares` of the way along a smooth curve through the rows of `path`."""
    return PchipInterpolator(np.linspace(0, 1, len(path)), path)(shares)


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
