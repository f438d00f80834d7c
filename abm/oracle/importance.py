"""Importance sampling for the oracle, by the VEGAS method (Lepage 1978).

Every random draw is a function of a uniform u, whose normal score is z = Φ⁻¹(u). The oracle may
take z from a density q in place of the normal φ, if it weights each agent by φ(z)/q(z). With a
density for each dimension, the variance of a mean of f is least when

    q_j(z) ∝ φ(z) · √E[(f · the other dimensions' weights)² | z_j = z],

which a pilot sample estimates, and a few rounds of pilots reach.
"""

from collections.abc import Mapping

import numpy as np
from scipy.special import ndtr, ndtri

from abm._numerics.arrays import Array

FARTHEST = 8.0
"""The largest normal score: beyond it, a uniform cannot be told from 1 in double precision."""
BINS, CELLS = 32, 2048
"""A density is estimated in so many bins of z, and smoothed over so many cells."""
WORTHWHILE = 0.8
"""A dimension gets a density of its own if that alone cuts the variance to this share."""
BULK = 0.1
"""The share of an adapted density that stays normal, so that no weight exceeds 1 / BULK."""


class Density:
    """Where the points of one dimension fall: normal scores from −`reach` to `reach`.

    `emphasis` has a number for each bin, by which the normal density is multiplied. A share
    `spread` of the points is then laid evenly over the whole range, so that no tail goes unseen.
    """

    def __init__(self, reach: float, spread: float, emphasis: Array | None = None) -> None:
        self.reach, self.spread = reach, spread
        self._edges = np.linspace(-reach, reach, CELLS + 1)
        centres = (self._edges[1:] + self._edges[:-1]) / 2
        mass = normal = _normal_masses(reach, CELLS)
        if emphasis is not None:
            relative = emphasis / (emphasis @ _normal_masses(reach, BINS))
            bin_centres = (np.arange(BINS) + 0.5) * (2 * reach / BINS) - reach
            mass = normal * np.exp(np.interp(centres, bin_centres, np.log(relative + BULK)))
        mass = (1 - spread) * mass / mass.sum() + spread / CELLS
        self._cumulative = np.concatenate([[0.0], np.cumsum(mass)])
        self._heights = mass * (CELLS / (2 * reach))

    def place(self, points: Array) -> tuple[Array, Array]:
        """Even `points` as uniforms whose scores follow this density, and their weights."""
        cell = (np.searchsorted(self._cumulative, points) - 1).clip(0, CELLS - 1)
        scores = self._edges[cell] + (points - self._cumulative[cell]) / self._heights[cell]
        normal = np.exp(-(scores**2) / 2) / np.sqrt(2 * np.pi)
        return ndtr(scores), normal / self._heights[cell]

    def adapted(self, uniforms: Array, squares: Array) -> "Density | None":
        """The density that suits a pilot drawn from this one, or None if the normal one will do.

        `squares` is each agent's (f · the other dimensions' weights)².
        """
        scaled = (ndtri(uniforms) + self.reach) * (BINS / (2 * self.reach))
        bins = scaled.astype(np.intp).clip(0, BINS - 1)
        counts = np.bincount(bins, minlength=BINS)
        mean_squares = np.bincount(bins, squares, BINS) / np.maximum(counts, 1)
        normal, emphasis = _normal_masses(self.reach, BINS), np.sqrt(mean_squares)
        if not (emphasis @ normal) ** 2 < WORTHWHILE * (mean_squares @ normal):
            return None
        return Density(self.reach, self.spread, emphasis)


type Draw = tuple[str, int]
"""One of an agent's random numbers, and so one dimension: a stream's name, and a row of it."""

type Densities = Mapping[Draw, Density]
"""Of one group. A draw that is left out is sampled evenly."""


def wide(reaches: Mapping[Draw, float]) -> Densities:
    """Densities for a pilot, out to each draw's reach. About two of an agent's draws are spread
    into the tails however many it has, so that weights stay moderate and pairs of rare events meet.
    """
    spread = min(0.3, 2 / max(len(reaches), 1))
    shared = {reach: Density(reach, spread) for reach in set(reaches.values())}
    return {draw: shared[reach] for draw, reach in reaches.items()}


def _normal_masses(reach: float, parts: int) -> Array:
    """Of equal parts of the range. The upper half mirrors the lower, which is more exact."""
    lower = np.diff(ndtr(np.linspace(-reach, 0, parts // 2 + 1)))
    return np.concatenate([lower, lower[::-1]])
