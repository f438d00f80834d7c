"""The objective as a function of the rule, in coordinates that no feature's units or origin affect,
and the climb to its nearest peak."""

from collections.abc import Callable
from contextlib import suppress

import numpy as np
from scipy.optimize import minimize

from abm._numerics.arrays import Array
from abm.core.offer import Offer
from abm.core.policy import Linear
from abm.errors import Error
from abm.oracle.gradient import effects, gradient
from abm.oracle.mean_field import MeanField

STEP = 1e-4
"""For central differences, in units that move scores by one standard deviation."""
NEARBY = 0.1
"""In the same units, how far from a rule its neighbours are."""
_FINE, _COARSE = {"ftol": 1e-12, "maxiter": 100}, {"ftol": 1e-6, "maxiter": 20}


class Landscape:
    """The objective in whitened coordinates around `origin`, where a unit step in any direction
    moves scores by about their spread."""

    def __init__(self, field: MeanField, origin: Array) -> None:
        self.field, self.origin, self.policy = field, origin, field.world.policy
        offer = Offer(origin)
        groups, weights = zip(
            *field.responses(offer, field.steady_state(offer).statistics), strict=True
        )
        self.weights = np.concatenate(weights)
        self.scores = np.concatenate([each.score for each in groups])
        self.spread = field.score_range(offer)[1]
        self._jacobian = self.policy.jacobian(np.hstack([each.report for each in groups]), origin)
        self.basis = self.spread * self._whitened()
        self.slope_correction = np.zeros(self.basis.shape[1])
        """A slope that is added to the field's."""

    def _whitened(self) -> Array:
        """Moves of the parameters whose changes of the scores are uncorrelated, and of size one.

        Gram–Schmidt takes the parameters in order, the intercept first. It therefore gives the
        same moves in any units, and keeps its precision where a feature is far from zero.
        """
        policy, weights = self.policy, self.weights
        sizes = np.sqrt(self._jacobian**2 @ weights)
        # Moves that the feasible set undoes go first, and each takes the place of the parameter
        # that it changes most. The rest then only turn a rule on the sphere.
        normals, free = policy.feasible.normals(self.origin).T, policy.feasible.free.copy()
        free[(np.abs(normals) * sizes).argmax(axis=1)] = False
        moves = np.vstack([normals, np.eye(policy.size)[free]])
        changes = moves @ self._jacobian
        if self.field.world.allocation.competitive:  # a common shift changes nothing
            changes = changes - (changes @ weights)[:, None]
        # A difference quotient is less exact than a linear rule's own derivative.
        rounding = 1e-12 if isinstance(policy, Linear) else 1e-8
        for k in range(len(moves)):
            whole = np.abs(moves[k]) @ sizes
            for _ in range(2):  # the second pass removes the rounding of the first
                overlap = changes[:k] @ (weights * changes[k])
                changes[k] -= overlap @ changes[:k]
                moves[k] -= overlap @ moves[:k]
            size = np.sqrt(changes[k] ** 2 @ weights)
            if size <= rounding * whole:  # It moves no score while reports stand still.
                size, changes[k] = whole or self.spread, 0.0
            moves[k], changes[k] = moves[k] / size, changes[k] / size
        return moves[len(normals) :].T

    def nearest(self, scores: Array) -> Array:
        """The parameters whose scores come closest to these, if reports stand still."""
        root = np.sqrt(self.weights)
        changes = self.basis.T @ self._jacobian
        return self.params(np.linalg.lstsq((changes * root).T, (scores - self.scores) * root)[0])

    def neighbours(self, most: int = 3) -> list[Array]:
        """Rules a short step away, on both sides along at most so many directions."""
        size = self.basis.shape[1]
        ways = np.eye(size)
        if size > most:
            ways = np.random.default_rng(0).choice([-1, 1], (most, size)) / np.sqrt(size)
        rules = (self.params(NEARBY * way) for way in (*ways, *-ways))
        return [params for params in rules if worth(self.field, params) > -np.inf]

    def params(self, point: Array) -> Array:
        return self.policy.project(self.origin + self.basis @ point)

    def moves(self, point: Array, step: float) -> Array:
        """A column for each coordinate: how a `step` along it from `point` moves the parameters."""
        return step * self.basis / self.policy.feasible.stretch(self.origin + self.basis @ point)

    def height(self, point: Array) -> float:
        return worth(self.field, self.params(point)) + float(self.slope_correction @ point)

    def slope(self, point: Array, step: float = STEP) -> Array:
        field, params, moves = self.field, self.params(point), self.moves(point, step)
        if step == STEP and field.seats:
            cutoff = field.steady_state(Offer(params)).cutoff
            whole, model, *_ = effects(field, params, moves, cutoff, step * self.spread)
            return np.where(np.isnan(whole), model, whole) / step + self.slope_correction
        return gradient(field, params, moves) / step + self.slope_correction

    def nearest_peak(self) -> tuple[Array, float]:
        """A local optimum, as parameters, and how far away it is."""
        point = np.zeros(self.basis.shape[1])
        if not len(point):
            return self.origin, 0.0
        base = self.height(point)
        changes = np.abs([self.height(h) - base for h in compass(len(point), 0.1)])
        unit = 100 * changes[np.isfinite(changes)].max(initial=0) or 1.0

        def depth(point: Array) -> float:
            return min((base - self.height(point)) / unit, 1e6)

        def descend(point: Array, step: float) -> Array:
            progress = _Progress(depth, point)
            with suppress(_Stalled):
                minimize(
                    progress,
                    point,
                    jac=lambda point: -self.slope(point, step) / unit,
                    method="SLSQP",
                    constraints=self.policy.feasible.walls(self.origin, self.basis),
                    options=_FINE if step == STEP else _COARSE,
                )
            return progress.best

        smooth = is_smooth(lambda step: self.slope(point, step) / unit)
        point = descend(point, STEP if smooth else 0.05)
        # A kink stops a gradient method short too. If a plain step still helps, go on without one.
        for _ in range(3):
            here = depth(point)
            tries = (point + h for size in (0.1, 0.01) for h in compass(len(point), size))
            nearby = min([point, *tries], key=depth)
            if depth(nearby) < here - 1e-4:
                nearby = descend(nearby, 0.05)
            if not smooth or depth(nearby) < here - 1e-9:
                point = simplex(depth, nearby, self.field.grain)
            if depth(point) > here - 1e-4:
                break
        return self.params(point), float(np.abs(point).max())


