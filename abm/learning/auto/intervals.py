"""Intervals for the best rule, and for the gain over the start.

They rest on the cautious fit, so they allow for every effect that the experiments have not ruled
out, whether or not there is a sign of it.
"""

import math

import numpy as np
from scipy.special import ndtri

from abm._numerics.arrays import Array
from abm.learning.auto import memory
from abm.learning.auto.constants import CONFIDENCE
from abm.learning.auto.estimate import MEASURES, NET, Estimate
from abm.learning.auto.geometry import Basis
from abm.learning.auto.measures import TREATMENT
from abm.learning.auto.state import AutoState, bending_of
from abm.learning.auto.step import Bends, Step

FAR = 100
"""An interval that reaches so many lengths has no end but the policy's own bounds."""


def report(state: AutoState, found: Estimate, basis: Basis, step: Step) -> None:
    """Put the gradient and the intervals in `state`. By Bonferroni's correction they are to hold
    all at once."""
    fit, free = found.cautious, found.free
    errors = float(ndtri(1 - (1 - CONFIDENCE) / 2 / (free.shape[1] + 1)))
    per_parameter = basis.dual[basis.first_free :, : basis.policy.size].T
    slopes = per_parameter @ free.T @ found.surface.slopes_at(fit, np.zeros(basis.size))
    state["gradient"], state["gradient_se"] = slopes @ fit.mean[:, NET], fit.errors_of(slopes)
    state["low"], state["high"] = _best_rule(found, basis, step, state, errors)
    gain, error = _gain(state, found, basis, step.move)
    state["gain"] = gain
    state["gain_low"], state["gain_high"] = gain - errors * error, gain + errors * error


def _best_rule(
    found: Estimate, basis: Basis, step: Step, state: AutoState, errors: float
) -> tuple[Array, Array]:
    """The delta method at the top of the quadratic, with a curvature on the low side."""
    surface, fit, free, policy = found.surface, found.cautious, found.free, basis.policy
    slopes = free.T @ surface.slopes_at(fit, free @ step.move)
    gradient, covariance = slopes @ fit.mean[:, NET], slopes @ fit.covariance @ slopes.T
    standardised = found.net * np.sqrt(surface.covariance.diagonal() / fit.noises[NET])
    slower = memory.slower_effect(state["memory"], standardised)[basis.first_free :]
    covariance += np.diag(slower * fit.noises[NET])
    bends = Bends.of(surface, fit, free)
    lowest = bends.positive(caution=1.0)
    if state["yardsticks"]["axes"] is None:
        # With no formula the curvature was a guess. For as long as the data allow it to be zero,
        # the top may be anywhere (Fieller 1954).
        lowest = np.maximum(bends.values - errors * bends.errors, 1e-6 * lowest)
    inverse = (bends.vectors / lowest) @ bends.vectors.T
    inverse, yields = _held_by_bounds(found, step, inverse, covariance, errors)

    low, high = policy.feasible.low, policy.feasible.high
    reach = errors * math.sqrt(np.trace(inverse @ covariance @ inverse))
    # The delta method also fails if the rule bends much within that reach (Bates and Watts 1980).
    if reach > FAR or reach * bending_of(state) > 1:
        if policy.feasible.is_curved:
            low, high = np.array(-1.0), np.array(1.0)
        return np.broadcast_to(low, policy.size).copy(), np.broadcast_to(high, policy.size).copy()

    changes = (basis.axes @ free)[: policy.size]
    sensitivities = changes @ inverse
    half = errors * np.sqrt(np.abs(np.vecdot(sensitivities @ covariance, sensitivities)))
    half += np.abs(changes @ yields).sum(axis=1)
    # Arms find the top of a smoothed hill, which at a kink lies as far off as they are wide.
    width = float(surface.widths[-basis.size :].max(initial=0))
    half += np.linalg.norm(changes, axis=1) * width * min(1, state["roughness"] * width)
    params = basis.point(free @ step.move)[: policy.size]
    top = params + sensitivities @ gradient
    if policy.feasible.is_curved:
        half += np.abs(params) * (half @ half) / 8
        top, low, high = policy.project(top), np.array(-1.0), np.array(1.0)
    least, most = np.minimum(top, params) - half, np.maximum(top, params) + half
    return least.clip(low, high), most.clip(low, high)


