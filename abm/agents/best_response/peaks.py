"""The highest point of a function of one variable, for many agents at once.

The function is probed at given points. Each of its best few peaks among them is then narrowed by
Brent's method, so that a peak which looks lower from the probes can still win. Every agent stops
by its own test, and its answer does not depend on who else is in the block.
"""

import math
from typing import NamedTuple, Protocol, Self

import numpy as np
from numba import njit

from abm._numerics.arrays import Array
from abm._numerics.compiling import compiled

PEAKS = 3
UNDEFINED = float(np.finfo(float).min)
"""Stands for NaN, so that a probe may stray outside the function's domain."""
ROUNDING = 1e-14
"""The relative difference of two heights that rounding can explain."""

# A search is one row of an array: its bracket A <= X <= B, the runners-up W and V, their heights
# (NaN at an end that is still open), the last two steps, and its failures in a row.
A, X, B, W, V, FA, FX, FB, FW, FV, STEP, EARLIER, STUCK, UNIT, STAGE = range(15)
NARROWING, POLISHING, DONE, RUNAWAY = range(4)


class Curves(Protocol):
    """One function for each agent."""

    def __call__(self, t: Array) -> Array: ...

    def __getitem__(self, rows: Array) -> Self: ...


class Peak(NamedTuple):
    at: Array
    height: Array
    """Infinite where the function rises without end."""
    at_edge: Array
    """Whether the function rises to the edge of where it is defined."""


def highest(curves: Curves, probes: list[Array], low: Array, high: Array, unit: Array) -> Peak:
    """The maximum from `low` to `high`. `unit` is the size of a typical step."""
    agents = len(unit)
    points, heights = np.empty((2, len(probes), agents))
    for point, height, probe in zip(points, heights, probes, strict=True):
        height[:] = curves(np.fmin(np.fmax(probe, low, out=point), high, out=point))
    searches, owners = np.empty((PEAKS * agents, STAGE + 1)), np.empty(PEAKS * agents, np.intp)
    count = _bracket(searches, owners, points, heights, np.array([low, high, unit]))
    rows, trial, found = np.arange(count), np.empty(count), np.empty(0)
    some = curves if count == agents else curves[owners[:count]]
    while left := _advance(searches, rows, trial, found):
        if left < 0.7 * len(rows):  # Dropping those who are done has a cost of its own.
            going = np.flatnonzero(searches[rows, STAGE] < DONE)
            rows, trial, some = rows[going], trial[going], some[going]
        found = np.array(some(trial))
    best = np.full((3, agents), -np.inf)
    _choose(best, searches, owners[:count])
    return Peak(best[0], best[1], best[2] > 0)


@compiled(nogil=True)
def _bracket(searches: Array, owners: Array, points: Array, heights: Array, limits: Array) -> int:
    """Start a search at each agent's best peaks among the probes, and say how many there are."""
    count = 0
    t, f, peaks = np.empty(len(points)), np.empty(len(points)), np.empty(len(points), np.intp)
    for i in range(points.shape[1]):
        size = 0
        for k in range(len(points)):  # an insertion sort that drops repeats
            point, place = points[k, i], size
            while place and t[place - 1] > point:
                place -= 1
            if place and t[place - 1] == point:
                continue
            for m in range(size, place, -1):
                t[m], f[m] = t[m - 1], f[m - 1]
            t[place], f[place] = point, _defined(heights[k, i])
            size += 1
        found = 0
        for k in range(size):
            # A plateau counts once, at its point nearest to zero.
            left = k == 0 or f[k] > f[k - 1] or (f[k] == f[k - 1] and abs(t[k]) < abs(t[k - 1]))
            end = k == size - 1
            if left and (
                end or f[k] > f[k + 1] or (f[k] == f[k + 1] and abs(t[k]) <= abs(t[k + 1]))
            ):
                place = found
                while place and f[peaks[place - 1]] < f[k]:
                    peaks[place] = peaks[place - 1]
                    place -= 1
                peaks[place] = k
                found += 1
        for rank in range(min(found, PEAKS)):
            k, s = peaks[rank], searches[count]
            if rank and f[k] <= UNDEFINED:
                break
            s[X], s[FX] = t[k], f[k]
            s[A], s[FA] = (t[k - 1], f[k - 1]) if k else (limits[0, i], np.nan)
            s[B], s[FB] = (t[k + 1], f[k + 1]) if k < size - 1 else (limits[1, i], np.nan)
            near, far = (A, B) if s[FA] >= s[FB] or k == size - 1 else (B, A)
            s[W], s[FW], s[V], s[FV] = s[near], s[near + FA], s[far], s[far + FA]
            s[STEP] = s[EARLIER] = np.inf
            s[STUCK], s[UNIT], s[STAGE] = 0, limits[2, i], NARROWING
            owners[count] = i
            count += 1
    return count


