"""What one or more batches under the same offer say: sums that simply add up.

Each entry of a draw z is symmetric about zero, and independent of the others. So the mean of z_j·v
measures the slope of the objective v, and that of z_j·z_k·v its curvature, with nothing to solve.
"""

import functools
from typing import NamedTuple

import numpy as np

from abm._numerics.arrays import Array, for_kernel
from abm._numerics.blocks import each_block
from abm._numerics.compiling import compiled
from abm.core.batch import Batch
from abm.core.offer import Offer
from abm.learning.auto.surface import pairs
from abm.learning.competition import admitted
from abm.learning.learner import State

AGENTS, FREEDOM, TOTAL, SQUARES, OTHER_SQUARES = range(5)
"""The places in `sums` before those of each direction and each pair."""


class Reading(NamedTuple):
    """Estimates per unit of z."""

    effects: Array
    """The mean objective, its slope in each direction, and its curvature for each pair."""
    variances: Array
    noise: float
    """The variance of one agent's objective."""
    power: float
    """The mean of z²."""
    slopes: Array
    """In every direction, the nudge included."""
    slope_variance: float
    other: Array
    """The slopes of the second response: the score, or under a capacity the admission."""
    other_variance: float


def begin_trial(offer: Offer) -> State:
    """A last direction that moves the cutoff alone is the `nudge`, and is kept apart."""
    spread = np.zeros((len(offer.params), 0)) if offer.spread is None else offer.spread
    shifts = np.zeros(offer.directions) if offer.cutoff_spread is None else offer.cutoff_spread
    nudged = bool(offer.directions and shifts[-1] and not spread[:, -1].any())
    m = offer.directions - nudged
    return {
        "params": offer.params,
        "spread": spread[:, :m].copy(),
        "shifts": shifts[:m].copy(),
        "nudge": float(shifts[-1]) if nudged else 0.0,
        "levels": list(offer.levels),
        "sums": np.zeros(5 + 3 * offer.directions + len(pairs(m)[0])),
        "periods": 0,
    }


def continues(trial: State, offer: Offer) -> bool:
    m = trial["spread"].shape[1]
    return (
        offer.directions == m + bool(trial["nudge"])
        and list(offer.levels) == trial["levels"]
        and offer.params.tolist() == trial["params"].tolist()
        and (offer.spread is None or offer.spread[:, :m].tobytes() == trial["spread"].tobytes())
    )


def add_batch(trial: State, batch: Batch, price: float) -> State:
    """The sums are for the objective net of the `price` of each seat."""
    other = batch.score if batch.cutoff is None else admitted(batch)
    if batch.opted_out is not None:  # who have no score
        other = np.where(np.isnan(other), np.nanmean(other), other)
    z, v, w = for_kernel(batch.draws, np.int8), for_kernel(batch.value), for_kernel(other)
    crossed = pairs(trial["spread"].shape[1])

    def work(block: slice) -> Array:
        out = np.zeros(len(trial["sums"]))
        _add_up(out, z, v, w, price, *crossed, block.start, block.stop)
        return out

    sums = sum(each_block(work, len(batch)), trial["sums"])
    return trial | {"sums": sums, "periods": trial["periods"] + 1}


def level(trial: State, usual_noise: float) -> tuple[float, float]:
    """The mean objective so far, and its variance."""
    agents, freedom, total, squares = trial["sums"][:4].tolist()
    return total / agents, max(squares / freedom, usual_noise) / agents


def read(trial: State, usual_noise: float) -> Reading:
    """A trial that happens to lack outliers counts for no more than a usual one."""
    sums, m = trial["sums"], trial["spread"].shape[1]
    every, n = m + bool(trial["nudge"]), float(sums[FREEDOM])
    p, weights, shares = _design(tuple(trial["levels"]), m)
    slopes, squares, other = sums[5 : 5 + 3 * every].reshape(3, every) / (n * p)
    noise = float(sums[SQUARES]) / n
    variance = max(noise, usual_noise, sum(squares.tolist()) / max(every, 1))
    bends = sums[5 + 3 * every :] * weights / n
    effects = np.concatenate([[sums[TOTAL] / sums[AGENTS]], slopes[:m], bends])
    return Reading(
        effects,
        variance / n * shares,
        noise,
        p,
        slopes,
        variance / (n * p),
        other,
        sums[OTHER_SQUARES] / (n * n * p),
    )


@functools.lru_cache(maxsize=64)
def _design(levels: tuple[int, ...], m: int) -> tuple[float, Array, Array]:
    """The mean of z², the weights that turn mean products into curvatures, and each effect's
    variance as a share of the mean's."""
    powers, (j, k) = np.square(levels, dtype=float), pairs(m)
    p = float(powers.mean())
    # A square's coefficient is half the curvature. With two levels it cannot be seen at all.
    weights = 1 / np.where(j == k, max(float(powers.var()), 1e-12) / 2, p * p)
    shares = np.concatenate([[1], np.full(m, 1 / p), (1 + (j == k)) * weights])
    return p, weights * ((j != k) | bool(powers.var())), shares


@compiled(nogil=True, fastmath={"reassoc", "contract"})
def _add_up(
    out: Array,
    z: Array,
    value: Array,
    other: Array,
    price: float,
    rows: Array,
    columns: Array,
    a: int,
    b: int,
) -> None:
    """Responses are measured from the block's own mean, so that a period's luck cancels."""
    m, n = z.shape[0], b - a
    v, w = value[a:b], other[a:b]
    total = other_total = 0.0
    for i in range(n):
        total += v[i] - v[0]
        other_total += w[i] - w[0]
    mean, other_mean = v[0] + total / n, w[0] + other_total / n
    out[AGENTS], out[FREEDOM], out[TOTAL] = n, n - 1, n * mean
    squares = other_squares = 0.0
    for i in range(n):
        x = w[i] - other_mean
        y = v[i] - mean - price * x
        squares += y * y
        other_squares += x * x
    out[SQUARES], out[OTHER_SQUARES] = squares, other_squares
    for j in range(m):
        one = z[j, a:b]
        slope = squares = other_slope = 0.0
        for i in range(n):
            x = w[i] - other_mean
            y = one[i] * (v[i] - mean - price * x)
            slope += y
            squares += y * y
            other_slope += one[i] * x
        out[5 + j], out[5 + m + j], out[5 + 2 * m + j] = slope, squares, other_slope
    for k in range(len(rows)):
        one, two = z[rows[k], a:b], z[columns[k], a:b]
        bend = 0.0
        for i in range(n):
            bend += np.int32(one[i] * two[i]) * (v[i] - mean - price * (w[i] - other_mean))
        out[5 + 3 * m + k] = bend
