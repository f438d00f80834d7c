"""The ends of each setting's interval, from its profile.

A setting's *profile* is the least criterion that the other settings can reach at each of its
values. Its interval holds the values at which that is within χ²(1)'s 95% point of the minimum.
Unlike an estimate plus or minus two standard errors, this stays right at the edge of a range, where
the model bends, and along a ridge of settings that fit equally well.
"""

from typing import NamedTuple

import numpy as np
from scipy.special import ndtri

from abm._numerics.arrays import Array
from abm.experiments.calibrate import covariance as covariances
from abm.experiments.calibrate.estimator import SIGNIFICANT_RISE, Estimate, Model
from abm.experiments.calibrate.search import (
    Minimum,
    Secants,
    criterion,
    linear_minimum,
    minimise,
    moved,
)
from abm.experiments.calibrate.twins import people_interact

LEVEL = 0.95
Z = float(ndtri((1 + LEVEL) / 2))
MOST_PROBES = 30
"""Of a profile, for one end of an interval. Away from a ridge one or two are enough."""
TOLERANCE = 0.3
"""A profile's criterion is found to within this, which is small beside χ²(1)'s 95% point, 3.84."""
EDGE = 1e-5
"""A point so near the end of a range is at it."""


class End(NamedTuple):
    """One end of a setting's interval."""

    point: Array
    """With the other settings at their best."""
    at_edge: Array
    """For each setting, whether it is at an end of its range there."""


class _Probe(NamedTuple):
    """A point of a profile, its distance from the estimate, and the root of the rise there."""

    distance: float
    root: float
    point: Array


class Profiles:
    """The profile of each setting of a `model`, around the estimate that was `found`."""

    def __init__(self, model: Model, found: Estimate) -> None:
        self.point, self.slopes, self.secants = found.point, found.slopes, found.secants
        self.residuals, self.seed = model.residuals(found.weights), model.twins.seed
        self.all_gaps = model.residuals(found.gap_covariance.whitener)
        self.gross_misfit = 2 * criterion(self.all_gaps, found.point) + SIGNIFICANT_RISE
        """No settings are allowed whose criterion over all the gaps is above this."""
        self.lowest = criterion(self.residuals, found.point)
        self.precision = precision_of(self.slopes)
        self.covariance = np.linalg.inv(self.precision)
        self.critical = Z * np.sqrt(_widening(model, found, self.covariance @ self.slopes.T))
        """For each setting, the root of the rise in its profile at which its interval ends."""
        self.conditional_width = 2 * self.critical / np.sqrt(np.diag(self.precision))
        """The width of each interval if the other settings were known."""

    def at(self, place: int, guess: Array) -> Minimum:
        """The profile of a setting at its value in `guess`. Far from the estimate the combinations
        of gaps have false minima, and even false zeros, so all the gaps are consulted there."""
        free = np.delete(np.arange(len(guess)), place)
        found = self._nearest(guess, free)
        if len(free) and self.lowest + SIGNIFICANT_RISE < found.criterion < np.inf:
            secants = Secants(len(guess))
            near = minimise(self.all_gaps, guess, secants, tolerance=1.0, free=free).point
            again = minimise(self.residuals, near, secants, tolerance=TOLERANCE, free=free)
            if again.criterion < found.criterion and self.excess_misfit(again.point) <= 0:
                return again
        return found

    def excess_misfit(self, point: Array) -> float:
        """Positive where the gaps as a whole rule the `point` out."""
        return criterion(self.all_gaps, point) - self.gross_misfit

    def _nearest(self, guess: Array, free: Array) -> Minimum:
        """The minimum next to `guess`, over the settings that are `free`."""
        found = minimise(
            self.residuals, guess, self.secants, tolerance=TOLERANCE, free=free, slopes=self.slopes
        )
        if (excess := self.excess_misfit(found.point)) > 0:
            return Minimum(
                found.point, max(found.criterion, self.lowest + SIGNIFICANT_RISE + excess)
            )
        if not len(free):
            return found
        point = found.point.copy()
        last = linear_minimum(self.residuals(point), self.slopes[:, free], point[free])
        if (
            found.criterion - last.criterion > TOLERANCE
        ):  # more than so short a step can be trusted for
            return found
        point[free] = last.point
        if criterion(self.residuals, point) > found.criterion + 1:  # the slopes are others here
            return found
        return Minimum(point, last.criterion)

    def end(self, place: int, side: int) -> End:
        """The lower end of a setting's interval for a `side` of −1, or the upper one for 1.

        It is where the root of the profile's rise reaches `critical`. That root is a line if the
        model is linear, so secants find it: between an `inner` probe, which the data allow, and an
        `outer` one, which they do not. Along a ridge the profile is flat, and is bisected instead.
        """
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
            root = np.sqrt(max(found.criterion - self.lowest, 0))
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
            if between < self.conditional_width[place] / 100:
                break
            if flat and between < leap / 3:
                distance = outer.distance  # the long leap there may only have missed the ridge
            else:
                share = np.clip((critical - inner.root) / (outer.root - inner.root), 0.2, 0.9)
                distance = inner.distance + (0.5 if flat else share) * between
        if outer is None or not np.isfinite(outer.root):
            return _end(inner.point)
        # Where another setting meets the end of its range, the profile turns sharply upwards.
        share = (critical - inner.root) / (outer.root - inner.root)
        return End(inner.point + share * (outer.point - inner.point), _end(outer.point).at_edge)


def precision_of(slopes: Array) -> Array:
    """One over the covariance. The ranges themselves keep it from being singular."""
    return slopes.T @ slopes + np.eye(slopes.shape[1])


def lows_and_highs(ends: list[tuple[End, End]]) -> Array:
    """Each setting's low end, and each one's high end."""
    return np.array([[end.point[k] for end in pair] for k, pair in enumerate(ends)]).T


def _end(point: Array) -> End:
    point = np.where(point < EDGE, 0, np.where(point > 1 - EDGE, 1, point))
    return End(point, (point == 0) | (point == 1))


def _widening(model: Model, found: Estimate, influence: Array) -> Array:
    """For each setting, by how much its variance exceeds the model's. The data may vary more than
    the model says, as when the user's moments match only means."""
    point = found.point
    if people_interact(model.build(point)) or model.comparison.rows.people_repeat:
        return np.full(len(point), found.gap_covariance.inflation)
    expected = model.expected(point)
    seen = covariances.variances_in_the_data(model.comparison, expected, influence @ found.weights)
    return np.fmax(seen / np.square(influence).sum(axis=1), 1)
