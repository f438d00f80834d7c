"""Intervals for the best rule, and for the gain over the start.

They rest on the cautious fit, so they allow for every effect that the experiments have not ruled
out, whether or not there is a sign of it.
"""

import math

import numpy as np
from scipy.special import ndtri

from abm._numerics.arrays import Array
from abm.learning.auto.constants import CONFIDENCE
from abm.learning.auto.estimate import Estimate
from abm.learning.auto.geometry import Basis
from abm.learning.auto.state import AutoState
from abm.learning.auto.step import Bends, Step


def for_best_rule(
    found: Estimate, basis: Basis, step: Step, roughness: float
) -> tuple[Array, Array]:
    """For all parameters at once: the delta method with a low curvature, and Bonferroni's
    correction. A limit that clearly binds holds the rule, up to its own error."""
    surface, fit, free, policy = found.surface, found.cautious, found.free, basis.policy
    slopes = free.T @ surface.slopes_at(fit, free @ step.move)
    gradient, covariance = slopes @ fit.mean[:, 0], slopes @ fit.covariance @ slopes.T
    bends = Bends.of(surface, fit, free)
    inverse = (bends.vectors / bends.positive(caution=1.0)) @ bends.vectors.T
    changes, errors = (
        (basis.axes @ free)[: policy.size],
        ndtri(1 - (1 - CONFIDENCE) / 2 / len(gradient)),
    )
    half = np.zeros(policy.size)

    normals = step.limits.normals[step.multipliers > 0]
    if len(normals):
        pushes = np.linalg.pinv(normals @ inverse @ normals.T) @ normals @ inverse
        spreads = np.sqrt(np.abs(np.vecdot(pushes @ covariance, pushes)))
        binding = np.flatnonzero(step.multipliers > 0)[
            step.multipliers[step.multipliers > 0] > errors * spreads
        ]
        normals = step.limits.normals[binding]
    if len(normals):
        gives = inverse @ normals.T @ np.linalg.pinv(normals @ inverse @ normals.T)
        inverse = inverse - gives @ normals @ inverse
        value = surface.at(fit, free @ step.move)
        for column, row in enumerate(binding[binding < len(step.limits.statistics)]):
            statistic = found.bounded[abs(step.limits.statistics[row]) - 1]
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


def for_gain(state: AutoState, found: Estimate, basis: Basis, move: Array) -> tuple[float, float]:
    """What the rule at this `move` earns beyond the start, and half the interval's width.

    The quadratic gives both rules' values. Where the start is far away, what it was seen to earn is
    the better guide, unless that had not yet settled.
    """
    surface, fit, policy = found.surface, found.cautious, basis.policy
    here, values = (
        surface.at(fit, found.free @ move),
        fit.mean[:, 2],
    )  # the objective, without prices
    start = basis.coordinates(np.append(policy.start, basis.centre[policy.size :]))[
        basis.first_free :
    ]
    distance = float(np.linalg.norm(start))
    difference = here - surface.at(fit, found.free @ start)
    if basis.first_free:
        values = fit.mean[:, 0]
    scale = surface.covariance[0, 0] / fit.noise if not basis.first_free else 1.0
    model_errors = found.curvature * surface.value_error(np.array([np.linalg.norm(move), distance]))
    gain = difference @ values
    variance = scale * difference @ fit.covariance @ difference + model_errors @ model_errors
    if "start" in state and found.spillover < 1 / 2 and not surface.remembers:
        seen = state["start"]
        other = scale * here @ fit.covariance @ here + seen["variance"] + model_errors[0] ** 2
        if other < variance:
            gain, variance = here @ fit.mean[:, 2] - seen["level"], other
    return float(gain), float(ndtri((1 + CONFIDENCE) / 2) * math.sqrt(variance))
