"""Sums. Those over features are taken in order, so an agent's is the same alone as in a block."""

import math

import numpy as np

from abm._numerics.arrays import TILE, Array, for_kernel
from abm._numerics.compiling import compiled


def finite(values: Array) -> bool:
    """A sum is the quickest test. Only if it overflows is a closer look needed."""
    return math.isfinite(over_agents(values.ravel())) or bool(np.isfinite(values).all())


@compiled(nogil=True, fastmath={"reassoc"})
def over_agents(values: Array) -> float:
    """Cheaper to call than `values.sum()`, which matters in small batches."""
    found = 0.0
    for i in range(len(values)):
        found += values[i]
    return found


@compiled(nogil=True)
def within(values: Array, low: float, high: float) -> bool:
    """Whether all `values` lie from `low` to `high`, which NaN does not."""
    inside = 0
    for i in range(len(values)):
        inside += (values[i] >= low) & (values[i] <= high)
    return inside == len(values)


def total_among(values: Array, mask: Array) -> tuple[float, int]:
    """The sum and the number of the `values` that a `mask` picks, leaving out any NaN."""
    if values.dtype == bool:
        return int(np.count_nonzero(values & mask)), int(np.count_nonzero(mask))
    return _total_among(for_kernel(values), for_kernel(mask, bool))


@compiled(nogil=True, fastmath={"reassoc"})
def _total_among(values: Array, mask: Array) -> tuple[float, int]:
    found, count = 0.0, 0
    for i in range(len(values)):
        value = values[i]
        counts = mask[i] & (value == value)
        found += value if counts else 0.0
        count += counts
    return found, count


def total(rows: Array | list[Array]) -> Array:
    return sum(rows[1:], rows[0])


def dot(weights: Array, values: Array) -> Array:
    if len(weights) == 1:
        return weights[0] * values[0]
    if (
        isinstance(values, np.ndarray)
        and weights.ndim == values.ndim == 2
        and weights.shape in (values.shape, (len(values), 1))
    ):
        out = np.empty(values.shape[1])
        _dot(out, for_kernel(weights), for_kernel(values))
        return out
    return total([weight * values[j] for j, weight in enumerate(weights)])


def unit(columns: Array) -> Array:
    """Each column divided by its length."""
    out = np.empty(columns.shape)
    _unit(out, for_kernel(columns))
    return out


def select(condition: Array, chosen: Array | float, otherwise: Array) -> Array:
    """`np.where` for a `condition` of each agent, without the branch that chance makes it
    mispredict. `chosen` is a number, or has the shape of `otherwise`."""
    out, rows = np.empty(otherwise.shape), (-1, len(condition))
    if out.size:
        given = for_kernel(chosen).reshape(rows if np.ndim(chosen) else (1, 1))  # type: ignore[arg-type]
        others = for_kernel(otherwise).reshape(rows)
        _select(out.reshape(rows), for_kernel(condition, bool), given, others)
    return out


@compiled(nogil=True)
def _select(out: Array, condition: Array, chosen: Array, otherwise: Array) -> None:
    for row in range(len(out)):
        if chosen.shape == out.shape:
            for i in range(len(condition)):
                one, other = chosen[row, i], otherwise[row, i]
                out[row, i] = one if condition[i] else other
        else:
            one = chosen[0, 0]
            for i in range(len(condition)):
                other = otherwise[row, i]
                out[row, i] = one if condition[i] else other


@compiled(nogil=True)
def _dot(out: Array, weights: Array, values: Array) -> None:
    for first in range(0, len(out), TILE):
        sums = out[first : first + TILE]
        sums[:] = 0
        for j in range(len(values)):
            row = values[j, first : first + TILE]
            if weights.shape[1] == 1:
                shared = weights[j, 0]
                for i in range(len(sums)):
                    sums[i] += shared * row[i]
            else:
                own = weights[j, first : first + TILE]
                for i in range(len(sums)):
                    sums[i] += own[i] * row[i]


@compiled(nogil=True, error_model="numpy")
def _unit(out: Array, columns: Array) -> None:
    scale = np.empty(TILE)
    for first in range(0, out.shape[1], TILE):
        agents = min(TILE, out.shape[1] - first)
        scale[:] = 0
        for k in range(len(out)):
            row = columns[k, first : first + TILE]
            for i in range(agents):
                scale[i] += row[i] * row[i]
        for i in range(agents):
            scale[i] = math.sqrt(scale[i])
        for k in range(len(out)):
            row, scaled = columns[k, first : first + TILE], out[k, first : first + TILE]
            for i in range(agents):
                scaled[i] = row[i] / scale[i]
