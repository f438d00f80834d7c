"""Exact menus against a linear model, such as a logistic regression behind a scaler.

The cheapest way to add a given amount to the model's sum has a formula. That leaves only the amount
to choose: just enough to reach a cutoff or, where every bit of score counts, the best of all.
"""

import itertools
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple, Self

import numpy as np

from abm._numerics.arrays import Array
from abm.agents.best_response.closed_forms import Rates, cheapest
from abm.agents.best_response.decision import Decision
from abm.agents.best_response.models.inputs import inputs_of, transform_of
from abm.agents.best_response.models.links import IDENTITY, LOGISTIC, Link, agree
from abm.agents.best_response.models.stakes import (
    Menu,
    Stakes,
    benefit,
    cost,
    model_of,
    refuse_unbounded,
    score_of,
)
from abm.agents.best_response.peaks import highest
from abm.core.estimators import ancestry, steps_of
from abm.core.fitted import Fitted, workspace

MAX_FEES = 6
"""With a fee on each of up to so many features, every set of them is tried."""
MARGIN = 1e-12
"""Agents aim past a cutoff by this share of the sizes in a sum, whose rounding varies by batch."""
_GAINS = np.outer([-1, 1], 4.0 ** np.arange(-5, 3)).ravel()
_CHANCES = np.array([0.07, 0.3, 0.85, 0.98])
"""The best gain is probed at those multiples of the sum's size, and these chances of a cutoff."""


class _Linear(NamedTuple):
    coefficients: Array
    intercept: float
    link: Link


@dataclass(frozen=True)
class _UtilityOfGain:
    """Each agent's utility as a function of what it adds to the sum, which is `total` at first."""

    decision: Decision
    weights: Array
    total: Array
    link: Link

    def __getitem__(self, rows: Array) -> Self:
        return type(self)(self.decision[rows], self.weights[:, rows], self.total[rows], self.link)

    def __call__(self, t: Array) -> Array:
        decision, report = self.decision, self.report(t)
        total = self.total + np.nansum(self.weights * (report - decision.start), axis=0)
        score = score_of(decision, self.link.prediction(total))
        return benefit(decision, score) - cost(decision, report)

    def report(self, gain: Array) -> Array:
        return cheapest(self.decision, self._rates, self.weights, gain)

    @cached_property
    def _rates(self) -> Rates:
        rates = Rates.parts(self.decision)
        assert rates is not None
        return rates


def plane_menu(decision: Decision, stakes: Stakes, rates: Rates) -> tuple[Menu, Array] | None:
    """Every report that may be an agent's best, and for whom that is certain. None if the model is
    not linear in the features that can move."""
    policy, start = model_of(decision), decision.start
    model = _read(policy)
    if model is None or (rates.matrix is not None and not Rates.of(decision)):
        return None
    if (weights := _weights(decision, rates, model)) is None:
        return None
    features = np.flatnonzero(weights.any(axis=1)).tolist()
    charged = []
    if rates.fee is not None and rates.fee.ndim == 2:
        charged = [j for j in features if np.broadcast_to(rates.fee, start.shape)[j].any()]
    if len(charged) > MAX_FEES:
        return None

    inputs, real = inputs_of(policy, start), policy.prediction(start)
    total = (inputs * model.coefficients).sum(axis=1) + model.intercept
    size = np.abs(inputs * model.coefficients).sum(axis=1) + abs(model.intercept) + 1
    size += np.nansum(np.abs(weights * start), axis=0)
    owners, reports = [np.arange(len(decision))], [start]
    for used in _without_some(weights, charged) if features else ():
        utility = _UtilityOfGain(decision, used, total, model.link)
        for gain in _gains(utility, stakes, MARGIN * size):
            if len(rows := np.flatnonzero(np.isfinite(gain))):
                some = utility[rows]
                report = some.report(gain[rows])
                worthwhile = cost(some.decision, report) <= stakes.max_cost[rows]
                owners.append(rows[worthwhile])
                reports.append(report[:, worthwhile])
    owner, report = np.concatenate(owners), np.hstack(reports)
    prediction = np.concatenate([real, policy.prediction(report[:, len(real) :])])
    menu = Menu(owner, features, report[features], cost(decision[owner], report), prediction)
    certain = (stakes.direction != 0) | (not stakes.steps_only)
    return menu, agree(model.link.prediction(total), real) & certain


