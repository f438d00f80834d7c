"""Exact best responses to a linear score, for built-in costs.

A report that is not finite marks an agent for whom the formula does not hold.
"""

from typing import Any, NamedTuple

import numpy as np
from numba import njit

from abm._numerics.arrays import Array, column
from abm._numerics.compiling import compiled
from abm._numerics.sums import dot, select, total
from abm.agents.best_response.decision import Decision
from abm.agents.best_response.noisy_cutoff import best_gain
from abm.agents.best_response.noisy_cutoffs import best_gain_of_several
from abm.agents.costs import Absolute, FixedCost, Quadratic, terms
from abm.core.noise import Gaussian


class Rates(NamedTuple):
    """A built-in cost taken apart. None stands for a term that is absent."""

    square: Array | None = None
    matrix: Array | None = None
    linear: Array | None = None
    fee: Array | None = None

    @classmethod
    def of(cls, decision: Decision) -> "Rates | None":
        """None for any other cost, for a fee on each feature, and for a matrix together with bounds
        or other rates."""
        rates = cls.parts(decision)
        if rates is None:
            return None
        if rates.fee is not None and rates.fee.ndim == 2 and len(decision.truth) > 1:
            return None
        if rates.matrix is not None:
            alone = rates.square is None and rates.linear is None
            plain = decision.bounds is None and decision.start is decision.truth
            return rates if alone and plain and len(rates.matrix) == len(decision.truth) else None
        return rates

    @classmethod
    def parts(cls, decision: Decision) -> "Rates | None":
        """The terms of the agents' cost, whether or not a formula can use them. A `fee` with a row
        for each feature is charged for each. None for a cost that is not built in."""
        if not decision.agents.defines("effort"):
            return None
        found: dict[str, Array] = {}
        for term in terms(decision.cost):
            name = _TERMS.get(type(term))
            if name is None:
                return None
            assert isinstance(term, Quadratic | Absolute | FixedCost)
            rate = term.rates(decision.truth.shape)
            if isinstance(term, Quadratic) and term.matrix is not None:
                name, rate = "matrix", term.matrix
            if name == "fee" and name in found and (found[name].ndim == 2) != (rate.ndim == 2):
                return None
            found[name] = found[name] + rate if name in found else rate
        return cls(**found)

    def straight(self, decision: Decision) -> bool:
        """Whether the cheapest moves lie along `direction`: at a quadratic cost, with nothing free
        or in the way."""
        if self.square is None or self.linear is not None or decision.bounds is not None:
            return self.matrix is not None
        return bool(self.square.min(initial=1) > 0)

    def direction(self, weights: Array, decision: Decision) -> Array:
        """At a quadratic cost the cheapest way to gain score is along this, and a gain g costs
        g² / (weights · direction)."""
        if self.matrix is None:
            direction = weights / self.square
            for j in decision.frozen:
                direction[j] = 0
            return direction
        free = decision.free
        matrix = self.matrix[free][:, free].T
        direction = np.zeros((len(weights), max(weights.shape[1], len(matrix))))
        direction[free] = np.linalg.solve(matrix, weights[free].T[..., None])[..., 0].T
        return direction


_TERMS: dict[type, str] = {Quadratic: "square", Absolute: "linear", FixedCost: "fee"}


def closed_form(decision: Decision) -> Array | None:
    """None when there is no formula for this kind of agent, rule and allocation."""
    agents, belief = decision.agents, decision.belief
    if agents.defines("utility") or decision.moves.discrete or decision.budget_rows is not None:
        return None
    weights = decision.weights
    if weights is None or not agents.defines("truth"):
        return None
    rates = Rates.of(decision)
    if rates is None:
        return None
    if limits := belief.allocation.identity_range:
        return _direct(decision, rates, weights, *limits)
    if belief.allocation.levels is None:
        return None
    if belief.policy.noise is None:
        return _hard_cutoffs(decision, rates, weights)
    return _noisy_cutoffs(decision, rates, weights)


