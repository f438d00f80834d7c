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

from abm.arrays import TILE, Array

ROOT_2PI = math.sqrt(2 * math.pi)
ROOT_E = math.sqrt(math.e)
F = np.float32


def best_gain(lead: Array, reach: Array, sd: float) -> Array:
    """The best gain in score divided by `reach`, for agents whose true score is `lead` above the
    cutoff and who pay gain² / reach. It is NaN where `reach` is not finite."""
    if lead.shape != reach.shape:
        lead, reach = (np.array(side) for side in np.broadcast_arrays(lead, reach))
    out = np.empty(lead.shape)
    _solve(out, lead, reach, sd)
    return out


@njit(cache=True, nogil=True, error_model="numpy", fastmath={"contract"})
def _solve(gains: Array, leads: Array, reaches: Array, sd: float) -> None:
    """A few Halley steps without branches, which run in vector registers, settle nearly everyone.
    All but the last need only single precision. The rest are solved one at a time."""
    unit, scale = 1 / sd, 1 / (2 * sd * sd * ROOT_2PI)
    starts, pulls, moves = np.empty(TILE, F), np.empty(TILE, F), np.empty(TILE, F)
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
        unsettled = 0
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
        for i in range(gain.size if unsettled else 0):
            if gain[i] < 0:
                u = _best_margin(lead[i] * unit, reach[i] * scale)
                gain[i] = math.exp(-0.5 * u * u) * scale * sd


@njit(inline="always")
def _halley(u: Any, move: Any, pull: Any) -> Any:
    """The step from u = a + `move`, in the precision of its arguments."""
    g, slope = move - pull, F(1) + u * pull
    bent = slope * slope - F(0.5) * g * pull * (F(1) - u * u)
    return -g * slope / max(bent, F(0.5) * slope * slope)


@njit(inline="always")
def _rough_bell(u: Any) -> Any:
    """exp(−u²/2) to 1e-5, which is enough for every step but the last."""
    x = max(u * u * F(-0.5 / 16), F(-1))
    y = F(1) + x + x * x * (F(1 / 2) + x * (F(1 / 6) + x * F(1 / 24)))
    y *= y
    y *= y
    y *= y
    return y * y


@njit(inline="always")
def _bell(u: float) -> float:
    """exp(−u²/2) to 1e-14, as the 128th power of a short series: `math.exp` does not vectorise."""
    x = max(u * u * (-0.5 / 128), -0.3125)
    x2 = x * x
    low = 1 + x + x2 * (1 / 2 + x * (1 / 6))
    high = 1 / 24 + x * (1 / 120) + x2 * (1 / 720 + x * (1 / 5040) + x2 * (1 / 40320))
    y = low + x2 * x2 * high
    y *= y
    y *= y
    y *= y
    y *= y
    y *= y
    y *= y
    return y * y


@njit(cache=True, error_model="numpy")
def _best_margin(a: float, r: float) -> float:
    best, most = math.nan, -math.inf
    for side in range(2 if math.isfinite(a + r) else 0):
        u = a if side == 0 else max(a, 1.0)
        if side == 0 and a >= -1:
            continue
        for _ in range(1000):
            pull = r * math.exp(-0.5 * u * u)
            g, slope = u - a - pull, 1 + u * pull
            if abs(g) <= 1e-14 * (1 + abs(a) + abs(u)) * max(slope, 1.0):
                moved = (u - a) * pull / r if r > 0 else 0.0  # (u − a)² / r, without 0 / 0
                worth = 0.5 * math.erfc(-u / math.sqrt(2)) - moved / (2 * ROOT_2PI)
                if worth > most:
                    best, most = u, worth
                break
            u -= g / slope
            if slope <= 0 or (u > -1 + 1e-9 if side == 0 else u < -1 - 1e-9):
                break  # this side has no maximum
    return best
