"""Least squares, with an intercept, of what happened on the perturbations that were drawn."""

import math
from functools import reduce
from typing import NamedTuple

import numpy as np
from numba import njit

from abm._numerics.arrays import TILE, Array, for_kernel
from abm._numerics.blocks import each_block
from abm._numerics.compiling import compiled
from abm.errors import InputError


class Fit(NamedTuple):
    """The covariance of `slopes[a, j]` and `slopes[b, k]` is `noise[a, b] * inverse[j, k]`."""

    table: Array
    """The solved cross-products of (1, draws, responses), of which all the rest are corners."""
    first: int
    """The first response's place in it."""

    @property
    def slopes(self) -> Array:
        """(responses, directions)"""
        return self.table[1 : self.first, self.first :].T

    @property
    def errors(self) -> Array:
        """Of the slopes. A sign's square is constant, so with signs these are robust too."""
        return self.table[self.first :, 1 : self.first]

    @property
    def noise(self) -> Array:
        """The covariance of the responses' residuals."""
        return self.table[self.first :, self.first :]

    @property
    def inverse(self) -> Array:
        """The inverse of the draws' centred cross-products."""
        return self.table[1 : self.first, 1 : self.first]


def regress(draws: Array, *responses: Array, jointly: bool = True) -> Fit:
    """Regress each of `responses` (agents,) on the whole-number `draws` (directions, agents).

    Unless `jointly`, directions are taken one at a time, at a cost linear in their number. Being
    independent they have the same slopes, and `noise` is then all of the responses' covariance.
    """
    m, n = draws.shape
    z, y = for_kernel(draws, np.int8), tuple(map(for_kernel, responses))
    if {each.shape for each in y} != {(n,)}:
        shapes = [each.shape for each in y]
        raise InputError(f"regress needs one number for each of {n} agents; got shapes {shapes}.")

    def moments(block: slice) -> Array:
        out = np.zeros((m + len(y) + 1,) * 2)
        _moments(out, z, y, block.start, block.stop, jointly)
        return out

    sums = reduce(np.add, each_block(moments, n))
    _solve(sums, m, jointly)
    return Fit(sums, m + 1)


@compiled(error_model="numpy")
def _solve(sums: Array, m: int, jointly: bool) -> None:
    """Turn cross-products into the table of a `Fit`."""
    size, agents = len(sums), sums[0, 0]
    swept = m + 1 if jointly else 1
    for k in range(swept):  # the sweep operator (Goodnight 1979)
        scale = _reciprocal(sums[k, k], agents)
        for j in range(size):
            sums[k, j] *= scale
        for i in range(size):
            if i != k:
                factor = sums[i, k]
                for j in range(size):
                    sums[i, j] -= factor * sums[k, j]
                sums[i, k] = -factor * scale
        sums[k, k] = scale
    for k in range(swept, m + 1):  # alone, a slope is a covariance over a variance
        scale = _reciprocal(sums[k, k], agents)
        for j in range(size):
            sums[k, j] *= scale if j > m else 0.0
        sums[k, k] = scale
    for i in range(m + 1, size):
        for j in range(m + 1, size):
            sums[i, j] /= max(agents - swept, 1)
        for j in range(1, m + 1):
            sums[i, j] = math.sqrt(max(sums[i, i], 0.0) * sums[j, j])


@njit(forceinline=True)
def _reciprocal(squares: float, agents: float) -> float:
    """A direction that repeats others, as it can among a handful of agents, gets no slope."""
    return 1 / squares if squares > 1e-9 * agents else 0.0


@compiled(nogil=True, fastmath={"reassoc", "contract"})
def _moments(
    out: Array, draws: Array, responses: tuple[Array, ...], first: int, last: int, jointly: bool
) -> None:
    """Cross-products of (1, draws, responses). Each response is measured from its first value, so
    that a large mean costs no precision. Pairs of draws multiply as bytes, at little cost."""
    m = draws.shape[0]
    out[0, 0] = last - first
    for start in range(first, last, TILE):
        stop = min(start + TILE, last)
        n = stop - start
        for j in range(m):
            z = draws[j, start:stop]
            count = np.int32(0)
            for i in range(n):
                count = np.int32(count + z[i])
            out[0, 1 + j] += count
            for k in range(0 if jointly else j, j + 1):
                other = draws[k, start:stop]
                count = np.int32(0)
                for i in range(n):
                    count = np.int32(count + np.int32(z[i] * other[i]))
                out[1 + k, 1 + j] += count
        for a in range(len(responses)):
            y, origin = responses[a][start:stop], responses[a][0]
            for j in range(m):
                z = draws[j, start:stop]
                total = 0.0
                for i in range(n):
                    total += z[i] * (y[i] - origin)
                out[1 + j, 1 + m + a] += total
            for b in range(a + 1):
                partner, partner_origin = responses[b][start:stop], responses[b][0]
                total = plain = 0.0
                for i in range(n):
                    plain += y[i] - origin
                    total += (y[i] - origin) * (partner[i] - partner_origin)
                out[1 + m + b, 1 + m + a] += total
            out[0, 1 + m + a] += plain
    for j in range(out.shape[0]):
        for k in range(j):
            out[j, k] = out[k, j]
