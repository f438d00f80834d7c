"""What one wave shows, whichever learner asked for it.

The gradient is the slope of the objective on the rules that people were offered. Under a capacity
it is Sahoo and Wager's, which counts how the cutoff moves. Standard errors are White's (HC0).

Offers a step h either side of the rule measure J′ + J‴·h²/6, and not the slope J′ itself. With h in
standard deviations of the scores, |J‴| is taken to be at most |J′| + 2·|J″|, as it is for a
threshold near the middle of normal scores. A gradient's interval is widened by that bias.
"""

from typing import NamedTuple

import numpy as np
from scipy.linalg import null_space
from scipy.special import chdtrc

from abm._numerics.arrays import Array
from abm._numerics.blocks import blocks
from abm._numerics.least_squares import LeastSquares
from abm._numerics.whitening import invert
from abm.core.batch import Batch
from abm.core.policy import Linear
from abm.learning.competition import admitted, equilibrium_weights
from abm.study.scores import score_moments

LEVEL = 0.05
Z = 1.959963984540054
"""Standard errors in half a 95% interval."""


class Gradient(NamedTuple):
    """NaN for a parameter about which the offers say nothing."""

    slopes: Array
    errors: Array
    p_value: float
    """Of the Wald test that the gradient is zero in every direction that was varied."""
    biases: Array
    """How far the width of the offers may have put each slope off."""


def gradient(batch: Batch) -> Gradient:
    """The gradient at the rule that `batch` was offered. There is none where people compete for
    anything but a capacity: one's own offer does not show what a rule does to the others."""
    policy, allocation = batch.problem.policy, batch.problem.allocation
    unknown = np.full(policy.size, np.nan)
    nothing = Gradient(unknown, unknown, np.nan, unknown)
    basis = policy.feasible.directions(batch.offer.params)
    count, competing = basis.shape[1], allocation.competitive
    if not (batch.offer.directions and count) or (competing and allocation.capacity is None):
        return nothing
    if not (batch.draws.min(axis=1) < 0).all():  # a challenger shows a slope halfway to itself
        return nothing._replace(p_value=association(batch.draws, batch.value))
    fit = LeastSquares(_moves(batch, basis, competing))
    if fit.rank == count - 1 and (others := _without_stretch(batch)) is not None:
        other = LeastSquares(_moves(batch, others, competing))
        if other.rank == fit.rank:
            basis, count, fit = others, count - 1, other
    if fit.rank <= competing or len(batch) <= fit.rank + 1:
        return nothing
    response, weights = batch.value, np.eye(count, count + competing)
    if competing:
        value, seats = fit.slopes(batch.value), fit.slopes(admitted(batch))
        if not (fit.identified[-1] and seats[-1] < 0):
            return nothing
        weights, seat_value = equilibrium_weights(weights, value, seats, seats[-1])
        response = response - seat_value * admitted(batch)
    known, slopes = fit.identified[:count], weights @ fit.slopes(response)
    covariance = weights @ fit.covariance(response)[1:, 1:] @ weights.T
    precision, _, rank = invert(covariance)
    p_value = chdtrc(rank, slopes @ precision @ slopes) if rank else np.nan
    seen = basis.any(axis=1) & ~basis[:, ~known].any(axis=1)
    errors = np.sqrt((basis @ covariance @ basis.T).diagonal().clip(0))
    per_draw = np.array([basis @ weights @ fit.slopes(z.astype(float)) for z in batch.draws])
    biases = _width_biases(batch, response) @ np.abs(per_draw)
    slopes, errors, biases = np.where(seen, [basis @ slopes, errors, biases], np.nan)
    return Gradient(slopes, errors, float(p_value), biases)


def _without_stretch(batch: Batch) -> Array | None:
    """Where stretching a rule about its threshold changes no decision, the gradient is zero along
    that stretch, and offers need not try it. These columns span the other moves."""
    policy, allocation = batch.problem.policy, batch.problem.allocation
    if not (isinstance(policy, Linear) and allocation.binary and batch.problem.objective):
        return None
    if allocation.competitive or policy.noise or not policy.feasible.free.all():
        return None
    stretch, cutoff = np.array(batch.offer.params), allocation.lowest_cutoff()
    if policy.feasible.is_curved or (cutoff and not policy.has_intercept):
        return None
    stretch[0] -= cutoff
    return null_space(stretch[None]) if stretch.any() else None


def _width_biases(batch: Batch, response: Array) -> Array:
    """The bound on the bias of the slope along each of the offer's directions."""
    offer, draws = batch.offer, batch.draws
    if "reports" not in vars(batch):  # a simulation keeps them only if its learner reads them
        return np.zeros(offer.directions)
    squares = score_moments(offer, batch.problem.policy, batch.participants.reports).diagonal()
    if not offer.one_at_a_time:  # then everybody is moved along the other directions too
        squares = np.full(len(squares), squares.sum())
    slopes, curvatures = np.split(LeastSquares(np.vstack([draws, draws**2])).slopes(response), 2)
    return squares / 6 * np.abs(slopes) + 2 * np.sqrt(squares) / 3 * np.abs(curvatures)


def _moves(batch: Batch, basis: Array, competing: bool) -> Array:
    """How far each person's rule lay along each direction and, if they compete, their cutoff."""
    offer, moves = batch.offer, np.empty((basis.shape[1] + competing, len(batch)))
    for block in blocks(len(batch)):
        draws = batch.draws[:, block]
        rules = offer.rules(draws, batch.problem.policy)
        moves[: basis.shape[1], block] = basis.T @ (rules - offer.params[:, None])
        if competing:
            moves[-1, block] = offer.shifts(draws)
    return moves


def dropout(draws: Array, answered: Array) -> float:
    """The p-value of the score test (n·R²) that answering is independent of the perturbation: of
    its direction and, where that varies, its size. NaN if there is nothing to test."""
    sizes = np.abs(draws)
    return association(np.vstack([draws, sizes[np.ptp(sizes, axis=1) > 0]]), answered)


def association(draws: Array, response: Array) -> float:
    """The p-value of the score test (n·R²) that `response` is independent of `draws`. NaN if
    there is nothing to test."""
    if not draws.size or (response == response[0]).all():
        return np.nan
    fit, response = LeastSquares(draws), response.astype(float)
    explained = 1 - fit.residuals(response).var() / response.var()
    return float(chdtrc(fit.rank, max(len(response) * explained, 0))) if fit.rank else np.nan


def mean_and_error(values: Array) -> tuple[float, float]:
    """The mean of `values`, and its standard error."""
    return float(values.mean()), float(values.std(ddof=1) / np.sqrt(len(values)))
