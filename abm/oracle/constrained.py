"""The best rule within bounds on its statistics, and the price of each bound.

It maximises Π(β) subject to c_j(β) ≥ 0, where c_j is the room left by one end of a bound. At the
answer ∇Π + Σ λ_j ∇c_j = 0, and the Lagrange multiplier λ_j is that bound's price: what the
objective would gain for each unit by which the bound were eased.
"""

import math
from collections.abc import Mapping, Sequence
from contextlib import suppress
from typing import NamedTuple

import numpy as np
from scipy.optimize import minimize, nnls

from abm._numerics.arrays import Array
from abm.core.offer import Offer
from abm.core.statistics import Bound
from abm.errors import Error
from abm.oracle.landscape import STEP, Landscape, compass, is_smooth, simplex
from abm.oracle.mean_field import MeanField
from abm.oracle.optimum import guesses
from abm.oracle.sample import Sample

COARSE = 0.02
"""The step of a difference where agents jump, in units that move scores by their spread."""
NEAR = 0.03
"""In the same units, a bound that is closer than this may be what holds a rule."""
ROUNDING = 1e-9
"""And one that is broken by less than this is met."""


class Constrained(NamedTuple):
    params: Array
    prices: dict[str, float]
    feasible: bool
    """If not, `params` is the rule that came nearest to the bounds."""


def best_within(sample: Sample, bounds: Mapping[str, Bound], known: Sequence[Array]) -> Constrained:
    """A search on a small field from the most promising rules, those `known` among them, polished
    on a large one."""
    small, start = sample.small(), sample.world.policy.start
    first = _Search(small, bounds, start)
    between = [small.world.policy.project((start + params) / 2) for params in known]
    ranked = sorted([start, *known, *between, *guesses(first.around)], key=first.rank, reverse=True)
    starts = {params.tobytes(): params for params in (*ranked[:2], *known)}
    found = (_Search(small, bounds, params).nearest_optimum() for params in starts.values())
    best = max(found, key=lambda each: first.rank(each.params))
    return _Search(sample.final(), bounds, best.params).nearest_optimum()


def onto_bounds(field: MeanField, bounds: Mapping[str, Bound], params: Array) -> Constrained:
    """An optimum that was found on another field, moved on to the bounds as this `field` has
    them."""
    return _Search(field, bounds, params).finish()


def violations(bounds: Mapping[str, Bound], statistics: Mapping[str, float]) -> dict[str, float]:
    """How far each statistic lies outside its bound, beyond rounding. A mean over nobody breaks
    none."""
    found = {name: float(bound.violation(statistics[name])) for name, bound in bounds.items()}
    return {n: by if by > 1e-7 * abs(statistics[n]) + 1e-12 else 0.0 for n, by in found.items()}