def _direct(
    decision: Decision, rates: Rates, weights: Array, low: float, high: float
) -> Array | None:
    """Each feature moves until its marginal cost is its weight, or the treatment is capped."""
    clipped = low > -np.inf or high < np.inf
    if decision.agents.defines("benefit") or (clipped and decision.belief.policy.noise):
        return None
    truth = decision.truth
    if rates.straight(decision):
        report = truth + rates.direction(weights, decision) / 2
    else:
        pull = np.maximum(np.abs(weights) - _or_zero(rates.linear), 0)
        report = truth + np.where(pull > 0, np.sign(weights) * pull / _or_zero(rates.square) / 2, 0)
        if decision.bounds or decision.frozen:
            report = report.clip(*decision.box)
    if high < np.inf:
        gain = np.maximum(high - decision.score(truth), 0)
        capped = cheapest(decision, rates, weights, gain)
        report = np.where(dot(weights, report - truth) > gain, capped, report)
    return _unless_staying_pays(decision, report) if clipped or rates.fee is not None else report


def _hard_cutoffs(decision: Decision, rates: Rates, weights: Array) -> Array:
    """Move just to the cutoff whose prizes most exceed the cost of getting there, if any do."""
    truth, score = decision.truth, decision.score(decision.truth)
    best, most, won = truth, np.zeros(len(decision)), np.zeros(len(decision))
    for cutoff, prize in zip(decision.belief.cutoffs, decision.prizes, strict=True):
        short = score < cutoff
        gain = np.maximum(cutoff - score, rounding(weights, truth, score, cutoff)) * short
        report = cheapest(decision, rates, weights, gain)
        won += prize * short
        surplus = won - decision.effort(report)
        report = push_over(decision, weights, report, cutoff)
        better = (surplus >= most) & (won > 0) & (decision.score(report) >= cutoff)
        best, most = np.where(better, report, best), np.where(better, surplus, most)
    for prize in decision.prizes:
        if not np.all(
            prize >= 0
        ):  # those who would rather be below a cutoff are left to the search
            best = np.where(prize >= 0, best, np.nan)
    return best


def _noisy_cutoffs(decision: Decision, rates: Rates, weights: Array) -> Array | None:
    belief, noise = decision.belief, decision.belief.policy.noise
    quadratic = rates.linear is None and (rates.square is not None or rates.matrix is not None)
    if not (quadratic and isinstance(noise, Gaussian)):
        return None
    direction, score = rates.direction(weights, decision), decision.score(decision.truth)
    reach, prizes = dot(direction, weights), decision.prizes
    if len(prizes) > 1:
        leads = np.array([score - cutoff for cutoff in belief.cutoffs])
        gain = best_gain_of_several(leads, column(prizes), reach, noise.sd)
    elif isinstance(prize := prizes[0], float) and prize == 1:
        gain = best_gain(np.subtract(score, belief.cutoff, out=score), reach, noise.sd)
    else:
        lead = np.sign(prize) * (score - belief.cutoff)
        gain = prize * best_gain(lead, reach * abs(prize), noise.sd)
    in_place = direction if direction.shape == decision.truth.shape else None
    report = np.multiply(direction, gain, out=in_place)
    report += decision.truth
    if decision.bounds:  # The best of all reports is also the best within bounds that allow it.
        report[(report < decision.box[0]) | (report > decision.box[1])] = np.nan
    return report if rates.fee is None else _unless_staying_pays(decision, report)


def _unless_staying_pays(decision: Decision, report: Array) -> Array:
    stay = decision.utility(decision.truth) >= decision.utility(report)
    return np.where(stay & np.isfinite(report).all(axis=0), decision.truth, report)


def cost_of_reaching(decision: Decision) -> Array | None:
    """The least cost of bringing each score up to the cutoff; None if no formula gives it."""
    if decision.weights is None or decision.moves.discrete or decision.budget_rows is not None:
        return None
    if (rates := Rates.of(decision)) is None:
        return None
    weights, cutoff = decision.weights, decision.belief.cutoff
    gain = np.maximum(cutoff - (score := decision.score(decision.truth)), 0)
    if rates.fee is None and rates.straight(decision):
        cost = gain**2 / dot(rates.direction(weights, decision), weights)
    else:
        report = cheapest(decision, rates, weights, gain)
        reaches = cutoff - decision.score(report) <= rounding(weights, report, score, cutoff)
        cost = np.where(reaches, decision.effort(report), np.inf)
    return select(~(gain > 0), 0.0, cost)


