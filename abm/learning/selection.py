"""Refitting a rule whose treatment has levels: whom would it have paid to raise, in this batch?

With fixed cutoffs this is classification at each of them, weighted by what is at stake for each
agent. Where agents compete only the order of scores matters, and they are made to follow the gain
from the highest level over the lowest.
"""

import math
from collections.abc import Callable
from dataclasses import replace

import numpy as np
from scipy.optimize import minimize

from abm._numerics.arrays import Array
from abm._numerics.least_squares import LeastSquares
from abm.core.batch import Batch
from abm.core.policy import Linear, Policy
from abm.errors import RunError

type Surrogate = Callable[[Array], tuple[float, Array]]
"""A smooth stand-in for the objective. From each agent's margin over each cutoff (cutoffs, agents):
a total, and its slope in each margin."""

FAR = 30
"""A feature so many standard deviations from zero looks like a second intercept to the solver."""


def select(batch: Batch, params: Array) -> Array:
    """The best rule for `batch` near `params`, which stand if the batch cannot tell."""
    gains = _gains(batch)
    if gains is None or not gains.any():
        return params
    if not np.isfinite(gains).all():
        raise RunError("refitting met an objective that is not finite, at the other treatment.")
    origin = _origin(batch)
    if not origin.any():
        return _select(batch, gains, params)
    centred = replace(batch, reports=batch.reports - origin[:, None])
    return _moved_origin(_select(centred, gains, _moved_origin(params, origin)), -origin)


def _origin(batch: Batch) -> Array:
    """The mean of each feature that is far from zero, if an intercept can make up for it; and zero
    for the rest."""
    policy, some = batch.problem.policy, batch.reports[:, :1024]
    unbounded = policy.feasible.room(policy.start)[0] == math.inf
    if not (_has_intercept(policy) and unbounded) or policy.feasible.is_curved:
        return np.zeros(len(some))
    mean, sd = some.mean(axis=1), some.std(axis=1)
    return np.where((np.abs(mean) > FAR * sd) & (np.ptp(some, axis=1) > 0), mean, 0)


def _moved_origin(params: Array, origin: Array) -> Array:
    """The same linear rule, for features that are measured from `origin`."""
    return np.append(params[0] + params[1:] @ origin, params[1:])


def _has_intercept(policy: Policy) -> bool:
    return isinstance(policy, Linear) and policy.has_intercept


def _select(batch: Batch, gains: Array, params: Array) -> Array:
    policy, allocation = batch.problem.policy, batch.problem.allocation
    cutoffs = np.array([0.0] if allocation.competitive else allocation.cutoffs(), dtype=float)
    gain, begin = gains.sum(axis=0), params
    if isinstance(policy, Linear):
        line = LeastSquares(batch.reports).coefficients(gain)
        line[0] += cutoffs.mean()
        if (line := line if policy.has_intercept else line[1:]).any():
            begin = policy.project(line)
        if allocation.competitive and not policy.feasible.has_walls:
            return begin
    if not allocation.competitive:
        return _classify(batch, gains / np.abs(gains).sum(), cutoffs, params, begin)
    centred = (gain[None] - gain.mean()) / np.abs(gains).sum()

    def correlation(margins: Array) -> tuple[float, Array]:
        return np.vdot(centred, margins), centred

    return _maximise(batch, correlation, params, begin, cutoffs, 1.0)


def _gains(batch: Batch) -> Array | None:
    """What passing each cutoff adds to each agent's objective: (cutoffs, agents). None if too few
    were seen to say."""
    problem, levels = batch.problem, batch.problem.allocation.levels
    assert levels is not None
    allocation = problem.allocation
    trial = not allocation.competitive and not np.array_equal(
        batch.treatment, allocation.assign(batch.score)
    )
    if problem.outcome_model is None:
        found = {w: _completed(batch, batch.value, batch.treatment == w, trial) for w in levels}
        known = {level: values for level, values in found.items() if values is not None}
        if len(known) < 2:
            return None
        return np.diff([_interpolated(known, level) for level in levels], axis=0)
    values = [
        problem.value_at(np.full(len(batch), level), batch.treatment, batch.outcome)
        for level in levels
    ]
    seen = ~np.isnan(np.atleast_2d(batch.outcome)).any(axis=0)
    gains = [_completed(batch, gain, seen, trial) for gain in np.diff(values, axis=0)]
    return None if gains[0] is None else np.array(gains)


def _completed(batch: Batch, values: Array, seen: Array, trial: bool) -> Array | None:
    """`values`, with those not `seen` filled in by regression on the reports; None if too few were.

    In a randomised `trial` the residuals are added back, over the chance of being seen. That
    removes any bias of the regression (the doubly robust estimator).
    """
    if seen.all():
        return values
    if seen.sum() <= len(batch.reports):
        return None
    guess = LeastSquares(batch.reports, among=seen).predict(values)
    if not trial:
        return np.where(seen, values, guess)
    return guess + np.where(seen, values - guess, 0) * (len(seen) / seen.sum())


def _interpolated(known: dict[float, Array], level: float) -> Array:
    """Each agent's objective at `level`. If that is not `known`, as between the two arms of a
    trial, it is read off the line through the neighbouring levels that are."""
    if level in known:
        return known[level]
    levels = sorted(known)
    place = int(np.clip(np.searchsorted(levels, level), 1, len(levels) - 1))
    below, above = levels[place - 1], levels[place]
    return known[below] + (known[above] - known[below]) * (level - below) / (above - below)


