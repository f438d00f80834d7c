"""Distances between rules that do not depend on units, and steps measured with them.

Two rules are one unit apart if, on the first batch's reports, the root mean square difference
between their scores is one standard deviation of the scores. A step of length η·|g|/√(Σ|g|²), over
all the gradients g so far (AdaGrad-Norm), is free of the objective's units too, and is at most η.
"""

import numpy as np
from scipy.optimize import lsq_linear

from abm._numerics.arrays import Array
from abm.core.allocation import Capacity
from abm.core.batch import Batch
from abm.core.policy import Policy
from abm.errors import InputError, require_between
from abm.learning.learner import State


def require_positive(name: str, value: float) -> None:
    require_between(name, value, 0)
    if value == 0:
        raise InputError(f"{name} must be above zero.")


def score_unit(score: Array) -> float:
    """The scores' spread or, if everybody has the same one, its size."""
    return float(score.std() if np.ptp(score) else abs(score[0]) or 1.0)


def measure(batch: Batch) -> Array:
    """The metric M, under which a move d has length √(dᵀMd)."""
    jacobian = batch.problem.policy.jacobian(batch.reports, batch.offer.params)
    if isinstance(batch.problem.allocation, Capacity):
        jacobian = jacobian - jacobian.mean(axis=1, keepdims=True)  # only ranks matter
    return jacobian @ jacobian.T / (len(batch) * score_unit(batch.score) ** 2)


def whiten(moments: Array) -> Array:
    """W such that W·Wᵀ inverts `moments`, leaving out directions in which nothing varies."""
    scale = np.sqrt(np.where(moments.diagonal() > 0, moments.diagonal(), np.inf))
    sizes, axes = np.linalg.eigh(moments / np.outer(scale, scale))
    return (axes / np.sqrt(np.where(sizes > 1e-10, sizes, np.inf))) @ axes.T / scale[:, None]


def frame(policy: Policy, params: Array, metric: Array) -> Array:
    """Columns that are moves from `params`, of unit length and at right angles to each other."""
    free = policy.directions(params)
    return free @ whiten(free.T @ metric @ free)


def nearest(policy: Policy, params: Array, metric: Array) -> Array:
    """The nearest feasible rule by the metric. Clipping would stop short of a box's best point."""
    feasible = policy.project(params)
    if not policy.boxed or np.array_equal(feasible, params):
        return feasible
    free = (policy.low < policy.high) & (metric.diagonal() > 0)
    if free.any():
        scale = np.sqrt(metric.diagonal()[free])
        sizes, axes = np.linalg.eigh(metric[free][:, free] / np.outer(scale, scale))
        root = (axes * np.sqrt(sizes.clip(1e-10))).T * scale
        feasible[free] = into_box(params[free], policy.low[free], policy.high[free], root)
    return feasible


def into_box(point: Array, low: Array, high: Array, root: Array) -> Array:
    """The x in the box that minimises |root @ (x − point)|."""
    inside, free = np.minimum(np.maximum(point, low), high), low < high
    if inside.tolist() == point.tolist() or not free.any():
        return inside
    units = np.linalg.norm(root[:, free], axis=0)
    bounds = tuple((end - inside)[free] * units for end in (low, high))
    inside[free] += (
        lsq_linear(root[:, free] / units, root @ (point - inside), bounds, "bvls").x / units
    )
    return inside.clip(low, high)


def climb(state: State, policy: Policy, gradient: Array, step: float) -> State:
    """The state after one step up `gradient`."""
    params, metric = state["params"], state["metric"]
    axes = frame(policy, params, metric)
    slopes = gradient @ axes
    travelled = float(np.hypot(state.get("travelled", 0.0), np.linalg.norm(slopes)))
    if travelled:
        params = nearest(policy, params + step / travelled * (axes @ slopes), metric)
    return state | {"params": params, "travelled": travelled}
