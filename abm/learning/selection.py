"""Refitting a rule that accepts or rejects: whom would it have paid to accept, in this batch?

Under a threshold this is classification, weighted by what is at stake for each agent. Under a
capacity only the order of scores matters, and they are made to follow the gain from acceptance.
"""

import math
from collections.abc import Callable

import numpy as np
from scipy.optimize import minimize

from abm._numerics.arrays import Array
from abm._numerics.blocks import each_block
from abm.core.allocation import Threshold
from abm.core.batch import Batch
from abm.core.policy import Linear
from abm.errors import RunError
from abm.learning.ruler import whiten

type Worth = Callable[[Array], tuple[float, Array]]
"""From each agent's margin over the cutoff: a total, and its slope in each margin."""


def select(batch: Batch, params: Array) -> Array:
    policy, allocation = batch.problem.policy, batch.problem.allocation
    gain = _gain(batch)
    if gain is None or not gain.any():
        return params
    if not np.isfinite(gain).all():
        raise RunError("refitting met an objective that is not finite, at the other treatment.")
    begin = params
    if isinstance(policy, Linear):
        line = _line(batch.reports, gain)
        if isinstance(allocation, Threshold):
            line[0] += allocation.cutoff
        if (line := line if policy.has_intercept else line[1:]).any():
            begin = policy.project(line)
        if not (isinstance(allocation, Threshold) or policy.boxed):
            return begin
    if isinstance(allocation, Threshold):
        return _classify(batch, gain / np.abs(gain).sum(), allocation.cutoff, params, begin)
    centred = (gain - gain.mean()) / np.abs(gain).sum()
    return _ascend(batch, lambda margin: (centred @ margin, centred), params, begin, 0.0, 1.0)


def _line(reports: Array, values: Array, seen: Array | None = None) -> Array:
    """The intercept and slopes of least squares among those `seen`, without a copy of the batch."""
    origin = reports[:, 0 if seen is None else seen.argmax(), None]

    def products(block: slice) -> Array:
        rows = np.vstack(
            [np.ones(block.stop - block.start), reports[:, block] - origin, values[block]]
        )
        if seen is not None:
            rows = rows.compress(seen[block], axis=1)
        return rows[:-1] @ rows.T

    sums = np.sum(each_block(products, len(values)), axis=0)
    means = sums[0, 1:] / sums[0, 0]
    centred = sums[1:, 1:] - np.outer(sums[1:, 0], means)
    root = whiten(centred[:, :-1])
    slopes = root @ (centred[:, -1] @ root)
    return np.array([means[-1] - slopes @ (origin[:, 0] + means[:-1]), *slopes])


def _gain(batch: Batch) -> Array | None:
    """What accepting each agent adds to the objective; None if too few were seen to say.

    What the batch does not show is filled in by regression on the reports. In a randomised trial
    the residuals count double, which removes any bias of that regression.
    """
    problem, accepted = batch.problem, batch.treatment > 0
    trial = isinstance(problem.allocation, Threshold) and not np.array_equal(
        batch.treatment, problem.allocation.treat(batch.score)
    )

    def completed(values: Array, seen: Array) -> Array | None:
        if seen.all():
            return values
        if seen.sum() <= len(batch.reports):
            return None
        line = _line(batch.reports, values, seen)
        guess = line[1:] @ batch.reports + line[0]
        if not trial:
            return np.where(seen, values, guess)
        return guess + np.where(seen, values - guess, 0) * (len(seen) / seen.sum())

    if problem.outcome_model is None:
        inside, out = completed(batch.value, accepted), completed(batch.value, ~accepted)
        return None if inside is None or out is None else inside - out
    inside, out = (
        problem.value_at(w, batch.treatment, batch.outcome)
        for w in (np.ones(len(batch)), np.zeros(len(batch)))
    )
    return completed(inside - out, ~np.isnan(np.atleast_2d(batch.outcome)).any(axis=0))


