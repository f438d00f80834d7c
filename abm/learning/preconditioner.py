"""Distances between rules that do not depend on units, and steps measured with them.

Two rules are one unit apart if, on the first batch's reports, the root mean square difference
between their scores is one standard deviation of the scores. A step of length η·|g|/√(Σ|g|²), over
all the gradients g so far (AdaGrad-Norm), is free of the objective's units too, and is at most η.
"""

import numpy as np

from abm._numerics.arrays import Array
from abm._numerics.whitening import whiten
from abm.core.batch import Batch
from abm.core.feasible import FeasibleSet
from abm.learning.competition import depends_on_ranks_alone
from abm.learning.learner import State


def score_unit(score: Array) -> float:
    """The scores' standard deviation or, if everybody has the same one, its size."""
    return float(score.std() if np.ptp(score) else abs(score[0]) or 1.0)


def score_metric(batch: Batch) -> Array:
    """The matrix M under which a change d of the parameters has length √(dᵀMd)."""
    batch = batch.participants
    jacobian = batch.problem.policy.jacobian(batch.reports, batch.offer.params)
    if depends_on_ranks_alone(batch.problem.allocation):  # so raising every score is no change
        jacobian = jacobian - jacobian.mean(axis=1, keepdims=True)
    return jacobian @ jacobian.T / (len(batch) * score_unit(batch.score) ** 2)


def orthonormal_basis(feasible: FeasibleSet, params: Array, metric: Array) -> Array:
    """Columns that are moves from `params`, of unit length and at right angles under `metric`."""
    free = feasible.directions(params)
    return free @ whiten(free.T @ metric @ free)


def adagrad_step(state: State, feasible: FeasibleSet, gradient: Array, step: float) -> State:
    """The state after one step up `gradient`. Its `travelled` is √(Σ|g|²)."""
    params, metric = state["params"], state["metric"]
    basis = orthonormal_basis(feasible, params, metric)
    slopes = gradient @ basis
    norm = float(np.hypot(state.get("travelled", 0.0), np.linalg.norm(slopes)))
    if norm:
        params = feasible.nearest(params + step / norm * (basis @ slopes), metric)
    return state | {"params": params, "travelled": norm}
