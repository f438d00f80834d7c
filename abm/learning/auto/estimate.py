"""From the epochs to what is believed of the objective and the constraints near the present rule.

The quadratic is fitted twice. The *cautious* fit has wide priors, and gives the intervals. It also
gives the `signs` of how people respond. The *working* fit takes its priors from those, so it spends
no precision on effects that seem absent. Steps and experiments follow from it.
"""

import math
from typing import NamedTuple

import numpy as np

from abm._numerics.arrays import Array
from abm.core.batch import Problem
from abm.learning.auto.constants import CURVATURE, DOUBT, RESPONSE
from abm.learning.auto.formula import Formula
from abm.learning.auto.geometry import Basis, root
from abm.learning.auto.measures import OUTCOME, SQUARE, TREATMENT, VALUE
from abm.learning.auto.signs import Signs, luckiest, read_signs
from abm.learning.auto.state import AutoState, bending_of, curvature_of
from abm.learning.auto.surface import Fit, Priors, Surface

NET, ADJUSTED, MEASURES = range(3)
"""The cautious fit's responses: the objective, net of the prices of any seats and constraints; the
same, less what the outcome explains of it; and from there on each measure."""


class Estimate(NamedTuple):
    """The fits' first response is the objective, net of the prices of any seats and constraints."""

    surface: Surface
    net: Array
    """The weights of the measures in it."""
    cautious: Fit
    signs: Signs
    working: Fit
    bounded: list[Fit]
    """For each statistic that has a bound."""
    free: Array
    """The moves that can be made, a column for each axis that moves the rule. Under a capacity each
    takes the cutoff along, so that the seats stay filled."""
    direct_variance: Array
    """Along each axis, of the direct gradient on which the working fit leans."""
    noise: float
    """The variance of one agent's objective, less most of what its outcome explains."""
    curvature: float
    """How large the objective's curvature is."""
    response: Array
    """How each coordinate of a point moves the mean score through people's reports."""


def estimate(state: AutoState, problem: Problem, basis: Basis) -> Estimate:
    """Fit the epochs in `state`, around the centre of `basis`."""
    surface, scales, axes = Surface(state, basis), state["scales"], state["yardsticks"]["axes"]
    formula = None if axes is None else Formula(state, basis, axes, not problem.allocation.levels)
    net, control = _objective(state, surface, basis)
    noise = surface.noise_of(net)
    guess = CURVATURE * math.sqrt(noise)

    expected = (
        formula.hessian(0.0, state["response"], guess) if formula else -guess * np.eye(basis.size)
    )
    curvature = max(curvature_of(state), -float(np.trace(expected)) / basis.size)
    surface.expect(expected)
    cautious = _cautious_fit(
        state, surface, basis, formula, np.column_stack([net, net - control]), curvature
    )
    signs = _signs(state, surface, basis, formula, cautious)
    response = state["response"]
    if scales["sensitivity"]:
        response = signs.responses[:, MEASURES + TREATMENT] / scales["sensitivity"] @ basis.dual

    first = len(net) - len(state["prices"])
    bounded = [_fit_statistic(state, surface, k, signs) for k in range(first, len(net))]

    target = net - (1 - signs.outcomes_respond) * control
    quiet = surface.noise_of(target)
    prior = np.zeros(surface.terms.count)
    prior[surface.terms.scale] = 1
    own, direct_variance = cautious.prior_sd[surface.terms.own], np.zeros(basis.size)
    if formula:
        cross = signs.responses[:, MEASURES:][:, formula.measures].T
        surface.expect(formula.hessian(cross, response, guess))
        direct, direct_variance = formula.gradient(surface, cross, curvature)
        for price, fit in zip(state["prices"], bounded, strict=True):
            direct = direct - price * fit.mean[surface.terms.own, 0]
        prior[surface.terms.own] = direct
        doubt = (1 + 2 * bending_of(state)) ** 2
        beyond = _beyond_formula(surface, cautious, signs, direct, curvature)
        own = np.sqrt(doubt * beyond + direct_variance)
    else:
        lengths = root(problem, basis.centre[: problem.policy.size], scales, response) @ basis.axes
        surface.expect(-guess * lengths.T @ lengths)
    natural = _natural(noise, curvature)
    priors = Priors(own, natural, curvature, 1 / 2 if formula else 1, 1, 2 * curvature)
    working = surface.fit(target[:, None], prior[:, None], priors, curvature)
    return Estimate(
        surface=surface,
        net=net,
        cautious=cautious,
        signs=signs,
        working=working.averaged(surface.terms, signs.spillover),
        bounded=bounded,
        free=_free_moves(state, surface, basis, cautious),
        direct_variance=direct_variance,
        noise=quiet + max(signs.outcomes_respond, DOUBT) * max(noise - quiet, 0),
        curvature=curvature,
        response=response,
    )


