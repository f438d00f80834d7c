"""The next rule: the best of the fitted quadratic within a trust region, the policy's bounds and
the constraints (sequential quadratic programming; Nocedal and Wright 2006, chapters 4 and 18)."""

import math
from typing import NamedTuple

import numpy as np
from scipy.optimize import nnls
from scipy.special import chdtri, ndtri

from abm._numerics.arrays import Array
from abm.core.batch import Problem
from abm.learning.auto.constants import ALARM, CONFIDENCE, SHORT
from abm.learning.auto.estimate import Estimate
from abm.learning.auto.geometry import Basis
from abm.learning.auto.measures import VALUE
from abm.learning.auto.surface import Fit, Surface

BY_CHANCE = 0.005
"""How often noise alone may earn a long step. A run plans about forty times."""
LEEWAY = 1.1
"""A step may be so many times the trust region's radius, which spares solving for it exactly."""


class Bends(NamedTuple):
    """The eigenvalues of minus the Hessian, their standard errors, and the eigenvectors."""

    values: Array
    errors: Array
    vectors: Array

    @classmethod
    def of(cls, surface: Surface, fit: Fit, free: Array) -> "Bends":
        """Of the first response of a `fit`, among the moves that are `free`."""
        values, vectors = np.linalg.eigh(-free.T @ surface.hessian(fit) @ free)
        rows = surface.bends_along(fit, (free @ vectors).T)
        return cls(values, fit.errors_of(rows), vectors)

    def positive(self, caution: float = 0.0) -> Array:
        """The values of a hill, less `caution` standard errors. One that is not clearly above zero
        is raised smoothly, to about its error if there is no caution."""
        values = self.values - caution * self.errors
        return (
            values + np.hypot(values, np.maximum(self.errors, -values / 2) * 2 / (1 + 2 * caution))
        ) / 2


class Bounds(NamedTuple):
    """Moves u must keep `normals @ u <= room`. The statistics' bounds come first."""

    normals: Array
    room: Array
    statistics: Array
    """Which statistic each of the first rows bounds, from 1, and negative for a lower bound."""

    def nearest(self, target: Array, values: Array, vectors: Array) -> tuple[Array, Array]:
        """The move that is nearest to `target` in the metric with these eigenvalues and vectors,
        and each bound's Lagrange multiplier. If the bounds conflict, each is broken a little.

        It is Lawson and Hanson's least-distance problem, solved through its dual.
        """
        excess = self.normals @ target - self.room
        if not (excess > 0).any():
            return target, np.zeros(len(excess))
        axes = vectors / np.sqrt(values)
        rows = self.normals @ axes
        lengths = np.linalg.norm(rows, axis=1)
        lengths[lengths == 0] = np.inf
        rows, excess = rows / lengths[:, None], excess / lengths
        slack = 1e-5  # makes conflicting bounds solvable, and is too small to matter otherwise
        system = np.vstack([rows.T, slack * np.eye(len(rows))])
        multipliers = nnls(system, np.append(np.zeros(len(target)), excess / slack))[0]
        return target - axes @ (rows.T @ multipliers), multipliers / lengths


class Step(NamedTuple):
    """A move among those that are free, and what was found on the way to it."""

    move: Array
    held_back: bool
    """Whether the trust region shortened it."""
    evidence: float
    """The gradient's χ², as a multiple of what chance exceeds with the probability `BY_CHANCE`."""
    bounds: Bounds
    multipliers: Array
    bends: Bends


def bounds_at(problem: Problem, basis: Basis, found: Estimate, move: Array) -> Bounds:
    """The policy's bounds, and the statistics' as straight lines at this `move`. Each is drawn in
    by what the arms do to it, and by the error of its prediction, which grows with distance."""
    surface, free, normals, room, statistics = found.surface, found.free, [], [], []
    for k, (bound, fit) in enumerate(zip(problem.constraints.values(), found.bounded, strict=True)):
        value, slopes = surface.at(fit, free @ move), free.T @ surface.slopes_at(fit, free @ move)
        error, by_arms = float(fit.errors_of(value)), surface.cost_of_arms(fit)
        margin = min(ndtri(CONFIDENCE) * error, (bound.high - bound.low) / 2)
        growth = slopes @ fit.covariance @ value * margin / (error**2 or 1)
        for sign, edge in ((1, bound.high), (-1, bound.low)):
            if math.isfinite(edge):
                normals.append(sign * slopes @ fit.mean[:, 0] + growth)
                spare = sign * (edge - value @ fit.mean[:, 0]) - margin - max(sign * by_arms, 0)
                room.append(spare + normals[-1] @ move)
                statistics.append(sign * (k + 1))
    feasible, size = problem.policy.feasible, problem.policy.size
    if feasible.has_walls:
        changes, params = (basis.axes @ free)[:size], basis.centre[:size]
        for sign, edges in ((1, feasible.high), (-1, feasible.low)):
            walls = np.isfinite(edges) & feasible.free
            normals.extend(sign * changes[walls])
            room.extend(sign * (edges - params)[walls])
    return Bounds(np.reshape(normals, (-1, len(move))), np.array(room), np.array(statistics, int))