def _classify(batch: Batch, gains: Array, cutoffs: Array, params: Array, begin: Array) -> Array:
    """A weighted logistic fit finds the right region. The objective itself, with its steps slightly
    smoothed, is then maximised from there."""
    policy, sign, stake = batch.problem.policy, np.sign(gains), np.abs(gains)

    # These two take most of the time, so they use NumPy's `exp`, which is quicker than `expit`.
    def log_likelihood(margins: Array) -> tuple[float, Array]:
        right = sign * margins
        logs = right.clip(-np.inf, 0) - np.log1p(np.exp(-np.abs(right)))
        return np.vdot(stake, logs), gains * np.exp(logs - right)

    def smoothed(margins: Array) -> tuple[float, Array]:
        chance = 1 / (1 + np.exp(-margins.clip(-700, np.inf)))
        return np.vdot(gains, chance), gains * chance * (1 - chance)

    # If scores can be stretched about the one cutoff, no stretch is best. They keep their spread.
    feasible, intercept = policy.feasible, _has_intercept(policy)
    unconstrained = isinstance(policy, Linear) and not (feasible.is_curved or feasible.has_walls)
    stretchable = unconstrained and len(cutoffs) == 1 and (intercept or cutoffs[0] == 0)
    centres, noise_scale = cutoffs, 0.0
    if policy.noise is not None:  # taken as the logistic noise with the same quartiles
        first, median, third = policy.noise.ppf(np.array([0.25, 0.5, 0.75]))
        centres = cutoffs - median
        noise_scale = 0.0 if stretchable else (third - first) / (2 * math.log(3))
    begin = _maximise(batch, log_likelihood, params, begin, centres, 0.5)
    bandwidth = 0.5 * len(batch) ** -0.2  # shrinks at a kernel estimator's usual rate
    best = _maximise(batch, smoothed, params, begin, centres, bandwidth, noise_scale)
    if stretchable and (intercept or centres[0] == 0):
        old, new = (_score(batch, rule).std() for rule in (params, best))
        anchor = np.eye(policy.size)[0] * centres[0]
        best = anchor + (best - anchor) * (old / new if old and new else 1)
    if policy.noise is not None:
        return best
    rules = (_shifted(batch, gains, cutoffs, best), best, params)
    return max(rules, key=lambda rule: np.vdot(gains, _score(batch, rule) >= cutoffs[:, None]))


def _score(batch: Batch, params: Array) -> Array:
    return batch.problem.policy.score(batch.reports, params[:, None])


def _maximise(
    batch: Batch,
    surrogate: Surrogate,
    old: Array,
    new: Array,
    cutoffs: Array,
    bandwidth: float,
    noise_scale: float = 0.0,
) -> Array:
    """Maximise `surrogate`, from the better of two rules. Margins are in units of `bandwidth`
    standard deviations of the scores, widened by `noise_scale`."""
    policy, feasible = batch.problem.policy, batch.problem.policy.feasible

    def loss(params: Array) -> tuple[float, Array]:
        """Minus the surrogate, and the slope of that in each agent's score."""
        score = _score(batch, params)
        width = math.hypot(bandwidth * score.std(), noise_scale) or 1.0
        margins = (score - cutoffs[:, None]) / width
        total, slopes = surrogate(margins)
        widening = bandwidth**2 * (score - score.mean()) / (len(score) * width)
        return -total, (np.vdot(slopes, margins) * widening - slopes.sum(axis=0)) / width

    def better(one: Array, other: Array) -> Array:
        """A tie keeps the first, lest the rule drift in ways that make no difference."""
        return other if loss(other)[0] < loss(one)[0] - 1e-12 else one

    start = better(old, new)
    unit = np.sqrt((policy.jacobian(batch.reports, start) ** 2).mean(axis=1))
    unit = (_score(batch, start).std() or 1.0) / np.where(unit > 0, unit, 1)

    def problem(point: Array) -> tuple[float, Array]:
        params = policy.project(point * unit)
        value, slope = loss(params)
        gradient = feasible.tangent(params, policy.jacobian(batch.reports, params) @ slope)
        return value, gradient * unit / feasible.stretch(point * unit)

    bounds = np.transpose([feasible.low / unit, feasible.high / unit])
    options = {"ftol": 1e-9, "maxiter": 200}
    found = minimize(
        problem, start / unit, jac=True, method="SLSQP", bounds=bounds, options=options
    )
    return better(start, policy.project(found.x * unit))


def _shifted(batch: Batch, gains: Array, cutoffs: Array, params: Array) -> Array:
    """The rule with all scores moved alike, as far as the policy can, so that the cutoffs fall in
    the best gaps. Smoothing cannot see on which side those who bunch at one score belong."""
    policy, score = batch.problem.policy, _score(batch, params)
    margins = (score - cutoffs[:, None]).ravel()
    order = np.argsort(-margins, kind="stable")
    ranked, spread = margins[order], score.std() or 1.0
    edges = np.concatenate([[ranked[0] + spread], ranked, [ranked[-1] - spread]])
    gaps = np.flatnonzero(-np.diff(edges) > 1e-9 * spread)
    best = gaps[np.argmax(np.append(0, np.cumsum(gains.ravel()[order]))[gaps])]
    free = np.eye(policy.size)[:, policy.feasible.free]
    moves = policy.jacobian(batch.reports, params).T @ free
    shift = free @ np.linalg.lstsq(moves, np.ones(len(batch)))[0]  # raises every score by one
    return policy.project(params - shift * edges[best : best + 2].mean())
