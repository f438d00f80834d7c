"""A local quadratic, fitted to all the epochs that are kept.

An agent who is offered the rule u, after the published rule has stood at ū, is worth

    level + gᵀu + ½·uᵀHu  +  sᵀū + ½·Σ kⱼūⱼ².

So g is the effect of one's own offer, and s the *spillover*: what comes late or through others.
Contrasts between arms show g and H, and the epochs' levels show g + s. A quadratic is exact only
near its centre, so each row's variance has a part that grows with its distance (Fan and Gijbels
1996), and the rows are combined with a normal prior by generalised least squares.
"""

import functools
from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from scipy.linalg.blas import dtrsm

from abm._numerics.arrays import Array
from abm.learning.auto import memory
from abm.learning.auto.constants import DRIFT, FULL
from abm.learning.auto.geometry import Basis
from abm.learning.auto.state import AutoState

PRIOR_SHARE = 0.8
"""The prior standard deviation of a curvature, as a share of its expected size. It leaves a chance
of about a tenth that the hill is a valley."""
GOOD_LEVELS = 4
"""The levels' misfit is judged as if so many more had fitted just as their errors say."""


class Terms:
    """The places of the unknowns, for so many axes."""

    def __init__(self, size: int) -> None:
        upper = np.triu_indices(size if size <= FULL else 0, 1)
        self.size = size
        self.rows, self.columns = (np.append(np.arange(size), each) for each in upper)
        """Of each entry of H that is estimated, the diagonal first."""
        self.own = slice(1, 1 + size)
        self.scale = 1 + size
        """H is this multiple of the expected curvature, plus the `entries`."""
        self.entries = slice(2 + size, 2 + size + len(self.rows))
        self.spillover = slice(self.entries.stop, self.entries.stop + size)
        self.spillover_curvature = slice(self.spillover.stop, self.spillover.stop + size)
        self.transient = slice(
            self.spillover_curvature.stop, self.spillover_curvature.stop + size + 1
        )
        self.count = self.transient.stop


terms_for = functools.cache(Terms)


class Priors(NamedTuple):
    """How far the unknowns may lie from their prior means."""

    own: Array | float
    spillover: Array | float
    curvature: float
    """How large it is."""
    doubt: float
    """The share of that by which it may differ from what is expected."""
    chance: float
    """Of any spillover."""
    transient: float

    def sd(self, terms: Terms) -> Array:
        """A standard deviation for each unknown."""
        sd, share = np.empty(terms.count), PRIOR_SHARE * self.doubt
        sd[0] = 1e3 * np.max(self.own)  # nothing is known of the level
        sd[terms.own], sd[terms.spillover], sd[terms.scale] = self.own, self.spillover, share
        crossed = terms.rows != terms.columns
        sd[terms.entries] = (
            share * self.curvature * np.where(crossed, (2 * terms.size) ** -0.5, PRIOR_SHARE)
        )
        sd[terms.spillover_curvature] = (self.chance + 1e-3) ** 0.5 * self.curvature
        sd[terms.transient] = self.transient * np.append(np.full(terms.size, 0.5), 1.0)
        return sd


class Fit(NamedTuple):
    """The posterior of the unknowns."""

    mean: Array
    """(unknowns, responses)."""
    covariance: Array
    """For the first response. Another's is larger by the ratio of their variances."""
    sampling: Array
    """The part of it that is the noise of the estimate, and not what the prior leaves open."""
    residuals: Array
    """Of the first response in each contrast, in standard errors."""
    level_misfit: float
    """The levels' mean squared residual, in standard errors."""
    misfit_shares: Array
    """The share of each contrast's variance that is the quadratic's own error."""
    noises: Array
    """The variance of each response, for one agent."""
    prior: Array
    prior_sd: Array
    expected: Array
    """The Hessian of which the unknown `scale` is a multiple."""

    def averaged(self, terms: Terms, chance: float) -> "Fit":
        """The average of this fit, which has this `chance`, and of the same without spillover."""
        late = slice(terms.spillover.start, terms.spillover_curvature.stop)
        sd = self.prior_sd[late]
        scaled = self.covariance[late, late] / np.outer(sd, sd)
        gain = np.linalg.solve(scaled, self.covariance[late] / sd[:, None]).T / sd
        change, absent = gain @ self.mean[late], (1 - chance) * gain
        between = chance * (1 - chance) * np.outer(change[:, 0], change[:, 0])
        sampling = self.sampling - absent @ self.sampling[late]
        return self._replace(
            mean=self.mean - (1 - chance) * change,
            covariance=self.covariance - absent @ self.covariance[late] + between,
            sampling=sampling - sampling[:, late] @ absent.T,
        )

    def errors_of(self, rows: Array) -> Array:
        """The standard error of each of `rows` times the first response's unknowns."""
        return np.sqrt(np.abs(np.vecdot(rows @ self.covariance, rows)))


