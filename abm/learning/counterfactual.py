"""What agents would have been worth at other scores, by the planner's public outcome model."""

import numpy as np
from scipy.special import expit

from abm._numerics.arrays import Array
from abm.core.allocation import Capacity, Direct, Threshold
from abm.core.batch import Batch, Problem
from abm.errors import InputError
from abm.learning.ruler import score_unit

BLUR = 0.1
"""A threshold has no gradient, so it is replaced by a logistic curve this many score units wide."""


def counterfactual_objection(problem: Problem) -> str | None:
    if isinstance(problem.allocation, Capacity):
        return "under a capacity an agent's worth depends on the others' scores; use 'auto'"
    if problem.outcome_model is None:
        return "it must know outcomes at other treatments: all seen, and with an `outcome_model`"
    return None


def worth(problem: Problem, score: Array, given: Array, outcome: Array, unit: float) -> Array:
    """Each agent's objective at `score`, from the treatment that it was `given` and its outcome."""
    allocation = problem.allocation
    if isinstance(allocation, Direct):
        return problem.value_at(allocation.treat(score), given, outcome)
    assert isinstance(allocation, Threshold)
    out, inside = (problem.value_at(np.full(len(score), w), given, outcome) for w in (0.0, 1.0))
    return out + (inside - out) * expit((score - allocation.cutoff) / (BLUR * unit))


def face_value_gradient(batch: Batch) -> Array:
    """The gradient of the batch's mean objective while its reports stand still."""
    unit, outcome = score_unit(batch.score), _outcomes(batch)
    above, below = (
        worth(batch.problem, batch.score + nudge * unit, batch.treatment, outcome, unit)
        for nudge in (1e-4, -1e-4)
    )
    jacobian = batch.problem.policy.jacobian(batch.reports, batch.offer.params)
    return jacobian @ (above - below) / (2e-4 * unit * len(batch))


def usual_treatment(batch: Batch) -> float:
    """A median that somebody really got."""
    return float(np.quantile(batch.treatment, 0.5, method="lower"))


def observations(batch: Batch, reference: float) -> Array:
    """The data whose distribution a rule shifts: rows of reports, then of outcomes. These are
    restated at one `reference` treatment, lest the treatment's own effect be counted twice."""
    model = batch.problem.outcome_model
    assert model is not None
    outcome = model(np.full(len(batch), reference), batch.treatment, _outcomes(batch))
    return np.vstack([batch.reports, outcome])


def _outcomes(batch: Batch) -> Array:
    if np.isnan(batch.outcome).any():
        raise InputError(
            "'rgd', 'perfgd' and 'plug-in' need everybody's outcome, and those of the rejected are"
            " not seen here. Use 'auto'."
        )
    return batch.outcome