def _objective(state: AutoState, surface: Surface, basis: Basis) -> tuple[Array, Array]:
    """The weights of the measures in the net objective, and in its control variate."""
    covariance, prices = surface.covariance, state["prices"]

    def explained_by(measure: int, weights: Array) -> Array:
        slope = covariance[measure] @ weights / (covariance[measure, measure] or np.inf)
        return slope * (np.arange(len(weights)) == measure)

    net = np.zeros(len(covariance))
    net[VALUE], net[len(net) - len(prices) :] = 1, -prices
    if basis.first_free:  # The number of seats is fixed, so who gets one is only noise.
        net = net - explained_by(TREATMENT, net)
    return net, explained_by(OUTCOME, net) * (state["yardsticks"]["treatment"] is not None)


def _natural(noise: float, curvature: float) -> float:
    """By about how much the objective may change over a length of one."""
    return max(math.sqrt(noise), curvature)


def _cautious_fit(
    state: AutoState,
    surface: Surface,
    basis: Basis,
    formula: Formula | None,
    objectives: Array,
    curvature: float,
) -> Fit:
    """The prior means are those of a world in which nobody responds."""
    terms, scales = surface.terms, state["scales"]
    weights = np.hstack([objectives, np.eye(len(objectives))])
    prior = np.zeros((terms.count, weights.shape[1]))
    prior[terms.scale, :MEASURES] = 1
    prior[terms.own, MEASURES + TREATMENT] = scales["sensitivity"] * scales["mean"] @ basis.axes
    if formula:
        prior[terms.own, MEASURES:][:, formula.measures] = formula.direct_slopes.T
        prior[terms.own, :MEASURES] = formula.gradient(surface, 0.0, curvature)[0][:, None]
    natural = _natural(surface.noise_of(weights[:, NET]), curvature)
    priors = Priors(2 * natural, natural, curvature, 1, state["spillover"], natural)
    return surface.fit(weights, prior, priors, 2 * max(curvature, CURVATURE * natural))


def _signs(
    state: AutoState, surface: Surface, basis: Basis, formula: Formula | None, cautious: Fit
) -> Signs:
    responses = np.arange(len(cautious.noises))
    tested = responses[(cautious.noises > 0) & ~np.isin(responses, [ADJUSTED, MEASURES + SQUARE])]
    if basis.first_free:  # The cutoff's own noise moves the levels of all but the net objective.
        tested = responses[[NET]]
    answers = [MEASURES + TREATMENT]
    if formula:
        answers += [MEASURES + OUTCOME, *responses[MEASURES:][formula.measures]]
    chance = 1 / 2 if state["shared"] or surface.remembers else DOUBT
    signs = read_signs(cautious, surface.terms, tested, MEASURES + OUTCOME, answers, chance)
    # Where the planner knows of a channel, a lack of signs is not enough to dismiss it.
    return signs._replace(spillover=max(signs.spillover, chance * state["shared"]))


def _beyond_formula(
    surface: Surface, cautious: Fit, signs: Signs, direct: Array, curvature: float
) -> Array:
    """The prior variance of the part of the own gradient that is not `direct`. It goes with the
    other measures' responses, unless the experiment clearly shows it to be larger."""
    own = surface.terms.own
    usual = RESPONSE**2 * (signs.size + signs.unknown) * cautious.noises[NET]
    # All axes together are not expected to hide a gain of more than about σ.
    usual = np.minimum(usual, 2 * curvature * math.sqrt(cautious.noises[NET]) / len(direct))
    error = cautious.sampling.diagonal()[own] * cautious.noises[ADJUSTED] / cautious.noises[NET]
    by_chance = (2 + luckiest(len(direct)) ** 3) * error  # an objective's tails are seldom normal
    shown = (cautious.mean[own, ADJUSTED] - direct) ** 2 - by_chance
    return np.maximum(usual, shown)


def _fit_statistic(state: AutoState, surface: Surface, measure: int, signs: Signs) -> Fit:
    weights = np.eye(len(surface.covariance))[measure]
    noise = surface.noise_of(weights)
    # A rate that is now nearly 0 or 1 has little noise, but can change as fast as ever.
    size = math.sqrt(max(noise, state["levels"]["covariance"][:, measure, measure].max()))
    curvature = 2 * CURVATURE * size
    surface.expect(np.zeros((surface.terms.size,) * 2))
    priors = Priors(size, size / 2, curvature, 1, 1, size)
    fit = surface.fit(weights[:, None], np.zeros((surface.terms.count, 1)), priors, curvature)
    return fit.averaged(surface.terms, signs.spillover)


def _free_moves(state: AutoState, surface: Surface, basis: Basis, cautious: Fit) -> Array:
    free = np.eye(basis.size)[:, basis.first_free :]
    if basis.first_free:
        own, seats = surface.terms.own, MEASURES + TREATMENT
        measured, direct = cautious.mean[own, seats], cautious.prior[own, seats]
        slopes = measured if measured[0] < direct[0] / 4 else direct  # a higher cutoff admits fewer
        free[0] = -slopes[1:] / slopes[0] if slopes[0] else 0.0
    return free
