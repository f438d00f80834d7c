"""Quantile functions that are quick enough to run for every agent in every period."""

import functools
import math
from collections.abc import Callable
from typing import Any

import numpy as np
from numba import njit
from scipy.special import ndtr

from abm.arrays import Array, column

_REACH, _CELLS = 5.0, 8192
"""A table covers this many standard deviations each way, in so many cells."""


def tabulated(quantile: Callable[..., Array], uniforms: Array, *shapes: Any) -> Array:
    """`quantile(*shapes, uniforms)` of a positive variable, a hundred times as fast where agents
    share their shapes. Its logarithm is smooth in the normal quantile, and is read off a table, to
    about 1e-6."""
    if not all(np.isscalar(shape) or isinstance(shape, list | tuple) for shape in shapes):
        return quantile(*map(column, shapes), uniforms)
    rows = np.atleast_2d(uniforms)
    place = (normal_quantile(rows) + _REACH) * (_CELLS / (2 * _REACH))
    cell = place.astype(np.intp).clip(0, _CELLS - 1)
    place -= cell
    out = np.empty(rows.shape)
    for j, own in enumerate(zip(*(np.broadcast_to(s, len(rows)) for s in shapes), strict=True)):
        logs, rises = _table(quantile, own)
        np.exp(logs.take(cell[j]) + place[j] * rises.take(cell[j]), out=out[j])
        beyond = np.abs(place[j] - 0.5) > 0.5
        out[j, beyond] = quantile(*own, rows[j, beyond])
    return out.reshape(uniforms.shape)


@functools.lru_cache(maxsize=128)
def _table(quantile: Callable[..., Array], shapes: tuple[float, ...]) -> tuple[Array, Array]:
    values = quantile(*shapes, ndtr(np.linspace(-_REACH, _REACH, _CELLS + 1)))
    logs = np.log(values.clip(1e-300))
    return logs, np.diff(logs)


def normal_quantile(uniforms: Array, sd: float = 1.0) -> Array:
    out = np.empty(uniforms.shape)
    _normal_quantile(uniforms.ravel(), sd, out.ravel())
    return out


@njit(cache=True, nogil=True, error_model="numpy", fastmath={"contract"})
def _normal_quantile(p: Array, sd: float, out: Array) -> None:
    """Acklam's rational approximation, good to 1.2e-9. Centre and tail are both computed and one
    is picked: with no branch the loop runs in vector registers, ten times as fast as `ndtri`."""
    for i in range(p.size):
        q = p[i] - 0.5
        r = q * q
        top = (-39.69683028665376 * r + 220.9460984245205) * r - 275.9285104469687
        top = ((top * r + 138.3577518672690) * r - 30.66479806614716) * r + 2.506628277459239
        low = (-54.47609879822406 * r + 161.5858368580409) * r - 155.6989798598866
        low = ((low * r + 66.80131188771972) * r - 13.28068155288572) * r + 1
        t = math.sqrt(-2 * _log(min(p[i], 1 - p[i])))
        far = (-7.784894002430293e-3 * t - 0.3223964580411365) * t - 2.400758277161838
        far = ((far * t - 2.549732539343734) * t + 4.374664141464968) * t + 2.938163982698783
        under = (7.784695709041462e-3 * t + 0.3224671290700398) * t + 2.445134137142996
        under = (under * t + 3.754408661907416) * t + 1
        tail = abs(q) > 0.47575
        out[i] = sd * math.copysign((far if tail else q * top) / (under if tail else low), q)


@njit(inline="always")
def _log(x: float) -> float:
    """To 1e-10, from the exponent's bits and a series: `math.log` does not vectorise."""
    bits = np.float64(x).view(np.int64)
    power = (bits - 0x3FE6A09E667F3BCD) >> 52  # leaves a factor between √½ and √2
    factor = np.int64(bits - (power << 52)).view(np.float64)
    s = (factor - 1) / (factor + 1)
    r = s * s
    series = 1 + r * (1 / 3 + r * (1 / 5 + r * (1 / 7 + r * (1 / 9 + r * (1 / 11)))))
    return np.int32(power) * math.log(2) + 2 * s * series
