"""The global best response to several cutoffs on a linear score with Gaussian noise.

In units of the noise, an agent who starts a_k above cutoff k, which brings the prize p_k, picks the
gain t that maximises

    Σ p_k Φ(a_k + t) − t² / (2 r √(2π)),

where r measures how cheaply it moves its score. Maxima are the rising roots of

    g(t) = t − r Σ p_k exp(−(a_k + t)²/2).

There is one while r Σ|p_k| < √e. Beyond that, g is scanned in short steps near each cutoff.
"""

import math

import numpy as np
from numba import njit

from abm._numerics.arrays import Array, for_kernel
from abm._numerics.compiling import compiled
from abm.agents.best_response.noisy_cutoff import ROOT_2PI, ROOT_E

STEP = 0.25
"""A maximum and a minimum that are closer together than this differ too little to matter."""


def best_gain_of_several(leads: Array, prizes: Array, reach: Array, sd: float) -> Array:
    """The best gain in score divided by `reach`, for agents who pay gain² / reach.

    `leads` is how far each true score lies above each cutoff, and `prizes` what reaching each
    cutoff
    adds: both (cutoffs, agents). The result is NaN where `reach` is not finite.
    """
    gains = np.empty(leads.shape[1])
    pulls = np.broadcast_to(reach / (2 * sd * sd * ROOT_2PI), gains.shape)
    prizes = np.broadcast_to(prizes, leads.shape)
    _solve(gains, for_kernel(leads.T / sd), for_kernel(prizes.T), for_kernel(pulls))
    return gains / (2 * sd * ROOT_2PI)


@compiled(nogil=True, error_model="numpy")
def _solve(gains: Array, starts: Array, prizes: Array, pulls: Array) -> None:
    """Write Σ p_k exp(−(a_k + t)²/2) at each agent's best t, which is t / r without a 0 / 0."""
    for i in range(len(gains)):
        a, p, r = starts[i], prizes[i], pulls[i]
        low, high = -STEP, STEP
        for prize in p:
            low, high = low + r * min(prize, 0.0), high + r * max(prize, 0.0)
        strength = high - low - 2 * STEP
        if not math.isfinite(strength):
            gains[i] = np.nan
        elif strength < ROOT_E:
            gains[i] = _root(a, p, r, low, high)[1]
        else:
            gains[i] = _best_root(a, p, r, low, high)


@njit(error_model="numpy")
def _best_root(a: Array, p: Array, r: float, low: float, high: float) -> float:
    window = math.sqrt(2 * math.log(high - low)) + 2  # further from every cutoff, g only rises
    t, below, most, found = low, True, -np.inf, np.nan
    while t < high:
        distance = np.inf
        for start in a:
            distance = min(distance, abs(start + t))
        last, t = t, min(t + max(STEP, distance - window, 1e-15 * abs(t)), high)
        was_below, below = below, t < r * _bells(a, p, t)[0]
        if was_below and not below:
            top, bells = _root(a, p, r, last, t)
            worth = -top * top / (2 * r * ROOT_2PI)
            for k in range(len(a)):
                worth += p[k] * 0.5 * math.erfc(-(a[k] + top) / math.sqrt(2))
            if worth > most:
                most, found = worth, bells
    return found


@njit(error_model="numpy")
def _root(a: Array, p: Array, r: float, low: float, high: float) -> tuple[float, float]:
    """Newton's method, with bisection for a step that leaves the bracket. Also the sum there."""
    t = 0.0 if low <= 0 <= high else (low + high) / 2
    for _ in range(200):
        bells, slope = _bells(a, p, t)
        excess = t - r * bells
        if abs(excess) <= 1e-13 * (1 + abs(t)) * max(1 - r * slope, 1.0):
            break
        low, high = (t, high) if excess < 0 else (low, t)
        t -= excess / (1 - r * slope)
        if not low < t < high:
            t = (low + high) / 2
    return t, bells


@njit(inline="always")
def _bells(a: Array, p: Array, t: float) -> tuple[float, float]:
    """Σ p_k exp(−(a_k + t)²/2), and its slope in t."""
    total = slope = 0.0
    for k in range(len(a)):
        bell = p[k] * math.exp(-0.5 * (a[k] + t) ** 2)
        total, slope = total + bell, slope - (a[k] + t) * bell
    return total, slope
