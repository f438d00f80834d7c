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
from abm.learning.auto.estimate import NET, Estimate
from abm.learning.auto.geometry import Basis
from abm.learning.auto.measures import TREATMENT
from abm.learning.auto.state import AutoState, Start
from abm.learning.auto.step import Bends, Step


def report(state: AutoState, found: Estimate, basis: Basis, step: Step) -> None:
    """Put the gradient and the intervals in `state`. By Bonferroni's correction they are to hold all
    at once."""
    fit, free = found.cautious, found.free
    errors = float(ndtri(1 - (1 - CONFIDENCE) / 2 / (free.shape[1] + 1)))
    per_parameter = basis.dual[basis.first_free :, : basis.policy.size].T
    slopes = per_parameter @ free.T @ found.surface.slopes_at(fit, np.zeros(basis.size))
    state["gradient"], state["gradient_se"] = slopes @ fit.mean[:, NET], fit.errors_of(slopes)
    state["low"], state["high"] = _best_rule(found, basis, step, state["roughness"], errors)
    gain, error, state["start"] = _gain(state, found, basis, step.move)
    state["gain"] = gain
    state["gain_low"], state["gain_high"] = gain - errors * error, gain + errors * error


def _best_rule(
    found: Estimate, basis: Basis, step: Step, roughness: float, errors: float
) -> tuple[Array, Array]:
    """For all parameters at once: the delta method with a low curvature, and Bonferroni's
    correction. A limit that clearly binds holds the rule, up to its own error."""
    surface, fit, free, policy = found.surface, found.cautious, found.free, basis.policy
    slopes = free.T @ surface.slopes_at(fit, free @ step.move)
    gradient, covariance = slopes @ fit.mean[:, 0], slopes @ fit.covariance @ slopes.T
    bends = Bends.of(surface, fit, free)
    inverse = (bends.vectors / bends.positive(caution=1.0)) @ bends.vectors.T
    changes = (basis.axes @ free)[: policy.size]
    half = np.zeros(policy.size)

    normals = step.bounds.normals[step.multipliers > 0]
    if len(normals):
        pushes = np.linalg.pinv(normals @ inverse @ normals.T) @ normals @ inverse
        spreads = np.sqrt(np.abs(np.vecdot(pushes @ covariance, pushes)))
        binding = np.flatnonzero(step.multipliers > 0)[
            step.multipliers[step.multipliers > 0] > errors * spreads
        ]
        normals = step.bounds.normals[binding]
    if len(normals):
        gives = inverse @ normals.T @ np.linalg.pinv(normals @ inverse @ normals.T)
        inverse = inverse - gives @ normals @ inverse
        value = surface.at(fit, free @ step.move)
        for column, row in enumerate(binding[binding < len(step.bounds.statistics)]):
            statistic = found.bounded[abs(step.bounds.statistics[row]) - 1]
            error = math.sqrt(value @ statistic.covariance @ value)
            half += np.abs(changes @ gives[:, column]) * error * (errors + ndtri(CONFIDENCE))
    sensitivities = changes @ inverse
    half += errors * np.sqrt(np.abs(np.vecdot(sensitivities @ covariance, sensitivities)))
    # Arms find the top of a smoothed hill, which at a kink lies as far off as they are wide.
    width = float(surface.widths[-basis.size :].max(initial=0))
    half += np.linalg.norm(changes, axis=1) * width * min(1, roughness * width)
    params = basis.point(free @ step.move)[: policy.size]
    top = params + sensitivities @ gradient
    low, high = policy.feasible.low, policy.feasible.high
    if policy.feasible.is_curved:
        half += np.abs(params) * (half @ half) / 8
        top, low, high = policy.project(top), np.array(-1.0), np.array(1.0)
    return (np.minimum(top, params) - half).clip(low, high), (np.maximum(top, params) + half).clip(
        low, high
    )


def _gain(
    state: AutoState, found: Estimate, basis: Basis, move: Array
) -> tuple[float, float, Start]:
    """What the rule at this `move` earns beyond the start, and half the interval's width.

    Near the start, the quadratic gives the difference. Further away it is better to recall what it
    said of the start when that was near, so the best such estimate is returned too.
    """
    surface, fit, policy = found.surface, found.cautious, basis.policy
    values, prices = fit.mean[:, 0].copy(), state["prices"]
    values += fit.mean[:, fit.mean.shape[1] - len(prices) :] @ prices
    values[0] -= found.net[TREATMENT] * surface.level_values[-1, TREATMENT]  # the seats' price
    start = basis.coordinates(np.append(policy.start, basis.centre[policy.size :]))
    moves = np.array([move, start[basis.first_free :]])
    here, there = surface.at(fit, moves @ found.free.T)
    misfits = (2 * found.curvature * surface.value_error(np.linalg.norm(moves, axis=1))) ** 2

    def variance(row: Array) -> float:
        return float(row @ fit.covariance @ row)

    settling, known = memory.settling_time(state["memory"]), state.get("start")
    best = Start(
        level=there @ values, variance=variance(there) + misfits[1], settling_time=settling
    )
    if known and not state["shared"]:
        best = known
    elif known and known["variance"] < best["variance"] and known["settling_time"] >= settling:
        best = known
    gain, error = min(
        ((here - there) @ values, variance(here - there) + misfits.sum()),
        (here @ values - best["level"], variance(here) + misfits[0] + best["variance"]),
        key=lambda estimate: estimate[1],
    )
    return float(gain), math.sqrt(error), best
