"""The sets in which a policy's parameters may lie."""

import math

import numpy as np
from scipy.optimize import LinearConstraint, lsq_linear

from abm._numerics.arrays import Array
from abm._numerics.sums import unit
from abm._numerics.whitening import SINGULAR, moment_root
from abm.errors import InputError

WIDEST_ANGLE = 3.0
"""In radians. Opposite points of a sphere have no one shortest path, so angles stop short of π."""


class FeasibleSet:
    """Every vector of `size` parameters. `Box` and `Sphere` are subsets of it.

    Learners and the oracle move through a set only by its methods, and never ask which it is.
    """

    has_walls = False
    """Whether a parameter can run into a bound."""
    is_curved = False
    """Whether a straight step leaves the set at once, and has to be brought back to it."""

    def __init__(self, size: int) -> None:
        self.size = size
        self.low, self.high = np.full(size, -math.inf), np.full(size, math.inf)
        self.free = np.ones(size, bool)
        """Which parameters can change at all."""

    @property
    def width(self) -> Array:
        """The distance between each parameter's walls."""
        return self.high - self.low

    def check(self, params: Array, what: str) -> None:
        """Refuse a user's `params`, which the message calls `what`, if they stand for no rule."""

    def project(self, params: Array) -> Array:
        """The nearest feasible parameters, for one rule or for a column each."""
        return params

    def nearest(self, params: Array, metric: Array) -> Array:
        """As `project`, but at a wall a move d has the length √(dᵀ·`metric`·d)."""
        return self.project(params)

    def within_walls(self, params: Array, root: Array) -> Array:
        """The x within the walls that minimises |root @ (x − params)|."""
        return params

    def retract(self, params: Array) -> Array:
        """`params`, brought back on to a curved set. Walls are ignored, since clipping at them
        would distort a slope that is being measured."""
        return params

    def stretch(self, params: Array) -> float:
        """The factor by which `retract` shortens a small step that is taken at `params`."""
        return 1.0

    def directions(self, params: Array) -> Array:
        """Orthonormal columns that span the ways in which `params` can move."""
        return np.eye(self.size)[:, self.free]

    def normals(self, params: Array) -> Array:
        """Orthonormal columns that span the moves from `params` which `retract` undoes."""
        return np.empty((self.size, 0))

    def tangent(self, params: Array, vector: Array) -> Array:
        """`vector`, or each of its columns, without its part along the `normals`."""
        return vector

    def walls(self, origin: Array, basis: Array) -> list[LinearConstraint]:
        """The bounds, as constraints on the u of the rule `origin + basis @ u`."""
        return []

    def room(self, params: Array) -> Array:
        """How far each of `params` is from its nearer wall."""
        return np.minimum(params - self.low, self.high - params)

    def blocked(self, params: Array, move: Array) -> Array:
        """Which of `params` stand at a wall that `move` pushes them against."""
        return np.where(move > 0, params >= self.high, params <= self.low) & (move != 0)

    def until_wall(self, params: Array, move: Array) -> Array:
        """`move` from `params`, shortened to end where it first meets a wall."""
        room = np.where(move > 0, self.high, self.low) - params
        return move * (room[move != 0] / move[move != 0]).min(initial=1.0)

    def inset(self, margin: Array) -> "FeasibleSet":
        """The same set, with each parameter's walls moved inwards by its `margin`."""
        return self

    def walk(self, start: Array, move: Array) -> Array:
        """The rule that a tangent `move` reaches from `start`, along the set."""
        return self.project(start + move)

    def displacement(self, start: Array, end: Array) -> Array:
        """The move with which `walk` goes from `start` to `end`, or to each of its rows."""
        return end - start

    def __repr__(self) -> str:
        return f"{type(self).__name__}({self.size})"


