"""Which settings the data allow: an interval for each, and which cannot be told apart."""

from dataclasses import dataclass

import numpy as np

from abm._numerics.arrays import Array
from abm.experiments.calibrate.draws import draw_points
from abm.experiments.calibrate.estimator import Estimate, Model
from abm.experiments.calibrate.profiles import End, Profiles, Z, lows_and_highs

CONFOUNDED, WHOLLY_CONFOUNDED = 3.0, 30.0
"""By how much an interval is wider than if the other settings were known. From the first on, a
setting is confounded with others if only a range ends its interval; from the second on, always."""


@dataclass(frozen=True, eq=False)
class Intervals:
    low: Array
    high: Array
    ends: Array
    """The points at which the intervals end: (2 · settings, settings)."""
    no_effect: Array
    """For each setting, whether it changes no moment."""
    confounded: list[list[int]]
    """Groups of settings that the data cannot tell apart."""
    rivals: list[Array]
    """Points elsewhere that fit as well. The intervals reach to them."""
    draws: Array
    """Points that are spread as the uncertainty is: (draws, settings)."""


def intervals(model: Model, found: Estimate) -> Intervals:
    profiles = Profiles(model, found)
    size = len(found.point)
    ends = [(profiles.end(place, -1), profiles.end(place, 1)) for place in range(size)]
    low, high = lows_and_highs(ends)
    no_effect = ~found.slopes.any(axis=0)
    confounded = _confounded(ends, profiles.conditional_width, no_effect)
    points = np.array([end.point for pair in ends for end in pair])
    draws = draw_points(profiles, ends, confounded)
    # A rival stands for a region like the estimate's own, and gets as many draws.
    close = (each.point for each in found.rivals if each.criterion < (2 * Z) ** 2)
    margin = profiles.conditional_width
    rivals = [x for x in close if (np.maximum(low - x, x - high) > margin).any()]
    for k, point in enumerate(rivals):
        around = (points[: 2 * size] + point - found.point).clip(0, 1)
        low, high = np.minimum(low, around.min(axis=0)), np.maximum(high, around.max(axis=0))
        draws[k + 1 :: len(rivals) + 1] += point - found.point
        points = np.vstack([points, point])
    return Intervals(low, high, points, no_effect, confounded, rivals, draws.clip(0, 1))


def _confounded(
    ends: list[tuple[End, End]], conditional_width: Array, no_effect: Array
) -> list[list[int]]:
    """Groups of settings that move far, and together, from one end of an interval to the other."""
    groups: list[set[int]] = []
    for place, (first, last) in enumerate(ends):
        moves = np.abs(last.point - first.point) / conditional_width * ~no_effect
        group = np.flatnonzero(moves > CONFOUNDED)
        ended_by_range = first.at_edge[group].any() and last.at_edge[group].any()
        far = ended_by_range or moves[place] > WHOLLY_CONFOUNDED
        if far and place in group and len(group) > 1:
            joined = [each for each in groups if each.intersection(group.tolist())]
            groups = [each for each in groups if each not in joined]
            groups.append(set(group.tolist()).union(*joined))
    return sorted(map(sorted, groups))
