"""Draws of all the settings together, which are spread as their uncertainty is."""

import numpy as np
from scipy.special import ndtri

from abm._numerics.arrays import Array
from abm._numerics.streams import key
from abm.experiments.calibrate.profiles import EDGE, End, Profiles, Z, lows_and_highs, precision_of
from abm.experiments.calibrate.search import criterion, moved

DRAWS = 256
RIDGE_POINTS = 16
"""The draws along a ridge lie around so many points of it."""


def draw_points(
    profiles: Profiles, ends: list[tuple[End, End]], confounded: list[list[int]]
) -> Array:
    """Normal draws, stretched on each side to the intervals. The first of each group of
    confounded settings, and one that the data say nothing of, is spread evenly. The rest of the
    group follow its profile."""
    from scipy.stats import qmc  # slow to import

    size, centre = len(profiles.point), profiles.point
    sobol = qmc.Sobol(size, rng=np.random.default_rng(key("draws", profiles.seed)))
    uniforms = sobol.random(DRAWS).clip(1e-6, 1 - 1e-6)
    low, high = lows_and_highs(ends)
    followers = [place for group in confounded for place in group[1:]]
    unbounded = np.flatnonzero(high - low > 1 - 2 * EDGE).tolist()
    leaders = sorted({*(group[0] for group in confounded), *unbounded} - {*followers})
    rest = np.setdiff1d(np.arange(size), leaders)
    given_leaders = np.linalg.inv(precision_of(profiles.slopes[:, rest]))
    scatter = np.zeros((DRAWS, size))
    scatter[:, rest] = ndtri(uniforms[:, rest]) @ np.linalg.cholesky(given_leaders).T
    stretch = np.where(scatter > 0, high - centre, centre - low)
    stretch /= Z * np.sqrt(np.diag(profiles.covariance))
    stretch[:, followers] = 1
    draws = np.tile(centre, (DRAWS, 1))
    for place in leaders:
        path = _ridge(profiles, place, *(end.point for end in ends[place]))
        at = (uniforms[:, place] * len(path)).astype(int)
        moving = [place, *rest]
        draws[:, moving] += path[at][:, moving] - centre[moving]
        for other in (other for group in confounded if group[0] == place for other in group[1:]):
            widths = np.array([_width(profiles, point, other) for point in path])
            stretch[:, other] = widths[at] * profiles.precision[other, other] ** 0.5
    return draws + scatter * stretch


def _width(profiles: Profiles, point: Array, place: int) -> float:
    """One setting's standard error at a `point` of a ridge, if the others were known. The ridge
    may be far narrower there than a secant, so the width is halved until it fits."""
    slopes = profiles.secants.slopes(profiles.residuals, point, np.array([place]))
    width, floor = precision_of(slopes).item() ** -0.5, criterion(profiles.residuals, point)
    while width > EDGE / 100:
        sides = [moved(point, place, point[place] + side * 2 * width) for side in (-1, 1)]
        rise = np.mean([criterion(profiles.residuals, side) for side in sides]) - floor
        # Two standard errors away, the criterion should rise by 4. Up to twice that will do.
        if rise < 8 and max(map(profiles.excess_misfit, sides)) <= 0:
            break
        width /= 2
    return width


def _ridge(profiles: Profiles, place: int, first: Array, last: Array) -> Array:
    """The profile's points at even steps of one setting, but for any that the data rule out.
    Each is sought from the one before, as a ridge may curve far from a straight line."""
    step = (last - first) / RIDGE_POINTS
    if not profiles.slopes[:, place].any():
        return np.linspace(first + step / 2, last - step / 2, RIDGE_POINTS)
    found = [profiles.at(place, first + step / 2)]
    while len(found) < RIDGE_POINTS:
        found.append(profiles.at(place, (found[-1].point + step).clip(0, 1)))
        step = found[-1].point - found[-2].point
    highest = profiles.lowest + (2 * profiles.critical[place]) ** 2
    return np.array([each.point for each in found if each.criterion < highest] or [profiles.point])