def _classify(batch: Batch, gain: Array, cutoff: float, params: Array, begin: Array) -> Array:
    """A weighted logistic fit finds the right region. The objective itself, with its step slightly
    smoothed, is then climbed from there. NumPy's `exp` is several times as fast as `expit`."""
    policy, sign, stake = batch.problem.policy, np.sign(gain), np.abs(gain)

    def logistic(margin: Array) -> tuple[float, Array]:
        right = sign * margin
        logs = right.clip(-np.inf, 0) - np.log1p(np.exp(-np.abs(right)))
        return stake @ logs, gain * np.exp(logs - right)

    def smoothed(margin: Array) -> tuple[float, Array]:
        chance = 1 / (1 + np.exp(-margin.clip(-700, np.inf)))
        return gain @ chance, gain * chance * (1 - chance)

    # Where a rule can be stretched at will, no stretch is best, and scores keep their spread.
    linear = isinstance(policy, Linear)
    intercept = isinstance(policy, Linear) and policy.has_intercept
    elastic = linear and not (policy.sphere or policy.boxed) and (intercept or cutoff == 0)
    centre, blur = cutoff, 0.0
    if policy.noise is not None:
        first, median, third = policy.noise.ppf(np.array([0.25, 0.5, 0.75]))
        centre, blur = cutoff - median, 0.0 if elastic else (third - first) / (2 * math.log(3))
    begin = _ascend(batch, logistic, params, begin, centre, 0.5)
    best = _ascend(batch, smoothed, params, begin, centre, 0.5 * len(batch) ** -0.2, blur)
    if elastic and (intercept or centre == 0):
        old, new = (_score(batch, rule).std() for rule in (params, best))
        anchor = np.eye(policy.size)[0] * centre
        best = anchor + (best - anchor) * (old / new if old and new else 1)
    if policy.noise is not None:
        return best
    rules = (params, best, _shifted(batch, gain, cutoff, best))
    return max(rules[::-1], key=lambda rule: gain @ (_score(batch, rule) >= cutoff))


def _score(batch: Batch, params: Array) -> Array:
    return batch.problem.policy.score(batch.reports, params[:, None])


def _ascend(
    batch: Batch,
    worth: Worth,
    old: Array,
    new: Array,
    cutoff: float,
    share: float,
    blur: float = 0.0,
) -> Array:
    """Maximise `worth` from the better of two rules. Margins are in units of a `share` of the
    scores' spread, widened by `blur`."""
    policy = batch.problem.policy

    def loss(params: Array) -> tuple[float, Array]:
        """And its slope in each score."""
        score = _score(batch, params)
        width = math.hypot(share * score.std(), blur) or 1.0
        margin = (score - cutoff) / width
        total, slope = worth(margin)
        widening = share**2 * (score - score.mean()) / (len(score) * width)
        return -total, ((slope @ margin) * widening - slope) / width

    def better(one: Array, other: Array) -> Array:
        """A tie keeps the first, lest the rule drift in ways that make no difference."""
        return other if loss(other)[0] < loss(one)[0] - 1e-12 else one

    start = better(old, new)
    unit = np.sqrt((policy.jacobian(batch.reports, start) ** 2).mean(axis=1))
    unit = (_score(batch, start).std() or 1.0) / np.where(unit > 0, unit, 1)

    def problem(point: Array) -> tuple[float, Array]:
        params = policy.project(point * unit)
        value, slope = loss(params)
        gradient = policy.tangent(params, policy.jacobian(batch.reports, params) @ slope)
        return value, gradient * unit / (np.linalg.norm(point * unit) if policy.sphere else 1)

    bounds = np.transpose([policy.low / unit, policy.high / unit])
    options = {"ftol": 1e-9, "maxiter": 200}
    found = minimize(
        problem, start / unit, jac=True, method="SLSQP", bounds=bounds, options=options
    )
    return better(start, policy.project(found.x * unit))


def _shifted(batch: Batch, gain: Array, cutoff: float, params: Array) -> Array:
    """With all scores moved alike, as far as the policy can, so that the cutoff falls in the best
    gap. Smoothing cannot see on which side those who bunch at one score belong."""
    policy, score = batch.problem.policy, _score(batch, params)
    order = np.argsort(-score, kind="stable")
    ranked, spread = score[order], score.std() or 1.0
    edges = np.concatenate([[ranked[0] + spread], ranked, [ranked[-1] - spread]])
    gaps = np.flatnonzero(-np.diff(edges) > 1e-9 * spread)
    best = gaps[np.argmax(np.append(0, np.cumsum(gain[order]))[gaps])]
    free = np.eye(policy.size)[:, policy.low < policy.high]
    moves = policy.jacobian(batch.reports, params).T @ free
    lift = free @ np.linalg.lstsq(moves, np.ones(len(batch)))[0]
    return policy.project(params + lift * (cutoff - edges[best : best + 2].mean()))
