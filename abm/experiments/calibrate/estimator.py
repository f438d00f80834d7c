"""The method of simulated moments (McFadden 1989; Pakes and Pollard 1989).

The estimate minimises the *criterion* g(θ)ᵀ Ω⁻¹ g(θ), for the gaps g between the data's moments and
the model's, and their covariance Ω.

A rough search over the whole box, on a few thousand rows, finds where to look. The last steps use
only the combinations of gaps that the settings move, one for each setting. The others add nothing
to the estimate but the roughness of a simulation, and they test the fit.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import lru_cache

import numpy as np

from abm._numerics.arrays import Array
from abm._numerics.streams import key
from abm.errors import Error, RunError
from abm.experiments.calibrate import covariance as covariances
from abm.experiments.calibrate.comparison import Comparison, Expected
from abm.experiments.calibrate.covariance import GapCovariance
from abm.experiments.calibrate.ranges import Ranges
from abm.experiments.calibrate.search import (
    Minimum,
    Residuals,
    Secants,
    criterion,
    linear_minimum,
    minimise,
)
from abm.experiments.calibrate.twins import Twins
from abm.scenario.scenario import Scenario

POINTS_PER_SETTING, STARTS = 24, 4
"""The rough search tries so many points, and descends from the best few."""
SIGNIFICANT_RISE = 25.0
"""A rise of the criterion that chance does not explain: five standard errors. Two minima are
different ones if such a rise lies between them, and one so far above the lowest is no rival."""
FINAL_TOLERANCE = 0.02
"""A criterion so near the minimum is a seventh of a standard error from it."""
ROUNDS, LEAST_PROGRESS = 4, 9.0
"""Weights and slopes are taken again, at most so often, until a round gains less than this."""


class Model:
    """The gaps of a `comparison` at each point of the box. `build` makes a point's scenario."""

    def __init__(
        self, build: Callable[[Array], Scenario], twins: Twins, comparison: Comparison
    ) -> None:
        self.build, self.twins, self.comparison = build, twins, comparison
        self.failure: tuple[Array, Exception] | None = None
        """The first point at which the scenario could not be simulated, and why."""
        self._gaps: dict[bytes, Array] = {}
        self._expected = lru_cache(maxsize=2)(self._simulate)

    def expected(self, point: Array) -> Expected:
        return self._expected(tuple(point.tolist()))

    def gaps(self, point: Array) -> Array:
        """They are infinite where the scenario refuses the settings, or gives no numbers."""
        if (name := point.round(12).tobytes()) not in self._gaps:
            try:
                self._gaps[name] = self.comparison.gaps(self.expected(point))
            except (Error, ArithmeticError, ValueError) as error:
                self._gaps[name] = np.full(len(self.comparison), np.inf)
                self.failure = self.failure or (point, error)
        return self._gaps[name]

    def residuals(self, weights: Array) -> Residuals:
        """The combinations `weights @ gaps`, as a function of the point."""

        def found(point: Array) -> Array:
            gaps = self.gaps(point)
            return weights @ gaps if np.isfinite(gaps).all() else np.full(len(weights), np.inf)

        return found

    def _simulate(self, point: tuple[float, ...]) -> Expected:
        return self.comparison.expected(self.twins.play(self.build(np.array(point))))


@dataclass(frozen=True, eq=False)
class Estimate:
    point: Array
    gap_covariance: GapCovariance
    weights: Array
    """The combinations of gaps that the settings move, each of variance 1: (settings, gaps)."""
    slopes: Array
    """Of those combinations, in each setting."""
    secants: Secants
    rivals: list[Minimum]
    """Minima elsewhere in the box, each with how much higher it is."""


