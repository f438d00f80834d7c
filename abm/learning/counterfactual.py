"""What agents would have been worth at other scores, by the planner's public outcome model."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy.special import expit, logit

from abm._numerics.arrays import Array
from abm.core.batch import Batch, Problem
from abm.errors import InputError
from abm.learning.competition import ignores_competition
from abm.learning.preconditioner import score_unit

SMOOTHING = 0.1
"""A jump in the treatment has no gradient, so it is replaced by a logistic curve whose scale is
this share of the scores' standard deviation."""


@dataclass(frozen=True)
class _Logistic:
    """The noise that turns a step into a logistic curve."""

    scale: float

    def sf(self, x: Any) -> Any:
        return expit(-x / self.scale)

    def ppf(self, q: Any) -> Any:
        return self.scale * logit(q)


def counterfactual_objection(problem: Problem) -> str | None:
    """Why an agent's worth at another score cannot be worked out, if it cannot."""
    under_capacity = "under a capacity an agent's worth depends on the others' scores; use 'auto'"
    if objection := ignores_competition(problem.allocation, under_capacity):
        return objection
    if problem.outcome_model is None:
        return "it must know outcomes at other treatments: all seen, and with an `outcome_model`"
    return None


def worth(problem: Problem, score: Array, given: Array, outcome: Array, unit: float) -> Array:
    """Each agent's objective at `score`, from the treatment that it was `given` and its `outcome`.
    Jumps are smoothed for scores whose standard deviation is `unit`."""
    allocation = problem.allocation
    noise = _Logistic(SMOOTHING * unit) if len(allocation.cutoffs()) else None
    return allocation.expect(lambda other: problem.value_at(other, given, outcome), score, noise)


def face_value_terms(
    batch: Batch, who: slice, params: Array, score: Array, unit: float, step: float
) -> tuple[Array, Array]:
    """The two factors of the objective's gradient while reports stand still.

    Args:
        batch: Where the reports and outcomes come from.
        who: Which of its agents to take.
        params: The rule at which to take the gradient.
        score: Those agents' scores under it.
        unit: The scores' standard deviation.
        step: Half the width of the central difference, as a share of `unit`.

    Returns:
        How each score moves with each parameter (parameters, agents), and how each agent's
        objective moves with its score (agents,).
    """
    problem, seen = batch.problem, (batch.treatment[who], batch.outcome[..., who])
    above, below = (worth(problem, score + side * unit, *seen, unit) for side in (step, -step))
    jacobian = problem.policy.jacobian(batch.reports[:, who], params)
    return jacobian, (above - below) / (2 * step * unit)


def face_value_gradient(batch: Batch) -> Array:
    """The gradient of the batch's mean objective while its reports stand still."""
    _require_outcomes(batch)
    jacobian, slopes = face_value_terms(
        batch, slice(None), batch.offer.params, batch.score, score_unit(batch.score), step=1e-4
    )
    return jacobian @ slopes / len(batch)


def usual_treatment(batch: Batch) -> float:
    """A median that somebody really got."""
    return float(np.quantile(batch.treatment, 0.5, method="lower"))


def observations(batch: Batch, reference: float) -> Array:
    """The data whose distribution a rule shifts: rows of reports, then of outcomes. These are
    restated at one `reference` treatment, lest the treatment's own effect be counted twice."""
    model = batch.problem.outcome_model
    assert model is not None
    _require_outcomes(batch)
    outcome = model(np.full(len(batch), reference), batch.treatment, batch.outcome)
    return np.vstack([batch.reports, outcome])


def _require_outcomes(batch: Batch) -> None:
    if np.isnan(batch.outcome).any():
        raise InputError(
            "'rgd', 'perfgd' and 'plug-in' need everybody's outcome, and those of the rejected are"
            " not seen here. Use 'auto'."
        )