class Box(FeasibleSet):
    """Each parameter lies from its `low` to its `high`. Equal ends fix a parameter."""

    has_walls = True

    def __init__(self, low: Array, high: Array) -> None:
        super().__init__(len(low))
        self.low, self.high, self.free = low, high, low < high

    def check(self, params: Array, what: str) -> None:
        if not ((self.low <= params) & (params <= self.high)).all():
            raise InputError(f"{what}, {params}, lies outside the box {self.low} to {self.high}.")

    def project(self, params: Array) -> Array:
        return params.T.clip(self.low, self.high).T

    def nearest(self, params: Array, metric: Array) -> Array:
        # Where parameters have similar effects, clipping alone would stop short of the best point.
        inside, felt = self.project(params), self.free & (metric.diagonal() > 0)
        if felt.any() and not np.array_equal(inside, params):
            root = moment_root(metric[felt][:, felt], least=SINGULAR)
            inside[felt] = Box(self.low[felt], self.high[felt]).within_walls(params[felt], root)
        return inside

    def within_walls(self, params: Array, root: Array) -> Array:
        inside, free = np.minimum(np.maximum(params, self.low), self.high), self.free
        if inside.tolist() == params.tolist() or not free.any():
            return inside
        units = np.linalg.norm(root[:, free], axis=0)  # so that they do not set the tolerance
        bounds = tuple((end - inside)[free] * units for end in (self.low, self.high))
        found = lsq_linear(root[:, free] / units, root @ (params - inside), bounds, "bvls")
        inside[free] += found.x / units
        return inside.clip(self.low, self.high)

    def inset(self, margin: Array) -> "Box":
        high = self.high - margin
        return Box(np.minimum(self.low + margin, high), high)

    def walls(self, origin: Array, basis: Array) -> list[LinearConstraint]:
        bounded = (np.isfinite(self.low) | np.isfinite(self.high)) & basis.any(axis=1) & self.free
        if not bounded.any():
            return []
        size = np.linalg.norm(basis[bounded], axis=1)  # so that units do not set the tolerance
        low, high = ((edge - origin)[bounded] / size for edge in (self.low, self.high))
        return [LinearConstraint(basis[bounded] / size[:, None], low, high)]

    def __repr__(self) -> str:
        return f"Box(low={self.low.tolist()}, high={self.high.tolist()})"


class Sphere(FeasibleSet):
    """Parameters of length one, for a rule of which only the direction matters."""

    is_curved = True

    def check(self, params: Array, what: str) -> None:
        if not params.any():
            raise InputError(f"{what} is zero, which has no direction on the unit sphere.")

    def project(self, params: Array) -> Array:
        return params / self.stretch(params) if params.ndim == 1 else unit(params)

    def retract(self, params: Array) -> Array:
        return self.project(params)

    def stretch(self, params: Array) -> float:
        return math.sqrt(params.dot(params))

    def directions(self, params: Array) -> Array:
        # The reflection that takes the first axis to `params`. Offers depend on which basis this
        # is, and a library is free to return any.
        normal = np.array(params, dtype=float)
        normal[0] += math.copysign(math.hypot(*params), params[0])
        return (np.eye(self.size) - 2 * np.outer(normal, normal) / normal.dot(normal))[:, 1:]

    def normals(self, params: Array) -> Array:
        return params[:, None]

    def tangent(self, params: Array, vector: Array) -> Array:
        return vector - (params[:, None] if vector.ndim > 1 else params) * params.dot(vector)

    def walk(self, start: Array, move: Array) -> Array:
        angle = math.hypot(*move.tolist())
        return self.project(math.cos(angle) * start + _sinc(angle) * move)

    def displacement(self, start: Array, end: Array) -> Array:
        angle = np.minimum(np.arccos((end @ start).clip(-1, 1)), WIDEST_ANGLE)
        return (self.tangent(start, end.T) / np.sinc(angle / np.pi)).T


def _sinc(angle: float) -> float:
    return math.sin(angle) / angle if angle else 1.0