def keeps_constraints(problem: Problem, basis: Basis, found: Estimate, move: Array) -> bool:
    """Whether the statistics are safely within their bounds at this `move`."""
    bounds = bounds_at(problem, basis, found, move)
    return bool((bounds.normals @ move <= bounds.room)[: len(bounds.statistics)].all())


def best_step(problem: Problem, basis: Basis, found: Estimate, prices: Array, trust: float) -> Step:
    """The step from the centre of `basis`. The fit's objective is net of the `prices`."""
    surface, free, fit = found.surface, found.free, found.working
    slopes = free.T @ surface.slopes_at(fit, np.zeros(basis.size))
    gradient, bends = slopes @ fit.mean[:, 0], Bends.of(surface, fit, free)
    values, vectors = bends.positive(), bends.vectors
    # A gradient that could be noise earns only a short step.
    noise = slopes @ fit.sampling @ slopes.T + (free.T * found.direct_variance) @ free
    if found.signs.spillover >= 1 / 2:  # then what has not been measured is no safer than noise
        noise = slopes @ fit.covariance @ slopes.T
    noise += 1e-12 * np.trace(slopes @ fit.covariance @ slopes.T) * np.eye(len(noise))
    evidence = float(gradient @ np.linalg.solve(noise, gradient)) / chdtri(len(gradient), BY_CHANCE)
    radius = min(trust, max(SHORT, evidence**3))  # the cube makes it nearly all or nothing
    for price, statistic in zip(prices, found.bounded, strict=True):
        gradient = gradient + price * slopes @ statistic.mean[:, 0]

    move = np.zeros(len(gradient))
    if not trust:
        bounds = Bounds(np.empty((0, len(move))), np.empty(0), np.empty(0, int))
        return Step(move, False, evidence, bounds, np.empty(0), bends)
    needed = None
    for _ in range(4 if found.bounded else 1):  # a bound's line and margin depend on the move
        bounds, damping = bounds_at(problem, basis, found, move), 0.0
        if needed is None:  # to get within a bound, which takes no further evidence
            needed = float(np.linalg.norm(bounds.nearest(move, values, vectors)[0]))
            longest = LEEWAY * max(radius, min(needed, trust))
        if not needed:  # then standing still is safe, whatever a line from afar says
            bounds = bounds._replace(room=np.maximum(bounds.room, 0))
        for _ in range(50):
            target = vectors @ (gradient @ vectors / (values + damping))
            new, multipliers = bounds.nearest(target, values + damping, vectors)
            length = float(np.linalg.norm(new))
            if length <= LEEWAY * max(radius, needed) or damping > 1e3 * values.max():
                break
            damping += (length / radius - 1) * (values.min() + damping)
        new *= min(1, longest / (length or 1))
        move = (move + 3 * new) / 4 if move.any() else new  # damped, lest it swing about a bound
    return Step(move, damping > 0 and radius == trust, evidence, bounds, multipliers, bends)


def prices_of(step: Step, found: Estimate) -> Array:
    """What a unit more of each statistic costs, by the multipliers of its bounds. Those have no end
    if the bounds conflict, so a statistic's spread may count for no more than a few times the
    objective's."""
    rows, prices = step.bounds.statistics, np.zeros(len(found.bounded))
    np.add.at(prices, np.abs(rows) - 1, np.sign(rows) * step.multipliers[: len(rows)])
    surface = found.surface
    spreads = np.array([fit.prior_sd[surface.terms.own.start] for fit in found.bounded])
    most = ALARM * math.sqrt(surface.noise_of(np.eye(len(found.net))[VALUE])) / spreads
    return prices.clip(-most, most)
