"""The cheapest report with a given score: where those who chase a cutoff end up."""

import itertools

import numpy as np
from scipy.linalg import hadamard
from scipy.optimize.elementwise import find_root

from abm._numerics.arrays import Array
from abm._numerics.sums import dot
from abm.agents.best_response.closed_forms import Rates, cheapest, push_over, rounding
from abm.agents.best_response.decision import Decision
from abm.agents.best_response.lines import Line, local_maximum, random_search

_RUNGS = np.array([0.01, 0.03, 0.1, 0.2, 0.35, 0.6, 1, 1.5, 2.2, 3.5, 6, 15, 100, 1e4])


def cheapest_crossing(decision: Decision, level: Array) -> Array:
    """The cheapest reports whose score has just passed `level`, from whichever side it starts on.
    Those who cannot get there get some report that falls short."""
    start, weights = decision.start, decision.weights
    if weights is None:
        return _Frontier(decision, level).search()
    score = decision.score(start)
    gain, blur = level - score, rounding(weights, start, score, level)
    gain = np.where(gain > 0, np.maximum(gain, blur), gain - blur)
    report = _on_plane(decision, np.broadcast_to(weights, start.shape), gain)
    return np.where(gain > 0, push_over(decision, weights, report, level), report)


def crossings(line: Line, level: Array) -> list[Array]:
    """The nearest t, on either side of 0, at which the score along an axis has just passed
    `level`. It is NaN where there is none."""
    decision, axis = line.decision, line.direction
    assert isinstance(axis, int)
    if (weights := decision.weights) is None:
        return [_crossing(line, level, side * decision.scale[axis]) for side in (-1, 1)]
    score = decision.score(line.origin)
    gain = level - score
    gain += np.where(gain > 0, 1, -1) * rounding(weights, line.origin, score, level)
    t = gain / weights[axis]
    return [np.where(np.isfinite(t), t, np.nan)]


def slope(decision: Decision, report: Array, axis: int, step: float = 1e-5) -> Array:
    """How the score changes with one feature."""
    if (weights := decision.weights) is not None:
        return weights[axis]
    line, h = Line(decision, Decision.score, report, axis), step * decision.scale[axis]
    run = (line.point(h) - line.point(-h))[axis]
    return np.nan_to_num((line(h) - line(-h)) / run, posinf=0, neginf=0)


def _crossing(line: Line, level: Array, unit: Array) -> Array:
    """Steps of growing size find a bracket, in which the root is then found."""
    score = Line(line.decision, Decision.score, line.origin, line.direction)
    below = score(np.zeros(len(unit))) < level
    near, far = np.zeros(len(unit)), np.full(len(unit), np.nan)
    rows, some = np.arange(len(unit)), score
    for rung in _RUNGS:
        passed = (some(rung * unit[rows]) >= level[rows]) == below[rows]
        far[rows[passed]], near[rows[~passed]] = (rung * unit[rows[p]] for p in (passed, ~passed))
        if passed.all():
            break
        if passed.any():
            rows, some = rows[~passed], some[np.flatnonzero(~passed)]
    rows = np.flatnonzero(~np.isnan(far))
    if not len(rows):
        return far

    def excess(t: Array, rows: Array) -> Array:
        over = score[rows](t * unit[rows]) - level[rows]
        return np.where(over == 0, 1e-300, over)  # a score may stay at the level for a stretch

    ends = np.sort(np.array([near[rows], far[rows]]) / unit[rows], axis=0)
    tolerances = {"xatol": 1e-13, "xrtol": 1e-13, "fatol": 0}
    root = find_root(excess, ends, args=(rows,), tolerances=tolerances).bracket[1]
    # A fitted model's rounding can depend on the batch, so go a little further.
    far[rows] = (root + 1e-12 * (1 + root)) * unit[rows]
    return far


def _saving(decision: Decision, report: Array) -> Array:
    """What to maximise among reports with the same score."""
    if decision.belief.allocation.levels is None:
        return decision.utility(report)
    return -decision.effort(report)


def _on_plane(decision: Decision, weights: Array, gain: Array) -> Array:
    """The cheapest report that adds `gain` to weights · start."""
    if rates := Rates.of(decision):
        return cheapest(decision, rates, weights, gain)
    free, rates = decision.free, Rates(square=decision.scale**-2.0)
    report = cheapest(decision, rates, weights, gain)
    if len(free) == 1:
        return report
    # A fee for each feature, or an infinite rate, can make one feature alone the best start.
    worth = np.nan_to_num(_saving(decision, report), nan=-np.inf, neginf=-np.inf)
    for j in free:
        alone = decision.start.copy()
        alone[j] += gain / weights[j]
        allowed = np.isfinite(alone[j]) & (alone.clip(*decision.box) == alone).all(axis=0)
        alone = np.where(allowed, alone, report)
        more = _saving(decision, alone)
        report, worth = np.where(more > worth, alone, report), np.fmax(more, worth)
    return local_maximum(decision, _saving, report, weights)[0]