def starting_points(rough: Model, ranges: Ranges) -> list[Array]:
    """The lowest minima of a `rough` model, the best first."""
    from scipy.stats import qmc  # slow to import

    sobol = qmc.Sobol(len(ranges), rng=np.random.default_rng(key("starts", rough.twins.seed)))
    points = ranges.spread_out(sobol.random_base2((POINTS_PER_SETTING * len(ranges)).bit_length()))
    residuals = rough.residuals(np.diag(1 / rough.comparison.scales))
    starts = sorted(points, key=lambda point: criterion(residuals, point))[:STARTS]
    if not np.isfinite(criterion(residuals, starts[0])):
        assert rough.failure is not None
        raise rough.failure[1]
    minima = _descend(residuals, starts)
    gap_covariance = covariances.in_the_data(rough.comparison, rough.expected(minima[0].point))
    minima = _descend(rough.residuals(gap_covariance.whitener), [each.point for each in minima])
    return [
        each.point for each in minima if each.criterion < minima[0].criterion + SIGNIFICANT_RISE
    ]


def _descend(residuals: Residuals, starts: Sequence[Array]) -> list[Minimum]:
    """The different minima that are reached from `starts`, the lowest first."""
    found = [minimise(residuals, start, Secants(len(start)), tolerance=1.0) for start in starts]
    kept: list[Minimum] = []
    for each in sorted(found, key=lambda each: each.criterion):
        # Two minima may have the same residuals, so it is the way between them that tells.
        between = (criterion(residuals, (each.point + other.point) / 2) for other in kept)
        if np.isfinite(each.criterion) and all(
            barrier > each.criterion + SIGNIFICANT_RISE for barrier in between
        ):
            kept.append(each)
    return kept


def estimate(model: Model, starts: Sequence[Array]) -> Estimate:
    """The best of the minima near `starts`."""
    comparison, secants = model.comparison, Secants(len(starts[0]))
    gap_covariance = covariances.in_the_data(comparison, model.expected(starts[0]))
    minima = [
        minimise(model.residuals(gap_covariance.whitener), x, secants, tolerance=4.0)
        for x in starts
    ]
    point, *others = (each.point for each in sorted(minima, key=lambda each: each.criterion))
    for _ in range(ROUNDS):
        gap_covariance = covariances.in_the_model(
            comparison, model.expected(point), model.twins, model.build(point)
        )
        whitened = model.residuals(gap_covariance.whitener)
        slopes = secants.slopes(whitened, point)
        # A setting that does nothing is left in the middle of its range.
        no_effect = ~slopes.any(axis=0)
        if no_effect.all() or np.array_equal(
            model.gaps(np.where(no_effect, 0.5, point)), model.gaps(point)
        ):
            point = np.where(no_effect, 0.5, point)
        directions = _basis(slopes)
        weights, slopes = directions.T @ gap_covariance.whitener, directions.T @ slopes
        start, point = point, _solve(model.residuals(weights), point, secants, slopes)
        if criterion(whitened, point) > criterion(whitened, start) + SIGNIFICANT_RISE:
            point = start  # only a model that misfits bends so, and its minimum is what counts
        if np.square(weights @ (model.gaps(point) - model.gaps(start))).sum() < LEAST_PROGRESS:
            break
    if not np.isfinite(lowest := criterion(whitened, point)):
        raise RunError(
            "The search for the best settings ended where the scenario gives no numbers."
        )
    rivals = [minimise(whitened, other, Secants(len(point)), tolerance=0.5) for other in others]
    rivals = [Minimum(each.point, each.criterion - lowest) for each in rivals]
    return Estimate(point, gap_covariance, weights, slopes, secants, rivals)


def _basis(slopes: Array) -> Array:
    """Orthonormal columns that span those of `slopes`; a column of zeros if they span nothing."""
    lengths = np.linalg.norm(slopes, axis=0)
    if not lengths.any():
        return slopes[:, :1]
    directions, sizes, _ = np.linalg.svd(
        slopes / np.where(lengths, lengths, 1), full_matrices=False
    )
    return directions[:, sizes > 1e-4]  # less is the rounding of the moments


def _solve(residuals: Residuals, start: Array, secants: Secants, slopes: Array) -> Array:
    """The search keeps strictly inside the box. A last linear step can reach its edge."""
    found = minimise(residuals, start, secants, tolerance=FINAL_TOLERANCE, slopes=slopes)
    last = linear_minimum(residuals(found.point), slopes, found.point).point
    return last if criterion(residuals, last) <= found.criterion + FINAL_TOLERANCE else found.point