class Surface:
    """The rows of the regression, in the coordinates of a `basis`."""

    def __init__(self, state: AutoState, basis: Basis) -> None:
        levels, contrasts = state["levels"], state["contrasts"]
        self.terms = terms_for(basis.size)
        self._first_free, self._state = basis.first_free, state
        self.epoch_of = np.searchsorted(levels["end"], contrasts["end"])
        rate = state["memory"]["kind"]
        self.remembers = rate > 0
        span = int(self.remembers)  # where rules are remembered, an epoch's first half is left out
        self.published = basis.coordinates(levels["point"])
        remembered = basis.coordinates(levels["remembered"][:, rate, :-1])
        self.distances = _norm(self.published)
        self.inherited = levels["remembered"][:, rate, -1] * self.remembers
        self.unsettled = np.hypot(_norm(remembered - self.published), self.inherited)
        self.level_values, self.level_agents = levels["mean"][:, span], levels["agents"][:, span]

        # Epochs within a third of a length count alike, and further ones for very little.
        weights = levels["agents"][:, 0] / (0.1 + self.distances**2) ** 3
        self.covariance = np.tensordot(weights / weights.sum(), levels["covariance"], 1)
        """Of one agent's measures, near the centre."""

        self._arms = arms = basis.coordinates(contrasts["points"])
        self.half_steps = (arms[:, 0] - arms[:, 1]) / 2
        self.widths = _norm(self.half_steps)
        self.contrast_values = np.vstack([contrasts["values"][:, 0], contrasts["values"][:, 1]])
        self._contrasts, self._levels = self._rows(self._own_terms)
        self._levels += self._spillover_terms(remembered)
        self._levels[:, self.terms.transient] = np.column_stack(
            [remembered - self.published, self.inherited]
        )

    def expect(self, hessian: Array) -> None:
        """Say which Hessian the fits that follow are to expect."""
        self._expected = hessian
        rows = self._rows(lambda points: np.vecdot(points @ hessian, points)[:, None] / 2)
        self._contrasts[:, self.terms.scale], self._levels[:, self.terms.scale] = (
            r[:, 0] for r in rows
        )

    def _rows(self, terms: Callable[[Array], Array]) -> tuple[Array, Array]:
        """The regressors of the contrasts and of the levels, from the `terms` of any rules."""
        levels = terms(self.published)
        up, down = (terms(self._arms[:, side]) - levels[self.epoch_of] for side in (0, 1))
        shares = self._state["contrasts"]["shares"]  # an epoch's mean bears its experiment's cost
        np.add.at(levels, self.epoch_of, shares[:, :1] * up + shares[:, 1:] * down)
        return np.vstack([(up - down) / 2, (up + down) / 2]), levels

    def noise_of(self, weights: Array) -> float:
        """The variance of a combination of one agent's measures. It stays above zero even where
        everybody fares the same."""
        rounding = (1e-7 * self.level_values[-1] @ weights) ** 2
        return max(float(weights @ self.covariance @ weights), rounding, 1e-200)

    def fit(self, weights: Array, prior: Array, priors: Priors, curvature: float) -> Fit:
        """Regress combinations of the measures, one for each column of `weights`.

        Args:
            weights: (measures, responses). The first response sets the rows' weights.
            prior: The prior mean of the unknowns, but for the level: (unknowns, responses).
            priors: Their spread, for the first response.
            curvature: The size of that response's curvature, by which the quadratic's errors go.
        """
        state, first, prior_sd = self._state, weights[:, 0], priors.sd(self.terms)
        noises = np.vecdot(weights.T, weights.T @ self.covariance)
        noises[0] = self.noise_of(first)
        # An epoch that happens to lack outliers counts for no more than a usual one.
        variances = np.maximum(state["levels"]["covariance"] @ first @ first, noises[0])
        contrast_values, level_values = self.contrast_values @ weights, self.level_values @ weights
        prior = np.vstack([level_values[-1], prior[1:]])
        sampling = (state["contrasts"]["variances"] * variances[self.epoch_of, None]).T.ravel()
        misfit = (curvature * self._contrast_errors()) ** 2
        scaling = 1 / np.sqrt(sampling + misfit)
        lower = np.linalg.cholesky(self._level_covariance(variances, curvature))
        levels = np.hstack([self._levels, level_values - self._levels @ prior])
        rows = np.vstack(
            [
                np.hstack([self._contrasts, contrast_values - self._contrasts @ prior])
                * scaling[:, None],
                dtrsm(1.0, lower, levels, lower=1),
            ]
        )
        design, surprises = rows[:, : self.terms.count] * prior_sd, rows[:, self.terms.count :]
        covariance = np.linalg.inv(design.T @ design + np.eye(self.terms.count))
        change = covariance @ (design.T @ surprises)
        residuals = surprises[:, 0] - design @ change[:, 0]
        residuals, unexplained = residuals[: len(scaling)], residuals[len(scaling) :]
        leverage = np.vecdot(design[len(scaling) :] @ covariance, design[len(scaling) :])
        units = np.outer(prior_sd, prior_sd)
        return Fit(
            prior + prior_sd[:, None] * change,
            covariance * units,
            (covariance - covariance @ covariance) * units,
            residuals,
            (unexplained @ unexplained + GOOD_LEVELS) / ((1 - leverage).sum() + GOOD_LEVELS),
            misfit * scaling**2,
            noises,
            prior,
            prior_sd,
            self._expected,
        )

    def at(self, fit: Fit, coordinates: Array) -> Array:
        """What turns the unknowns of a `fit` into the long-run value of the rule at some
        `coordinates`, or at each row of them."""
        points = np.atleast_2d(coordinates)
        found = self._own_terms(points) + self._spillover_terms(points)
        found[:, self.terms.scale] = np.vecdot(points @ fit.expected, points) / 2
        return found.reshape(*coordinates.shape[:-1], -1)

    def cost_of_arms(self, fit: Fit) -> float:
        """What the latest epoch's arms added to the mean of a `fit`'s first response."""
        latest = self.epoch_of == len(self.published) - 1
        if not latest.any():
            return 0.0
        arms = self.at(fit, self._arms[latest].reshape(-1, self.terms.size))
        published = self.at(fit, self.published[-1])
        shares = self._state["contrasts"]["shares"][latest].ravel()
        return float(shares @ (arms - published) @ fit.mean[:, 0])

    def slopes_at(self, fit: Fit, coordinates: Array) -> Array:
        """What turns them into the long-run gradient there: (axes, unknowns)."""
        steps = np.eye(self.terms.size)
        above, below = self.at(fit, np.vstack([coordinates + steps, coordinates - steps])).reshape(
            2, len(steps), -1
        )
        return (above - below) / 2

    def bends_along(self, fit: Fit, directions: Array) -> Array:
        """What turns them into the long-run curvature along each row of `directions`."""
        found = 2 * self.at(fit, directions)
        found[:, : self.terms.scale] = found[:, self.terms.spillover] = 0
        return found

    def hessian(self, fit: Fit) -> Array:
        """The long-run Hessian of a `fit`'s first response."""
        terms, unknowns = self.terms, fit.mean[:, 0]
        entries = np.zeros((terms.size, terms.size))
        entries[terms.rows, terms.columns] = unknowns[terms.entries]
        entries[terms.columns, terms.rows] = unknowns[terms.entries]
        late = np.diag(unknowns[terms.spillover_curvature])
        return unknowns[terms.scale] * fit.expected + entries + late

    def value_error(self, distance: Array | float) -> Array | float:
        """By how many times the curvature the quadratic may be wrong at this `distance`."""
        return self._state["roughness"] * distance**3 / 3

    def _own_terms(self, points: Array) -> Array:
        terms, found = self.terms, np.zeros((len(points), self.terms.count))
        found[:, 0], found[:, terms.own] = 1, points
        found[:, terms.entries] = points[:, terms.rows] * points[:, terms.columns]
        found[:, terms.entries.start : terms.entries.start + terms.size] /= 2
        return found

    def _spillover_terms(self, points: Array) -> Array:
        terms, found = self.terms, np.zeros((len(points), self.terms.count))
        points = points * (np.arange(terms.size) >= self._first_free)  # a cutoff follows the rule
        found[:, terms.spillover], found[:, terms.spillover_curvature] = points, points**2 / 2
        return found

    def _contrast_errors(self) -> Array:
        """The next term of Taylor's series, for each slope and then each second difference."""
        roughness, width = self._state["roughness"], self.widths
        distance, unsettled = self.distances[self.epoch_of], self.unsettled[self.epoch_of]
        slope = roughness * (distance**2 + width**2 / 3) / np.sqrt(self.terms.size) + unsettled
        slope += self._state["spillover"] * distance / 2
        bend = roughness * (distance + width / 4) + self._state["spillover"] / 2
        return np.concatenate([width * slope, width**2 * bend])

    def _level_covariance(self, variances: Array, curvature: float) -> Array:
        """Each level has its own error, and the world wanders between it and the latest."""
        sampling = variances / self.level_agents * memory.level_noise(self._state)
        lateness = self.unsettled * (np.sqrt(variances) / 10 + curvature * self.distances / 2)
        own = sampling + (curvature * self.value_error(self.distances)) ** 2 + lateness**2
        shares = self._state["contrasts"]["shares"].sum(axis=1)
        costs = np.bincount(self.epoch_of, shares * self.widths**2, len(own)) * curvature / 2
        own += (costs / 2) ** 2  # what the arms cost is known only roughly
        wandered = np.append(np.cumsum(DRIFT * sampling[:0:-1])[::-1], 0.0)
        return np.diag(own) + np.minimum.outer(wandered, wandered)


def _norm(rows: Array) -> Array:
    return np.sqrt(np.vecdot(rows, rows))
