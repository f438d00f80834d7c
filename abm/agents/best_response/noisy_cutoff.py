"""The global best response to a cutoff on a linear score with Gaussian noise (Sahoo and Wager).

In units of the noise, an agent who starts `a` above the cutoff picks the margin u that maximises

    Φ(u) − (u − a)² / (2 r √(2π)),

where r measures how cheaply it moves its score. Maxima are the rising roots of

    g(u) = u − a − r exp(−u²/2).

There is one while r < √e, and there may be two beyond that. As g is convex between −1 and 1 and
concave outside, Newton's method reaches each of them monotonically from a known side.
"""

import math
from typing import Any

import numpy as np
from numba import njit

from abm._numerics.arrays import TILE, Array
from abm._numerics.compiling import compiled

ROOT_2PI = math.sqrt(2 * math.pi)
ROOT_E = math.sqrt(math.e)
F, FEW = np.float32, 64


def best_gain(lead: Array, reach: Array, sd: float) -> Array:
    """The best gain in score divided by `reach`, for agents whose true score is `lead` above the
    cutoff and who pay gain² / reach. It is NaN where `reach` is not finite."""
    if lead.shape != reach.shape:
        lead, reach = (np.array(side) for side in np.broadcast_arrays(lead, reach))
    out = np.empty(lead.shape)
    if _solve(out, lead, reach, sd):
        _solve_the_rest(out, lead, reach, sd)
    return out


@compiled(nogil=True, error_model="numpy", fastmath={"contract"})
def _solve(gains: Array, leads: Array, reaches: Array, sd: float) -> int:
    """A few Halley steps without branches, which run in vector registers, settle nearly everyone.
    All but the last need only single precision. The rest get −1, and their number is returned."""
    unit, scale = 1 / sd, 1 / (2 * sd * sd * ROOT_2PI)
    starts, pulls, moves, unsettled = np.empty(TILE, F), np.empty(TILE, F), np.empty(TILE, F), 0
    for first in range(0, gains.size, TILE):
        tile = slice(first, first + TILE)
        gain, lead, reach = gains[tile], leads[tile], reaches[tile]
        for i in range(gain.size):
            starts[i], pulls[i] = lead[i] * unit, reach[i] * scale
        for i in range(gain.size):
            half = F(0.5) * pulls[i]
            moves[i] = pulls[i] * _rough_bell(starts[i] + half * _rough_bell(starts[i] + half))
        for _ in range(3):
            for i in range(gain.size):
                near = starts[i] + moves[i]
                moves[i] += _halley(near, moves[i], pulls[i] * _rough_bell(near))
        for i in range(gain.size):
            gain[i] = _bell(lead[i] * unit + moves[i])
        for i in range(gain.size):
            move, r = np.float64(moves[i]), reach[i] * scale
            u = lead[i] * unit + move
            step = _halley(u, move, r * gain[i])
            x = -step * (u + 0.5 * step)
            bell = gain[i] * (1 + x + x * x * (1 / 2 + x * (1 / 6)))
            settled = (r < ROOT_E) & (abs(x) < 1e-3)
            settled &= abs(move + step - r * bell) < 1e-12 * (1 + u * r * bell)
            gain[i] = bell * (scale * sd) if settled else -1.0
            unsettled += not settled
    return unsettled


@njit(forceinline=True, error_model="numpy", fastmath={"contract"})
def _halley(u: Any, move: Any, pull: Any) -> Any:
    """The step from u = a + `move`, in the precision of its arguments."""
    g, slope = move - pull, F(1) + u * pull
    bent = slope * slope - F(0.5) * g * pull * (F(1) - u * u)
    return -g * slope / max(bent, F(0.5) * slope * slope)


@njit(forceinline=True, error_model="numpy", fastmath={"contract"})
def _rough_bell(u: Any) -> Any:
    """exp(−u²/2) to 1e-5, which is enough for every step but the last."""
    x = max(u * u * F(-0.5 / 16), F(-1))
    y = F(1) + x + x * x * (F(1 / 2) + x * (F(1 / 6) + x * F(1 / 24)))
    y *= y
    y *= y
    y *= y
    return y * y


@njit(forceinline=True, error_model="numpy", fastmath={"contract"})
def _bell(u: float) -> float:
    """exp(−u²/2) to 1e-14, as a power of two times a series: `math.exp` does not vectorise."""
    x = max(-0.5 * u * u, -700.0)
    power = np.floor(x * (1 / math.log(2)) + 0.5)
    x -= power * math.log(2)
    x2 = x * x
    x4 = x2 * x2
    low = 1 + x + x2 * (1 / 2 + x * (1 / 6))
    middle = 1 / 24 + x * (1 / 120) + x2 * (1 / 720 + x * (1 / 5040))
    high = 1 / 40320 + x * (1 / 362880) + x2 * (1 / 3628800 + x * (1 / 39916800))
    scale = np.int64((np.int64(np.int32(power)) + 1023) << 52).view(np.float64)
    return (low + x4 * (middle + x4 * high)) * scale


@compiled(nogil=True, error_model="numpy")
def _solve_the_rest(gains: Array, leads: Array, reaches: Array, sd: float) -> None:
    """Find both maxima of each unsettled agent, a few agents at a time, and take the higher."""
    scale, count = 1 / (2 * sd * sd * ROOT_2PI), 0
    who, a, r, lower, upper = (
        np.empty(FEW),
        np.empty(FEW),
        np.empty(FEW),
        np.empty(FEW),
        np.empty(FEW),
    )
    for i in range(len(gains)):
        if gains[i] < 0:
            who[count], a[count], r[count] = i, leads[i] / sd, reaches[i] * scale
            lower[count], upper[count] = a[count] if a[count] < -1 else np.nan, max(a[count], 1.0)
            count += 1
        if count == FEW or (count and i == len(gains) - 1):
            _newton(lower[:count], a, r, -1.0)
            _newton(upper[:count], a, r, 1.0)
            for k in range(count):
                u, other = lower[k], upper[k]
                if math.isnan(u) or (u < other and _worth(u, a[k]) < _worth(other, a[k])):
                    u = other
                gains[int(who[k])] = math.exp(-0.5 * u * u) * scale * sd
            count = 0


@njit(fastmath={"contract"})
def _worth(u: float, a: float) -> float:
    moved = (u - a) * _bell(u)  # (u − a)² / r at a root, without 0 / 0
    return 0.5 * math.erfc(-u / math.sqrt(2)) - moved / (2 * ROOT_2PI)


@njit(error_model="numpy", fastmath={"contract"})
def _newton(u: Array, a: Array, r: Array, side: float) -> None:
    """Newton's method, in place, on one `side` of −1; NaN if that has no maximum. The agents step
    together, and each stands still once it has arrived."""
    for turn in range(1000, -1, -1):
        moving = 0
        for i in range(len(u)):
            pull = r[i] * _bell(u[i])
            g, slope = u[i] - a[i] - pull, 1 + u[i] * pull
            new = u[i] - g / slope
            arrived = abs(g) < 4e-14 * (1 + abs(a[i]) + abs(u[i])) * max(slope, 1.0)
            going = (slope > 0) & (side * (new + 1) > -1e-9) & (turn > 0)
            u[i] = u[i] if arrived else new if going else np.nan
            moving += going & ~arrived
        if not moving:
            break
