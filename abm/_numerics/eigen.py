"""Eigenvectors of a symmetric matrix, with signs that are the same on every CPU and BLAS.

The sign of an eigenvector is arbitrary. In `numpy.linalg.eigh` it depends on the library (MKL's
often differs from OpenBLAS's) and sometimes on how the CPU rounds. Where the sign matters, use this
instead. It is the textbook method, Householder reflections and then the implicit QL algorithm, in
arithmetic that rounds alike everywhere. Its signs are those of the reference LAPACK, and seeded
results depend on them.
"""

import math
from itertools import pairwise

import numpy as np

from abm._numerics.arrays import Array

EPSILON = 2.0**-53
DIVIDED = 25
"""LAPACK cuts a matrix with more rows than this in two, which gives other signs."""


def eigen(matrix: Array) -> tuple[Array, Array]:
    """The eigenvalues in rising order, and the eigenvectors as columns. Only the lower triangle
    of `matrix` is read."""
    values, couplings, turn = _tridiagonal(matrix)
    vectors = np.eye(len(values))
    for start, stop in pairwise([0, *(_splits(values, couplings) + 1), len(values)]):
        block = slice(start, stop)
        _diagonalise(values[block], couplings[start : stop - 1].copy(), vectors[block, block])
        if stop - start > DIVIDED:
            cut = (start + stop) // 2 - 1
            across = vectors[block, cut] + np.sign(couplings[cut]) * vectors[block, cut + 1]
            vectors[block][across > 0] *= -1
    for place in range(len(values)):  # a selection sort, which fixes the order of equal values
        least = place + int(values[place:].argmin())
        for array in (values, vectors):
            array[[place, least]] = array[[least, place]]
    return values, turn @ vectors.T


def _tridiagonal(matrix: Array) -> tuple[Array, Array, Array]:
    """The diagonal of a tridiagonal T, the couplings beside it, and Q with Q·T·Qᵀ = `matrix`."""
    matrix, turn = np.array(matrix, dtype=float), np.eye(len(matrix))
    for k in range(len(matrix) - 2):
        rest = slice(k + 1, None)
        below, corner = matrix[rest, k], matrix[rest, rest]
        if not below[1:].any():
            continue
        # The reflection I − scale·v·vᵀ turns `below` into (first, 0, ..., 0).
        first = -math.copysign(math.hypot(*below), below[0])
        scale = (first - below[0]) / first
        v = np.append(1, below[1:] * (1 / (below[0] - first)))
        corner = np.where(np.tri(len(v), dtype=bool), corner, corner.T)
        w = np.array([math.fsum(row) for row in (corner * (scale * v)).tolist()])
        w -= scale / 2 * math.fsum(w * v) * v
        matrix[rest, rest], below[0] = corner - np.outer(w, v) - np.outer(v, w), first
        turn[:, rest] -= scale * np.outer(turn[:, rest] @ v, v)
    return matrix.diagonal().copy(), matrix.diagonal(-1), turn


def _splits(values: Array, couplings: Array) -> Array:
    """The places of the couplings that are as good as zero."""
    sizes = np.sqrt(np.abs(values))
    return np.flatnonzero(np.abs(couplings) <= sizes[:-1] * sizes[1:] * EPSILON)


def _diagonalise(values: Array, couplings: Array, vectors: Array) -> None:
    """Turn the diagonal `values` into eigenvalues, and the rows of `vectors` into eigenvectors."""
    way = -1 if abs(values[-1]) < abs(values[0]) else 1  # it is more exact from the smaller end
    values, couplings, vectors = values[::way], couplings[::way], vectors[::way]
    while len(values) > 1:
        size = 1 + next(iter(_splits(values, couplings)), len(couplings))
        couplings[size - 1 : size] = 0
        if size > 2:
            _ql_step(values[:size], couplings[: size - 1], vectors)
            continue
        if size == 2:
            _solve_pair(values[:2][::way], couplings[0], vectors[:2][::way])
        values, couplings, vectors = values[size:], couplings[size:], vectors[size:]


def _ql_step(values: Array, couplings: Array, vectors: Array) -> None:
    """Rotations from the bottom up, with Wilkinson's shift, which shrink the first coupling."""
    gap = (values[1] - values[0]) / (2 * couplings[0])
    pivot = values[-1] - values[0] + couplings[0] / (gap + math.copysign(math.hypot(gap, 1), gap))
    cos, sin, moved = 1.0, 1.0, 0.0
    for i in reversed(range(len(couplings))):
        bulge, coupling = sin * couplings[i], cos * couplings[i]
        length = math.copysign(math.hypot(pivot, bulge), pivot)
        cos, sin = (pivot / length, bulge / length) if length else (1.0, 0.0)
        couplings[i + 1 : i + 2] = length
        lower = values[i + 1] - moved
        mixed = (values[i] - lower) * sin + 2 * cos * coupling
        moved, pivot = sin * mixed, cos * mixed - coupling
        values[i + 1] = lower + moved
        _rotate(vectors[i : i + 2], cos, -sin)
    values[0] -= moved
    couplings[0] = pivot


def _solve_pair(values: Array, coupling: float, vectors: Array) -> None:
    """Two rows have a closed form. The larger eigenvalue comes first."""
    first, second = values
    gap = first - second
    spread = math.hypot(gap, 2 * coupling)
    outer = (first + second + math.copysign(spread, first + second)) / 2
    # The other from the determinant, since a difference would lose a small one.
    values[:] = sorted([outer, first / outer * second - coupling / outer * coupling], reverse=True)
    x, y = (-gap - spread, -2 * coupling) if gap > 0 else (2 * coupling, spread - gap)
    _rotate(vectors, x / math.hypot(x, y), y / math.hypot(x, y))


def _rotate(pair: Array, cos: float, sin: float) -> None:
    pair[0], pair[1] = cos * pair[0] + sin * pair[1], cos * pair[1] - sin * pair[0]