class _Search:
    """The objective and the room left by each bound, around the rule `origin`.

    Both are scaled so that a unit step changes them by about 1.
    """

    def __init__(self, field: MeanField, bounds: Mapping[str, Bound], origin: Array) -> None:
        self.field, self.around, self._bounds = field, Landscape(field, origin), bounds
        ends = (
            (n, side, end) for n, b in bounds.items() for side, end in ((1, b.low), (-1, b.high))
        )
        self._ends = [(name, side, end) for name, side, end in ends if math.isfinite(end)]
        self._seen: dict[bytes, Array] = {}
        self._zero = np.zeros(self.around.basis.shape[1])
        self._units = np.ones(1 + len(self._ends))
        here = self.at(self._zero)
        changes = np.abs([self.at(step) - here for step in compass(len(self._zero), 0.1)])
        changes = np.nan_to_num(changes.reshape(-1, len(here)), posinf=0).max(axis=0, initial=0)
        self._units = np.where(changes > 0, 10 * changes, np.abs(here) + (here == 0))

    def of_rule(self, params: Array) -> Array:
        """The objective, and then each room."""
        if (name := params.tobytes()) not in self._seen:
            self._seen[name] = np.full(len(self._units), -np.inf)
            with suppress(Error):  # a bold step may land where the model is not defined
                tally = self.field.steady_state(Offer(params))
                statistics = self.field.named(tally)
                rooms = [side * (statistics[name] - end) for name, side, end in self._ends]
                self._seen[name] = np.array([tally.objective, *np.nan_to_num(rooms)])
        return self._seen[name] / self._units

    def at(self, point: Array) -> Array:
        return self.of_rule(self.around.params(point))

    def rank(self, params: Array) -> tuple[float, float]:
        """Higher is better: first by being within the bounds, and then by the objective."""
        objective, *rooms = self.of_rule(params)
        return min(*rooms, -ROUNDING), objective

    def slopes(self, point: Array, step: float) -> Array:
        """A row for the objective and for each room."""
        params, feasible = self.around.params(point), self.around.policy.feasible
        moves = self.around.moves(point, step).T
        up, down = (
            [self.of_rule(feasible.retract(params + s * m)) for m in moves] for s in (1, -1)
        )
        return np.nan_to_num(np.subtract(up, down).T / (2 * step), posinf=0, neginf=0)

    def nearest_optimum(self) -> Constrained:
        """By sequential quadratic programming."""
        point, step = self._zero, self._step()
        if len(point):
            point = self._ascend(step)
            if step > STEP:  # a kink or a jump stops a gradient method short
                weight = 2 * self._multipliers(point, step).sum() + 1
                point = simplex(lambda p: self._penalised(p, weight), point, 1e-3)
        return self.finish(point, step)

    def finish(self, point: Array | None = None, step: float = 0.0) -> Constrained:
        """Price the bounds that hold the rule at `point`, by default the origin, and step on to
        them."""
        point, step = self._zero if point is None else point, step or self._step()
        prices = dict.fromkeys(self._bounds, 0.0)
        if len(point):
            multipliers = self._multipliers(point, step)
            point = self._restore(point, multipliers > 0, step)
            for (name, *_), price in zip(self._ends, multipliers / self._units[1:], strict=True):
                prices[name] += float(price * self._units[0])
        return Constrained(self.around.params(point), prices, self.at(point)[1:].min() >= -ROUNDING)

    def _step(self) -> float:
        return STEP if is_smooth(lambda step: self.slopes(self._zero, step)) else COARSE

    def _penalised(self, point: Array, weight: float) -> float:
        objective, *rooms = self.at(point)
        return min(-objective - weight * np.minimum(rooms, 0).sum(), 1e9)

    def _ascend(self, step: float) -> Array:
        base = self.at(self._zero)[0]
        rooms = {
            "type": "ineq",
            "fun": lambda point: np.maximum(self.at(point)[1:], -1e6),
            "jac": lambda point: self.slopes(point, step)[1:],
        }
        walls = self.around.policy.feasible.walls(self.around.origin, self.around.basis)
        found = minimize(
            lambda point: min(base - self.at(point)[0], 1e6),
            self._zero,
            jac=lambda point: -self.slopes(point, step)[0],
            method="SLSQP",
            constraints=[rooms, *walls],
            options={"ftol": 1e-11, "maxiter": 60}
            if step == STEP
            else {"ftol": 1e-4, "maxiter": 12},
        )
        return min(found.x, self._zero, key=lambda point: self._penalised(point, 1e3))

    def _walls(self, point: Array) -> Array:
        """A row for each wall that the rule stands at, pointing inwards."""
        params, feasible = self.around.params(point), self.around.policy.feasible
        basis, near = self.around.basis, 1e-6 * np.linalg.norm(self.around.basis, axis=1)
        low, high = params - feasible.low <= near, feasible.high - params <= near
        return np.vstack([basis[low & feasible.free], -basis[high & feasible.free]])

    def _multipliers(self, point: Array, step: float) -> Array:
        slopes, found = self.slopes(point, step), np.zeros(len(self._ends))
        if (near := self.at(point)[1:] < NEAR).any():
            normals = np.vstack([slopes[1:][near], self._walls(point)])
            found[near] = nnls(normals.T, -slopes[0])[0][: near.sum()]
        return found

    def _restore(self, point: Array, holding: Array, step: float) -> Array:
        """Move on to the bounds that are `holding` the rule, and then just inside all of them."""
        slopes, walls = self.slopes(point, step)[1:], self._walls(point)
        tried = [point]
        for attempt in range(10):
            rooms = self.at(point)[1:]
            if not np.isfinite(rooms).all() or (attempt > 1 and rooms.min() >= -ROUNDING):
                break
            chosen = holding | (rooms < 0)
            # Where agents jump a step may fall short, so each is bolder than the last.
            wanted = -rooms[chosen] * 2.0 ** max(attempt - 2, 0)
            rows, targets = (
                np.vstack([slopes[chosen], walls]),
                np.append(wanted, np.zeros(len(walls))),
            )
            tried.append(point := point + np.linalg.lstsq(rows, targets)[0])

        def miss(point: Array) -> tuple[float, float]:
            rooms = self.at(point)[1:]
            return -min(*rooms, -ROUNDING), np.abs(rooms[holding]).sum()

        return min(tried, key=miss)
