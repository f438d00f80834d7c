"""From the epochs to what is believed of the objective and the constraints near the present rule.

The quadratic is fitted twice. The *cautious* fit has wide priors, and gives the intervals. It also
shows, in all the measures, how much people respond and whether anything spills over. The *working*
fit takes its priors from that, so it spends no precision on effects that seem absent. Steps and
experiments follow from it.
"""

import math
from typing import NamedTuple

import numpy as np
from scipy.special import expit, logit, logsumexp

from abm._numerics.arrays import Array
from abm.core.batch import Problem
from abm.learning.auto import memory
from abm.learning.auto.constants import CURVATURE, DOUBT, RESPONSE
from abm.learning.auto.formula import Formula
from abm.learning.auto.geometry import Basis, root
from abm.learning.auto.measures import OUTCOME, SQUARE, TREATMENT, VALUE
from abm.learning.auto.state import AutoState
from abm.learning.auto.surface import Fit, Surface

WIDE = 1e3
"""A prior standard deviation of so many times the natural size says nothing."""


class Estimate(NamedTuple):
    """The objective here is net of the prices of any seats and constraints."""

    surface: Surface
    cautious: Fit
    working: Fit
    bounded: list[Fit]
    """For each statistic that has a bound."""
    free: Array
    """The moves that can be made, a column for each axis that moves the rule. Under a capacity each
    takes the cutoff along, so that the seats stay filled."""
    direct_variance: Array
    """Along each axis, of the direct gradient that the working fit leans on."""
    noise: float
    """The variance of one agent's objective, less most of what its outcome explains."""
    curvature: float
    spillover: float
    response: Array


def estimate(state: AutoState, problem: Problem, basis: Basis, shared: bool) -> Estimate:
    """`shared` says whether the planner knows of a channel between people, or between periods."""
    scales, axes = state["scales"], state["yardsticks"]["axes"]
    surface = Surface(state, basis)
    terms, covariance = surface.terms, surface.covariance
    measures = len(covariance)
    net = np.zeros(measures)
    net[VALUE], net[measures - len(state["prices"]) :] = 1, -state["prices"]
    if basis.first_free:  # The number of seats is fixed, so who gets one is only noise.
        net = net - _explained_by(TREATMENT, net, covariance)
    noise = _variance(net, surface)
    guess = CURVATURE * math.sqrt(noise)
    curvature = max(state["curvature"] * scales["unit"] ** 2, guess)
    control = np.zeros(measures)
    if state["yardsticks"]["treatment"] is not None:
        control = _explained_by(OUTCOME, net, covariance)

    # The cautious fit: the objective, the same less its control variate, and every measure.
    formula = None if axes is None else Formula(state, basis, axes)
    no_cross = np.zeros((problem.policy.size, basis.size))
    expected = (
        formula.hessian(no_cross, state["response"], guess)
        if formula
        else -guess * np.eye(basis.size)
    )
    surface.expect(expected)
    curvature = max(curvature, -float(np.trace(expected)) / basis.size)
    weights = np.column_stack([net, net - control, np.eye(measures)])
    ratios = np.vecdot(weights, covariance @ weights, axis=0) / noise
    prior = np.zeros((terms.count, measures + 2))
    prior[0], prior[terms.scale, :2] = surface.level_values[-1] @ weights, 1
    prior[terms.own, 2 + TREATMENT] = scales["sensitivity"] * scales["mean"] @ basis.axes
    if formula:
        prior[terms.own, 2:][:, formula.measures] = formula.direct_slopes.T
        prior[terms.own, :2] = formula.gradient(surface, no_cross, curvature)[0][:, None]
    natural = max(math.sqrt(noise), curvature)
    wide = _prior_sd(surface, 2 * natural, natural, curvature, state["spillover"], sure=False)
    cautious = surface.fit(weights, noise, 2 * curvature, prior, wide)

    # What it shows, in standard deviations of each measure.
    seen = (ratios > 0) & (np.arange(measures + 2) != 2 + SQUARE)
    changes = (cautious.mean - prior) / np.sqrt(np.where(seen, ratios * noise, np.inf))
    variances, noises = (
        each.diagonal() / noise for each in (cautious.covariance, cautious.sampling)
    )
    # A measure that moves steeply with the rule departs further from a quadratic.
    steepness = ((cautious.mean[terms.own] / natural) ** 2).mean(axis=0)
    squares = changes**2 * ratios / (ratios + steepness + 1e-300)
    if basis.first_free:  # The cutoff's own noise moves the other measures' levels.
        seen[1:] = False
    evidence = (squares / variances[:, None] + np.log(variances * noise / wide**2)[:, None]) / 2
    late = np.arange(terms.count)[terms.spillover][basis.first_free :]
    remembers = memory.likeliest(state["memory"]) > 0
    spillover = _chance(evidence[late][:, seen], 1 / 2 if shared or remembers else DOUBT)
    outcomes_respond = _chance(evidence[np.r_[terms.own, late], 2 + OUTCOME], DOUBT)

    answers = [2 + TREATMENT]
    if formula:
        answers += [2 + OUTCOME, *range(2 + formula.measures.start, 2 + formula.measures.stop)]
    luck = math.sqrt(2 / len(answers))  # the relative error of a mean of so many squares
    # The long-run response: to one's own offer, and as much of the spillover as is believed.
    total = np.zeros((basis.size, terms.count))
    total[:, terms.own], total[:, terms.spillover] = (
        np.eye(basis.size),
        spillover * np.eye(basis.size),
    )
    squares = ((total @ changes[:, answers]) ** 2).mean(axis=1)
    errors = np.vecdot(total @ cautious.sampling, total) / noise
    responding = np.maximum(squares - (1 + luck) * errors, 0)
    kept = responding / (responding + errors + 1e-300)
    shrunk = total @ (cautious.mean - prior)[:, 2:] * kept[:, None]
    response = state["response"]
    if scales["sensitivity"]:
        response = shrunk[:, TREATMENT] / scales["sensitivity"] @ basis.dual

    # The working fit.
    odds = math.sqrt(spillover / (1 - spillover + 1 / WIDE))
    late_sd = np.minimum(odds * np.sqrt(variances[terms.spillover]), natural / math.sqrt(noise))
    bounded = [
        _fit_statistic(state, surface, k, late_sd, spillover)
        for k in range(measures - len(state["prices"]), measures)
    ]
    target = net - (1 - outcomes_respond) * control
    target_noise = _variance(target, surface)
    prior = np.zeros((terms.count, 1))
    prior[0], prior[terms.scale] = surface.level_values[-1] @ target, 1
    own_sd: Array | float = 2 * natural
    direct_variance = np.zeros(basis.size)
    if formula:
        cross = shrunk[:, formula.measures].T
        surface.expect(formula.hessian(cross, response, guess))
        direct, direct_variance = formula.gradient(surface, cross, curvature)
        for price, fit in zip(state["prices"], bounded, strict=True):
            direct = direct - price * fit.mean[terms.own, 0]
        prior[terms.own, 0] = direct
        usual = RESPONSE**2 * (responding + min(luck, 1) * variances[terms.own]) * noise
        shown = (cautious.mean[terms.own, 1] - direct) ** 2 - 3 * ratios[1] * noise * noises[
            terms.own
        ]
        own_sd = np.sqrt(np.maximum(usual, shown) + direct_variance)
    else:
        lengths = root(problem, basis.centre[: problem.policy.size], scales, response) @ basis.axes
        surface.expect(-guess * lengths.T @ lengths)
    late_sd = late_sd * math.sqrt(target_noise + outcomes_respond * (noise - target_noise))
    sd = _prior_sd(surface, own_sd, late_sd, curvature, spillover, sure=formula is not None)
    working = surface.fit(target[:, None], target_noise, curvature, prior, sd)

    free = np.eye(basis.size)[:, basis.first_free :]
    if basis.first_free:
        seats = scales["sensitivity"] * (scales["mean"] + response) @ basis.axes
        measured = cautious.mean[terms.own, 2 + TREATMENT]
        seats = measured if measured[0] < seats[0] / 4 else seats
        free[0] = -seats[1:] / seats[0] if seats[0] else 0.0
    budget_noise = target_noise + max(outcomes_respond, DOUBT) * max(noise - target_noise, 0)
    return Estimate(
        surface,
        cautious,
        working,
        bounded,
        free,
        direct_variance,
        budget_noise,
        curvature,
        spillover,
        response,
    )


