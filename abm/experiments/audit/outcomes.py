"""Who deserves approval, and what approving them is worth to the planner."""

from typing import NamedTuple

import numpy as np
import pandas as pd

from abm._numerics.arrays import Array
from abm.core.columns import column_of
from abm.errors import InputError, require_between
from abm.experiments.audit.applicants import Rule
from abm.experiments.audit.reading import numbers_in


class Outcomes(NamedTuple):
    """Each is NaN for a row whose outcome is not known."""

    target: pd.Series
    qualified: Array
    worth: Array
    loss: float


def outcomes_of(
    data: pd.DataFrame, rule: Rule, outcome: str | None, loss: float | None, value: str | None
) -> Outcomes:
    """From the columns `outcome` and `value`, as `audit` describes them."""
    if loss is not None and value is not None:
        raise InputError("Give either `loss` or a column `value`, not both.")
    if outcome is None and not (loss is None and value is None):
        raise InputError("`loss` and `value` need the column `outcome` too.")
    loss = _break_even(rule) if loss is None else loss
    require_between("loss", loss, 0)
    if outcome is None:
        unknown = np.full(len(data), np.nan)
        return Outcomes(pd.Series(unknown), unknown, unknown, loss)
    target = column_of(data, outcome)
    known = target.notna().to_numpy()
    if not known.any():
        raise InputError(f"The column '{outcome}' is empty.")
    qualified = np.where(known, _deserves(target, rule), np.nan)
    if value is None:
        return Outcomes(target, qualified, qualified - loss * (1 - qualified), loss)
    worth = numbers_in(data, value)
    for row in np.flatnonzero(known & ~np.isfinite(worth))[:1]:
        raise InputError(f"Row {data.index[row]}, column '{value}': there is no number.")
    return Outcomes(target, qualified, np.where(known, worth, np.nan), np.nan)


def _break_even(rule: Rule) -> float:
    """The loss at which somebody with just the cutoff's probability is worth nothing."""
    if rule.policy.method != "predict_proba" or not 0 < rule.cutoff < 1:
        return 1.0
    return (rule.cutoff / (1 - rule.cutoff)) ** rule.sign


def _deserves(target: pd.Series, rule: Rule) -> Array:
    """Who would be approved by a model that made no mistakes."""
    classes = np.asarray(getattr(rule.policy.model, "classes_", ())).tolist()
    values = target.dropna().astype(object)
    if not classes and set(values) <= {0, 1}:
        classes = [0, 1]
    if classes:
        for stray in values[~values.map(classes.__contains__).astype(bool)][:1]:
            raise InputError(
                f"The column '{target.name}' holds {stray!r}; the model's classes are {classes}."
            )
        predicted = classes[rule.policy.column]
        is_predicted = target.astype(object).map(lambda it: it == predicted, na_action="ignore")
        return (is_predicted.to_numpy(float, na_value=np.nan) == 1) == (rule.sign > 0)
    if target.dtype.kind not in "iuf":
        raise InputError(f"The model has no classes, so the column '{target.name}' needs numbers.")
    return rule.sign * (target.to_numpy(float, na_value=np.nan) - rule.cutoff) >= 0