def _held_by_bounds(
    found: Estimate, step: Step, inverse: Array, covariance: Array, errors: float
) -> tuple[Array, Array]:
    """A bound that clearly binds holds the best rule, up to its own error.

    Returns:
        The `inverse` curvature along those bounds, and in a column for each statistic among them,
        how far its error and its margin may move the rule.
    """
    bounds, rows = step.bounds, np.flatnonzero(step.multipliers > 0)
    normals = bounds.normals[rows]
    pushes = np.linalg.pinv(normals @ inverse @ normals.T) @ normals @ inverse
    spreads = np.sqrt(np.abs(np.vecdot(pushes @ covariance, pushes)))
    rows = rows[step.multipliers[rows] > errors * spreads]
    normals = bounds.normals[rows]
    gives = inverse @ normals.T @ np.linalg.pinv(normals @ inverse @ normals.T)
    value = found.surface.at(found.cautious, found.free @ step.move)
    statistics = bounds.statistics[rows[rows < len(bounds.statistics)]]
    doubts = np.array([found.bounded[abs(k) - 1].errors_of(value) for k in statistics])
    yields = gives[:, : len(doubts)] * doubts * (errors + ndtri(CONFIDENCE))
    return inverse - gives @ normals @ inverse, yields


def _gain(state: AutoState, found: Estimate, basis: Basis, move: Array) -> tuple[float, float]:
    """What the rule at this `move` earns beyond the start, and its standard error.

    Near the start, the quadratic gives the difference. Further away, what the start was seen to
    earn is the better guide.
    """
    surface, fit, prices = found.surface, found.cautious, state["prices"]
    first = len(found.net) - len(prices)
    # The prices of constraints are no part of the gain.
    weights = np.where(np.arange(len(found.net)) < first, found.net, 0.0)
    values = fit.mean[:, NET] + fit.mean[:, MEASURES + first :] @ prices
    if basis.first_free:
        # The published rule fills more or fewer seats than its arms. Net of what a seat is worth at
        # the margin, that does not matter.
        seats = fit.mean[:, MEASURES + TREATMENT]
        along_cutoff = surface.terms.own.start
        surplus = values[along_cutoff] / (seats[along_cutoff] or np.inf)
        values, weights[TREATMENT] = values - surplus * seats, weights[TREATMENT] - surplus
    start = basis.coordinates(np.append(basis.policy.start, basis.centre[basis.policy.size :]))
    moves = np.array([move, start[basis.first_free :]])
    moves = moves @ found.free.T
    here, there = surface.at(fit, moves)
    misfits = [2 * found.curvature * surface.value_error(math.hypot(*each)) for each in moves]
    estimates = [((here - there) @ values, math.hypot(fit.errors_of(here - there), *misfits))]
    if "start" in state:
        level, error = _value_of_start(state, weights)
        estimates.append(
            (here @ values - level, math.hypot(fit.errors_of(here), misfits[0], error))
        )
    gain, error = min(estimates, key=lambda estimate: estimate[1])
    return float(gain), error


def _value_of_start(state: AutoState, weights: Array) -> tuple[float, float]:
    """Its long-run value and standard error: the level that the first periods were approaching,
    averaged over the kinds of memory. A state that was there before them may be worth about σ."""
    start, known = state["start"], state["memory"]
    values, noise = np.array(start["means"]) @ weights, weights @ start["covariance"] @ weights
    shapes = memory.inherited_shares(len(values)) * state["shared"]
    shapes = np.maximum(shapes, start["surprises"])
    precisions = 1 / (np.array(start["variances"]) * memory.level_noise(state))
    mean, centre = np.average(values, weights=precisions), np.average(shapes, 1, precisions)
    shapes = shapes - centre[:, None]
    information = 1 + shapes**2 @ precisions
    levels = mean - centre * ((shapes * precisions) @ (values - mean)) / information
    variances = noise * (1 / precisions.sum() + centre**2 / information)
    level = known["chances"] @ levels
    return float(level), math.sqrt(known["chances"] @ (variances + (levels - level) ** 2))
