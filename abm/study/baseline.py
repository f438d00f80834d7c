"""The starting rule, from data gathered before anybody had a reason to manipulate."""

from typing import Any

import numpy as np
import pandas as pd

from abm.core.allocation import Capacity, Direct
from abm.core.offer import Offer
from abm.errors import InputError
from abm.learning.refit import refit
from abm.study.design import Design
from abm.study.estimates import Regression
from abm.study.people import Answers
from abm.tables import numbers


def fit_start(table: pd.DataFrame, design: Design) -> dict[str, Any]:
    """The rule, how many rows it rests on and, for plain least squares, its standard errors.

    A prediction or a ranking starts as the regression of the outcome on the features. Any other
    objective is maximised, which takes a model of the outcome at other treatments.
    """
    given = design.settings
    if given.rule:
        raise InputError("A rule of your own needs a start: only a linear one is fitted.")
    size = len(given.features) + given.intercept
    bounds = [
        -np.inf if given.low is None else given.low,
        np.inf if given.high is None else given.high,
    ]
    if any(np.shape(bound) not in ((), (size,)) for bound in bounds):
        raise InputError(f"low and high each need one number, or {size}: one for each parameter.")
    problem = design.problem(len(table), np.ones(size).clip(bounds[0], bounds[1]))
    policy, direct = problem.policy, isinstance(problem.allocation, Direct)
    if direct and given.objective != "squared-error":
        if not (given.outcome_model and given.treatment_column in table):
            raise InputError(
                f"The baseline cannot show what '{given.objective}' would be under another rule."
                " Give a start; or an outcome_model, and the column with the treatment."
            )
        batch = Answers.of(table, given).observe(problem, Offer(policy.start)).batch
        return {"rule": refit(batch, policy.start).tolist(), "rows": len(batch)}

    data = np.array([numbers(table, n, missing=True) for n in (*given.features, given.outcome)])
    data = data[:, ~np.isnan(data).any(axis=0)]
    reports, outcome, rows = data[:-1], data[-1], data.shape[1]
    if rows <= len(reports) + 1:
        raise InputError(
            f"{table.attrs['source']} has {rows} complete rows: too few to fit a rule."
        )
    fit = Regression(reports)
    if not fit.identified.all():
        name = given.features[int(fit.identified.argmin())]
        raise InputError(f"In the baseline '{name}' is constant, or follows from other features.")
    if isinstance(problem.allocation, Capacity) and not given.intercept:
        return {"rule": policy.project(fit.slopes(outcome)).tolist(), "rows": rows}
    regressors = policy.jacobian(reports, policy.start).T
    if policy.boxed:
        from scipy.optimize import lsq_linear

        free, rule = policy.low < policy.high, policy.start.copy()
        left = outcome - regressors[:, ~free] @ rule[~free]
        limits = (policy.low[free], policy.high[free])
        rule[free] = lsq_linear(regressors[:, free], left, limits, method="bvls").x
        return {"rule": policy.project(rule).tolist(), "rows": rows}
    scale = np.abs(regressors).max(axis=0)
    weights = np.linalg.pinv(regressors / scale) / scale[:, None]
    rule = weights @ outcome
    squares = (outcome - regressors @ rule) ** 2
    return {
        "rule": rule.tolist(),
        "rows": rows,
        "se": np.sqrt((weights**2).sum(axis=1) * squares.sum() / (rows - size)).tolist(),
        "robust_se": np.sqrt(weights**2 @ squares).tolist(),
    }