def _explained_by(measure: int, weights: Array, covariance: Array) -> Array:
    """The regression on one `measure` of the combination of measures that `weights` make."""
    found = np.zeros(len(weights))
    found[measure] = covariance[measure] @ weights / (covariance[measure, measure] or np.inf)
    return found


def _variance(weights: Array, surface: Surface) -> float:
    """Of one agent's combination of measures. It stays above zero where everybody fares the same."""
    rounding = (1e-7 * surface.level_values[-1] @ weights) ** 2
    return max(float(weights @ surface.covariance @ weights), rounding, 1e-200)


def _chance(log_bayes_factors: Array, prior: float) -> float:
    """That one of several effects is there, each of which has its own Bayes factor."""
    if not log_bayes_factors.size:
        return prior
    return float(expit(logit(prior) + logsumexp(log_bayes_factors, b=1 / log_bayes_factors.size)))


def _prior_sd(
    surface: Surface,
    own: Array | float,
    late: Array | float,
    curvature: float,
    spillover: float,
    sure: bool,
) -> Array:
    """Of all the unknowns, given those of the `own` gradient and the `late` one. The expected
    curvature may be wrong by as much again, or by half that if a formula makes one `sure`."""
    terms, share = surface.terms, 0.4 if sure else 0.8
    sd = np.empty(terms.count)
    sd[0], sd[terms.own], sd[terms.scale], sd[terms.spillover] = (
        WIDE * np.max(own),
        own,
        share,
        late,
    )
    crossed = terms.rows != terms.columns
    sd[terms.entries] = share * curvature * np.where(crossed, 1 / math.sqrt(2 * terms.size), 0.8)
    sd[terms.spillover_curvature] = math.sqrt(spillover + 1 / WIDE) * curvature
    return sd


def _fit_statistic(
    state: AutoState, surface: Surface, measure: int, late_sd: Array, spillover: float
) -> Fit:
    weights = np.eye(len(surface.covariance))[measure]
    noise = _variance(weights, surface)
    # A rate that is nearly 0 or 1 has little noise, but can change as fast as any.
    size = math.sqrt(max(noise, state["levels"]["covariance"][:, measure, measure].max()))
    prior = np.zeros((surface.terms.count, 1))
    prior[0] = surface.level_values[-1, measure]
    sd = _prior_sd(
        surface, size, late_sd * math.sqrt(noise), 2 * CURVATURE * size, spillover, False
    )
    sd[surface.terms.scale] = 0
    return surface.fit(weights[:, None], noise, 2 * CURVATURE * size, prior, sd)