def cheapest(decision: Decision, rates: Rates, weights: Array, gain: Array) -> Array:
    """The cheapest report that adds `gain` to weights · start, or else comes nearest to it."""
    if rates.straight(decision):
        direction = rates.direction(weights, decision)
        reach = dot(direction, weights)
        return decision.start + direction * np.where(reach > 0, gain / reach, 0)
    if len(weights) == 1 and not decision.frozen:
        movable = (weights != 0) & (_or_zero(rates.square) + _or_zero(rates.linear) < np.inf)
        report = decision.start + gain * np.where(movable, 1 / weights, 0)
        return report.clip(*decision.bounds) if decision.bounds else report
    weights = weights * np.sign(gain)
    room = np.where(weights > 0, decision.box[1], decision.box[0]) - decision.start
    given = (np.abs(weights), _or_zero(rates.square), _or_zero(rates.linear), np.abs(room))
    # Agent by agent in memory, and in one layout so that the kernel is compiled once.
    sizes, square, linear, room = (np.broadcast_to(x, room.shape).T.copy() for x in given)
    _fill_cheapest_first(room, sizes, square, linear, np.abs(gain))
    return (decision.start + np.sign(weights) * room.T).clip(*decision.box)


def rounding(weights: Array, report: Array, score: Array, level: Array) -> Array:
    """More than rounding can change a linear score by, on its way to `level`."""
    size = total(np.abs(weights * report)) + np.abs(score) + np.abs(level)
    return 2e-15 * len(report) * size + 1e-300


def push_over(decision: Decision, weights: Array, report: Array, cutoff: Any) -> Array:
    """`report`, pushed over the cutoff for those who have moved and miss it only by rounding."""
    move, score = report - decision.start, decision.score(report)
    short = (score < cutoff) & (cutoff - score < 1e4 * rounding(weights, report, score, cutoff))
    nudge = (np.abs(report) + np.abs(move)) * (move != 0) * (np.sign(weights) * 2.0**-53)
    short &= nudge.any(axis=0)
    for _ in range(64):
        if not short.any():
            break
        report = np.where(short, report + nudge, report)
        if decision.bounds:
            report = report.clip(*decision.box)
        short &= decision.score(report) < cutoff
        nudge *= 2
    return report


def _or_zero(rate: Array | None) -> Any:
    return 0.0 if rate is None else rate


@compiled(nogil=True, error_model="numpy")
def _fill_cheapest_first(
    moves: Array, weights: Array, square: Array, linear: Array, gains: Array
) -> None:
    """Turn each agent's room to move into its cheapest moves. As the price of score rises, feature
    j starts to move at `prices[0, j]` and has used its room at `prices[1, j]`. The gain is linear
    between those prices, and jumps where they coincide."""
    features = moves.shape[1]
    prices = np.empty((2, features))
    for i in range(len(gains)):
        room, need = moves[i], gains[i]
        for j in range(features):
            weight = weights[i, j]
            movable = weight > 0 and square[i, j] + linear[i, j] < np.inf
            room[j] = min(room[j], need / weight) if movable else 0.0
            prices[0, j] = linear[i, j] / weight if movable else 0.0
            prices[1, j] = prices[0, j] + 2 * square[i, j] * room[j] / weight if movable else 0.0
        # Each price counts twice: just before a jump, and just after.
        under, over, short, ample = (0.0, False), (np.inf, True), 0.0, np.inf
        for k in range(4 * features if need > 0 else 0):
            at, gain = (prices[k % 2, k // 4], k % 4 > 1), 0.0
            for j in range(features):
                gain += weights[i, j] * room[j] * _used(at, prices[0, j], prices[1, j])
            if gain < need and at > under:
                under, short = at, gain
            elif gain >= need and at < over:
                over, ample = at, gain
        share = (need - short) / (ample - short)
        for j in range(features):
            before = _used(under, prices[0, j], prices[1, j])
            room[j] *= before + share * (_used(over, prices[0, j], prices[1, j]) - before)


@njit(inline="always")
def _used(at: tuple[float, bool], first: float, last: float) -> float:
    price, after = at
    if price > last or (price == last and (after or first < last)):
        return 1.0
    return (price - first) / (last - first) if price > first else 0.0
