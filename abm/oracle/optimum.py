"""The best policy: a search from several starts on a small mean field, polished on a large one."""

from collections.abc import Callable
from contextlib import suppress
from functools import partial

import numpy as np
from scipy.optimize import LinearConstraint, minimize

from abm.allocation import Capacity
from abm.arrays import Array
from abm.errors import RunError
from abm.offer import Offer
from abm.oracle.cycles import LONG_RUN, long_run
from abm.oracle.field import MeanField
from abm.oracle.gradient import effects, gradient

STEP = 1e-4
"""For central differences, in units that move scores by one standard deviation."""
MANY = 12
"""With more parameters than this, the large field corrects the search instead of repeating it."""
_FINE, _COARSE = {"ftol": 1e-12, "maxiter": 100}, {"ftol": 1e-6, "maxiter": 20}


class Landscape:
    """The objective in whitened coordinates, where a unit step in any direction moves scores by
    about their spread. The search is then the same whatever the units of features."""

    def __init__(self, field: MeanField, origin: Array) -> None:
        self.field, self.origin, self.policy = field, origin, field.world.policy
        offer = Offer(origin)
        reports = np.hstack(
            [play.report for play, _ in field.plays(offer, field.settle(offer).cutoff)]
        )
        self.spread = field.score_range(offer)[1]
        free = self.policy.directions(origin)
        self.tilt = np.zeros(free.shape[1])
        """A slope that is added to the field's."""
        if self.policy.sphere or not free.size:
            self.basis = free
            return
        moves = free.T @ self.policy.jacobian(reports, origin)
        size = np.sqrt((moves**2).mean(axis=1))
        size = np.where(size > 0, size, self.spread)
        moves /= size[:, None]
        values, vectors = np.linalg.eigh(moves @ moves.T / moves.shape[1])
        values = np.where(values > 1e-10, values, 1)
        self.basis = (free / size) @ vectors * (self.spread / np.sqrt(values))

    def params(self, point: Array) -> Array:
        return self.policy.project(self.origin + self.basis @ point)

    def height(self, point: Array) -> float:
        return _worth(self.field, self.params(point)) + float(self.tilt @ point)

    def slope(self, point: Array, step: float = STEP) -> Array:
        field, params, moves = self.field, self.params(point), step * self.basis
        if self.policy.sphere:  # far from the origin, a step turns the rule less
            moves = moves / np.linalg.norm(self.origin + self.basis @ point)
        if step == STEP and isinstance(field.world.allocation, Capacity):
            cutoff = field.settle(Offer(params)).cutoff
            whole, model, *_ = effects(field, params, moves, cutoff, step * self.spread)
            return np.where(np.isnan(whole), model, whole) / step + self.tilt
        return gradient(field, params, moves) / step + self.tilt

    def climb(self) -> tuple[Array, float]:
        """A local optimum, as parameters, and how far away it is."""
        point = np.zeros(self.basis.shape[1])
        if not len(point):
            return self.origin, 0.0
        base = self.height(point)
        changes = np.abs([self.height(h) - base for h in _compass(len(point), 0.1)])
        unit = 100 * changes[np.isfinite(changes)].max(initial=0) or 1.0

        def depth(point: Array) -> float:
            return min((base - self.height(point)) / unit, 1e6)

        def descend(point: Array, step: float) -> Array:
            watched = _Watched(depth, point)
            with suppress(_Stalled):
                minimize(
                    watched,
                    point,
                    jac=lambda point: -self.slope(point, step) / unit,
                    method="SLSQP",
                    constraints=self._walls(),
                    options=_FINE if step == STEP else _COARSE,
                )
            return watched.best

        # Jumps make a fine difference meaningless; they show as one that depends on its step.
        fine, coarse = (self.slope(point, step) / unit for step in (STEP, 30 * STEP))
        smooth = np.abs(fine - coarse).max() < 1e-2 * (0.1 + np.abs(coarse).max())
        point = descend(point, STEP if smooth else 0.05)
        # A kink stops a gradient method short too. If a plain step still helps, go on without one.
        for _ in range(3):
            here = depth(point)
            tries = (point + h for size in (0.1, 0.01) for h in _compass(len(point), size))
            nearby = min([point, *tries], key=depth)
            if depth(nearby) < here - 1e-4:
                nearby = descend(nearby, 0.05)
            if not smooth or depth(nearby) < here - 1e-9:
                point = _simplex(depth, nearby, self.field.grain)
            if depth(point) > here - 1e-4:
                break
        return self.params(point), float(np.abs(point).max())

    def _walls(self) -> list[LinearConstraint]:
        policy = self.policy
        walled = (np.isfinite(policy.low) | np.isfinite(policy.high)) & (policy.low < policy.high)
        if not walled.any():
            return []
        size = np.linalg.norm(self.basis[walled], axis=1)
        low, high = ((edge - self.origin)[walled] / size for edge in (policy.low, policy.high))
        return [LinearConstraint(self.basis[walled] / size[:, None], low, high)]


