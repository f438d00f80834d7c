"""The rule that would have been best for one batch, had its reports not depended on the rule."""

from typing import NamedTuple

import numpy as np

from abm._numerics.arrays import Array
from abm._numerics.blocks import BLOCK, each_block
from abm._numerics.least_squares import Moments
from abm._numerics.whitening import whiten_root
from abm.core.batch import Batch, Problem
from abm.core.feasible import FeasibleSet
from abm.core.policy import Linear
from abm.errors import RunError
from abm.learning.competition import depends_on_ranks_alone
from abm.learning.counterfactual import face_value_terms, worth
from abm.learning.preconditioner import score_unit
from abm.learning.selection import select

_SHIFTS = np.outer([-1, 1], np.geomspace(0.1, 1e4, 60)).ravel()
"""Moves of everybody's score, in standard deviations, with which to look for a plateau's edge."""


def refit_objection(problem: Problem) -> str | None:
    """Why `refit` cannot work on `problem`, if it cannot."""
    allocation, name = problem.allocation, type(problem.allocation).__name__
    if allocation.competitive and not depends_on_ranks_alone(allocation):
        return (
            f"where agents compete it can only rank them, and under {name} more than their ranks"
            " decides what they get; use 'flaxman'"
        )
    if allocation.levels:
        steps = np.diff(allocation.levels)
        if not ((steps > 0).all() or (steps < 0).all()):
            return f"it needs levels that only rise or only fall, unlike {name}'s; use 'flaxman'"
    elif len(allocation.cutoffs()):
        return f"it needs a treatment with either slopes or jumps, and {name} has both; use 'auto'"
    elif problem.outcome_model is None:
        return (
            "outcomes depend on the treatment, and it must know how: give the scenario an"
            " `outcome_model(treatment, given, outcome)`, and an objective of those two alone"
        )
    return None


def refit(batch: Batch, params: Array) -> Array:
    """The best rule near `params`, within the policy's bounds."""
    if batch.problem.allocation.levels:
        return select(batch, params)
    return _maximise(_Sample(batch), params)


class _Sample(NamedTuple):
    """A batch's total objective at any rule. Working block by block keeps temporaries in cache."""

    batch: Batch

    def score(self, params: Array, block: slice) -> Array:
        return self.batch.problem.policy.score(self.batch.reports[:, block], params[:, None])

    def total(self, params: Array) -> float:
        batch = self.batch

        def part(block: slice) -> float:
            seen = batch.treatment[block], batch.outcome[..., block]
            return worth(batch.problem, self.score(params, block), *seen, unit=1.0).sum()

        return float(sum(each_block(part, len(batch))))

    def gradient(self, params: Array, unit: float) -> tuple[Array, float]:
        """The total's gradient, and the sum of each agent's squared slope in its score."""

        def part(block: slice) -> tuple[Array, float]:
            score = self.score(params, block)
            jacobian, slopes = face_value_terms(self.batch, block, params, score, unit, step=1e-5)
            return jacobian @ slopes, float(slopes @ slopes)

        gradients, squares = zip(*each_block(part, len(self.batch)), strict=True)
        return np.sum(gradients, axis=0), sum(squares)

    def jacobian_moments(self, params: Array) -> Moments:
        """Of how each score moves with each parameter."""

        def jacobian(block: slice) -> Array:
            return self.batch.problem.policy.jacobian(self.batch.reports[:, block], params)

        return Moments.of(jacobian, len(self.batch), jacobian(slice(0, 1))[:, 0])


def _maximise(sample: _Sample, params: Array) -> Array:
    """Gauss-Newton ascent, with a parabolic line search."""
    policy, agents, some = sample.batch.problem.policy, len(sample.batch), slice(0, BLOCK)

    def attempt(candidate: Array) -> tuple[float, Array]:
        candidate = policy.project(candidate)
        return sample.total(candidate), candidate

    total, params = attempt(params)
    scale = score_unit(sample.score(params, some))
    length, gained, moments = 0.0, 0.0, None
    for _ in range(500):
        gradient, squares = sample.gradient(params, scale)
        if not np.isfinite(gradient).all():
            raise RunError(f"refitting met an objective that is not finite, near {params}.")
        if moments is None or not isinstance(policy, Linear):  # whose Jacobian never changes
            moments = sample.jacobian_moments(params)
        root = moments.root()
        if not squares and not gained:  # a plateau, as when every price is clipped to zero
            free = policy.feasible.directions(params)
            shift = scale * _newton(root, agents * moments.mean, free)  # raises all scores alike
            best = max((attempt(params + size * shift) for size in _SHIFTS), key=lambda t: t[0])
            if best[0] > total:
                gained, (total, params) = best[0] - total, best
                continue
        direction = _feasible_newton(root, gradient, policy.feasible, params)
        rise = float(gradient @ direction)
        if rise <= 1e-7 * squares / agents:  # far inside the sampling error
            return params
        length = length or scale * (agents / rise) ** 0.5 / 10
        for _ in range(40):
            probe = attempt(params + length * direction)
            shortfall = total + rise * length - probe[0]  # from a straight line: the curvature
            length *= min(rise * length / (2 * shortfall), 20) if shortfall > 0 else 4
            best = max(probe, attempt(params + length * direction), key=lambda tried: tried[0])
            if best[0] > total:
                break
            length /= 4
        else:
            return params  # at a kink
        gain, (total, params) = best[0] - total, best
        gained += gain
        if not np.abs(sample.score(params, slice(0, 1024))).max() < 1e9 * scale:
            break
        if gain <= 1e-7 * gained:
            return params
    raise RunError(
        "refitting found no best rule, as if the objective had no maximum. Bound the policy, or"
        " check the objective and the outcome model."
    )


def _feasible_newton(root: Array, gradient: Array, feasible: FeasibleSet, params: Array) -> Array:
    """Newton's step, without the parameters that it would push against their bounds."""
    free = feasible.directions(params)
    free = free[:, ~free[feasible.blocked(params, gradient)].any(axis=0)]
    while True:
        direction = _newton(root, gradient, free)
        blocked = free[feasible.blocked(params, direction)].any(axis=0)
        if not blocked.any():
            return direction
        free = free[:, ~blocked]


def _newton(root: Array, gradient: Array, free: Array) -> Array:
    """Newton's step within the span of `free`, where the curvature is `root.T @ root`."""
    basis = free @ whiten_root(root @ free)
    return basis @ (gradient @ basis)