@compiled(nogil=True, error_model="numpy")
def _advance(searches: Array, rows: Array, trial: Array, found: Array) -> int:
    """Take in the heights `found` at `trial`, write the next trial, and count who goes on."""
    left = 0
    for k in range(len(rows)):
        s = searches[rows[k]]
        if s[STAGE] < DONE and len(found):
            _take(s, trial[k], _defined(found[k]))
        if s[STAGE] == NARROWING:
            trial[k] = _propose(s)
        if s[STAGE] < DONE:
            left += 1
        else:
            trial[k] = s[X]
    return left


@njit(inline="always")
def _defined(height: float) -> float:
    return UNDEFINED if math.isnan(height) else height


@njit(inline="always")
def _take(s: Array, u: float, height: float) -> None:
    if s[STAGE] == POLISHING:
        if height >= s[FX] - ROUNDING * abs(s[FX]):
            s[X], s[FX] = u, height
        s[STAGE] = DONE
    elif height > s[FX]:
        end = A if u > s[X] else B
        s[end], s[end + FA] = s[X], s[FX]
        s[V], s[FV], s[W], s[FW], s[X], s[FX] = s[W], s[FW], s[X], s[FX], u, height
        s[STUCK] = 0
    else:
        end = B if u > s[X] else A
        s[end], s[end + FA] = u, height
        if not height < s[FW]:
            s[V], s[FV], s[W], s[FW] = s[W], s[FW], u, height
        elif not height < s[FV]:
            s[V], s[FV] = u, height
        s[STUCK] += 1


@njit(inline="always")
def _propose(s: Array) -> float:
    x, fx = s[X], s[FX]
    below, above = x - s[A], s[B] - x
    if fx == np.inf or abs(x) > 1e15 * s[UNIT]:
        s[STAGE] = RUNAWAY
        return x
    if math.isnan(s[FB]) and above > 0:
        return min(s[B], x + 4 * (s[UNIT] if math.isnan(s[FA]) else below))
    if math.isnan(s[FA]) and below > 0:
        return max(s[A], x - 4 * (s[UNIT] if math.isnan(s[FB]) else above))

    # Heights tell points apart only down to `close`. Within that, a parabola's top is more exact.
    rise = (fx - s[FA]) / below if below > 0 else 0.0
    fall = (fx - s[FB]) / above if above > 0 else 0.0
    floor, inside = 1e-12 * (s[UNIT] + abs(x)), below > 0 and above > 0
    close = math.sqrt(300 * ROUNDING * abs(fx) * (below + above) / (rise + fall))
    if not inside and s[STUCK] == 0:
        close = 0.0
    if math.isnan(close) or max(below, above) <= 2 * max(close, floor):
        top = x + (rise * above - fall * below) / (2 * (rise + fall))
        smooth = inside and close > floor and s[A] < top < s[B]
        s[STAGE] = POLISHING if smooth else DONE
        return top
    close = max(close, floor)

    wide = above if above > below else -below
    r, q = (x - s[W]) * (fx - s[FV]), (x - s[V]) * (fx - s[FW])
    step = ((x - s[V]) * q - (x - s[W]) * r) / (2 * (r - q))
    if s[STUCK] >= 3:  # X is likely a kink or a jump, so close in on it quickly.
        step, s[EARLIER] = 0.02 * wide, wide
    elif abs(step) < 0.5 * abs(s[EARLIER]) and -below < step < above:
        s[EARLIER] = s[STEP]
    else:
        step, s[EARLIER] = 0.381966 * wide, wide
    if abs(step) < close or min(below + step, above - step) < close:
        step = math.copysign(close, wide)
    s[STEP] = step
    return x + step


@compiled(nogil=True)
def _choose(best: Array, searches: Array, owners: Array) -> None:
    for k, i in enumerate(owners):
        s = searches[k]
        height = np.inf if s[STAGE] == RUNAWAY else s[FX]
        if height > best[1, i] or k == 0 or owners[k - 1] != i:
            best[0, i], best[1, i] = s[X], height
            best[2, i] = s[FA] == UNDEFINED or s[FB] == UNDEFINED or height == UNDEFINED