class _Stalled(Exception):
    pass


class _Progress:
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


def worth(field: MeanField, params: Array) -> float:
    """A rule's objective, for a search."""
    try:
        return field.steady_state(Offer(params)).objective
    except Error:
        return -np.inf  # a bold step may land where the model is not defined


def is_smooth(slopes: Callable[[float], Array]) -> bool:
    """Whether `slopes`, given the step of a difference, can be trusted at a fine one. Jumps make
    that meaningless; they show as slopes that depend on the step."""
    fine, coarse = slopes(STEP), slopes(30 * STEP)
    return bool(np.abs(fine - coarse).max(initial=0) < 1e-2 * (0.1 + np.abs(coarse).max(initial=0)))


def compass(dimensions: int, size: float) -> Array:
    return size * np.vstack([np.eye(dimensions), -np.eye(dimensions)])


def simplex(depth: Callable[[Array], float], point: Array, grain: float) -> Array:
    """Nelder and Mead's search for the least `depth`, down to steps of `grain`."""
    corners = np.vstack([point, point + 0.05 * np.eye(len(point))])
    options = {"initial_simplex": corners, "adaptive": len(point) > 2, "maxfev": 120}
    enough = {"xatol": grain, "fatol": np.inf} if grain else {"xatol": 1e-6, "fatol": 1e-9}
    return minimize(depth, point, method="Nelder-Mead", options=options | enough).x