class _Stalled(Exception):
    pass


class _Watched:
    """Keeps a search's lowest point, and ends one that is only rattling among small jumps."""

    def __init__(self, depth: Callable[[Array], float], point: Array) -> None:
        self._depth, self.best, self._least, self._idle = depth, point, np.inf, 0

    def __call__(self, point: Array) -> float:
        found = self._depth(point)
        self._idle = 0 if found < self._least - 1e-9 else self._idle + 1
        if found < self._least:
            self.best, self._least = point.copy(), found
        if self._idle > 30:
            raise _Stalled
        return found


def best_policy(small: MeanField, large: MeanField) -> Array:
    policy, worth = small.world.policy, partial(_worth, small)
    around, start = Landscape(small, policy.start), policy.start
    shots = np.random.default_rng(0).normal(size=(64, around.basis.shape[1]))
    reach = np.concatenate([np.geomspace(0.2, 5, 44), np.geomspace(6, 1e4, 20)])
    shots *= reach[:, None] / np.sqrt(max(shots.shape[1], 1))
    guesses = list(map(around.params, shots))
    if not policy.sphere:  # a start may lie on a plateau, far from anything of interest
        smaller = [start * 0.7**power for power in range(1, 12)]
        guesses += map(policy.project, [*smaller, *(start * (1 - np.eye(policy.size)))])
    guesses.sort(key=worth, reverse=True)
    starts = [start, *guesses[: 2 if policy.size < 8 else 1]]
    best = max((_summit(small, each) for each in starts), key=worth)

    def cycles(params: Array) -> bool:
        return isinstance(small.world.allocation, Capacity) and bool(
            long_run(small, params)[1].gain
        )

    if not cycles(best):
        best = _summit(large, best) if policy.size <= MANY else _corrected(small, large, best)
        if not cycles(best):
            return best
    return _best_in_the_long_run(small, best)


def _corrected(small: MeanField, large: MeanField, params: Array) -> Array:
    """Climbing a large field takes some twenty passes over it for each parameter. This takes one,
    to learn how the small field's slope is off, and climbs the small field without that error."""
    around = Landscape(small, params)
    points = np.vstack([0 * around.tilt, 0.02 * np.eye(len(around.tilt))])
    errors = np.array([_worth(large, around.params(p)) - around.height(p) for p in points])
    around.tilt = np.nan_to_num((errors[1:] - errors[0]) / 0.02, posinf=0, neginf=0)
    return max(params, around.climb()[0], key=partial(_worth, large))


def _best_in_the_long_run(field: MeanField, params: Array) -> Array:
    """Near a rule whose cutoff stays away from the equilibrium at which the rule looked best."""
    around = Landscape(field, params)

    def depth(point: Array, periods: int = 24) -> float:
        rest, cycle = long_run(field, around.params(point), periods)
        return -(rest.objective + cycle.gain)

    origin = np.zeros(around.basis.shape[1])
    found = _simplex(depth, origin, field.grain) if len(origin) else origin
    return around.params(min(origin, found, key=partial(depth, periods=LONG_RUN)))


def _summit(field: MeanField, params: Array) -> Array:
    """Climb; and after a long way climb again, in the units of the place that was reached."""
    for _ in range(4):
        params, distance = Landscape(field, params).climb()
        if distance < 100:
            return params
        if not np.abs(params).max() < 1e30:
            break
    raise RunError(
        "the oracle found no best policy: the objective keeps rising as the parameters grow. Is it"
        " a loss that should be negated? If not, bound the policy."
    )


def _worth(field: MeanField, params: Array) -> float:
    try:
        return field.settle(Offer(params)).objective
    except RunError:
        return -np.inf  # a bold step may land where the model is not defined


def _compass(dimensions: int, size: float) -> Array:
    return size * np.vstack([np.eye(dimensions), -np.eye(dimensions)])


def _simplex(depth: Callable[[Array], float], point: Array, grain: float) -> Array:
    corners = np.vstack([point, point + 0.05 * np.eye(len(point))])
    options = {"initial_simplex": corners, "adaptive": len(point) > 2, "maxfev": 120}
    enough = {"xatol": grain, "fatol": np.inf} if grain else {"xatol": 1e-6, "fatol": 1e-9}
    return minimize(depth, point, method="Nelder-Mead", options=options | enough).x
