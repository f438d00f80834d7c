"""Quantile functions that are quick enough to run for every agent in every period."""

import functools
import math
from collections.abc import Callable
from typing import Any

import numpy as np
from numba import njit
from scipy.special import ndtr

from abm._numerics.arrays import Array, column
from abm._numerics.compiling import compiled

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


# With s = p(1 − p), the quantile is (p − ½) · TOP(s) / BOTTOM(s) to 8e-10, for p from _TAIL to
# 1 − _TAIL. The coefficients are a minimax fit to `ndtri`, highest power first.
_TAIL = 2.5e-4
# fmt: off
_TOP = (
    0.7054551596560177, 3.364007595259868, 1.8827096326040467, 0.26860802479982215,
    0.012337757715377113, 1.9999255287428725e-4, 1.1763261792873914e-6, 2.4684405877560428e-9,
    1.722110365938491e-12, 3.3552217986828294e-16, 1.122227219886772e-20,
)
_BOTTOM = (
    1.0, 1.924114524772076, 0.7118753966420058, 0.07788669059785934, 2.9484623434727383e-3,
    4.107686138105905e-5, 2.1318435435280801e-7, 4.0117169880889465e-10, 2.529126233393904e-13,
    4.437098056379155e-17, 1.2924642881924596e-21,
)
# Beyond that, Acklam's approximation in √(−2 log p), good to 1.2e-9.
_FAR_TOP = (
    -7.784894002430293e-3, -0.3223964580411365, -2.400758277161838, -2.549732539343734,
    4.374664141464968, 2.938163982698783,
)
_FAR_BOTTOM = (7.784695709041462e-3, 0.3224671290700398, 2.445134137142996, 3.754408661907416, 1.0)
# fmt: on


@compiled(nogil=True, error_model="numpy", fastmath={"contract"})
def _normal_quantile(uniforms: Array, sd: float, normals: Array) -> None:
    """With no branch and no logarithm, the main loop runs in vector registers."""
    for i in range(len(uniforms)):
        s = uniforms[i] * (1 - uniforms[i])
        normals[i] = sd * (uniforms[i] - 0.5) * _polynomial(_TOP, s) / _polynomial(_BOTTOM, s)
    for first in range(0, len(uniforms), 128):
        p, far = uniforms[first : first + 128], 0
        for i in range(len(p)):
            far += abs(p[i] - 0.5) > 0.5 - _TAIL
        i = 0
        while far:  # a `for` would be vectorised, and take everybody's logarithm
            if abs(p[i] - 0.5) > 0.5 - _TAIL:
                t = math.sqrt(-2 * math.log(min(p[i], 1 - p[i])))
                size = _polynomial(_FAR_TOP, t) / _polynomial(_FAR_BOTTOM, t)
                normals[first + i] = sd * math.copysign(size, p[i] - 0.5)
                far -= 1
            i += 1


@njit(forceinline=True, fastmath={"contract"})
def _polynomial(coefficients: tuple[float, ...], x: float) -> float:
    value = coefficients[0]
    for k in range(1, len(coefficients)):
        value = value * x + coefficients[k]
    return value
