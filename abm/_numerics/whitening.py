"""Square roots and inverses of second moments, whatever the variables' units.

Each is worked out on the correlations, so that a variable in large units hides no other.
"""

from typing import NamedTuple

import numpy as np

from abm._numerics.arrays import Array

SINGULAR = 1e-10
"""An eigenvalue of a correlation matrix below this is a rounding error."""
SINGULAR_ROOT = 1e-8
"""The same for a singular value of a square root, which keeps twice as many digits."""


class Inverse(NamedTuple):
    """A pseudo-inverse of second moments."""

    matrix: Array
    identified: Array
    """For each variable, whether it varies in a way that the others do not explain."""
    rank: int


def whiten(moments: Array) -> Array:
    """W such that W·Wᵀ inverts `moments`, leaving out directions in which nothing varies."""
    scale, sizes, axes = _decompose(moments)
    return (axes / np.sqrt(np.where(sizes > SINGULAR, sizes, np.inf))) @ axes.T / scale[:, None]


def whiten_root(root: Array) -> Array:
    """As `whiten`, for the moments `root.T @ root`. Forming them would lose half the digits, and
    with them the variation of a variable that is far from zero."""
    lengths = np.linalg.norm(root, axis=0)
    scale = np.where(lengths > 0, lengths, np.inf)
    _, sizes, axes = np.linalg.svd(root / scale, full_matrices=False)
    return axes.T / np.where(sizes > SINGULAR_ROOT, sizes, np.inf) / scale[:, None]


def invert(moments: Array) -> Inverse:
    """The pseudo-inverse of `moments`, which variables it pins down, and its rank."""
    white = whiten(moments)
    matrix = white @ white.T
    shares = (matrix @ moments).diagonal()  # of each variable that lies outside the null space
    return Inverse(matrix, shares > 1 - 1e-5, round(shares.sum()))


def moment_root(moments: Array, least: float = 0.0) -> Array:
    """R such that Rᵀ·R is `moments`. Where the correlations are singular they get the eigenvalue
    `least`."""
    _, sizes, axes = _decompose(moments)
    return (axes * np.sqrt(np.where(sizes > SINGULAR, sizes, least))).T * _lengths(moments)


def _decompose(moments: Array) -> tuple[Array, Array, Array]:
    """Each variable's scale (infinite if it is always zero), and the eigenvalues and eigenvectors
    of the correlations."""
    lengths = _lengths(moments)
    scale = np.where(lengths > 0, lengths, np.inf)
    sizes, axes = np.linalg.eigh(moments / np.outer(scale, scale))
    return scale, sizes, axes


def _lengths(moments: Array) -> Array:
    return np.sqrt(moments.diagonal().clip(0))
