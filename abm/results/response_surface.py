"""A smooth function through a sweep's scattered points, from which effects can be read.

It is a sum of products of polynomials, one for each setting, which are orthonormal over the values
that the setting took (a polynomial chaos expansion). So each term adds the square of its
coefficient to the function's variance. The degrees are chosen by cross-validation, and the same
folds give the jackknife's errors.
"""

import itertools
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
import pandas as pd

from abm._numerics.arrays import Array
from abm._numerics.whitening import SINGULAR

FOLDS = 20
DEGREES = (1, 2, 3, 4, 6, 8, 12)
"""The highest degrees that are tried, for a setting on its own."""
INTERACTIONS = (0, 4, 6, 9, 12, 16, 24)
"""The limits that are tried on a product of settings: on the product of (1 + degree) over them."""
MOST_TERMS = 200
EVEN = 0.9
"""Values whose correlation with their own ranks is below this are too bunched for polynomials."""

type Term = tuple[tuple[int, int], ...]
"""Each factor's setting, and which of that setting's polynomials it is."""


class Surface(NamedTuple):
    """A fit to each replicate."""

    terms: list[Term]
    coefficients: Array
    """(terms, replicates)"""
    refits: Array
    """The coefficients of the replicates' mean, without each fold in turn: (terms, folds)."""
    misses: Array
    """What was found at each point, less the fit without its fold: (points, replicates)."""

    def involving(self, setting: int) -> Array:
        """Which terms depend on a setting."""
        return np.array([setting in dict(term) for term in self.terms])


def fit_surface(points: pd.DataFrame, values: Array, clusters: Array) -> Surface | None:
    """The surface that best predicts `values` (points, replicates) at `points` that it has not
    seen. Points with one number in `clusters` are left out together. None if the points cannot
    tell even the settings' slopes apart."""
    bases, degrees = zip(*(_polynomials(points[name]) for name in points), strict=True)
    shuffled = np.random.default_rng(0).permutation(clusters.max() + 1)  # designs have patterns
    folds = shuffled[clusters] % FOLDS
    values = values - values.mean(axis=0)
    most, best = min(MOST_TERMS, len(points) - 2), None
    tried = set()
    for degree, limit in itertools.product(DEGREES, INTERACTIONS):
        terms = list(itertools.islice(_terms(degrees, degree, limit), most + 1))
        if len(terms) > most or tuple(terms) in tried:
            continue
        tried.add(tuple(terms))
        design = np.ones((len(terms), len(points)))
        for row, term in zip(design, terms, strict=True):
            for setting, which in term:
                row *= bases[setting][:, which]
        if (found := _fit(terms, design.T, values, folds)) and (
            best is None or _error(found) < _error(best)
        ):
            best = found
    return best


def _error(surface: Surface) -> float:
    return float(np.sum(surface.misses.mean(axis=1) ** 2))


def _fit(terms: list[Term], design: Array, values: Array, folds: Array) -> Surface | None:
    """Least squares, on all points and without each fold. None if any of those is singular."""
    members = [folds == fold for fold in range(folds.max() + 1)]
    squares = np.array([design[own].T @ design[own] for own in members])
    products = np.array([design[own].T @ values[own] for own in members])
    others = squares.sum(axis=0) - squares
    try:
        np.linalg.cholesky(others - SINGULAR * len(design) * np.eye(len(terms)))
    except np.linalg.LinAlgError:
        return None
    refits, misses = np.linalg.solve(others, products.sum(axis=0) - products), values.copy()
    for own, refit in zip(members, refits, strict=True):
        misses[own] -= design[own] @ refit
    whole = np.linalg.solve(squares.sum(axis=0), products.sum(axis=0))
    return Surface(terms, whole, refits.mean(axis=2).T, misses)


def _terms(degrees: tuple[list[int], ...], highest: int, limit: int) -> Iterator[Term]:
    """The constant, each setting up to the `highest` degree, and products within the `limit`."""

    def products(term: Term, size: int, first: int) -> Iterator[Term]:
        yield term
        for setting in range(first, len(degrees)):
            for which, degree in enumerate(degrees[setting]):
                if degree <= highest and (not term or size * (1 + degree) <= limit):
                    yield from products((*term, (setting, which)), size * (1 + degree), setting + 1)

    return products((), 1, 0)


def _polynomials(column: pd.Series) -> tuple[Array, list[int]]:
    """A setting's polynomials at each point (points, polynomials), and their degrees. Values that
    are not numbers have no order, so every contrast between them has degree 1."""
    if column.dtype.kind in "iuf":
        degrees = list(range(1, min(column.nunique() - 1, DEGREES[-1]) + 1))
        even = _evenly_spread(column)
        scaled = 2 * (even - even.min()) / np.ptp(even) - 1
        raw = np.polynomial.legendre.legvander(scaled, degrees[-1])
    else:
        codes = pd.factorize(column)[0]
        degrees = [1] * min(codes.max(), MOST_TERMS)
        raw = np.column_stack([np.ones(len(codes)), codes[:, None] == np.arange(len(degrees))])
    return np.linalg.qr(raw)[0][:, 1:] * np.sqrt(len(column)), degrees


def _evenly_spread(column: pd.Series) -> Array:
    """The values or their logarithms, whichever are more even; or else their ranks."""
    ranks, values = column.rank().to_numpy(), column.to_numpy(float)
    scales = [values, np.log(values)] if values.min() > 0 else [values]
    evenness = [np.corrcoef(scale, ranks)[0, 1] for scale in scales]
    return scales[np.argmax(evenness)] if max(evenness) >= EVEN else ranks
