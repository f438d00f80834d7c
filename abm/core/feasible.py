"""The sets in which a policy's parameters may lie."""

import math

import numpy as np
from scipy.optimize import LinearConstraint

from abm._numerics.arrays import Array
from abm._numerics.sums import unit
from abm.errors import InputError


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

    def check(self, params: Array, what: str) -> None:
        """Refuse a user's `params`, which the message calls `what`, if they stand for no rule."""

    def project(self, params: Array) -> Array:
        """The nearest feasible parameters, for one rule or for a column each."""
        return params

    def retract(self, params: Array) -> Array:
        """Back on to the set's surface, but not within its walls, where clipping would bend a slope
        that is being measured."""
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
        return np.clip(params.T, self.low, self.high).T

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
        return vector - np.multiply.outer(params, params.dot(vector))
