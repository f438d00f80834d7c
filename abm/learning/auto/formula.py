"""What the objective's formula gives without an experiment: the direct gradient, and most of the
curvature.

With reports and outcomes held still the objective has the gradient D and the Hessian F. If D moves
by C·d more than F says when the rule moves by d, and the mean score by ψᵀd, the whole Hessian is

    F + C + Cᵀ − h·ψψᵀ,

where −h is the objective's curvature in one score. That is exact for a squared error when rules
shift reports linearly (Miller, Perdomo and Zrnic 2021).
"""

import numpy as np

from abm._numerics.arrays import Array
from abm.learning.auto.constants import CURVATURE
from abm.learning.auto.geometry import Basis
from abm.learning.auto.measures import DIRECT
from abm.learning.auto.state import AutoState
from abm.learning.auto.surface import Surface


class Formula:
    """The direct effect in the coordinates of a `basis`."""

    def __init__(self, state: AutoState, basis: Basis, axes: Array, exact: bool) -> None:
        self._exact = exact
        self._state, self._basis = state, basis
        self.measures = slice(DIRECT, DIRECT + len(axes))
        self._moves = np.linalg.solve(axes, basis.axes)
        """The basis's axes, in terms of those along which D is measured."""
        self.direct_slopes = state["direct_curvature"] @ self._moves
        """How each measure of D moves along each axis, while reports stand still."""
        scales = state["scales"]
        lengths = (scales["mean"] @ axes) ** 2 + np.vecdot(axes.T, axes.T @ scales["scatter"])
        self.in_score = -float(np.trace(state["direct_curvature"]) / (lengths.sum() or 1))
        """h, the curvature in one agent's score."""

    def hessian(self, cross: Array | float, response: Array, least: float) -> Array:
        """From C and ψ, which are `cross` and `response`. No direction is left much flatter than
        the formula is on average, or than a quarter of the `least` curvature."""
        moves, shift = self._moves, response @ self._basis.axes
        cross = moves.T @ np.broadcast_to(cross, moves.shape)
        found = (
            moves.T @ self.direct_slopes + cross + cross.T - self.in_score * np.outer(shift, shift)
        )
        values, vectors = np.linalg.eigh(-found)
        usual = self.in_score * self._state["scales"]["unit"] ** 2
        floor = (usual if self._exact and usual > 1e-9 * least else max(usual, least)) / 4
        return -(vectors * np.maximum(values, floor)) @ vectors.T

    def gradient(
        self, surface: Surface, cross: Array | float, curvature: float
    ) -> tuple[Array, Array]:
        """D at the centre, and its variance along each axis. Each epoch's is carried there by the
        slopes that are known, and counts for less the further it has come."""
        slopes, distance = self.direct_slopes + cross, surface.distances
        found = (
            surface.level_values[:, self.measures] - surface.published @ slopes.T
        ) @ self._moves
        covariance = surface.covariance[self.measures, self.measures]
        noise = np.vecdot(self._moves.T, self._moves.T @ covariance) / surface.level_agents[:, None]
        carried = distance * (CURVATURE + self._state["roughness"] * distance) + surface.unsettled
        weights = 1 / (noise + (curvature * carried[:, None]) ** 2 / len(noise.T) + 1e-300)
        weights /= weights.sum(axis=0)
        return (weights * found).sum(axis=0), (weights**2 * noise).sum(axis=0)
