"""At a threshold without noise, stretching a linear rule changes nobody's treatment.

The objective is then flat along the stretch, so noise could shrink the rule towards zero, where the
least move turns it round. Moves therefore keep the spread of the scores.
"""

from typing import NamedTuple

import numpy as np

from abm._numerics.arrays import Array
from abm.core.batch import Problem
from abm.core.policy import Linear
from abm.learning.auto.constants import DOUBT


class Stretch(NamedTuple):
    """The rules that treat people as the present one does lie on a ray from the `origin`."""

    origin: Array
    normal: Array
    """Its product with a rule is the slope of that rule's scores on the present one's."""
    scatter: Array
    """The covariance of the scores' derivatives, in the variance of the present scores."""

    def rescaled(self, rules: Array) -> Array:
        """The same `rules`, with a slope of one. One that ranks otherwise is put far away."""
        return self.origin + (rules - self.origin) / np.maximum(rules @ self.normal, DOUBT)[:, None]

    def as_spread(self, params: Array) -> Array:
        """The same rule, with scores as spread out as the present one's."""
        return self.origin + (params - self.origin) / np.sqrt(params @ self.scatter @ params or 1)

    def directions(self, params: Array) -> Array:
        """Orthonormal moves that keep the scale. The weight that spreads the scores most gives way
        to each of the others, which does not depend on the features' units."""
        pivot, moves = int(np.argmax(self.normal * params)), np.eye(len(params))
        moves[pivot] = -self.normal / self.normal[pivot]
        return np.linalg.qr(np.delete(moves, pivot, axis=1))[0]


def stretch_at(problem: Problem, params: Array, scatter: Array) -> Stretch | None:
    """From the covariance of the scores' derivatives; or None if the rule's scale matters. That is
    decided by the problem alone, so that the number of axes never changes."""
    policy, allocation, feasible = problem.policy, problem.allocation, problem.policy.feasible
    if not (isinstance(policy, Linear) and policy.has_intercept and policy.start[1:].any()):
        return None
    if not allocation.binary or allocation.competitive or policy.noise or not problem.objective:
        return None
    origin = np.zeros(policy.size)
    origin[0] = allocation.lowest_cutoff()
    # Only a bound on a sign leaves every stretch of a feasible rule feasible.
    signs = all((np.isinf(end) | (end == origin)).all() for end in (feasible.low, feasible.high))
    if feasible.is_curved or not (signs and feasible.free.all()):
        return None
    if not params @ scatter @ params > 0:  # everybody has the same score
        scatter = np.diag(np.arange(policy.size) > 0).astype(float)
        params = params if params[1:].any() else policy.start
    scatter = scatter / (params @ scatter @ params)
    return Stretch(origin, scatter @ params, scatter)
