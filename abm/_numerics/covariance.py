"""A square root of a covariance matrix that is the same on every CPU and BLAS.

Correlated normals are R·z, for independent normals z and any R with R·Rᵀ equal to the covariance.
Every such R gives the right distribution, but each gives other people. Ours has the principal axes
as columns, scaled by their standard deviations. Where the covariance leaves those axes open, it is
the symmetric root of the correlations, which is the same whichever axes were found.
"""

import functools
from typing import Any

import numpy as np

from abm._numerics.arrays import Array, read_only
from abm._numerics.eigen import eigen
from abm.errors import InputError

ROUNDING = 1e-12
"""A variance below this share of its variables' own is a rounding error."""
CLOSE = 1e-6
"""Correlations, or variances relative to their size, that differ by less than this are the same."""


def square_root(cov: Any, size: int) -> Array:
    """A matrix R with `R @ R.T == cov`, where `cov` is the covariance of `size` variables."""
    matrix = np.asarray(cov, dtype=float)
    if matrix.shape != (size, size) or not np.isfinite(matrix).all():
        raise InputError(
            f"With {size} means, a covariance needs {size} rows of {size} finite numbers."
        )
    return _square_root(matrix.tobytes(), size)


@functools.lru_cache(maxsize=256)
def _square_root(packed: bytes, size: int) -> Array:
    """Remembered, since every block of every period asks again."""
    cov = np.frombuffer(packed).reshape(size, size)
    sds = np.sqrt(np.abs(cov.diagonal()))
    sds[sds == 0] = 1
    units = np.outer(sds, sds)
    _require_valid(cov, units)

    variances, axes = _principal_axes(cov)
    root = axes * np.sqrt(variances)
    # Beside a variable in huge units, the other axes can be lost in rounding.
    inexact = (np.abs(root @ root.T - cov) > CLOSE * units).any()
    if inexact or _interchangeable(variances, axes):
        variances, axes = _principal_axes(cov / units)
        root = sds[:, None] * (axes * np.sqrt(variances)) @ axes.T
    return read_only(root)


def _require_valid(cov: Array, units: Array) -> None:
    """Judged as correlations, so that a variable in large units hides no other's mistake."""
    for i, j in np.argwhere(np.abs(cov - cov.T) > CLOSE * units):
        raise InputError(
            f"A covariance must be symmetric, but cov[{i}][{j}] is {cov[i, j]:.8g} and"
            f" cov[{j}][{i}] is {cov[j, i]:.8g}."
        )
    if np.linalg.eigvalsh(cov / units)[0] < -CLOSE:
        raise InputError("A covariance must be positive semi-definite.")


def _principal_axes(cov: Array) -> tuple[Array, Array]:
    """The variance along each axis, and the axes as columns."""
    variances, axes = eigen(cov)
    # A singular covariance has zeros, and the root of a rounding error is far more than one.
    variances[variances < ROUNDING * (cov.diagonal() @ axes**2)] = 0
    return variances, axes


def _interchangeable(variances: Array, axes: Array) -> bool:
    """Whether two axes have the same variance and a variable in common, so that any turn of the
    pair would do as well. Axes of independent variables, as under the identity, stay apart."""
    alike = np.abs(variances - variances[:, None]) < CLOSE * variances
    overlap = np.abs(axes).T @ np.abs(axes) > CLOSE
    return bool(np.triu(alike & overlap, 1).any())