class _Frontier:
    """The cheapest point found so far on a boundary that is not a plane."""

    def __init__(self, decision: Decision, level: Array) -> None:
        self.decision, self.level = decision, level
        self.below = decision.score(decision.start) < level
        self.best, self.worth = decision.start.copy(), np.full(len(decision), -np.inf)

    def search(self) -> Array:
        decision, free, everyone = self.decision, self.decision.free, np.arange(len(self.decision))
        uphill = np.where(self.below, 1, -1) * decision.scale
        if len(free) > 1:
            slopes = gradient(decision, decision.start)
            self.try_ray(everyone, uphill * np.sign(slopes))
            if len(flat := np.flatnonzero(~slopes.any(axis=0))):
                # A tree has no slope to follow, and may want several features moved at once.
                some = decision[flat]
                self.try_ray(flat, uphill[:, flat] * np.sign(gradient(some, some.start, 1.0)))
                for corner in _corners(len(free)):
                    way = np.zeros(some.start.shape)
                    way[free] = corner[:, None] * some.scale[free]
                    self.try_ray(flat, way)
                self.retreat(flat[self.worth[flat] > -np.inf])
                self.sample(flat)
        for j, sign in itertools.product(free, (-1, 1)):
            self.try_ray(everyone, sign * decision.scale * (np.arange(len(uphill)) == j)[:, None])
        if len(free) > 1:
            self.slide(np.flatnonzero(self.worth > -np.inf))
        return self.best

    def try_ray(self, rows: Array, way: Array) -> None:
        """Try the point at which a ray from the start meets the boundary."""
        some = self.decision[rows]
        line = Line(some, _saving, some.start, way)
        t = _crossing(line, self.level[rows], np.ones(len(rows)))
        met = np.isfinite(t)
        self._keep(rows, line.point(np.where(met, t, 0)), met)

    def sample(self, rows: Array) -> None:
        def height(some: Decision, report: Array) -> Array:
            passed = (some.score(report) >= self.level[rows]) == self.below[rows]
            return np.where(passed, _saving(some, report), -np.inf)

        # On its own, since a rough point may end up better than one that is already trimmed.
        other = _Frontier(self.decision[rows], self.level[rows])
        other.best = random_search(other.decision, height, other.best)
        met = height(other.decision, other.best) > -np.inf
        other.retreat(np.flatnonzero(met))
        self._keep(rows, other.best, met)

    def retreat(self, rows: Array) -> None:
        """Take back, by bisection, as much of each feature's move as is not needed."""
        some = self.decision[rows]
        for j in some.free if len(rows) else ():
            point = self.best[:, rows]
            enough, short = point[j].copy(), some.start[j]
            for turn in range(30):
                point[j] = (enough + short) / 2 if turn else short
                passed = (some.score(point) >= self.level[rows]) == self.below[rows]
                enough, short = (
                    np.where(passed, point[j], enough),
                    np.where(passed, short, point[j]),
                )
            point[j] = enough
            self._keep(rows, point, True)

    def slide(self, rows: Array) -> None:
        """Aim at the cheapest point of the tangent plane, for as long as that saves anything."""
        for least in np.geomspace(1e-11, 1e-4, 100):  # A ragged boundary yields endless crumbs.
            if not len(rows):
                break
            some, here, was = self.decision[rows], self.best[:, rows], self.worth[rows]
            weights = gradient(some, here)
            aim = _on_plane(some, weights, dot(weights, here - some.start))
            for share in (1.0, 0.5, 0.2, 0.05):
                self.try_ray(rows, here + share * (aim - here) - some.start)
            rows = rows[self.worth[rows] - was > least * np.abs(was)]
        self.decision.fail(rows, "the search along the rule's boundary had not converged")

    def _keep(self, rows: Array, point: Array, valid: Array | bool) -> None:
        worth = _saving(self.decision[rows], point)
        kept = valid & (worth > self.worth[rows])
        self.best[:, rows[kept]], self.worth[rows[kept]] = point[:, kept], worth[kept]


def gradient(decision: Decision, report: Array, step: float = 1e-5) -> Array:
    slopes = np.zeros(report.shape)
    slopes[decision.free] = [slope(decision, report, j, step) for j in decision.free]
    return slopes


def _corners(features: int) -> Array:
    """Signs for each feature: all combinations for up to four, and for more a set in which any two
    features take all four."""
    if features <= 4:
        return np.array(list(itertools.product((1.0, -1.0), repeat=features)))
    signs = hadamard(1 << (features - 1).bit_length())[:, :features]
    return np.vstack([signs, -signs])
