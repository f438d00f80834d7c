"""Exact menus against a linear model, such as a logistic regression behind a scaler."""

import itertools
from collections.abc import Iterator

import numpy as np

from abm._numerics.arrays import Array
from abm.agents.best_response.closed_forms import Rates, cheapest
from abm.agents.best_response.decision import Decision
from abm.agents.best_response.models.inputs import inputs_of, path_of
from abm.agents.best_response.models.links import IDENTITY, LOGISTIC, Link, agree
from abm.agents.best_response.models.stakes import Menu, Stakes, cost, model_of
from abm.core.estimators import ancestry, steps_of
from abm.core.fitted import Fitted, workspace

MAX_FEES = 6
"""With a fee on each of up to so many features, every set of them is tried."""
MARGIN = 1e-12
"""Agents aim past a cutoff by this share of the sizes in a sum, whose rounding varies by batch."""


def plane_menu(decision: Decision, stakes: Stakes, rates: Rates) -> tuple[Menu, Array] | None:
    """The cheapest report at each cutoff, and for whom those are certain to be all that matter.
    None if the model is not linear in the features that can move."""
    policy, start = model_of(decision), decision.start
    reading = _read(policy)
    if reading is None or not stakes.steps or (rates.matrix is not None and not Rates.of(decision)):
        return None
    coefficients, intercept, link = reading
    prices = sum(
        np.broadcast_to(x, start.shape) for x in (0.0, rates.square, rates.linear) if x is not None
    )
    weights = np.zeros(start.shape)
    for j in decision.free:
        if np.isfinite(prices[j]).any():
            if (slope := _slope(policy, coefficients, start, j)) is None:
                return None
            weights[j] = np.where(np.isnan(start[j]), 0.0, slope)
    features = np.flatnonzero(weights.any(axis=1)).tolist()
    charged = []
    if rates.fee is not None and rates.fee.ndim == 2:
        charged = [j for j in features if np.broadcast_to(rates.fee, start.shape)[j].any()]
    if len(charged) > MAX_FEES:
        return None

    inputs, real = inputs_of(policy, start), policy.prediction(start)
    total, size = inputs @ coefficients + intercept, np.abs(inputs) @ np.abs(coefficients)
    size += np.nansum(np.abs(weights * start), axis=0) + abs(intercept) + 1
    owners, reports = [np.arange(len(decision))], [start]
    for target in link.total(stakes.targets(decision)):
        gain = target - total + stakes.way * MARGIN * (size + np.abs(target))
        rows = np.flatnonzero((stakes.way * gain > 0) & np.isfinite(gain))
        if not (len(rows) and features):
            continue
        some = decision[rows]
        own_rates = Rates.parts(some)
        assert own_rates is not None
        for used in _without_some(weights[:, rows], charged):
            report = cheapest(some, own_rates, used, gain[rows])
            worthwhile = cost(some, report) <= stakes.most[rows]
            owners.append(rows[worthwhile])
            reports.append(report[:, worthwhile])
    owner, report = np.concatenate(owners), np.hstack(reports)
    prediction = np.concatenate([real, policy.prediction(report[:, len(real) :])])
    menu = Menu(owner, features, report[features], cost(decision[owner], report), prediction)
    return menu, agree(link.prediction(total), real) & (stakes.way != 0)


def _read(policy: Fitted) -> tuple[Array, float, Link] | None:
    """The last step's coefficients, intercept and link, if it is linear."""
    model = steps_of(policy.model)[-1]
    if not ancestry(model) & {"LinearModel", "LinearClassifierMixin"}:
        return None
    coefficients, intercept = np.ravel(model.coef_), np.ravel(model.intercept_)
    if len(intercept) > 1 or len(coefficients) != model.n_features_in_:
        return None
    if policy.method == "predict_proba":
        sign = -1 if policy.column == 0 else 1
        return sign * coefficients, sign * intercept[0], LOGISTIC
    is_sum = policy.method == "decision_function" or not hasattr(model, "classes_")
    return (coefficients, intercept[0], IDENTITY) if is_sum else None


def _slope(policy: Fitted, coefficients: Array, reports: Array, feature: int) -> float | None:
    """Of the model's sum in a `feature`, if it is the same everywhere."""
    known = workspace(policy).setdefault("slopes", {})
    if feature not in known:
        slope, path = None, path_of(policy, reports, feature)
        if path is not None:
            sums = path.inputs @ coefficients[path.columns]
            overall = (sums[-1] - sums[0]) / (path.values[-1] - path.values[0])
            middle = np.abs(path.values).argmin()
            line = sums[middle] + overall * (path.values - path.values[middle])
            slope = overall if agree(line, sums).all() else None
        known[feature] = slope
    return known[feature]


def _without_some(weights: Array, charged: list[int]) -> Iterator[Array]:
    """The `weights`, with each set of the `charged` features left unused."""
    for unused in itertools.product((False, True), repeat=len(charged)):
        used = weights.copy()
        used[list(itertools.compress(charged, unused))] = 0
        yield used
