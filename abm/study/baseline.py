"""The starting rule, from data gathered before anybody had a reason to manipulate."""

from typing import Any

import numpy as np

from abm._numerics.arrays import Array
from abm._numerics.least_squares import LeastSquares, Moments
from abm.errors import InputError
from abm.learning.competition import depends_on_ranks_alone
from abm.learning.refit import refit, refit_objection
from abm.study.answers import Answers
from abm.study.design import Design
from abm.study.observed import baseline_batch


def fit_start(answers: Answers, outcome: Array, design: Design) -> dict[str, Any]:
    """The rule, how many rows it rests on and, for plain least squares, its standard errors.

    A prediction or a ranking starts as the regression of the outcome on the features. Any other
    objective is maximised, which takes a model of the outcome at other treatments.
    """
    settings = design.settings
    if settings.rule or not settings.features:
        raise InputError("This rule needs a start: only a linear one with features is fitted.")
    size = len(settings.parameter_names)
    bounds = [
        -np.inf if settings.low is None else settings.low,
        np.inf if settings.high is None else settings.high,
    ]
    if any(np.shape(bound) not in ((), (size,)) for bound in bounds):
        raise InputError(f"low and high each need one number, or {size}: one for each parameter.")
    problem = design.problem(len(answers), np.ones(size).clip(bounds[0], bounds[1]))
    policy, allocation = problem.policy, problem.allocation
    predicts = settings.objective == "squared-error"
    if not allocation.levels and not (predicts and allocation.identity_range):
        if not (
            predicts or (settings.outcome_model and settings.treatment_column in answers.table)
        ):
            raise InputError(
                f"The baseline cannot show what '{settings.objective}' would be under another rule."
                " Give a start; or an outcome_model, and the column with the treatment."
            )
        if objection := refit_objection(problem):
            reason = objection.partition("; use")[0]  # without its advice on learners
            raise InputError(f"Give a start. A fit on the baseline does not apply here: {reason}.")
        batch = baseline_batch(answers, design, problem)
        return {"rule": refit(batch, policy.start).tolist(), "rows": len(batch)}

    data = np.vstack([answers.reports(), outcome])
    data = data[:, ~np.isnan(data).any(axis=0)]
    reports, outcome, rows = data[:-1], data[-1], data.shape[1]
    if rows <= len(reports) + 1:
        raise InputError(f"{answers.source} has {rows} complete rows: too few to fit a rule.")
    fit = LeastSquares(reports)
    if not fit.identified.all():
        name = settings.inputs[int(fit.identified.argmin())]
        raise InputError(f"In the baseline '{name}' is constant, or follows from other features.")
    if depends_on_ranks_alone(allocation) and not settings.intercept:
        return {"rule": policy.project(fit.slopes(outcome)).tolist(), "rows": rows}
    if not settings.intercept:
        fit = LeastSquares(reports, intercept=False)
    rule = fit.coefficients(outcome)
    if policy.feasible.has_walls:  # the squared error grows with the scores' distance from these
        regressors = policy.jacobian(reports, policy.start)
        root = Moments.of(lambda block: regressors[:, block], rows, regressors[:, 0]).root()
        return {"rule": policy.feasible.within_walls(rule, root).tolist(), "rows": rows}
    return {
        "rule": rule.tolist(),
        "rows": rows,
        "se": np.sqrt(fit.covariance(outcome, robust=False).diagonal()).tolist(),
        "robust_se": np.sqrt(fit.covariance(outcome).diagonal()).tolist(),
    }