def _gains(utility: _UtilityOfGain, stakes: Stakes, margin: Array) -> Iterator[Array]:
    """What each agent might want to add to its sum; NaN for nothing."""
    decision, total, link = utility.decision, utility.total, utility.link
    targets = link.total(stakes.targets(decision))
    side = np.where(stakes.direction == 0, np.sign(targets - total), stakes.direction)
    crossings = targets - total + side * (margin + MARGIN * np.abs(targets))
    if stakes.steps_only:
        yield from np.where(stakes.direction * crossings > 0, crossings, np.nan)
        return
    unit, noise = np.maximum(np.abs(total), 1), decision.belief.policy.noise
    probes = [0 * unit, *np.outer(_GAINS, unit), *crossings]
    for noise_quantile in () if noise is None else noise.ppf(1 - _CHANCES):
        shifted = stakes._replace(cutoffs=stakes.cutoffs - noise_quantile)
        probes += list(link.total(shifted.targets(decision)) - total)
    probes = [np.where(np.isfinite(probe), probe, 0) for probe in probes]
    peak = highest(utility, probes, np.full(len(unit), -np.inf), np.full(len(unit), np.inf), unit)
    refuse_unbounded(decision, peak.height == np.inf)
    yield peak.at


def _read(policy: Fitted) -> _Linear | None:
    """The last step, if it is linear."""
    model = steps_of(policy.model)[-1]
    if not ancestry(model) & {"LinearModel", "LinearClassifierMixin"}:
        return None
    coefficients, intercept = np.ravel(model.coef_), np.ravel(model.intercept_)
    if len(intercept) > 1 or len(coefficients) != model.n_features_in_:
        return None
    if policy.method == "predict_proba":
        sign = -1 if policy.column == 0 else 1
        return _Linear(sign * coefficients, sign * intercept[0], LOGISTIC)
    is_sum = policy.method == "decision_function" or not hasattr(model, "classes_")
    return _Linear(coefficients, intercept[0], IDENTITY) if is_sum else None


def _weights(decision: Decision, rates: Rates, model: _Linear) -> Array | None:
    """The sum's slope in each feature that an agent can move, if those are the same everywhere."""
    policy, start = model_of(decision), decision.start
    prices = sum(
        np.broadcast_to(0.0 if x is None else x, start.shape) for x in (rates.square, rates.linear)
    )
    known, weights = workspace(policy).setdefault("slopes", {}), np.zeros(start.shape)
    for j in (j for j in decision.free if np.isfinite(prices[j]).any()):  # type: ignore[index]
        if j not in known:
            known[j] = _slope(policy, model, start, j)
        if known[j] is None:
            return None
        weights[j] = np.where(np.isnan(start[j]), 0.0, known[j])
    return weights


def _slope(policy: Fitted, model: _Linear, reports: Array, feature: int) -> float | None:
    tried = transform_of(policy, reports, feature)
    if tried is None:
        return None
    sums = tried.inputs @ model.coefficients[tried.columns]
    slope = (sums[-1] - sums[0]) / (tried.values[-1] - tried.values[0])
    middle = np.abs(tried.values).argmin()
    line = sums[middle] + slope * (tried.values - tried.values[middle])
    return slope if agree(line, sums).all() else None


def _without_some(weights: Array, charged: list[int]) -> Iterator[Array]:
    """The `weights`, with each set of the `charged` features left unused."""
    for unused in itertools.product((False, True), repeat=len(charged)):
        used = weights.copy()
        used[list(itertools.compress(charged, unused))] = 0
        yield used
