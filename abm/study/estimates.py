"""What one wave shows, whichever learner asked for it.

The gradient is the slope of the objective v on the rules that people were offered. Under a capacity
it is Γ_v,β − Γ_v,s · Γ_W,β / Γ_W,s, with s the cutoff and W the admission. Standard errors are
White's (HC0), through the delta method for that ratio.
"""

from typing import NamedTuple

import numpy as np
from scipy.special import chdtrc

from abm._numerics.arrays import Array
from abm._numerics.blocks import blocks
from abm.core.allocation import Capacity
from abm.core.batch import Batch

LEVEL = 0.05
Z = 1.959963984540054
"""Standard errors in half a 95% interval."""


class Gradient(NamedTuple):
    """NaN for a parameter about which the offers say nothing."""

    slopes: Array
    errors: Array
    p_value: float
    """Of the Wald test that the gradient is zero in every direction that was varied."""


class Regression:
    """Least squares with an intercept on the rows of `design`: (regressors, people)."""

    def __init__(self, design: Array) -> None:
        centred = design - design.mean(axis=1, keepdims=True)
        centred[np.ptp(design, axis=1) == 0] = 0
        gram = centred @ centred.T
        self.inverse, self.identified, self.rank = _invert(gram)
        self._centred = centred

    def slopes(self, response: Array) -> Array:
        return self.inverse @ (self._centred @ (response - response.mean()))

    def residuals(self, response: Array) -> Array:
        return response - response.mean() - self.slopes(response) @ self._centred

    def covariance(self, response: Array) -> Array:
        residuals = self.residuals(response)
        scores = (self._centred[:, block] * residuals[block] for block in blocks(len(response)))
        return self.inverse @ sum(each @ each.T for each in scores) @ self.inverse


def gradient(batch: Batch) -> Gradient:
    policy, params = batch.problem.policy, batch.offer.params
    nothing = Gradient(np.full(policy.size, np.nan), np.full(policy.size, np.nan), np.nan)
    basis = policy.directions(params)
    count, competing = basis.shape[1], isinstance(batch.problem.allocation, Capacity)
    if not (batch.offer.directions and count):
        return nothing
    fit = Regression(_moves(batch, basis, competing))
    response, mix = batch.value, np.eye(count)
    if competing:
        seats = fit.slopes(batch.treatment)
        if not (fit.identified[-1] and seats[-1] < 0):
            return nothing
        response = response - fit.slopes(response)[-1] / seats[-1] * batch.treatment
        mix = np.column_stack([mix, -seats[:-1] / seats[-1]])
    known = fit.identified[:count]
    if fit.rank <= competing or len(batch) <= fit.rank + 1:
        return nothing
    slopes, covariance = mix @ fit.slopes(response), mix @ fit.covariance(response) @ mix.T
    precision, _, rank = _invert(covariance)
    p_value = chdtrc(rank, slopes @ precision @ slopes) if rank else np.nan
    seen = basis.any(axis=1) & ~basis[:, ~known].any(axis=1)
    errors = np.sqrt((basis @ covariance @ basis.T).diagonal().clip(0))
    return Gradient(*np.where(seen, [basis @ slopes, errors], np.nan), float(p_value))  # type: ignore[call-arg]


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
    fit, response = Regression(draws), response.astype(float)
    explained = 1 - fit.residuals(response).var() / response.var()
    return float(chdtrc(fit.rank, max(len(response) * explained, 0))) if fit.rank else np.nan


def mean_and_error(values: Array) -> tuple[float, float]:
    return float(values.mean()), float(values.std(ddof=1) / np.sqrt(len(values)))


def _invert(gram: Array) -> tuple[Array, Array, int]:
    """A pseudo-inverse that units do not affect, which rows it pins down, and the rank."""
    scale = np.sqrt(np.where(gram.diagonal() > 0, gram.diagonal(), 1))
    unit = gram / np.outer(scale, scale)
    inverse = np.linalg.pinv(unit, rtol=1e-10, hermitian=True)
    kept = (inverse @ unit).diagonal()
    return inverse / np.outer(scale, scale), kept > 1 - 1e-5, round(kept.sum())
